"""Forced alignment, its result, and posteriors."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _cpu
from ._arguments.arrays import Array, Floats, Integers, to_host
from ._arguments.batch import Batch, read_batch
from ._arguments.labels import Labels, explain_failure
from ._arguments.problem import Options, read_problem
from ._dispatch import backend_for
from ._text.vocabulary import Vocabulary, check_vocabulary
from ._text.words import locate_words


class Word(NamedTuple):
    """A word of an alignment, as `Alignment.words` gives it. `end` is exclusive.

    Examples
    --------
    >>> import ctcfast
    >>> word = ctcfast.Word("hello", start=0.5, end=1.25, confidence=0.9)
    >>> word.end - word.start
    0.75
    """

    text: str
    start: float
    end: float
    confidence: float


@dataclass(frozen=True, eq=False)
class Alignment:
    """The best path of one item, as `forced_align` and `greedy_align` give it.

    Attributes
    ----------
    path
        The class of each counted frame.
    frame_scores
        Their log-probabilities, or their raw scores without softmax.
    score
        The sum of those.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> alignment = ctcfast.forced_align(np.log([[0.2, 0.8], [0.5, 0.5], [0.9, 0.1]]), [1])
    >>> print(np.exp(alignment.score).round(2))
    0.36
    """

    path: Integers
    frame_scores: Floats
    score: float
    _tokens: NDArray[np.void] = field(repr=False)
    _blank: int = field(repr=False)
    _classes: int = field(default=0, repr=False)  # of the logits; older pickles lack it

    @cached_property
    def tokens(self) -> np.recarray[Any, Any]:
        """A (label, start, end, confidence) record for each label of the target.

        `end` is exclusive, and `confidence` is the mean of exp(frame score) over the span.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> tokens = ctcfast.forced_align(9 * np.eye(3)[[0, 1, 1, 0, 2]], [1, 2]).tokens
        >>> tokens.start, tokens.end
        (array([1, 4]), array([3, 5]))
        """
        return self._tokens.view(np.recarray)

    def words(self, vocabulary: Vocabulary, frame_seconds: float | None = None) -> list[Word]:
        """A (text, start, end, confidence) for each word of the decoded text, in frames or in seconds.

        A word's confidence is the mean of exp(frame score) over the frames of its tokens.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> vocabulary = ctcfast.Vocabulary("_|ab", word_gap="|")
        >>> alignment = ctcfast.forced_align(9 * np.eye(4)[[2, 3, 1, 0, 3]], vocabulary.encode("ab b"))
        >>> [word[:3] for word in alignment.words(vocabulary, frame_seconds=0.5)]
        [('ab', 0.0, 1.0), ('b', 2.0, 2.5)]
        """
        check_vocabulary(vocabulary, optional=False)
        vocabulary._check_classes(self._classes)
        if vocabulary.blank != self._blank:
            raise ValueError(
                f"the vocabulary's blank is class {vocabulary.blank}, but this was aligned with blank={self._blank}"
            )
        return timed_words(self._tokens, vocabulary, frame_seconds)


def timed_words(tokens: NDArray[np.void], vocabulary: Vocabulary, frame_seconds: float | None) -> list[Word]:
    """The words of a table of (label, start, end, confidence). Words that share a token each get all of its frames."""
    scale = read_frame_seconds(frame_seconds)
    pieces = vocabulary._pieces_of(tokens["label"].tolist())
    texts, first, last = locate_words(pieces, vocabulary._unspaced)
    is_printed = np.fromiter(map(bool, pieces), bool)
    frames = np.where(is_printed, tokens["end"] - tokens["start"], 0)
    totals = np.where(is_printed, tokens["confidence"], 0) * frames
    confidences = _sums(totals, first, last) / _sums(frames, first, last)
    starts, ends = tokens["start"][first] * scale, tokens["end"][last] * scale
    return list(map(Word, texts, starts.tolist(), ends.tolist(), confidences.tolist()))


def _sums(values: Array, first: Integers, last: Integers) -> Array:
    """The sum of each span. `reduceat` also sums from one span to the next, and can't stop at the array's end."""
    bounds = np.column_stack([first, last + 1]).ravel()
    return np.add.reduceat(np.append(values, 0), bounds)[::2]


def read_frame_seconds(frame_seconds: float | None) -> float:
    """The length of a frame; the integer 1 for None, so that times in frames stay integers."""
    if frame_seconds is None:
        return 1
    if not isinstance(frame_seconds, Real) or not 0 < float(frame_seconds) < math.inf:
        raise ValueError(f"frame_seconds must be a positive number, got {frame_seconds!r}")
    return float(frame_seconds)


def on_host(batch: Batch) -> Batch:
    return replace(batch, arrays=cast(list[Array], to_host(batch.arrays)), device=None) if batch.device else batch


def forced_align(
    logits: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    batch_first: bool = False,
    skip_infeasible: bool = False,
    num_threads: int | None = None,
) -> Alignment | list[Alignment | None] | None:
    """The most probable path that spells each target: a list of `Alignment`, or one for one (T, V) item.

    The arguments are those of `ctc_loss`. The search is exact, and runs on the CPU wherever the logits are.

    An item with no path raises a `ValueError`, or with `skip_infeasible` gives None. One whose loss would be NaN
    always raises.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> logits = 9 * np.eye(3)[[0, 1, 1, 0, 2]]
    >>> ctcfast.forced_align(logits, [1, 2]).path
    array([0, 1, 1, 0, 2])
    """
    batch = on_host(read_batch(logits, batch_first))
    options = Options(blank, use_softmax=use_softmax, num_threads=num_threads)
    problem = read_problem(batch, targets, input_lengths, target_lengths, options)
    labels = cast(Labels, problem.labels)
    alignments: list[Alignment | None] = []
    for item, (loss, path, frame_scores, tokens) in enumerate(_cpu.align(problem)):
        if math.isnan(loss) or (loss == math.inf and not skip_infeasible):
            raise ValueError(explain_failure(item, loss, problem.batch, labels))
        alignment = Alignment(path, frame_scores, 0 - loss, tokens, labels.blank, batch.classes)
        alignments.append(None if loss == math.inf else alignment)
    return alignments[0] if batch.layout.single else alignments


def posteriors(
    logits: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    batch_first: bool = False,
    num_threads: int | None = None,
) -> Array | list[Array]:
    """The probability that each frame emits each class, given the target, in the form and float dtype of `logits`.

    The arguments are those of `ctc_loss`. Counted frames sum to 1. Padded frames and impossible items are 0, and an
    item whose loss would be NaN holds NaN.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> ctcfast.posteriors(np.zeros((2, 3)), [1]).round(2).tolist()
    [[0.33, 0.67, 0.0], [0.33, 0.67, 0.0]]
    """
    batch = read_batch(logits, batch_first)
    # Without the softmax's term, the gradient is minus the posteriors.
    options = Options(blank, use_softmax=use_softmax, weights=np.full(batch.size, -1.0), num_threads=num_threads)
    problem = read_problem(batch, targets, input_lengths, target_lengths, options)
    backend = backend_for(batch.device)
    arrays = backend.empty_like(batch)
    backend.loss(problem, arrays, with_softmax=False)
    return batch.in_given_form(arrays)
