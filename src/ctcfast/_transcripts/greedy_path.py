"""The model's own best path, and what a text's pauses pay for passing over its speech."""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.arrays import Array, Integers
from .._decoding.greedy import greedy_align
from .._text.letters import Letters
from .._text.tokens import nfc
from .script import BETWEEN_WORDS, FILLER, IN_WORD, WILDCARD
from .spoken import is_spoken

# What a pause pays at most for a frame in which the path has a letter, in nats. The filler's cost only lets a word keep
# its whole spike. The others keep a segment from spreading over speech that isn't its own.
LETTER_COSTS = {FILLER: 0.02, WILDCARD: 0.3, BETWEEN_WORDS: 4.0, IN_WORD: np.inf}
# What a second of pause costs inside a segment, so that a word which is misheard stays near its neighbours.
PAUSE_COST = 1.0

_UNKNOWN = re.compile(r"[<\[]unk\w*[>\]]", re.IGNORECASE)


class Span(NamedTuple):
    """In frames."""

    start: float
    end: float


class GreedyPath:
    """One item's best class in each frame. Its `tokens` are speech, and its `marks` are punctuation."""

    def __init__(self, logits: Array, letters: Letters, frame_seconds: float, use_softmax: bool) -> None:
        self.letters, self.frame_seconds = letters, frame_seconds
        self._blank = letters.vocabulary.blank
        self.logits = _with_blank_padding(logits, self._blank)
        alignment = greedy_align(self.logits, blank=self._blank, use_softmax=use_softmax)
        assert not isinstance(alignment, list)
        self.frames = len(logits)
        self._top = self.logits_of(alignment.path)
        self.best_scores = alignment.frame_scores.astype(np.float64)

        labels = np.unique(alignment.tokens.label).tolist()
        self._speech_classes = [label for label in labels if _is_speech(label, letters)]
        self._is_speech = self.is_speech(alignment.path)
        self._is_gap = np.isin(alignment.path, [label for label in labels if letters.pieces[label].isspace()])
        tokens = alignment.tokens
        speaks = self._is_speech[tokens.start]
        self.tokens, self.marks = tokens[speaks], tokens[~speaks]
        self.token_labels, self.token_starts, self.token_ends = (
            np.ascontiguousarray(self.tokens[column]) for column in ("label", "start", "end")
        )
        self.starts_word = _word_starts(tokens.label, letters)[speaks]
        pieces = [letters.pieces[label] for label in tokens.label.tolist() if label not in letters.mark_classes]
        self.text = nfc(b"".join(pieces).decode(errors="ignore"))

    def is_speech(self, classes: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Whether each is the class of any of the `tokens`."""
        return np.isin(classes, self._speech_classes)

    def tokens_between(self, start: float, end: float) -> range:
        return range(self.token_starts.searchsorted(math.ceil(start)), self.token_ends.searchsorted(int(end), "right"))

    def words_of(self, tokens: range) -> list[str]:
        pieces = (b" " * int(self.starts_word[at]) + self.letters.pieces[self.token_labels[at]] for at in tokens)
        return nfc(b"".join(pieces).decode(errors="ignore")).split()

    def scores_of(self, classes: Integers) -> NDArray[np.float64]:
        """The log-probability of one class in each frame, or its raw score."""
        return self.logits_of(classes) - self._top + self.best_scores

    def silent_scores(self) -> NDArray[np.float64]:
        """The same for saying nothing. Gaps and punctuation make no sound, so they are as good as the blank."""
        return np.where(self._is_speech, self.scores_of(np.full(self.frames, self._blank)), self.best_scores)

    def pause_scores(self, spells_gaps: bool) -> NDArray[np.float64]:
        """For each kind of pause its score in each frame, on the scale of the logits."""
        blank = self.logits[:, self._blank].astype(np.float64)
        scores = np.empty((len(LETTER_COSTS), self.frames))
        for pause, cost in LETTER_COSTS.items():
            pays_for_gaps = spells_gaps and pause in (IN_WORD, BETWEEN_WORDS)  # so that its own gaps find them
            pays = self._is_speech | (self._is_gap & pays_for_gaps)
            scores[pause] = np.where(pays, np.maximum(blank, self._top - cost), self._top)
        scores[FILLER] += PAUSE_COST * self.frame_seconds * ~self._is_speech
        return scores

    def logits_of(self, classes: Integers) -> NDArray[np.float64]:
        return self.logits[np.arange(self.frames), classes].astype(np.float64)


def _with_blank_padding(logits: Array, blank: int) -> Array:
    """In padding all classes tie, so a word would cost nothing there."""
    suspects = np.flatnonzero(logits[:, 0] == logits[:, -1])
    padding = suspects[(logits[suspects] == logits[suspects, :1]).all(1) & (logits[suspects, 0] < np.inf)]
    if len(padding):
        logits = logits.copy()
        logits[padding] = -np.inf
        logits[padding, blank] = 0
    return logits


def _is_speech(label: int, letters: Letters) -> bool:
    if _UNKNOWN.fullmatch(letters.vocabulary[label]):
        return True
    text = letters.pieces[label].decode(errors="replace")
    return "\ufffd" in text or (label not in letters.mark_classes and any(map(is_spoken, text)))


def _word_starts(labels: Integers, letters: Letters) -> NDArray[np.bool_]:
    """Whether a word starts at each token. Where a vocabulary has no gaps, any token may start one."""
    starts = np.ones(len(labels), bool)
    if letters.has_gaps and not letters.unspaced:
        leads = np.array([piece[:1].isspace() for piece in letters.pieces])
        trails = np.array([piece[-1:].isspace() for piece in letters.pieces])
        starts[1:] = leads[labels[1:]] | trails[labels[:-1]]
    return starts
