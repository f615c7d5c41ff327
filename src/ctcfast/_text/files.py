"""The three kinds of vocabulary file: JSON, `token class` lines, and one token a line."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from .tokens import BYTE_ORDER_MARK, Tokens

_BLANK_NAMES = "<blk>", "<blank>", "<ctc_blank>", "[blank]", "<BLANK>", "[BLANK]"

_NUMBERED_LINE = re.compile(r"(.*)[ \t](-?[0-9]+(?:\.[0-9]+)?)[ \t]*", re.DOTALL)


class Contents(NamedTuple):
    """`blank` is what the file suggests, if anything. `numbered` is whether it gives each token's class."""

    tokens: Tokens
    numbered: bool
    blank: int | str | None = None


def blank_among(tokens: Collection[str], otherwise: int | str | None) -> int | str | None:
    return next((name for name in _BLANK_NAMES if name in tokens), otherwise)


def read_text(path: Path, advice: str = "save it as plain text in UTF-8", encoding: str | None = None) -> str:
    """The text of a file, without a byte order mark. It is UTF-8 unless an encoding is named."""
    return decode_text(path.read_bytes(), path, advice, encoding)


def decode_text(data: bytes, path: Path, advice: str, encoding: str | None) -> str:
    encoding = encoding or "UTF-8"
    try:
        text = data.decode(encoding).removeprefix(BYTE_ORDER_MARK)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {encoding} text (at byte {error.start}): {advice}") from None
    if not is_plain(text):
        raise ValueError(f"{path} is not {encoding} text, but UTF-16, rich text or the like: {advice}")
    return text


def is_plain(text: str) -> bool:
    """False for what decodes as UTF-8 but isn't: RTF, or the repeated high bytes of UTF-16. One NUL may be a token."""
    return not re.search(r"^\{\\rtf|\x00.*\x00|([\x01-\x06\x0e-\x19]).\1", text, re.DOTALL)


def read_file(path: Path, before: list[str], after: list[str]) -> Contents:
    is_model = path.suffix == ".model"
    text = read_text(path, "Vocabulary.from_tokenizer takes a SentencePiece model") if is_model else read_text(path)
    try:
        contents = _parse(text, is_json=path.suffix.lower() == ".json")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not contents.tokens:
        raise ValueError(f"{path} holds no tokens")
    if not contents.numbered:
        return contents._replace(tokens=[*before, *contents.tokens, *after])
    if before or after:
        raise ValueError(f"before and after are for a file of one token a line, but {path} gives each token's class")
    return contents


def _parse(text: str, is_json: bool) -> Contents:
    if is_json or re.match(r'\s*\{\s*".*"\s*:', text):
        return _parse_json(text)
    lines = re.split(r"\r?\n", text)  # splitlines would also cut at tokens such as U+2028
    if not lines[-1]:
        lines.pop()
    filled = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    numbered = sum(bool(_NUMBERED_LINE.fullmatch(line)) for line in filled.values())
    if 2 * numbered > len(filled):  # most are, so any other is a mistake
        return _parse_numbered(filled)
    return Contents(lines, numbered=False)


def _parse_json(text: str) -> Contents:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if isinstance(value, list) and all(isinstance(token, str) for token in value):
        return Contents(value, numbered=False)
    if not isinstance(value, dict):
        raise ValueError("it must hold a {token: class} object or a list of tokens")
    if isinstance(value.get("model"), dict):
        raise ValueError("it is a whole tokenizer: load it with its library, and pass it to Vocabulary.from_tokenizer")
    for token, label in value.items():
        if isinstance(label, dict):
            raise ValueError(f"it holds a vocabulary for each language, such as {token!r}: pass one to Vocabulary")
        if not isinstance(label, int):
            raise ValueError(f"it must hold a {{token: class}} object, but the class of {token!r} is {label!r}")
    return Contents(value, numbered=True)


def _parse_numbered(lines: dict[int, str]) -> Contents:
    entries = {number: _read_line(number, line) for number, line in lines.items()}
    labels = [label for _, label in entries.values()]
    if labels == sorted(labels, reverse=True) and labels[-1] > 0 and labels[0] > len(labels):
        raise ValueError("its numbers fall like counts, so they aren't classes: pass the model's tokens to Vocabulary")
    by_label: dict[int, str] = {}
    for number, (token, label) in entries.items():
        if label in by_label:
            raise ValueError(f"line {number} gives class {label} to {token!r}, but {by_label[label]!r} has it")
        by_label[label] = token

    blank = blank_among(by_label.values(), 0)
    if max(labels) == len(labels) - 1:
        return Contents([by_label[label] for label in range(len(labels))], True, blank)
    mapping = {token: label for label, token in by_label.items()}
    if len(mapping) < len(by_label):
        missing = next(label for label in range(len(labels)) if label not in by_label)
        raise ValueError(f"it repeats a token, and has no line for class {missing}")
    return Contents(mapping, True, blank)


def _read_line(number: int, line: str) -> tuple[str, int]:
    match = _NUMBERED_LINE.fullmatch(line)
    if not match or not match[2].isdigit():
        raise ValueError(f"line {number} must be a token and its class, as other lines are, got {line!r}")
    # The token of a space is written as a space, or as nothing.
    return match[1].rstrip(" \t") or match[1][:1] or " ", int(match[2])
