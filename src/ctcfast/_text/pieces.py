"""What each token adds to a text: its piece, in UTF-8 bytes, since a token may hold part of a character."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .tokens import SENTENCEPIECE_GAP, Entry, nfc
from .words import is_unspaced

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPACES = re.compile(" {2,}")


@dataclass(frozen=True)
class Style:
    """The options of a `Vocabulary` that say how tokens make a text."""

    word_gap: str | None = None
    trailing_gap: bool = False
    special: tuple[str, ...] = ()
    continuation: str | None = None
    unspaced: bool = False

    def check(self, entries: list[Entry], blank: int) -> None:
        gap, mark = self.word_gap, self.continuation
        if gap is not None:
            others = (nfc(token) for token, label in entries if label != blank)
            if not isinstance(gap, str) or not gap or not any(token.startswith(nfc(gap)) for token in others):
                raise ValueError(f"word_gap must be a token other than the blank, or the start of one, got {gap!r}")
        if self.trailing_gap and gap is None:
            raise ValueError("trailing_gap needs a word_gap")
        if mark is not None and (not isinstance(mark, str) or not mark):
            raise ValueError(f'continuation must be the mark of tokens that continue a word, like "##", got {mark!r}')
        known = {nfc(token) for token, _ in entries} if self.special else set()
        for token in self.special:
            if nfc(token) not in known:
                raise ValueError(f"special holds {token!r}, which is not one of the tokens")

    def piece(self, token: str) -> bytes:
        if byte := byte_of(token):
            return byte
        text, gap, mark = nfc(token), nfc(self.word_gap or ""), self.continuation
        if gap == SENTENCEPIECE_GAP and gap in text:  # it stands for a space anywhere in a token
            return utf8(text.replace(gap, " "))
        if gap and text.startswith(gap):
            return utf8(" " + text.removeprefix(gap))
        if not mark or not text.strip():
            return utf8(text)
        continues = text.startswith(mark) and text != mark
        return utf8(text.removeprefix(mark) if continues else " " + text)

    def printed(self, entries: list[Entry], pieces: list[bytes]) -> dict[int, bytes]:
        """What `decode` writes for each class, given the entries' pieces. A class with two tokens has the first."""
        # The gap stays, though Hugging Face lists it among the special tokens.
        left_out = {nfc(token) for token in self.special if token != self.word_gap}
        printed: dict[int, bytes] = {}
        for (token, label), piece in zip(entries, pieces, strict=True):
            printed.setdefault(label, b"" if nfc(token) in left_out else self.without_added_space(token, piece))
        return printed

    def without_added_space(self, token: str, piece: bytes) -> bytes:
        """In WordPiece each Han character starts a word, which in unspaced text takes no space."""
        if self.unspaced and self.continuation and is_unspaced(token[:1]):
            return piece.removeprefix(b" ")
        return piece


def byte_of(token: str) -> bytes:
    """The byte of a token like <0xC3>, and nothing for any other."""
    match = _BYTE_TOKEN.fullmatch(token)
    return bytes.fromhex(match[1]) if match else b""


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def join(pieces: Iterable[bytes], merge_gaps: bool) -> str:
    text = nfc(b"".join(pieces).decode(errors="replace")).strip()
    return _SPACES.sub(" ", text) if merge_gaps and "  " in text else text
