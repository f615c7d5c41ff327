"""What a vocabulary knows of its classes, in the form that the rest of ctcfast reads."""

from collections.abc import Iterable
from typing import TypedDict

from .pieces import Style, join, utf8
from .tokens import Tokens, entries_of


class StyleOptions(TypedDict, total=False):
    word_gap: str | None
    trailing_gap: bool
    special: Iterable[str]
    continuation: str | None
    unspaced: bool


class State(TypedDict):
    """All that makes a vocabulary, in plain types, since it is what a pickle holds."""

    tokens: Tokens
    blank: int  # negative if it was given so
    style: StyleOptions
    tokenizer: object
    pieces: list[bytes] | None  # the tokenizer's, for each of the tokens


class TokenTable:
    """Each class's token, and the text that it writes. `table_of` gives a vocabulary's."""

    def __init__(self, state: State) -> None:
        self.entries = entries_of(state["tokens"])
        self.tokens = {label: token for token, label in reversed(self.entries)}
        self.size = max(*self.tokens, state["blank"]) + 1
        self.blank, self._given_blank = state["blank"] % self.size, state["blank"]
        self.style = style = _read_style(**state["style"])
        style.check(self.entries, self.blank)
        self.entry_pieces = state["pieces"] or [style.piece(token) for token, _ in self.entries]
        self._printed = style.printed(self.entries, self.entry_pieces)
        self._printed.pop(self.blank, None)
        self.merges_gaps = bool(style.word_gap or style.continuation or state["pieces"])

    def pieces(self) -> list[bytes]:
        """For each class, the UTF-8 that it adds to the text."""
        return [self._printed.get(label, b"") for label in range(self.size)]

    def writing_from(self, first: int) -> list[int]:
        """The classes from this one on that add anything to a text."""
        return [label for label in range(first, self.size) if self._printed.get(label)]

    def pieces_of(self, labels: list[int]) -> list[bytes]:
        try:
            return [self._printed[label] for label in labels]
        except KeyError as error:
            label = self.blank if self.blank in labels else error.args[0]
        culprit = f"label {label} at position {labels.index(label)}"
        if label == self.blank:
            raise ValueError(f"{culprit} is the vocabulary's blank: decode the logits with blank={label}")
        hint = self.blank_hint() if label == self.size and self._given_blank < 0 else ""
        raise ValueError(f"{culprit} has no token{hint}")

    def text_of(self, labels: list[int], unknown: str) -> str:
        """As `Vocabulary.decode`, with `unknown` for a class that has no token."""
        stand_in = utf8(unknown)
        return join([self._printed.get(label, stand_in) for label in labels], self.merges_gaps)

    def check_classes(self, classes: int) -> None:
        """Refuse logits whose classes are shifted against these: by a negative blank, or by empty tokens."""
        if self._given_blank < 0 and classes == self.size + 1:
            raise ValueError(
                f"the logits have {classes} classes and the vocabulary {self.size}, so its "
                f"blank={self._given_blank} is the token {self.tokens.get(self.blank, '')!r}{self.blank_hint()}"
            )

        if classes < self.size and self.writing_from(classes):
            empty = [label for token, label in self.entries if not token and label != self.blank]
            if len(empty) >= self.size - classes:
                raise ValueError(
                    f"the logits have {classes} classes and the vocabulary {self.size}, of which class {empty[-1]} is "
                    "an empty token: if its file ends in an empty line that the model has no class for, delete that"
                )

    def blank_hint(self) -> str:
        return f"; for a blank after the last token, make the vocabulary with blank={self.size}, which is len(tokens)"


def _read_style(
    *,
    word_gap: str | None,
    special: Iterable[str],
    continuation: str | None,
    trailing_gap: bool = False,
    unspaced: bool = False,
) -> Style:
    return Style(word_gap, bool(trailing_gap), tuple(special), continuation, bool(unspaced))
