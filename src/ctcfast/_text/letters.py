"""What a vocabulary can write, and how it would spell a given word."""

import re
import unicodedata
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from .._arguments.views import Batch
from .tokens import nfc, nfd

if TYPE_CHECKING:
    from .._vocabulary import Vocabulary

# Tokens such as <unk>, [PAD] and <0x0A> say nothing of a vocabulary's case.
_MARK = re.compile(r"<.+>|\[.+\]")


class Letters:
    def __init__(self, vocabulary: "Vocabulary") -> None:
        self.vocabulary, self.table = vocabulary, vocabulary._table
        self.pieces, self.unspaced = self.table.pieces(), self.table.style.unspaced
        texts = [piece.decode(errors="ignore") for piece in self.pieces]
        self.characters = set("".join(texts))
        self.has_gaps = any(character.isspace() for character in self.characters)
        # With tokens for parts of characters, it can write ones that no token holds.
        self.has_bytes = any(text.encode() != piece for text, piece in zip(texts, self.pieces, strict=True))
        self._singles = {text for text in texts if len(text) == 1}
        self.mark_classes = {label for label, token in enumerate(vocabulary) if _MARK.fullmatch(token)}
        self.written = set("".join(text for label, text in enumerate(texts) if label not in self.mark_classes))
        cased = [letter for letter in self.written if letter.swapcase() != letter and len(letter.swapcase()) == 1]
        self.is_upper, self._is_lower = "".join(cased).isupper(), "".join(cased).islower()
        self.has_one_case = self.is_upper or self._is_lower
        self.has_both_cases = bool(cased) and not self.has_one_case
        self.has_subwords = any(piece.startswith(b" ") and piece.strip() for piece in self.pieces)

    def check_classes(self, batch: Batch) -> None:
        """Refuses logits that don't have the vocabulary's classes."""
        vocabulary, classes = self.vocabulary, batch.classes
        self.table.check_classes(classes)
        # A tokenizer may end with special tokens that its model was built without.
        lacks_only_marks = vocabulary.blank < classes < len(vocabulary) and not any(self.pieces[classes:])
        if batch.size and classes != len(vocabulary) and not lacks_only_marks:
            hint = "; if its last tokens are marks that the model lacks, name them in special"
            if classes == len(vocabulary) + 1:
                hint = self.table.blank_hint()
            elif classes > len(vocabulary):
                hint = f"; if the output layer is padded, pass logits[..., :{len(vocabulary)}]"
            raise ValueError(f"logits has {classes} classes, but the vocabulary has {len(vocabulary)}{hint}")

    def fold(self, text: str) -> str:
        """In NFC, and in the vocabulary's letter case if it has only one."""
        if self.is_upper and "ß" in self.characters:
            return nfc("ß".join(part.upper() for part in text.split("ß")))
        if self._is_lower and "\u0307" not in self.characters:
            text = text.replace("\u0130", "i")  # Turkish's dotted capital, which `lower` would leave a dot from
        return nfc(text.upper() if self.is_upper else text.lower() if self._is_lower else text)

    def spellings(self, folded: str) -> list[str]:
        """The ways in which tokens write this, which differ in their normal form. There may be none."""
        is_plain = folded.isascii() or not self._has_parts
        if is_plain and self._singles.issuperset(folded):
            return [folded]
        if is_plain and not self.has_bytes and not self.characters.issuperset(folded):
            return []
        with suppress(ValueError):
            return self.exact_spellings(folded)
        return []

    def exact_spellings(self, folded: str) -> list[str]:
        """As `spellings`, but it raises with the reason if there are none."""
        labels = self.vocabulary.encode(folded).tolist()
        encoded = b"".join(self.pieces[label] for label in labels).decode(errors="replace").strip()
        if nfc(encoded) != folded:  # a tokenizer may drop accents, or split at apostrophes
            raise ValueError(f"it would be written as {nfc(encoded)!r}")
        return list({folded, nfd(folded), encoded}) if self._has_parts else [folded]

    @cached_property
    def has_two_forms(self) -> bool:
        """Whether it can write some character both whole and as a letter with an accent."""
        decomposed = map(nfd, self.characters)
        return self._has_parts and any(len(parts) > 1 and parts[-1] in self.characters for parts in decomposed)

    @cached_property
    def _has_parts(self) -> bool:
        """Whether accents or the parts of Hangul syllables are tokens of their own."""
        return any(
            unicodedata.category(character).startswith("M") or "\u1160" <= character <= "\u11ff"
            for character in self.characters
        )
