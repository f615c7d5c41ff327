"""Greedy decoding."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .. import _cpu
from .._arguments.arrays import Array, Integers, to_host
from .._arguments.batch import TIME_MAJOR, Batch, count_frames, read_batch
from .._arguments.integers import split

# On a GPU, short items are joined into pieces of about this many scores, which spares each its own wait.
PIECE = 2**17


def greedy_decode(
    logits: ArrayLike, input_lengths: ArrayLike | None = None, *, blank: int = 0, batch_first: bool | None = None
) -> Integers | list[Integers]:
    """Each frame's best class (the lowest on a tie), with repeats merged and then blanks dropped.

    `logits`, `input_lengths` and `blank` are as for `ctc_loss`. A 3-D array without `input_lengths` needs
    `batch_first`, since nothing else could show that its layout is the one expected.

    Returns a list with an array of labels for each item, or one array for one (T, V) item, always on the host.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> ctcfast.greedy_decode(np.eye(3)[[1, 1, 0, 1, 2, 2]])
    array([1, 1, 2])
    """
    batch = read_batch(logits, bool(batch_first))
    if batch_first is None and input_lengths is None and batch.layout is TIME_MAJOR:
        raise ValueError(
            f"logits of shape {tuple(batch.arrays[0].shape)} could be (T, B, V) or (B, T, V): "
            "pass batch_first, or input_lengths"
        )
    decoded = decode_batch(count_frames(batch, input_lengths), batch.read_blank(blank))
    return decoded[0] if batch.layout.single else decoded


def decode_batch(batch: Batch, blank: int) -> list[Integers]:
    if not batch.size:
        return []
    if batch.device:
        with batch.device.activate():
            path = np.concatenate(list(_best_classes_on_gpu(batch)))
    else:
        path = _cpu.best_classes(batch)
    bounds = np.r_[0, batch.frames.cumsum()]
    if (path < 0).any():
        at = int(path.argmin())
        item = int(bounds.searchsorted(at, "right")) - 1
        raise ValueError(f"frame {at - bounds[item]} of item {item} holds NaN")
    starts_a_run = np.ones(len(path) + 1, bool)
    starts_a_run[1:-1] = path[1:] != path[:-1]
    starts_a_run[bounds] = True
    kept = np.flatnonzero(starts_a_run[:-1] & (path != blank))
    return split(path[kept], np.diff(kept.searchsorted(bounds)))


def _best_classes_on_gpu(batch: Batch) -> Iterator[Integers]:
    """Pieces of every counted frame's best class, item after item; -1 for a frame that holds NaN."""
    if batch.layout.ragged:
        items = [array[:frames] for array, frames in zip(batch.arrays, batch.frames.tolist(), strict=True)]
        piece_of_item = batch.frames.cumsum() * batch.classes // PIECE
        later_starts = np.flatnonzero(np.diff(piece_of_item)) + 1
        for begin, end in pairwise([0, *later_starts, batch.size]):
            yield _argmax(items[begin])
            if end > begin + 1:  # only the first of a piece can be large
                yield _argmax(np.concatenate(items[begin + 1 : end]))
    else:
        best = _argmax(batch.arrays[0])
        by_item = np.atleast_2d(best if batch.layout.frame_axis else best.T)
        counted = np.arange(by_item.shape[1]) < batch.frames[:, None]
        yield by_item[counted]


def _argmax(scores: Array) -> Integers:
    best, is_nan = np.asarray(to_host(scores.argmax(-1))), np.isnan(scores)
    return np.where(np.asarray(to_host(is_nan.any(-1))), -1, best) if is_nan.any() else best
