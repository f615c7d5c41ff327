"""Builds what finds a language model's words, or its tokens, in what the vocabulary writes."""

import math
from collections.abc import Iterator
from itertools import islice

from .._arguments.warn import warn
from .._text.letters import Letters
from .._text.tokens import SENTENCEPIECE_GAP
from . import _parts
from .characters import JOINERS, Characters, Kind, script_kind, shifts_of
from .forms import Forms
from .language_model import NGramModel
from .lexicon import Lexicon, Pronunciations

# An ARPA file can't hold a space, so models over characters write it as one of these.
_GAP_NAMES = "<space>", "<SPACE>", "<sp>", "|", SENTENCEPIECE_GAP, "_"
_UNKNOWN, _GAP, _MARK, _DIGIT = -1, -2, -3, -4  # as in token_reader.hpp
_NEMO_OFFSET = 100
_SAMPLE = 5000  # the most probable words, which show whether the model has case, marks and digits


def build_reader(
    model: NGramModel, letters: Letters, text: Letters, lexicon: Lexicon | None
) -> _parts.WordReader | _parts.TokenReader:
    """`text` has the letters of the decoder's texts, which with pronunciations aren't the vocabulary's."""
    if model._unit == "nemo":
        return _token_reader(model, letters, *_nemo_numbers(model, letters))
    common = list(islice(model._native.words(), _SAMPLE))
    if _is_nemo([word for _, word in common]):
        raise ValueError(f"{model._path} writes subwords as NeMo does, each as one character: load it with unit='nemo'")
    is_usable = bytearray(model._native.size)
    if model._unit == "token":
        numbers = _token_numbers(model, letters, is_usable)
        _check_fit(model, is_usable, letters)
        return _token_reader(model, letters, *numbers)
    shares = {word: math.exp(model._native.unigram(number)) for number, word in common}
    reader = _word_reader(model, text, shares, is_usable)
    if isinstance(lexicon, dict):
        _check_overlap(model, lexicon)
    else:
        _check_fit(model, is_usable, letters)
    return reader


def _word_reader(
    model: NGramModel, letters: Letters, shares: dict[str, float], is_usable: bytearray
) -> _parts.WordReader:
    forms, characters = Forms(letters, shares), Characters(letters)

    def spelt() -> Iterator[tuple[str, int, int]]:
        """They aren't listed, since that would be much of a decoder's peak memory."""
        for number, word in model._native.words():
            for form, rank in (forms.of(word) or forms.without_punctuation(word)).items():
                is_usable[number] = True
                yield form, number, rank

    if not letters.has_gaps and not letters.unspaced and (marks := letters.characters & {"|", SENTENCEPIECE_GAP}):
        warn(f"the vocabulary has no word_gap, so the language model will take {min(marks)!r} for punctuation")
    kinds = _kinds_to_model(characters, shares)
    may_adjoin = (
        not letters.has_gaps or letters.has_bytes or any(script_kind(c) > Kind.MODIFIER for c in letters.written)
    )
    maps = characters.map_of(kinds), shifts_of(forms.keys)
    return _parts.WordReader(model._native, spelt(), *maps, letters.has_gaps, may_adjoin or bool(kinds))


def _kinds_to_model(characters: Characters, shares: dict[str, float]) -> dict[str, Kind]:
    """The marks and digits that the model was trained without are outside its words."""
    used = {JOINERS.get(each, each) for each in "".join(shares)}
    scored = used if _is_punctuated(characters, shares) else set()
    kinds = {mark: Kind.ADJOINING if mark in scored else Kind.MARK for mark in characters.marks}
    for joiner in characters.joiners:
        # Some models have "l'" or "'s" as words, and so expect a text to be cut there.
        at_edge = (share for word, share in shares.items() if JOINERS[joiner] in map(JOINERS.get, (word[0], word[-1])))
        if characters.marks or JOINERS[joiner] not in used or sum(at_edge) > 0.005 * sum(shares.values()):
            kinds[joiner] = Kind.JOINER
    if 500 * sum(not characters.digits.isdisjoint(word) for word in shares) < len(shares):
        kinds |= dict.fromkeys(characters.digits, Kind.DIGIT)
    return kinds


