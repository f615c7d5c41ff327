"""Builds a decoder's compiled parts in the vocabulary's own letters: the model's words, hotwords and constraints."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from .._arguments.warn import warn
from .._text.letters import Letters
from .._text.tokens import BYTE_ORDER_MARK, SENTENCEPIECE_GAP, read_strings
from .._text.words import MODIFIER_RANGES, UNSPACED_RANGES, is_unspaced, split_words
from . import _parts
from .language_model import NGramModel
from .pattern import CharacterMap, build_automaton

# An ARPA file can't hold a space, so models over characters write it as one of these.
_GAP_NAMES = "<space>", "<SPACE>", "<sp>", "|", SENTENCEPIECE_GAP, "_"
_LAST_SPACE = 0x3000


def build_alphabet(letters: Letters) -> _parts.Alphabet:
    return _parts.Alphabet(letters.pieces, letters.table.blank, letters.table.merges_gaps, letters.unspaced, _kinds())


@cache
def _kinds() -> CharacterMap:
    """As `Kind` in alphabet.hpp."""
    letter, space, han, modifier = range(4)
    spaces = [(code, code) for code in range(_LAST_SPACE + 1) if chr(code).isspace()]
    ranges = {space: spaces, han: UNSPACED_RANGES, modifier: MODIFIER_RANGES}
    kinds = {0: letter} | {last + 1: letter for each in ranges.values() for _, last in each}
    kinds |= {first: kind for kind, each in ranges.items() for first, _ in each}
    return CharacterMap(sorted(kinds), [kinds[start] for start in sorted(kinds)])


def build_model_reader(model: NGramModel, letters: Letters) -> _parts.Dictionary | _parts.Units:
    """How the search finds the model's words in what the tokens write."""
    is_usable = bytearray(model._native.size)
    reader = (_dictionary if model._unit == "word" else _units)(model, letters, is_usable)
    _check_fit(model, is_usable, letters)
    return reader


def _dictionary(model: NGramModel, letters: Letters, is_usable: bytearray) -> _parts.Dictionary:
    unspaced, too_long = letters.unspaced, 0

    def spelt() -> Iterator[tuple[str, int]]:
        nonlocal too_long
        for number, word in _folded_words(model, letters):
            if unspaced and len(split_words(word, unspaced)) > 1:
                too_long += 1
                continue
            for spelling in letters.spellings(word):
                is_usable[number] = True
                yield spelling, number

    dictionary = _parts.Dictionary(model._native, spelt())
    if too_long > is_usable.count(True):
        warn(
            f"{too_long:,} of the language model's words have several Han or kana characters, and can't be used: "
            "with unspaced=True each character is a word, so it takes a model over characters"
        )
    if not letters.has_gaps and not unspaced and letters.characters & {"|", SENTENCEPIECE_GAP}:
        warn("the vocabulary has no word_gap, so the language model will take each text for one word")
    return dictionary


def _folded_words(model: NGramModel, letters: Letters) -> Iterator[tuple[int, str]]:
    """Of words that differ only in case, the one in the vocabulary's case comes first, or else the most probable.

    It goes through the words twice, since a list of them would be much of a decoder's peak memory.
    """
    for is_unchanged in True, False:
        for number, word in model._native.words():
            folded = letters.fold(word)
            if (folded == word) == is_unchanged:
                yield number, folded


def _units(model: NGramModel, letters: Letters, is_usable: bytearray) -> _parts.Units:
    numbers: dict[str, int] = {}
    for number, word in _folded_words(model, letters):
        numbers.setdefault(word, number)
    tokens = [letters.fold(token) for token in letters.vocabulary]
    is_gap = [piece.decode(errors="replace").isspace() for piece in letters.pieces]
    units = [None if gap else numbers.get(token, -1) for token, gap in zip(tokens, is_gap, strict=True)]
    gap_tokens = [token for token, gap in zip(tokens, is_gap, strict=True) if gap]
    other_names = [name for name in map(letters.fold, _GAP_NAMES) if name not in tokens]
    gap = next((numbers[name] for name in gap_tokens + other_names if name in numbers), None)
    leading_gap = any(piece.startswith(b" ") and piece.strip() for piece in letters.pieces)
    for unit in [*units, gap]:
        if unit is not None and unit >= 0:
            is_usable[unit] = True
    return _parts.Units(units, gap, leading_gap, letters.table.style.trailing_gap)


