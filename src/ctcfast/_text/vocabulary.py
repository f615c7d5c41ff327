"""Text to labels and back."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.arrays import Integers, to_host
from .._arguments.integers import read_integer, read_integers


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


class Vocabulary:
    """The token that each class stands for.

    Parameters
    ----------
    tokens
        One string for each class, or a {token: class} mapping such as a Hugging Face `vocab.json`.
    blank
        The blank, as a class or a token. A mapping has to name it; for a sequence it defaults to class 0.
    word_gap
        The token that stands for any run of whitespace between words. Without one, whitespace is like any character.
        If other tokens start with it, as SentencePiece's do, a gap also comes before the first word.
    trailing_gap
        Whether a gap also follows the last word, as wav2vec2 models expect.

    Examples
    --------
    >>> import ctcfast
    >>> vocabulary = ctcfast.Vocabulary({"a": 0, "b": 1, "|": 2, "<pad>": 3}, blank="<pad>", word_gap="|")
    >>> vocabulary.decode(vocabulary.encode("ab  ba"))
    'ab ba'
    """

    def __init__(
        self,
        tokens: Iterable[str] | Mapping[str, int],
        *,
        blank: int | str | None = None,
        word_gap: str | None = None,
        trailing_gap: bool = False,
    ) -> None:
        self._given = dict(tokens) if isinstance(tokens, Mapping) else list(tokens)
        entries = _read_entries(self._given)
        self._tokens = {label: nfc(token) for token, label in reversed(entries)}
        self._blank = self._read_blank(blank, entries)
        labels = _index_by_token([entry for entry in entries if entry[1] != self._blank])
        if word_gap is not None and (not isinstance(word_gap, str) or nfc(word_gap) not in labels):
            raise ValueError(f"word_gap must be one of the tokens other than the blank, got {word_gap!r}")
        if trailing_gap and word_gap is None:
            raise ValueError("trailing_gap needs a word_gap")
        self._options = {"blank": self._blank, "word_gap": word_gap, "trailing_gap": bool(trailing_gap)}

        self._leading_gap = False
        if word_gap is not None:
            gap = nfc(word_gap)
            spaced = {" " + token[len(gap) :]: label for token, label in labels.items() if token.startswith(gap)}
            labels |= spaced
            self._tokens |= {label: token for token, label in spaced.items()}
            self._leading_gap = any(not token.isspace() for token in spaced)
        self._labels = labels
        sizes: dict[str, set[int]] = {}
        for token in labels:
            sizes.setdefault(token[0], set()).add(len(token))
        self._sizes_by_initial = {initial: sorted(found, reverse=True) for initial, found in sizes.items()}

    @property
    def blank(self) -> int:
        """The blank's class.

        Examples
        --------
        >>> import ctcfast
        >>> ctcfast.Vocabulary("ab_", blank="_").blank
        2
        """
        return self._blank

    def encode(self, text: str) -> Integers:
        """The labels of `text`, taking the longest token that matches at each point. Both are compared in NFC.

        Examples
        --------
        >>> import ctcfast
        >>> ctcfast.Vocabulary(["_", "a", "h", "s", "sh"]).encode("hash")
        array([2, 1, 4])
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a string, got {text!r}")
        clean = self._clean(text)
        labels, matched = self._match(clean)
        if matched < len(clean):
            raise self._unknown_character(text, clean, matched)
        return np.array(labels, np.int64)

    def decode(self, labels: ArrayLike) -> str:
        """The tokens joined, with a space for each gap and none at the ends. Repeats aren't merged.

        A trailing run of negative values is padding.

        Examples
        --------
        >>> import ctcfast
        >>> ctcfast.Vocabulary("_|ab", word_gap="|").decode([2, 2, 1, 3, -100])
        'aa b'
        """
        array = read_integers(to_host(labels), "labels")
        if array.ndim != 1:
            raise ValueError(f"labels must be one sequence, got shape {array.shape}")
        values = array.tolist()
        while values and values[-1] < 0:
            values.pop()
        return self._spell(values)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"Vocabulary(<{len(self._given)} tokens>, {options})"

    def __reduce__(self) -> tuple[Callable[..., "Vocabulary"], tuple[object]]:
        return partial(Vocabulary, **self._options), (self._given,)  # type: ignore[arg-type]

    def _word_starts(self) -> list[int]:
        """The classes that end the word before them: gaps, and tokens that start with one."""
        return [label for label, token in self._tokens.items() if token[:1].isspace()]

    def _gaps(self) -> list[int]:
        """The classes that belong to no word."""
        return [label for label, token in self._tokens.items() if token.isspace()]

    def _spell(self, labels: list[int], unknown: str | None = None) -> str:
        """As `decode`, with `unknown`, if given, for a class that has no token."""
        if self._blank in labels:
            raise ValueError(
                f"label {self._blank} at position {labels.index(self._blank)} is the vocabulary's blank: "
                f"decode the logits with blank={self._blank}"
            )
        tokens = [self._tokens.get(label, unknown) for label in labels]
        if None in tokens:
            raise ValueError(f"label {labels[tokens.index(None)]} at position {tokens.index(None)} has no token")
        return nfc("".join(filter(None, tokens))).strip()

    def _clean(self, text: str) -> str:
        """`text` in NFC, with one space for each gap."""
        if self._options["word_gap"] is None:
            return nfc(text)
        words = " ".join(nfc(text).split())
        before, after = " " if self._leading_gap else "", " " if self._options["trailing_gap"] else ""
        return before + words + after if words else ""

    def _match(self, clean: str) -> tuple[list[int], int]:
        """The labels as far as tokens match, and how far that is."""
        labels, at = [], 0
        while at < len(clean):
            for size in self._sizes_by_initial.get(clean[at], ()):
                if at + size <= len(clean) and (label := self._labels.get(clean[at : at + size])) is not None:
                    labels.append(label)
                    at += size
                    break
            else:
                # Some vocabularies hold accents, or the parts of Hangul syllables, as tokens of their own.
                parts = unicodedata.normalize("NFD", clean[at])
                found, matched = ([], 0) if parts == clean[at] else self._match(parts)
                if matched < len(parts):
                    break
                labels += found
                at += 1
        return labels, at

    def _read_blank(self, blank: int | str | None, entries: list[tuple[str, int]]) -> int:
        if blank is None and isinstance(self._given, dict):
            raise ValueError('a mapping of tokens has to name its blank, such as blank="<pad>": it may be any class')
        if isinstance(blank, str):
            found = [label for token, label in entries if nfc(token) == nfc(blank)]
            if not found:
                raise ValueError(f"blank = {blank!r} is not one of the tokens")
            return found[0]
        label = 0 if blank is None else read_integer(blank, "blank")
        if label < 0:
            label += max(self._tokens) + 1
        if label not in self._tokens:
            raise ValueError(f"blank = {blank} is not the class of any token")
        return label

    def _unknown_character(self, text: str, clean: str, at: int) -> ValueError:
        character = clean[at]
        seen = at + 1 + bool(self._options["trailing_gap"])
        position = bisect_left(range(len(text)), seen, key=lambda end: len(self._clean(text[: end + 1])))
        message = f"no token matches {character!r} (U+{ord(character):04X}) at position {position} of the text"
        recased = (self._clean(other) for other in (text.upper(), text.lower()))
        if character == self._tokens[self._blank]:
            message += "; it is the blank, which text can't hold"
        elif character.isspace():
            message += "; with a word_gap, any whitespace is a gap"
        elif character.upper() != character.lower() and any(self._match(other)[1] > at for other in recased):
            message += "; changing the text's case would help"
        return ValueError(message)


