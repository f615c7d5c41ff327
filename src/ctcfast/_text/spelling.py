"""From text as it was typed to labels, or to an error that says which character is at fault."""

from bisect import bisect_left

from .pieces import Style, byte_of
from .splitting import Split, Splitter
from .table import TokenTable
from .tokenizers import Tokenizer
from .tokens import Entry, nfc


class Speller:
    def __init__(self, table: TokenTable, tokenizer: Tokenizer | None) -> None:
        entries, pieces, blank, style = table.entries, table.entry_pieces, table.blank, table.style
        self._style, self._tokenizer = style, tokenizer
        self._blank_token = next((nfc(token) for token, label in entries if label == blank), "")
        usable = [(entry, piece) for entry, piece in zip(entries, pieces, strict=True) if entry.label != blank]
        self._usable_labels = {entry.label for entry, _ in usable}
        self._splitter = _index(usable, style)
        self._has_gaps = bool(style.word_gap or style.continuation or tokenizer)
        parts_of_words = [string for string in self._splitter.labels if not string.isspace()]
        self._spaces_lead = any(string.startswith(" ") for string in parts_of_words)
        self._spaces_trail = any(string.endswith(" ") for string in parts_of_words)
        marked = (piece for (token, _), piece in usable if nfc(token).startswith(nfc(style.word_gap or "")))
        self._leading_gap = self._has_gaps and any(piece.startswith(b" ") and piece.strip() for piece in marked)

    def spell(self, text: str) -> list[int]:
        if self._tokenizer and (labels := self._ask(self._tokenizer, text)) is not None:
            return self._with_trailing_gap(labels)
        clean = self._clean(text)
        labels, reach = self._split(clean)
        if labels is None:
            raise self._explain(text, clean, reach)
        return labels

    def _ask(self, tokenizer: Tokenizer, text: str) -> list[int] | None:
        """The tokenizer's own split, unless that needs the blank or hides a character behind the unknown token."""
        labels = tokenizer.split(text)
        token, label = tokenizer.unknown or ("", -1)
        if labels.count(label) > text.count(token) or not self._usable_labels.issuperset(labels):
            return None
        return labels

    def _with_trailing_gap(self, labels: list[int]) -> list[int]:
        gap = self._splitter.labels.get(" ")
        if self._style.trailing_gap and gap is not None and labels and labels[-1] != gap:
            return [*labels, gap]
        return labels

    def _clean(self, text: str) -> str:
        """`text` in NFC, with one space for each gap."""
        if not self._has_gaps:
            return nfc(text)
        words = " ".join(nfc(text).split())
        before = " " if self._leading_gap else ""
        after = " " if self._style.trailing_gap else ""
        return before + words + after if words else ""

    def _split(self, clean: str) -> Split:
        """A space at either end is never printed, so where tokens carry one, the text is tried with and without."""
        shifted = {0: clean}
        if self._leading_gap:
            shifted[1] = clean[1:]
        elif self._spaces_lead:
            shifted[-1] = " " + clean
        furthest = 0
        for ending in ("", " ") if self._spaces_trail else ("",):
            for shift, text in shifted.items():
                labels, reach = self._splitter.split(text + ending)
                if labels is not None:
                    return Split(labels, len(clean))
                furthest = max(furthest, reach + shift)
        return Split(None, min(furthest, len(clean) - 1))

    def _explain(self, text: str, clean: str, reach: int) -> ValueError:
        at_a_gap = self._has_gaps and clean[reach] == " "
        if at_a_gap and reach + 1 == len(clean):
            return ValueError("trailing_gap needs a token that is the gap alone")
        at = self._first_unknown(clean) if self._tokenizer else None
        if at is None:
            at = reach + 1 if at_a_gap else reach
        character = clean[at]
        seen = at + 1 + self._style.trailing_gap
        position = bisect_left(range(len(text)), seen, key=lambda end: len(self._clean(text[: end + 1])))
        message = f"no token matches {character!r} (U+{ord(character):04X}) at position {position} of the text"
        recased = (self._clean(other) for other in (text.upper(), text.lower()))
        if character == self._blank_token:
            message += "; it is the blank, which text can't hold"
        elif character.isspace():
            message += "; with a word_gap, any whitespace is a gap"
        elif character.upper() != character.lower() and any(self._split(other).reach > at for other in recased):
            message += "; changing the text's case would help"
        elif at_a_gap and character in self._splitter.labels:
            message += "; no token starts a word with it"
        return ValueError(message)

    def _first_unknown(self, clean: str) -> int | None:
        """A tokenizer may fold case or accents, so it is the judge of which characters it lacks."""
        for character in dict.fromkeys(clean.replace(" ", "")):
            if self._tokenizer and self._ask(self._tokenizer, character) is None:
                return clean.index(character)
        return None


def _index(usable: list[tuple[Entry, bytes]], style: Style) -> Splitter:
    """Where tokens spell the same string, the first has it."""
    gap = nfc(style.word_gap or "")

    def rank(item: tuple[Entry, bytes]) -> tuple[bool, bool]:
        """But the gap goes before a space, and of two forms of one character, the one in NFC goes first."""
        token = item[0].token
        return not nfc(token).startswith(gap), token != nfc(token)

    labels: dict[str, int] = {}
    byte_labels: dict[int, int] = {}
    for (token, label), piece in sorted(usable, key=rank):
        if byte_of(token) or (len(piece) == 1 and not piece.isascii()):
            byte_labels.setdefault(piece[0], label)
            continue
        forms = [piece, style.without_added_space(token, piece)]
        strings = [nfc(form.decode(errors="surrogateescape")) for form in forms]
        if gap and nfc(token).startswith(gap):  # a text may write its gaps as the tokens do
            strings.append(nfc(token))
        for string in filter(None, strings):
            labels.setdefault(string, label)
    return Splitter(labels, byte_labels)
