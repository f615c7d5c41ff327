"""The ways in which a vocabulary may write a listed word, whose case and punctuation needn't be its own."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import product

from .._text.letters import Letters
from .._text.tokens import nfc, nfd
from .characters import JOINERS

_DOTTED_I, _SIGMA, _SHARP_S = "\u0130", "\u03a3", "\u1e9e"
_MOST_CHOICES = 6  # in one word. With more, a letter is the same wherever it occurs.
_PUNCTUATION = "Pd", "Pf", "Pi", "Po"
_STARTS_OF_PARTS = re.compile(r"(?<![^ -])\w"), re.compile(r"\b\w")  # as in "Well-Known" and "O'Clock"
_GREEK_WITH_STRESS = "\u03ac\u03ad\u03ae\u03af\u03cc\u03cd\u03ce"


class Forms:
    """A text matches a word if, translated by `keys`, it is one of the word's forms.

    `words` are the list's, or its most common ones. If they have one case and the vocabulary both, case is ignored.
    """

    def __init__(self, letters: Letters, words: Collection[str] = ()) -> None:
        self._letters, characters = letters, letters.characters
        self._to_small = _Recasing(_small_choices(characters), str.lower)
        self._to_capitals = _Recasing(_capital_choices(characters), str.upper)
        self._own_joiners = {
            ord(lacking): own
            for lacking in JOINERS.keys() - characters
            for own in sorted(JOINERS.keys() & characters, reverse=True)
            if JOINERS[own] == JOINERS[lacking]
        }
        self.keys = {ord(joiner): ord(plain) for joiner, plain in JOINERS.items() if joiner != plain}
        self._ignores_case = bool(words) and letters.has_both_cases and not _has_case(words)
        if self._ignores_case:
            self._add_capitals(set("".join(form for word in words for form in self._to_small(word))))

    def of(self, word: str) -> dict[str, int]:
        """Each form, with a rank that is 0 for the word as it stands, and higher the more it was changed."""
        word = nfc(word)
        forms: dict[str, int] = {}
        for at, written in enumerate(self.in_case(word)):
            if written.translate(self.keys) not in forms:
                for spelling in self._letters.spellings(written):
                    forms.setdefault(spelling.translate(self.keys), (written != word) + (at > 0))
        return forms

    def without_punctuation(self, word: str, stand_in: str = "") -> dict[str, int]:
        """As `of`, with `stand_in` for the punctuation that the vocabulary lacks."""
        marks = set(word.translate(self._own_joiners)) - self._letters.characters
        lacking = {ord(each): stand_in for each in marks if unicodedata.category(each) in _PUNCTUATION}
        bare = " ".join(word.translate(self._own_joiners).translate(lacking).split())
        return {form: 3 + rank for form, rank in self.of(bare).items()} if lacking and bare else {}

    def in_case(self, word: str) -> list[str]:
        """The word in each case that it may be written in, whether or not tokens can spell that."""
        if not word.isalpha():
            word = word.translate(self._own_joiners)
        if self._letters.has_one_case:
            return (self._to_capitals if self._letters.is_upper else self._to_small)(word)
        forms = []
        for form in self._to_small(word) if self._ignores_case else [word]:
            forms += [form, *(first + form[1:] for first in self._to_capitals(form[0])), *self._to_capitals(form)]
            if not form.isalpha():
                forms += [start.sub(lambda letter: letter[0].upper(), form) for start in _STARTS_OF_PARTS]
        return forms

    def _add_capitals(self, used: set[str]) -> None:
        """A capital of two letters that the words use gets no key, and neither does one that comes in several bytes."""
        for capital in filter(str.isupper, self._letters.characters):
            small = self._to_small(capital)
            small = [each for each in small if each in used] or small[:1]
            if len(small) == len(small[0]) == 1 and (capital.isascii() or not self._letters.has_bytes):
                self.keys[ord(capital)] = ord(small[0])


class _Recasing:
    """Changes a word's case in each of the ways that `choices` leave open. The first is the likeliest."""

    def __init__(self, choices: dict[str, list[str]], change: Callable[[str], str]) -> None:
        self._choices, self._change = choices, change
        self._split = re.compile(f"({'|'.join(map(re.escape, choices))})").split

    def __call__(self, word: str) -> list[str]:
        parts = self._split(word) if self._choices else [word]
        if len(parts) == 1:
            return [nfc(self._change(word))]
        open_parts, parts[::2] = parts[1::2], map(self._change, parts[::2])
        ways: Iterable[Iterable[str]] = product(*map(self._choices.__getitem__, open_parts))
        if len(open_parts) > _MOST_CHOICES:
            ways = ([(self._choices[part] * 3)[way] for part in open_parts] for way in range(3))
        forms = []
        for way in ways:
            parts[1::2] = way
            forms.append(nfc("".join(parts)))
        return forms


def _small_choices(characters: set[str]) -> dict[str, list[str]]:
    """The letters that a capital is the capital of, where `lower` doesn't give just those: i and dotless i for I."""
    choices = defaultdict(list)
    for small in sorted(filter(str.islower, characters)):
        if small.upper() != small:
            choices[small.upper()].append(small)
    if "\u00df" in characters:
        choices["SS"].insert(0, "ss")
    if "\u0307" not in characters:  # `lower` would leave a dot of its own
        choices[_DOTTED_I] = ["i"]
    return {
        capital: sorted(small, key=lambda each: each != capital.lower())
        for capital, small in choices.items()
        if capital in ("SS", _SIGMA) or (len(capital) == 1 and small != [capital.lower()])
    }


def _capital_choices(characters: set[str]) -> dict[str, list[str]]:
    choices = {"i": [_DOTTED_I, "I"]} if _DOTTED_I in characters else {}
    for small in _GREEK_WITH_STRESS:  # which words in capitals leave out
        if (bare := nfd(small)[0].upper()) in characters:
            choices[small] = [small.upper(), bare]
    if sharp := [each for each in ("\u00df", _SHARP_S) if each in characters]:
        choices["\u00df"] = [*sharp, "SS"]
    return choices


def _has_case(words: Iterable[str]) -> bool:
    """A few words in a hundred, and marks like <unk>, may be in another case than the rest."""
    cased = [word for word in words if word.lower() != word.upper() and word[0] not in "<["]
    return max(sum(map(str.islower, cased)), sum(map(str.isupper, cased))) < 0.99 * len(cased)