def _is_punctuated(characters: Characters, shares: dict[str, float]) -> bool:
    """Whether marks are its words, or follow them. An abbreviation such as "mr." or "a." shows nothing."""
    stems = {word: word[:-1] for word in shares if word[-1] in characters.marks}
    marked = (word for word, stem in stems.items() if not stem or (len(stem) > 1 and stem in shares))
    return sum(map(shares.__getitem__, marked)) > 0.01 * sum(shares.values())


def _token_numbers(model: NGramModel, letters: Letters, is_usable: bytearray) -> tuple[list[int], int]:
    """The model's word for each class, and its word for a gap."""
    numbers: dict[str, int] = {}
    # Of words that differ only in case, the one in the vocabulary's case comes first, or else the most probable.
    for number, word in sorted(model._native.words(), key=lambda entry: letters.fold(entry[1]) != entry[1]):
        numbers.setdefault(letters.fold(word), number)
    tokens = [letters.fold(token) for token in letters.vocabulary]
    if letters.has_both_cases and all(word == word.lower() for word in numbers):
        tokens = [token.lower() for token in tokens]
    elif letters.has_both_cases and all(word == word.upper() or word in _GAP_NAMES for word in numbers):
        tokens = [token.upper() for token in tokens]
    by_class = [numbers.get(token, _UNKNOWN) for token in tokens]
    gap_tokens = [token for token, piece in zip(tokens, letters.pieces, strict=True) if _is_gap(piece)]
    other_names = [name for name in map(letters.fold, _GAP_NAMES) if name not in tokens]
    gap = next((numbers[name] for name in gap_tokens + other_names if name in numbers), _UNKNOWN)
    for used in [*by_class, gap]:
        if used != _UNKNOWN:
            is_usable[used] = True
    return by_class, gap


def _is_nemo(words: list[str]) -> bool:
    """Its characters include control codes, and no digits or capitals."""
    are_shifted = all(len(word) == 1 and ord(word) >= _NEMO_OFFSET for word in words)
    return are_shifted and sum("\x7f" <= word <= "\x9f" for word in words) > 1


def _nemo_numbers(model: NGramModel, letters: Letters) -> tuple[list[int], int]:
    by_class = [_UNKNOWN] * len(letters.pieces)
    for number, word in model._native.words():
        if len(word) != 1 or not 0 <= ord(word) - _NEMO_OFFSET < len(by_class):
            raise ValueError(
                f"with unit='nemo' each word has to be chr(100 + n) for one of the vocabulary's {len(by_class):,} "
                f"classes, but {model._path} has {word!r}"
            )
        by_class[ord(word) - _NEMO_OFFSET] = number
    gaps = (number for number, piece in zip(by_class, letters.pieces, strict=True) if _is_gap(piece))
    return by_class, next(gaps, _UNKNOWN)


def _token_reader(model: NGramModel, letters: Letters, by_class: list[int], gap: int) -> _parts.TokenReader:
    characters = Characters(letters)
    marks = characters.marks | characters.joiners

    def word_of(number: int, piece: bytes) -> int:
        written = set(piece.decode(errors="replace").strip())
        if _is_gap(piece) or (number == _UNKNOWN and written <= marks and piece.startswith(b" ")):
            return _GAP
        if number == _UNKNOWN and written <= marks | characters.digits:
            return _MARK if written <= marks else _DIGIT
        return number

    words = list(map(word_of, by_class, letters.pieces))
    return _parts.TokenReader(model._native, words, gap, letters.has_subwords, letters.table.style.trailing_gap)


def _is_gap(piece: bytes) -> bool:
    return piece.decode(errors="replace").isspace()


def _check_overlap(model: NGramModel, pronunciations: Pronunciations) -> None:
    listed = set(" ".join(pronunciations).casefold().split())
    if listed.isdisjoint(word.casefold() for _, word in model._native.words()):
        warn("the language model has none of the lexicon's words: if it is over phones, load it with unit='token'")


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
    raise ValueError(
        f"the vocabulary can spell only {usable:,} of the language model's {total:,} {model._unit}s: "
        f"the model has {unusable[:5]}, and the vocabulary {tokens[:: max(1, len(tokens) // 8)][:8]}. "
        f"If the model is over {other_unit}s, load it with unit={other_unit!r}"
    )
