"""The compiled parts of a decoder. None changes once it is made, so decoders and threads share them."""

import numpy as np

from cython.operator cimport dereference
from libcpp cimport bool
from libcpp.memory cimport shared_ptr, unique_ptr
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.vector cimport vector

cimport ctcfast.search.search as cpp


cdef class ArpaReader:
    cdef unique_ptr[cpp.ArpaReader] native

    def __init__(self, size_t file_size):
        self.native.reset(new cpp.ArpaReader(file_size))

    @property
    def line(self):
        return self.native.get().line()

    def read(self, bytes piece not None):
        cdef string_view view = string_view(<const char*> piece, len(piece))
        with nogil:
            self.native.get().read(view)

    def finish(self):
        cdef Model model = Model.__new__(Model)
        model.native = self.native.get().finish()
        return model


cdef bool ask_python(
    void* owner, const cpp.Id* context, int size, cpp.Id word, float* score, int* length
) noexcept nogil:
    with gil:
        try:
            score[0], length[0] = (<Model> owner).ask([context[at] for at in range(size)], word)
        except BaseException as error:
            (<Model> owner).error = error
            return False
    return True


cdef class Model:
    def __init__(self, ask, int order, vector[string] words, vector[float] unigrams):
        """A model that answers through `ask(context, word)`. An `ArpaReader` makes the other kind."""
        self.ask = ask
        self.native.reset(new cpp.ForeignModel(ask_python, <void*> self, order, words, unigrams))

    @property
    def order(self):
        return self.native.get().order

    @property
    def size(self):
        return self.native.get().words.size()

    def words(self):
        """Each word's number and text, the most probable first, without <s>, </s> and <unk>."""
        cdef cpp.LanguageModel* model = self.native.get()
        cdef cpp.Id number
        cdef string_view word
        unigrams = np.fromiter((model.unigram(number) for number in range(model.words.size())), np.float32)
        for number in (-unigrams).argsort(kind="stable"):
            word = model.words[number]
            text = word.data()[:word.size()].decode()
            if number != model.unknown and text not in ("<s>", "</s>"):
                yield number, text

    def score(self, words, bint by_letter):
        cdef cpp.LanguageModel* model = self.native.get()
        cdef cpp.Context context = model.start
        cdef double total = 0
        cdef cpp.Id known
        cdef bool after_unknown = False
        try:
            for word in words:
                known = model.words.find(word.encode("utf-8", "surrogatepass"))
                if by_letter:
                    total += model.next_word(context, after_unknown, known, len(word))
                else:
                    total += model.next(context, model.unknown if known == cpp.kNone else known)
            return total + model.sentence_end(context)
        except RuntimeError:
            raise self.error from None


cdef class Alphabet:
    cdef shared_ptr[cpp.Alphabet] native

    def __init__(self, pieces, int blank, bint merges_gaps, bint unspaced, kinds):
        self.native.reset(new cpp.Alphabet())
        cdef cpp.Alphabet* alphabet = self.native.get()
        alphabet.pieces, alphabet.blank, alphabet.merges_gaps, alphabet.unspaced = pieces, blank, merges_gaps, unspaced
        alphabet.kinds.starts, alphabet.kinds.values = kinds


cdef class Dictionary:
    cdef shared_ptr[cpp.Dictionary] native

    def __init__(self, Model model not None, spelt):
        cdef string spellings
        cdef vector[cpp.Id] words
        for spelling, word in spelt:
            spellings.append(<bytes> f"{spelling}\n".encode())
            words.push_back(word)
        self.native.reset(new cpp.Dictionary(dereference(model.native), spellings, words))


cdef class Units:
    cdef shared_ptr[cpp.Units] native

    def __init__(self, words, gap, bint leading_gap, bint trailing_gap):
        """`words` has the model's word for each class, -1 for an unknown one and None for a gap."""
        self.native.reset(new cpp.Units())
        cdef cpp.Units* units = self.native.get()
        units.words = [cpp.kGap if word is None else cpp.kNone if word < 0 else word for word in words]
        units.gap = cpp.kNone if gap is None else gap
        units.leading_gap, units.trailing_gap = leading_gap, trailing_gap


cdef class Hotwords:
    cdef shared_ptr[cpp.Hotwords] native

    def __init__(self, phrases):
        cdef vector[string] encoded = [phrase.encode() for phrase in phrases]
        self.native.reset(new cpp.Hotwords(encoded))


cdef extern from "Python.h":
    int PyErr_CheckSignals()


cdef bool is_interrupted() noexcept nogil:
    """It leaves the signal's exception set, and Cython raises that in place of the one that C++ then throws."""
    with gil:
        return PyErr_CheckSignals() != 0


cdef class Constraint:
    cdef shared_ptr[cpp.Constraint] native

    def __init__(self, Alphabet alphabet not None, entries, automaton):
        cdef cpp.Lexicon lexicon
        cdef cpp.Pattern pattern
        cdef const cpp.Lexicon* lexicon_or_null = NULL
        cdef const cpp.Pattern* pattern_or_null = NULL
        if entries is not None:
            lexicon_or_null = &lexicon
            for entry, open_start, open_end in entries:
                lexicon.add(entry.encode(), open_start, open_end)
        if automaton is not None:
            pattern_or_null = &pattern
            (pattern.symbols.starts, pattern.symbols.values), pattern.table, pattern.accepting = automaton
        with nogil:
            self.native.reset(
                new cpp.Constraint(dereference(alphabet.native), lexicon_or_null, pattern_or_null, is_interrupted)
            )

    @property
    def min_frames(self):
        """None if nothing matches."""
        frames = self.native.get().frames_left(0)
        return frames if frames < cpp.kNever else None


cdef class Settings:
    def __init__(
        self, Alphabet alphabet not None, Model model, reader, Hotwords hotwords, Constraint constraint, numbers
    ):
        cdef cpp.Scorer* scorer = &self.native.scorer
        scorer.alphabet = alphabet.native
        self.model = model
        if model is not None:
            scorer.model = model.native
            scorer.lm_weight, scorer.word_bonus = numbers.lm_weight, numbers.word_bonus
        if isinstance(reader, Dictionary):
            scorer.dictionary = (<Dictionary> reader).native
        if isinstance(reader, Units):
            scorer.units = (<Units> reader).native
        if hotwords is not None:
            scorer.hotwords = hotwords.native
            scorer.hotword_weight = numbers.hotword_weight
        if constraint is not None:
            scorer.constraint = constraint.native
        self.native.width, self.native.margin = numbers.beam_width, numbers.margin
