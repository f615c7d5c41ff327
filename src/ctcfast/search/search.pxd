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
    const int kNever "ctcfast::search::Constraint::kNever"

    cppclass CharacterMap:
        void assign(const vector[unsigned]&, const vector[int]&) except +

    cppclass Alphabet:
        vector[string] pieces, words
        int blank
        bool merges_gaps, unspaced
        CharacterMap kinds

    cppclass Dictionary:
        void fill(const LanguageModel&, const string&, const vector[Id]&, const vector[int]&) except +

    cppclass WordReader:
        shared_ptr[LanguageModel] model
        Dictionary dictionary
        CharacterMap kinds, shifts
        bool has_gaps, has_choices

    cppclass TokenReader:
        shared_ptr[LanguageModel] model
        vector[Id] words
        Id gap
        bool leading_gap, trailing_gap

    cppclass Hotwords:
        Hotwords(const vector[string]&, const vector[double]&) except +

    cppclass Constraint:
        int frames_left(Id)

    cppclass Scorer:
        shared_ptr[Alphabet] alphabet
        shared_ptr[LanguageModel] model
        shared_ptr[WordReader] word_reader
        shared_ptr[TokenReader] token_reader
        shared_ptr[Hotwords] hotwords
        shared_ptr[Constraint] constraint
        double lm_weight, word_bonus
        void prepare() except +


cdef extern from "search/constraint_builder.hpp" namespace "ctcfast::search" nogil:
    cppclass Lexicon:
        void add(const string&, bool, bool) except +
        void add_pronunciation(const string&, bool, bool, Id) except +
        void add_mark(const string&) except +
        void add_joiner(char) except +

    cppclass Pattern:
        CharacterMap symbols
        vector[int] table
        vector[bool] accepting

    shared_ptr[Constraint] build_constraint "ctcfast::search::ConstraintBuilder::build" (
        const Alphabet&, const Lexicon*, const vector[string]&, const Pattern*, Poll
    ) except +


cdef extern from "search/batch.hpp" namespace "ctcfast::search" nogil:
    enum Fault:
        kNoFault, kBadFrame, kNoMemory, kModelFailed

    cppclass Settings:
        shared_ptr[Scorer] scorer
        size_t width
        double margin

    cppclass Beam:
        Beam(const Settings&, size_t) except +

    cppclass Emission:
        int label
        Id word
        Token token()

    cppclass Result:
        double score, acoustic, lm, confidence
        vector[Emission] tokens

    cppclass Outcome:
        Fault fault
        int64_t frame
        vector[Emission] settled
        vector[Result] results

    cppclass Watch:
        bool (*is_interrupted)(void* owner) noexcept nogil
        void* owner

    cppclass Task:
        Watch watch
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
