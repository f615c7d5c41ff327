"""Many label sequences scored against one item."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _cpu
from .._alignment import on_host
from .._arguments import scan
from .._arguments.arrays import Floats
from .._arguments.batch import count_frames, describe, read_batch
from .._arguments.integers import read_threads
from .._arguments.labels import Labels, pack, read_targets, split_rows
from .._arguments.problem import Problem
from .._arguments.reduction import read_reduction


def score_candidates(
    logits: ArrayLike,
    candidates: ArrayLike,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    num_threads: int | None = None,
) -> Floats:
    """Compute the exact log-probability of each of several label sequences, given one item.

    Each result is minus that sequence's :func:`ctc_loss`, but the softmax is done once for all of them. It runs on the
    CPU wherever the logits are.

    Parameters
    ----------
    logits : array-like
        One (T, V) item.
    candidates : array-like of int
        N sequences of labels, as a list or as a matrix that is padded with negative values.
    blank, use_softmax, num_threads
        As in :func:`ctc_loss`.

    Returns
    -------
    array of float
        The natural logs of the probabilities, with shape (N,). A candidate that has no alignment gets -inf.

    Raises
    ------
    ValueError
        If `logits` is a batch, if `candidates` is one bare sequence, or if a label is out of range or is the blank.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> logits = np.log([[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]])
    >>> np.exp(ctcfast.score_candidates(logits, [[], [1], [1, 2], [1, 1]])).round(4).tolist()
    [0.25, 0.3125, 0.0625, 0.0]
    """
    item = read_batch(logits, False)
    if not item.layout.single:
        given = f"a list of {item.size} items" if item.layout.ragged else f"shape {tuple(item.arrays[0].shape)}"
        raise ValueError(f"logits must be one (T, V) item, got {given}: call this once for each")
    item = on_host(count_frames(item, None))
    labels = _read_candidates(candidates, item.classes, item.read_blank(blank))
    read_threads(num_threads)
    item.warn_of_probabilities()

    scores = item.arrays[0].astype(item.loss_dtype, copy=False)  # half types couldn't hold the log-probabilities
    if use_softmax and len(scores):
        scores = _cpu.log_softmax(scores, num_threads)
    # A batch whose items all lie in the same memory. Without the softmax, each reads only its own classes.
    shared = describe(np.broadcast_to(scores, (len(labels.lengths), *scores.shape)), True, None)
    losses = _cpu.loss(Problem(shared, labels, read_reduction("none"), False, num_threads))
    log_probabilities: Floats = 0 - losses
    # Rounding can lift a certain candidate just above 1.
    return np.minimum(log_probabilities, 0) if use_softmax else log_probabilities


def _read_candidates(candidates: ArrayLike, classes: int, blank: int) -> Labels:
    count = len(candidates) if isinstance(candidates, list | tuple) else 0
    # The compiled reader is quick on long lists, but would take [3] for one candidate.
    if count > 1 and (plain := scan.pack_plain(candidates, None, count, classes - 1, blank)):
        return Labels(*plain, blank)
    rows = read_targets(candidates, "candidates")
    if not isinstance(rows, list) and rows.ndim == 1 and len(rows):
        raise ValueError("candidates must have a sequence of labels for each candidate: put a single one in a list")
    return pack(split_rows(rows, None, False), None, classes - 1, blank, "candidates")
