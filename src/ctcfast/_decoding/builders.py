"""Builds a decoder's alphabet and its constraint."""

import re

from .._text.letters import Letters
from . import _parts
from .characters import Characters
from .lexicon import Lexicon, build_entries
from .pattern import build_automaton


def build_alphabet(letters: Letters, text: Letters, characters: Characters, lexicon: Lexicon | None) -> _parts.Alphabet:
    """`text` has the letters of the decoder's texts, which with pronunciations aren't the vocabulary's."""
    words = [f"{word} ".encode() for word in lexicon] if isinstance(lexicon, dict) else []
    kinds = characters.map_of(characters.kinds)
    return _parts.Alphabet(letters.pieces, words, letters.table.blank, text.table.merges_gaps, text.unspaced, kinds)


def build_constraint(
    lexicon: Lexicon | None, pattern: re.Pattern[str] | None, letters: Letters, text: Letters, alphabet: _parts.Alphabet
) -> _parts.Constraint | None:
    if lexicon is None and pattern is None:
        return None
    entries = None if lexicon is None else build_entries(lexicon, letters)
    automaton = None if pattern is None else build_automaton(pattern, text)
    parts = ([] if pattern is None else [f"the pattern {pattern.pattern[:80]!r}"]) + ["the lexicon"] * bool(entries)
    try:
        constraint = _parts.Constraint(alphabet, entries, automaton)
    except ValueError as error:
        raise ValueError(f"{' with '.join(parts)} is too large: {error}") from None
    if constraint.min_frames is None:
        raise ValueError(f"the vocabulary can spell no text that matches {' and '.join(parts)}")
    return constraint