def check_vocabulary(vocabulary: object, optional: bool = True) -> None:
    if not isinstance(vocabulary, Vocabulary) and not (optional and vocabulary is None):
        raise TypeError(f"vocabulary must be a ctcfast.Vocabulary, got a {type(vocabulary).__name__}")


def _read_entries(tokens: list[str] | dict[str, int]) -> list[tuple[str, int]]:
    entries = list(tokens.items()) if isinstance(tokens, dict) else [(token, at) for at, token in enumerate(tokens)]
    if not entries:
        raise ValueError("tokens is empty: it needs at least a blank")
    for token, label in entries:
        if not isinstance(token, str):
            raise TypeError(f"tokens must be strings, or a mapping from strings to classes, got {token!r}")
        if read_integer(label, f"the class of token {token!r}") < 0:
            raise ValueError(f"the class of token {token!r} is negative: {label}")
    return [(str(token), int(label)) for token, label in entries]


def _index_by_token(entries: list[tuple[str, int]]) -> dict[str, int]:
    exact: dict[str, int] = {}
    for token, label in entries:
        if not token:
            raise ValueError(f"the token of class {label} is empty, which only the blank's may be")
        if exact.setdefault(token, label) != label:
            raise ValueError(f"classes {exact[token]} and {label} have the same token, {token!r}")
    # Of two spellings of one character, text gets the one that is in NFC already.
    return {nfc(token): exact.get(nfc(token), label) for token, label in reversed(entries)}
