"""Where the words of a text are."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._arguments.arrays import Integers
from .tokens import nfc

# The scripts that are written without spaces and have a word or a syllable to a character. Both ends are included.
UNSPACED_RANGES: tuple[tuple[int, int], ...] = (
    (0x2E80, 0x2FDF),  # Han radicals
    (0x3005, 0x3007),  # the iteration mark, the closing mark and zero
    (0x3021, 0x3029),  # Hangzhou numerals
    (0x3038, 0x303B),
    (0x3041, 0x3096),  # hiragana
    (0x309D, 0x309F),
    (0x30A1, 0x30FA),  # katakana
    (0x30FC, 0x30FF),
    (0x31F0, 0x31FF),
    (0x3400, 0x4DBF),  # Han
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9D),  # half-width katakana
    (0x1AFF0, 0x1B16F),  # historic kana
    (0x20000, 0x3FFFF),  # the two planes of rare Han
)

# Voicing marks and variation selectors, which belong to the character before them.
MODIFIER_RANGES = (0x3099, 0x309A), (0xFE00, 0xFE0F), (0xFF9E, 0xFF9F), (0xE0100, 0xE01EF)

_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last in UNSPACED_RANGES)
_MODIFIERS = "".join(f"{chr(first)}-{chr(last)}" for first, last in MODIFIER_RANGES)
_UNSPACED_WORD = rf"[{_UNSPACED}][{_MODIFIERS}]*|[^\s{_UNSPACED}]+"  # compiled on first use, to keep the import quick
_WIDE_MARKS = r"\u3001\u3002\u3008-\u3011\u3014-\u301f\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f\uff61-\uff64"
_TYPED_WORD = rf"[{_UNSPACED}][{_MODIFIERS}]*|[{_WIDE_MARKS}]|[^\s{_UNSPACED}{_WIDE_MARKS}]+"


def is_unspaced(character: str) -> bool:
    return bool(character) and any(first <= ord(character) <= last for first, last in UNSPACED_RANGES)


def split_words(text: str, unspaced: bool) -> list[str]:
    """The runs of non-space. With `unspaced`, each Han or kana character is a word of its own."""
    return re.findall(_UNSPACED_WORD, text) if unspaced else text.split()


def find_typed_words(text: str, unspaced: bool) -> Iterator[re.Match[str]]:
    """As `split_words`, but unspaced text's punctuation stands alone, since a sentence may end there."""
    return re.finditer(_TYPED_WORD if unspaced else r"\S+", text)


class Located(NamedTuple):
    """Words, and the positions of each one's first and last piece."""

    words: list[str]
    first: Integers
    last: Integers


def locate_words(pieces: list[bytes], unspaced: bool) -> Located:
    data = b"".join(pieces)
    text = data.decode(errors="surrogateescape")  # a stray byte is one character, so that offsets can be traced back
    matches = list(re.finditer(_UNSPACED_WORD if unspaced else r"\S+", text))
    spans = np.fromiter(chain.from_iterable(map(re.Match.span, matches)), np.int64)
    words = [match[0] for match in matches]
    if not data.isascii():
        spans = _byte_offsets(text)[spans]
        mended = (word.encode(errors="surrogateescape").decode(errors="replace") for word in words)
        words = [nfc(word) for word in mended]
    piece_ends = np.fromiter(map(len, pieces), np.int64).cumsum()
    first_bytes, last_bytes = spans[::2], spans[1::2] - 1
    return Located(words, piece_ends.searchsorted(first_bytes, "right"), piece_ends.searchsorted(last_bytes, "right"))


def _byte_offsets(text: str) -> Integers:
    """Where each character starts in UTF-8, and where the text ends."""
    code_points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    sizes = 1 + np.searchsorted([0x80, 0x800, 0x10000], code_points, "right")
    is_stray_byte = (code_points >= 0xDC80) & (code_points <= 0xDCFF)
    sizes[is_stray_byte] = 1
    return np.concatenate([[0], sizes.cumsum()])
