"""The `tokens` and `blank` of a vocabulary: their forms, and the mistakes that people make with them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._arguments.integers import read_integer
from .._arguments.warn import warn

Tokens = list[str] | dict[str, int]

SENTENCEPIECE_GAP = "\u2581"
BYTE_ORDER_MARK = "\ufeff"

_FILE_NAME = re.compile(r".+\.(json|txt|model|vocab|dict|[ct]sv)", re.IGNORECASE)
_USE_LOAD = "Vocabulary.load(path) reads a file"


class Entry(NamedTuple):
    token: str
    label: int


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def nfd(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def read_tokens(tokens: Iterable[str] | Mapping[str, int]) -> Tokens:
    """A checked copy, in plain Python types."""
    if isinstance(tokens, os.PathLike):
        raise TypeError(f"tokens is a path, {os.fspath(tokens)!r}: {_USE_LOAD}")
    if hasattr(tokens, "get_vocab") or hasattr(tokens, "id_to_piece"):
        raise TypeError(f"tokens is a {type(tokens).__name__}: Vocabulary.from_tokenizer takes a tokenizer")
    listed = read_strings(list(tokens), "the keys of {token: class}" if isinstance(tokens, Mapping) else "tokens")
    if not listed:
        raise ValueError("tokens is empty: it needs at least a blank")
    if not isinstance(tokens, Mapping):
        return listed
    return {token: _read_class(token, tokens[token]) for token in listed}


def read_strings(strings: Iterable[str], name: str) -> list[str]:
    """A lone string is one token."""
    listed = [strings] if isinstance(strings, str) else list(strings)
    for token in listed:
        if not isinstance(token, str):
            raise TypeError(f"{name} must be strings, got {token!r}")
    return [str(token) for token in listed]


def _read_class(token: str, value: int) -> int:
    label = read_integer(value, f"the class of token {token!r}")
    if label < 0:
        raise ValueError(f"the class of token {token!r} is negative: {label}")
    return label


def entries_of(tokens: Tokens) -> list[Entry]:
    if isinstance(tokens, dict):
        return [Entry(token, label) for token, label in tokens.items()]
    return [Entry(token, label) for label, token in enumerate(tokens)]


def read_blank(blank: int | str | None, tokens: Tokens) -> int:
    """The blank as a class. One that counts from the end stays negative."""
    if blank is None:
        if isinstance(tokens, dict):
            raise ValueError('a mapping of tokens has to name its blank, such as blank="<pad>": it may be any class')
        return 0
    if isinstance(blank, str):
        wanted = nfc(blank)
        for token, label in entries_of(tokens):
            if nfc(token) == wanted:
                return label
        raise ValueError(f"blank = {blank!r} is not one of the tokens")
    label = read_integer(blank, "blank")
    size = max(tokens.values()) + 1 if isinstance(tokens, dict) else len(tokens)
    if not -size <= label <= size:
        raise ValueError(f"blank = {label} is neither the class of a token nor {size}, the class after the last")
    return label


def check_characters(characters: str, blank: int) -> None:
    """A plain string with repeats is more likely a file name or a sentence than an alphabet."""
    is_a_file = _FILE_NAME.fullmatch(characters) or os.path.isfile(characters)
    hint = f"{characters!r} looks like a file name, and {_USE_LOAD}"
    first: dict[str, int] = {}
    for label, token in enumerate(characters):
        if label != blank and first.setdefault(token, label) != label:
            remedy = hint if is_a_file else "pass a list if that is meant"
            raise ValueError(f"classes {first[token]} and {label} have the same token, {token!r}: {remedy}")
    if _FILE_NAME.fullmatch(characters):
        warn(f"each character is taken as a token, but {hint}")


def warn_of_lines(tokens: list[str], blank: int) -> None:
    if _are_all(r".*\s\d+\s*", tokens, blank):
        warn(f"the tokens look like `token class` lines, such as {tokens[1]!r}: {_USE_LOAD} of those")
    elif _are_all(r".*[\r\n]", tokens, blank):
        warn(f"the tokens end in a newline, as {tokens[1]!r} does: strip it, or let Vocabulary.load read the file")


def _are_all(pattern: str, tokens: list[str], blank: int) -> bool:
    """The blank and the last token may differ: they are often added by hand, and a last line may lack its newline."""
    matches = re.compile(pattern, re.DOTALL).fullmatch
    inner = (token for label, token in enumerate(tokens[:-1]) if label != blank)
    return all(map(matches, inner)) and sum(bool(matches(token)) for token in tokens) >= 2


def warn_of_gap_marks(tokens: Tokens) -> None:
    """For a vocabulary that names no gap. Beside a space, a lone mark is a character that OCR has to read."""
    marked = [token for token in tokens if token.startswith(SENTENCEPIECE_GAP)]
    if marked and not (marked == [SENTENCEPIECE_GAP] and " " in tokens):
        warn(
            f"tokens such as {marked[-1]!r} have SentencePiece's mark for a gap, which will be printed as it is: "
            f'pass word_gap="{SENTENCEPIECE_GAP}"'
        )
