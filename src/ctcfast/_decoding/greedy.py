"""Greedy decoding, with or without times."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _cpu
from .._alignment import Alignment
from .._arguments.arrays import TIME_MAJOR, Array, Integers, to_host
from .._arguments.batch import on_host, read_batch
from .._arguments.integers import split
from .._arguments.problem import count_frames
from .._arguments.views import Batch

# On a GPU, short items are joined into pieces of about this many scores, which spares each its own wait.
PIECE = 2**17


def greedy_decode(
    logits: ArrayLike, input_lengths: ArrayLike | None = None, *, blank: int = 0, batch_first: bool | None = None
) -> Integers | list[Integers]:
    """Read the labels off the best class of each frame, by merging repeats and then dropping blanks.

    If several classes tie, the lowest wins. If all of a frame's classes tie, as they do in padding, it counts as blank.

    Parameters
    ----------
    logits, input_lengths, blank
        As in :func:`ctc_loss`.
    batch_first : bool, optional
        Whether 3-D logits have shape (B, T, V) rather than (T, B, V). It may be left out if `input_lengths` is given,
        and then counts as false.

    Returns
    -------
    array of int, or list of arrays
        The labels of one (T, V) item, or a list with those of each item of a batch. They are NumPy arrays wherever the
        logits are. :meth:`Vocabulary.decode` turns them into text.

    Raises
    ------
    ValueError
        If a frame that counts holds NaN. It is also raised for 3-D logits with neither `input_lengths` nor
        `batch_first`, since nothing else could reveal a wrong layout.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> ctcfast.greedy_decode(np.eye(3)[[1, 1, 0, 1, 2, 2]])
    array([1, 1, 2])
    """
    batch = read_frames(logits, input_lengths, batch_first)
    decoded = decode_batch(batch, batch.read_blank(blank))
    return decoded[0] if batch.layout.single else decoded


def greedy_align(
    logits: ArrayLike,
    input_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    batch_first: bool | None = None,
) -> Alignment | list[Alignment]:
    """Find the path of :func:`greedy_decode`, with the frames and the confidence of each label.

    It runs on the CPU wherever the logits are.

    Parameters
    ----------
    logits, input_lengths, blank, batch_first
        As in :func:`greedy_decode`.
    use_softmax : bool
        As in :func:`ctc_loss`. It changes the scores and confidences, but not the path.

    Returns
    -------
    :class:`Alignment` or list of :class:`Alignment`
        One alignment for one (T, V) item, or a list with one for each item of a batch.

    Raises
    ------
    ValueError
        If a frame that counts holds NaN or +inf, or if the layout is in doubt as in :func:`greedy_decode`.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> tokens = ctcfast.greedy_align(9 * np.eye(3)[[1, 1, 0, 2]]).tokens
    >>> tokens.label, tokens.start, tokens.end
    (array([1, 2]), array([0, 3]), array([2, 4]))
    """
    batch = on_host(read_frames(logits, input_lengths, batch_first))
    blank = batch.read_blank(blank)
    batch.warn_of_probabilities()
    path, scores, tokens = _cpu.greedy_paths(batch, blank, bool(use_softmax))
    bounds = np.r_[0, batch.frames.cumsum()]
    _refuse(path < 0, bounds, "NaN")
    _refuse(~(scores < np.inf), bounds, "+inf")  # which the softmax makes NaN

    items = zip(split(path, batch.frames), split(scores, batch.frames), tokens, strict=True)
    alignments = [
        Alignment(classes, frame_scores, float(frame_scores.sum(dtype=np.float64)), table, blank, batch.classes)
        for classes, frame_scores, table in items
    ]
    return alignments[0] if batch.layout.single else alignments


def read_frames(logits: ArrayLike, input_lengths: ArrayLike | None, batch_first: bool | None) -> Batch:
    """A decoder's input. It has no targets that could show a wrong layout."""
    batch = read_batch(logits, bool(batch_first))
    if batch_first is None and input_lengths is None and batch.layout is TIME_MAJOR:
        raise ValueError(
            f"logits of shape {tuple(batch.arrays[0].shape)} could be (T, B, V) or (B, T, V): "
            "pass batch_first, or input_lengths"
        )
    return count_frames(batch, input_lengths)


def decode_batch(batch: Batch, blank: int) -> list[Integers]:
    if not batch.size:
        return []
    if batch.device:
        with batch.device.activate():
            path = np.concatenate(list(_best_classes_on_gpu(batch, blank)))
    else:
        path = _cpu.best_classes(batch, blank)
    bounds = np.r_[0, batch.frames.cumsum()]
    _refuse(path < 0, bounds, "NaN")
    starts_a_run = np.ones(len(path) + 1, bool)
    starts_a_run[1:-1] = path[1:] != path[:-1]
    starts_a_run[bounds] = True
    kept = np.flatnonzero(starts_a_run[:-1] & (path != blank))
    return split(path[kept], np.diff(kept.searchsorted(bounds)))


def _refuse(is_bad: NDArray[np.bool_], bounds: Integers, fault: str) -> None:
    """The items' frames lie end to end, and `bounds` has where each starts and the last ends."""
    if is_bad.any():
        at = int(is_bad.argmax())
        item = int(bounds.searchsorted(at, "right")) - 1
        raise ValueError(f"frame {at - bounds[item]} of item {item} holds {fault}")


def _best_classes_on_gpu(batch: Batch, blank: int) -> Iterator[Integers]:
    """Pieces of every counted frame's best class, item after item; -1 for a frame that holds NaN."""
    if batch.layout.ragged:
        items = [array[:frames] for array, frames in zip(batch.arrays, batch.frames.tolist(), strict=True)]
        piece_of_item = batch.frames.cumsum() * batch.classes // PIECE
        later_starts = np.flatnonzero(np.diff(piece_of_item)) + 1
        for begin, end in pairwise([0, *later_starts, batch.size]):
            yield _argmax(items[begin], blank)
            if end > begin + 1:  # only the first of a piece can be large
                yield _argmax(np.concatenate(items[begin + 1 : end]), blank)
    else:
        best = _argmax(batch.arrays[0], blank)
        by_item = np.atleast_2d(best if batch.layout.frame_axis else best.T)
        counted = np.arange(by_item.shape[1]) < batch.frames[:, None]
        yield by_item[counted]


def _argmax(scores: Array, blank: int) -> Integers:
    best, worst = np.asarray(to_host(scores.argmax(-1))), np.asarray(to_host(scores.argmin(-1)))
    best = np.where(best == worst, blank, best)  # both are the first of their kind, so they meet only if all tie
    is_nan = np.isnan(scores)
    return np.where(np.asarray(to_host(is_nan.any(-1))), -1, best) if is_nan.any() else best
