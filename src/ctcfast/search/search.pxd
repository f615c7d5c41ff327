from libc.stdint cimport int64_t, uint32_t
from libcpp cimport bool
from libcpp.atomic cimport atomic
from libcpp.memory cimport shared_ptr
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.vector cimport vector

from ctcfast.simd.kernels cimport Item, Job, Kernels, Token

ctypedef uint32_t Id
ctypedef bool (*Poll)() noexcept nogil
ctypedef bool (*Ask)(void* owner, const Id* context, int size, Id word, float* score, int* length) noexcept nogil


cdef extern from "search/language_model.hpp" namespace "ctcfast::search" nogil:
    const Id kNone

    cppclass Context:
        pass

    cppclass WordList:
        Id size()
        string_view operator[](Id)
        Id find(const string&)

    cppclass LanguageModel:
        int order
        WordList words
        Id unknown
        Context start
        float next(Context&, Id) except +
        double next_word(Context&, bool&, Id, int) except +
        float unigram(Id)
        float sentence_end(Context) except +


cdef extern from "search/arpa.hpp" namespace "ctcfast::search" nogil:
    cppclass ArpaReader:
        ArpaReader(size_t) except +
        void read(string_view) except +
        shared_ptr[LanguageModel] finish() except +
        size_t line()


cdef extern from "search/foreign_model.hpp" namespace "ctcfast::search" nogil:
    cppclass ForeignModel(LanguageModel):
        ForeignModel(Ask, void*, int, const vector[string]&, const vector[float]&) except +


cdef extern from "search/scorer.hpp" namespace "ctcfast::search" nogil:
    const Id kGap "ctcfast::search::Units::kGap"
    const int kNever "ctcfast::search::Constraint::kNever"

    cppclass CharacterMap:
        vector[unsigned] starts
        vector[int] values

    cppclass Alphabet:
        vector[string] pieces
        int blank
        bool merges_gaps, unspaced
        CharacterMap kinds

    cppclass Dictionary:
        Dictionary(const LanguageModel&, const string&, const vector[Id]&) except +

    cppclass Units:
        vector[Id] words
        Id gap
        bool leading_gap, trailing_gap

    cppclass Hotwords:
        Hotwords(const vector[string]&) except +

    cppclass Lexicon:
        void add(const string&, bool, bool) except +

    cppclass Pattern:
        CharacterMap symbols
        vector[int] table
        vector[bool] accepting

    cppclass Constraint:
        Constraint(const Alphabet&, const Lexicon*, const Pattern*, Poll) except +
        int frames_left(Id)

    cppclass Scorer:
        shared_ptr[Alphabet] alphabet
        shared_ptr[LanguageModel] model
        shared_ptr[Dictionary] dictionary
        shared_ptr[Units] units
        shared_ptr[Hotwords] hotwords
        shared_ptr[Constraint] constraint
        double lm_weight, word_bonus, hotword_weight


cdef extern from "search/batch.hpp" namespace "ctcfast::search" nogil:
    enum Fault:
        kNoFault, kBadFrame, kNoMemory, kModelFailed

    cppclass Settings:
        Scorer scorer
        size_t width
        double margin

    cppclass Beam:
        Beam(const Settings&, size_t) except +

    cppclass Result:
        double score, acoustic, lm
        vector[Token] tokens

    cppclass Outcome:
        Fault fault
        int64_t frame
        vector[Token] settled
        vector[Result] results

    cppclass Task:
        const Settings* settings
        const Kernels* kernels
        Job* job
        const Item* items
        vector[int64_t] order
        vector[Outcome] outcomes
        size_t wanted
        Beam* stream
        bool unfinished
        atomic[int64_t] frames_done

    void take_turns "ctcfast::search::Task::take_turns" (void* task) noexcept
