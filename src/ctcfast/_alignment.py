"""The result of a forced alignment."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._integers import Integers
from ._vocabulary import Vocabulary, check_vocabulary

# As `Token` in kernels.hpp.
TOKEN = np.dtype([("label", "i8"), ("start", "i8"), ("end", "i8"), ("confidence", "f8")])


class Word(NamedTuple):
    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, eq=False)
class Alignment:
    """The best path of one item, as `forced_align` gives it.

    Attributes
    ----------
    path
        The class of each counted frame.
    frame_scores
        Their log-probabilities, or their raw scores without softmax.
    score
        The sum of those.
    """

    path: Integers
    frame_scores: NDArray[np.floating[Any]]
    score: float
    _tokens: NDArray[np.void] = field(repr=False)
    _blank: int = field(repr=False)

    @cached_property
    def tokens(self) -> np.recarray[Any, Any]:
        """A (label, start, end, confidence) record for each label of the target.

        `end` is exclusive, and `confidence` is the mean of exp(frame score) over the span.
        """
        return self._tokens.view(np.recarray)

    def words(self, vocabulary: Vocabulary, frame_seconds: float | None = None) -> list[Word]:
        """A (text, start, end, confidence) for each run of tokens between gaps, in frames or in seconds.

        A word's confidence is the mean of exp(frame score) over the frames of its tokens.
        """
        check_vocabulary(vocabulary, optional=False)
        if vocabulary.blank != self._blank:
            raise ValueError(
                f"the vocabulary's blank is class {vocabulary.blank}, but this was aligned with blank={self._blank}"
            )
        scale = read_frame_seconds(frame_seconds)
        labels, starts, ends, confidences = (self._tokens[name] for name in ("label", "start", "end", "confidence"))
        breaks, is_gap = np.flatnonzero(np.isin(labels, vocabulary._word_starts())), np.isin(labels, vocabulary._gaps())
        words = []
        for begin, end in pairwise([0, *breaks.tolist(), len(labels)]):
            if not is_gap[begin:end].all():
                span = slice(begin + is_gap[begin], end)
                confidence = float(np.average(confidences[span], weights=ends[span] - starts[span]))
                times = int(starts[span.start]) * scale, int(ends[end - 1]) * scale
                words.append(Word(vocabulary.decode(labels[span]), *times, confidence))
        return words


def read_frame_seconds(frame_seconds: Any) -> float:
    """The length of a frame; the integer 1 for None, so that times in frames stay integers."""
    if frame_seconds is None:
        return 1
    if not isinstance(frame_seconds, Real) or not 0 < float(frame_seconds) < math.inf:
        raise ValueError(f"frame_seconds must be a positive number, got {frame_seconds!r}")
    return float(frame_seconds)
