"""What each character is to the search: a letter, a mark, or part of a script that is written without spaces."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from .._text.letters import Letters
from .._text.words import MODIFIER_RANGES, UNSPACED_RANGES


class Kind(IntEnum):
    """As in alphabet.hpp. The kinds after `MODIFIER` need no gap to end a word."""

    LETTER = 0
    SPACE = 1
    MODIFIER = 2  # belongs to the character before it
    HAN = 3
    ADJOINING = 4
    MARK = 5
    JOINER = 6
    DIGIT = 7


class CharacterMap(NamedTuple):
    """A number for each character, as runs: each value holds from its start to the next."""

    starts: list[int]
    values: list[int]


# The marks that stand within words, each with the plain form that it matches.
JOINERS = dict.fromkeys("'\u2019\u02bc", "'") | dict.fromkeys("-\u2010\u2011", "-")

# The scripts without spaces whose words have several letters. Both ends are included.
_ADJOINING_RANGES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan and Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # Tai Le, New Tai Lue, Khmer's symbols, Buginese and Tai Tham
    (0x1B00, 0x1B7F),  # Balinese
    (0x1BC0, 0x1BFF),  # Batak
    (0x3100, 0x312F),  # Bopomofo
    (0x31A0, 0x31BF),
    (0xA000, 0xA48F),  # Yi
    (0xA980, 0xA9FF),  # Javanese, and more of Myanmar
    (0xAA60, 0xAADF),  # more of Myanmar, and Tai Viet
    (0x11700, 0x1174F),  # Ahom
    (0x17000, 0x18D7F),  # Tangut and Khitan
    (0x1B170, 0x1B2FF),  # Nushu
)
_RANGES = {Kind.MODIFIER: MODIFIER_RANGES, Kind.HAN: UNSPACED_RANGES, Kind.ADJOINING: _ADJOINING_RANGES}
_EDGES = {edge for ranges in _RANGES.values() for first, last in ranges for edge in (first, last + 1)}

_MARKS = "P", "S", "Cf"  # punctuation, symbols, and the likes of a zero-width space

# Byte tokens can write anything. These blocks have the spaces, marks and digits of nearly all text.
_COMMON_IN_BYTES = range(0x3100), range(0xFE10, 0xFFF0)


@cache
def script_kind(character: str) -> Kind:
    if character.isspace():
        return Kind.SPACE
    code = ord(character)
    found = (kind for kind, ranges in _RANGES.items() if any(first <= code <= last for first, last in ranges))
    return next(found, Kind.LETTER)


class Characters:
    """The marks and digits that a vocabulary writes."""

    def __init__(self, letters: Letters) -> None:
        written = set(letters.written)
        if letters.has_bytes:
            written.update(chr(code) for block in _COMMON_IN_BYTES for code in block)
        self.spaces = {" "} | {each for each in written | letters.characters if each.isspace()}
        self.digits = {each for each in written if each.isdecimal()}
        self.joiners = written & JOINERS.keys()
        self.marks = {each for each in written - self.joiners if unicodedata.category(each).startswith(_MARKS)}
        # If it writes no punctuation, as most models of speech don't, then an apostrophe is one of its letters.
        self.kinds = dict.fromkeys(self.marks, Kind.MARK) | dict.fromkeys(self.marks and self.joiners, Kind.JOINER)

    def kind_of(self, character: str) -> Kind:
        return self.kinds.get(character) or script_kind(character)

    def map_of(self, kinds: Mapping[str, Kind]) -> CharacterMap:
        """Each character's kind, which is that of its script unless it is given."""
        return _map(lambda each: kinds.get(each) or script_kind(each), [*kinds, *self.spaces], _EDGES)


def shifts_of(keys: Mapping[int, int]) -> CharacterMap:
    """A table for `str.translate`, as what to add to each character's code."""
    return _map(lambda each: keys.get(ord(each), ord(each)) - ord(each), map(chr, keys))


def _map(value_of: Callable[[str], int], characters: Iterable[str], edges: Iterable[int] = ()) -> CharacterMap:
    """The value may change only at these characters and edges."""
    starts = sorted({0, *edges, *(ord(each) + step for each in characters for step in (0, 1))})
    return CharacterMap(starts, [int(value_of(chr(start))) for start in starts])
