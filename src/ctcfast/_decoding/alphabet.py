"""A vocabulary's pieces and the kinds of character, as the compiled search takes them."""

from functools import cache
from typing import NamedTuple

from .._text.letters import Letters
from .._text.words import MODIFIER_RANGES, UNSPACED_RANGES
from . import _parts

_LAST_SPACE = 0x3000


class CharacterMap(NamedTuple):
    """A number for each character, as runs: each value holds from its start to the next."""

    starts: list[int]
    values: list[int]


@cache
def _kinds() -> CharacterMap:
    """As `Kind` in alphabet.hpp."""
    letter, space, han, modifier = range(4)
    spaces = [(code, code) for code in range(_LAST_SPACE + 1) if chr(code).isspace()]
    ranges = {space: spaces, han: UNSPACED_RANGES, modifier: MODIFIER_RANGES}
    kinds = {0: letter} | {last + 1: letter for each in ranges.values() for _, last in each}
    kinds |= {first: kind for kind, each in ranges.items() for first, _ in each}
    return CharacterMap(sorted(kinds), [kinds[start] for start in sorted(kinds)])


def build_alphabet(letters: Letters) -> _parts.Alphabet:
    return _parts.Alphabet(letters.pieces, letters.table.blank, letters.table.merges_gaps, letters.unspaced, _kinds())
