"""What a typed word comes to in a vocabulary's letters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeAlias

from .._text.letters import Letters
from .._text.tokens import nfc, read_strings
from .._text.words import split_words
from .sentences import FOOTNOTE

Spell: TypeAlias = Callable[[str], str | Iterable[str] | None]

_APOSTROPHES = "'\u2019\u02bc\u2018\u00b4`\u2032\u02bb"
_HYPHENS = "-\u2010\u2011"
_SPOKEN_SYMBOLS = "&%#@\u00a7\u2030\u00b0\u2116\uff06\uff05"
_SILENT_SYMBOLS = "<>|~\uff5e\uff5c\u2190\u2192"  # Unicode counts them as mathematics
_TONES = "\u055b\u055c\u055e"  # Armenian puts its question and exclamation marks inside a word
_TURKISH_IS = frozenset("\u0130\u0131")
_LETTERS = re.compile(r"[^\W\d_]+")
_LONE_STAR = re.compile(r"[^*\w]*\*[^*\w]*")  # a key of a telephone, where more stars are emphasis

# The letters that Unicode doesn't take apart.
_PLAIN = {
    "\u00e6": "ae", "\u0153": "oe", "\u00f8": "o", "\u00df": "ss", "\u0142": "l", "\u0111": "d", "\u00f0": "d",
    "\u00fe": "th", "\u0131": "i", "\u0127": "h", "\u03c2": "\u03c3",
}  # fmt: skip


class Part(NamedTuple):
    """A stretch of a word that is spoken as one. It has no labels if it is a wildcard."""

    text: str
    labels: list[int]


class Reading(NamedTuple):
    """A typed word's parts, and the vocabulary's marks at its edges, which a model may or may not write."""

    parts: list[Part]
    marks_before: str = ""
    marks_after: str = ""
    is_given: bool = False  # by `spell`

    def as_wildcard(self) -> "Reading":
        return self._replace(parts=[Part("".join(part.text for part in self.parts), [])]) if self.parts else self


@cache
def is_spoken(character: str) -> bool:
    """Whether it is a letter, a digit, or a symbol that is read out."""
    category = unicodedata.category(character)
    if category in ("Sc", "Sm"):
        return character not in _SILENT_SYMBOLS
    return (category[0] in "LMN" and character not in _APOSTROPHES) or character in _SPOKEN_SYMBOLS


def _unaccented(word: str) -> str:
    return word if word.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))


class Orthography:
    """How a model writes, as its greedy text shows. A vocabulary may hold capitals, digits and marks that go unused.

    `characters` are the vocabulary's letters, and whatever else is in that text.
    """

    def __init__(self, greedy_text: str, letters: Letters) -> None:
        self.greedy_text, used = greedy_text, set(greedy_text)
        writes_digits = any(character.isdigit() for character in used)
        self.characters = used | {
            character
            for character in letters.written
            if unicodedata.category(character)[0] in "LM" or (writes_digits and character.isdigit())
        }
        self.ends_with_gap = greedy_text.endswith(" ")
        self._is_upper, self._is_lower = greedy_text.isupper(), greedy_text.islower()
        self._has_two_is = not used.isdisjoint(_TURKISH_IS)
        self._counts = Counter(_LETTERS.findall(greedy_text))
        self._commonest: dict[str, str] = {self._upper(word): word for word, _ in reversed(self._counts.most_common())}
        self._without_accents = {_unaccented(upper): word for upper, word in self._commonest.items()}

    def recase(self, word: str) -> str:
        return _LETTERS.sub(lambda match: self._recase(match[0]), word)

    def _recase(self, typed: str) -> str:
        if typed in self._counts:
            return typed
        upper = self._upper(typed)
        if upper in self._commonest:
            return self._commonest[upper]
        if typed in self._without_accents:  # Greek and French leave them off capitals
            return self._without_accents[typed]
        if self._is_upper:
            return upper
        return self._lower(typed) if self._is_lower or typed.isupper() else typed

    def _upper(self, word: str) -> str:
        return (word.replace("i", "\u0130") if self._is_turkish(word) else word).upper()

    def _lower(self, word: str) -> str:
        return (word.replace("I", "\u0131").replace("\u0130", "i") if self._is_turkish(word) else word).lower()

    def _is_turkish(self, word: str) -> bool:
        """There, i with a dot and i without one are two letters, in either case."""
        return self._has_two_is or not _TURKISH_IS.isdisjoint(word)


class Reader:
    """Reads words. A text repeats most of its words and characters, so each is worked out once."""

    def __init__(self, letters: Letters, greedy_text: str, spell: Spell | None) -> None:
        if spell is not None and not callable(spell):
            raise TypeError(f"spell must be a function from a typed word to its spoken words, got {spell!r}")
        self.letters, self.orthography, self._spell = letters, Orthography(greedy_text, letters), spell
        self._adapted = cache(self._adapt)
        self._read_once = cache(self._read)

    def read(self, word: str) -> Reading:
        spoken = None if self._spell is None else self._spell(word)
        if spoken is None:
            return self._read_once(word)
        if not isinstance(spoken, Iterable):
            raise TypeError(f"spell must give a string, a list of strings or None, but gave {spoken!r} for {word!r}")
        joined = " ".join(read_strings(spoken, f"the words that spell gives for {word!r}"))
        readings = [self._read_once(each) for each in split_words(joined, self.letters.unspaced)]
        if not readings:
            return Reading([])
        parts = [part for reading in readings for part in reading.parts]
        return Reading(parts, readings[0].marks_before, readings[-1].marks_after, is_given=True)

    def encode(self, text: str, is_first: bool = False) -> list[int]:
        """The labels of `text` where it starts a word, less any that are only a gap. Empty if it can't be spelt.

        Some tokenizers put no space before a text's first word, and so split it in another way.
        """
        is_bare = not self.letters.has_gaps or (is_first and self.orthography.greedy_text.startswith(text))
        for form in [text, " " + text] if is_bare else [" " + text, text]:
            with suppress(ValueError):
                return [label for label in self._encode(form) if self.letters.pieces[label].strip()]
        return []

    def _encode(self, text: str) -> list[int]:
        """Some tokenizers drop a space at the start. They keep it after another word."""
        vocabulary, pieces = self.letters.vocabulary, self.letters.pieces
        labels: list[int] = vocabulary.encode(text).tolist()
        if text.startswith(" ") and self.letters.has_subwords and labels and not pieces[labels[0]].startswith(b" "):
            twice: list[int] = vocabulary.encode(text + text).tolist()
            return next((twice[at:] for at, label in enumerate(twice) if pieces[label].startswith(b" ")), labels)
        return labels

    def _read(self, word: str) -> Reading:
        if _LONE_STAR.fullmatch(word):
            return Reading([Part("*", self._labels("*"))])
        word = self.orthography.recase(nfc(re.sub(FOOTNOTE, " ", word)))
        text = "".join(map(self._adapted, self.letters.fold(word)))
        spoken = [at for at, character in enumerate(text) if is_spoken(character)]
        if not spoken:
            return Reading([])
        first, end = spoken[0], spoken[-1] + 1
        parts = [nfc(part) for part in text[first:end].split() if any(map(is_spoken, part))]
        return Reading([Part(part, self._labels(part)) for part in parts], text[:first], text[end:])

    def _labels(self, part: str) -> list[int]:
        """A tokenizer would drop a character that it lacks, or spell a digit as a byte that no model says."""
        return self.encode(part) if all(map(self._can_write, part)) else []

    def _can_write(self, character: str) -> bool:
        written = self.orthography.characters
        in_bytes = self.letters.has_bytes and unicodedata.category(character)[0] in "LM"
        return character in written or in_bytes or written.issuperset(unicodedata.normalize("NFD", character))

    def _adapt(self, character: str) -> str:
        """The nearest that the vocabulary has. Failing that, a mark parts a word, and anything spoken stays."""
        written = self.orthography.characters
        for kin in _APOSTROPHES, _HYPHENS:
            if character in kin and (found := [each for each in character + kin if each in written]):
                return found[0]
        if character in written:
            return character
        if character in _APOSTROPHES + _TONES:
            return ""
        if character.swapcase() in written:
            return character.swapcase()
        plain = _PLAIN.get(character.lower()) or unicodedata.normalize("NFKD", character)
        if plain != character and is_spoken(character):
            return "".join(self._adapted(self.letters.fold(each)) for each in plain)
        category = unicodedata.category(character)
        is_accent = "\u0300" <= character <= "\u036f"  # bytes can spell the marks of other scripts, which are sounds
        if category == "Cf" or is_accent or (category in ("Mn", "Me") and not self.letters.has_bytes):
            return ""
        return character if is_spoken(character) else " "