def _check_fit(model: NGramModel, is_usable: bytearray, letters: Letters) -> None:
    usable = is_usable.count(True)
    if 10 * usable >= len(is_usable):  # the usual case, which needs no list of words
        return
    unusable = [word for number, word in model._native.words() if not is_usable[number]]
    total = usable + len(unusable)  # which leaves out the marks
    if 10 * usable >= total:
        return
    tokens = [token for token, piece in zip(letters.vocabulary, letters.pieces, strict=True) if piece]
    other_unit = "token" if model._unit == "word" else "word"
    hint = f"If the model is over {other_unit}s, load it with unit={other_unit!r}"
    if not letters.has_one_case and any(letters.spellings(word.swapcase()) for word in unusable[:5]):
        hint = "Letter case has to match, since the vocabulary has letters of both cases"
    raise ValueError(
        f"the vocabulary can spell only {usable:,} of the language model's {total:,} {model._unit}s: "
        f"the model has {unusable[:5]}, and the vocabulary {tokens[:: max(1, len(tokens) // 8)][:8]}. "
        f"{hint}"
    )


def read_phrases(given: Iterable[str], name: str) -> tuple[str, ...]:
    """They often come from the lines of a file, with a byte order mark, line ends and empty lines."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of words or phrases, such as a file's lines, got {given!r}")
    phrases = (" ".join(line.removeprefix(BYTE_ORDER_MARK).split()) for line in read_strings(given, name))
    return tuple(phrase for phrase in phrases if phrase)


def build_hotwords(hotwords: tuple[str, ...], letters: Letters) -> _parts.Hotwords | None:
    # Where there are gaps, a hotword is whole words. Han and kana have an edge at every character.
    edge = " " if letters.has_gaps else ""
    phrases = []
    for hotword in hotwords:
        folded = letters.fold(hotword)
        try:
            spellings = letters.spellings(folded) or letters.exact_spellings(folded)
        except ValueError as error:
            raise ValueError(f"the vocabulary can't spell the hotword {hotword!r}: {error}") from None
        phrases += [edge + " ".join(split_words(spelling, unspaced=True)) + edge for spelling in spellings]
    return _parts.Hotwords(phrases) if phrases else None


def build_constraint(
    lexicon: tuple[str, ...] | None, pattern: re.Pattern[str] | None, letters: Letters, alphabet: _parts.Alphabet
) -> _parts.Constraint | None:
    if lexicon is None and pattern is None:
        return None
    entries = None if lexicon is None else _entries(lexicon, letters)
    automaton = None if pattern is None else build_automaton(pattern, letters)
    parts = ([] if pattern is None else [f"the pattern {pattern.pattern[:80]!r}"]) + ["the lexicon"] * bool(entries)
    try:
        constraint = _parts.Constraint(alphabet, entries, automaton)
    except ValueError as error:
        raise ValueError(f"{' with '.join(parts)} is too large: {error}") from None
    if constraint.min_frames is None:
        raise ValueError(f"the vocabulary can spell no text that matches {' and '.join(parts)}")
    return constraint


def _entries(lexicon: tuple[str, ...], letters: Letters) -> list[tuple[str, bool, bool]]:
    """Each spelling, and whether its start and its end can do without a gap."""
    spellings = {phrase: letters.spellings(letters.fold(phrase)) for phrase in lexicon}
    left_out = [phrase for phrase, forms in spellings.items() if not forms]
    if not spellings:
        raise ValueError("lexicon is empty: pass None to allow any word")
    if len(left_out) == len(spellings):
        raise ValueError(f"the vocabulary can spell none of the lexicon's words, such as {left_out[:5]}")
    if left_out:
        warn(f"the vocabulary can't spell {len(left_out):,} of the lexicon's words, such as {left_out[:5]}")
    return [
        (form, letters.unspaced and is_unspaced(form[0]), letters.unspaced and is_unspaced(form[-1]))
        for forms in spellings.values()
        for form in forms
    ]
