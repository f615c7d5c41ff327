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

    def unigram(self, cpp.Id word):
        return self.native.get().unigram(word)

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

    def __init__(self, pieces, words, int blank, bint merges_gaps, bint unspaced, kinds):
        self.native.reset(new cpp.Alphabet())
        cdef cpp.Alphabet* alphabet = self.native.get()
        alphabet.pieces, alphabet.words, alphabet.blank = pieces, words, blank
        alphabet.merges_gaps, alphabet.unspaced = merges_gaps, unspaced
        alphabet.kinds.assign(kinds.starts, kinds.values)


cdef class WordReader:
    cdef shared_ptr[cpp.WordReader] native

    def __init__(self, Model model not None, spelt, kinds, shifts, bint has_gaps, bint has_choices):
        cdef string spellings
        cdef vector[cpp.Id] words
        cdef vector[int] ranks
        for spelling, word, rank in spelt:
            spellings.append(<bytes> f"{spelling}\n".encode())
            words.push_back(word)
            ranks.push_back(rank)
        self.native.reset(new cpp.WordReader())
        cdef cpp.WordReader* reader = self.native.get()
        reader.model, reader.has_gaps, reader.has_choices = model.native, has_gaps, has_choices
        reader.dictionary.fill(dereference(model.native), spellings, words, ranks)
        reader.kinds.assign(kinds.starts, kinds.values)
        reader.shifts.assign(shifts.starts, shifts.values)


cdef class TokenReader:
    cdef shared_ptr[cpp.TokenReader] native

    def __init__(self, Model model not None, words, int gap, bint leading_gap, bint trailing_gap):
        """`words` has the model's word for each class. Negative numbers count down from `kNone`."""
        self.native.reset(new cpp.TokenReader())
        cdef cpp.TokenReader* reader = self.native.get()
        reader.model = model.native
        reader.words = [<cpp.Id> <int> word for word in words]
        reader.gap = <cpp.Id> gap
        reader.leading_gap, reader.trailing_gap = leading_gap, trailing_gap


cdef class Hotwords:
    cdef shared_ptr[cpp.Hotwords] native

    def __init__(self, dict weights not None):
        cdef vector[string] phrases = [phrase.encode() for phrase in weights]
        cdef vector[double] values = list(weights.values())
        self.native.reset(new cpp.Hotwords(phrases, values))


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
        cdef vector[string] keys
        cdef cpp.Pattern pattern
        cdef const cpp.Lexicon* lexicon_or_null = NULL
        cdef const cpp.Pattern* pattern_or_null = NULL
        if entries is not None:
            lexicon_or_null = &lexicon
            keys = entries.keys
            for form, open_start, open_end, word in entries.entries:
                if word is None:
                    lexicon.add(form.encode(), open_start, open_end)
                else:
                    lexicon.add_pronunciation(form.encode(), open_start, open_end, word)
            for mark in entries.marks:
                lexicon.add_mark(mark.encode())
            for joiner in entries.joiners:
                lexicon.add_joiner(ord(joiner))
        if automaton is not None:
            pattern_or_null = &pattern
            symbols, pattern.table, pattern.accepting = automaton
            pattern.symbols.assign(symbols.starts, symbols.values)
        with nogil:
            self.native = cpp.build_constraint(
                dereference(alphabet.native), lexicon_or_null, keys, pattern_or_null, is_interrupted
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
        cdef cpp.Scorer* scorer = new cpp.Scorer()
        self.native.scorer.reset(scorer)
        scorer.alphabet = alphabet.native
        self.model = model
        if model is not None:
            scorer.model = model.native
            scorer.lm_weight, scorer.word_bonus = numbers.lm_weight, numbers.word_bonus
        if isinstance(reader, WordReader):
            scorer.word_reader = (<WordReader> reader).native
        if isinstance(reader, TokenReader):
            scorer.token_reader = (<TokenReader> reader).native
        if hotwords is not None:
            scorer.hotwords = hotwords.native
        if constraint is not None:
            scorer.constraint = constraint.native
        scorer.prepare()
        self.native.width, self.native.margin = numbers.beam_width, numbers.margin
