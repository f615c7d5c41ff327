"""Many label sequences scored against one item."""

import numpy as np
from numpy.typing import ArrayLike

from .. import _cpu
from .._arguments.arrays import Floats
from .._arguments.batch import on_host, read_batch
from .._arguments.integers import read_threads
from .._arguments.options import Options
from .._arguments.problem import count_frames, read_problem, read_rows
from .._arguments.views import Batch, batch_of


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
    item = read_item(logits)
    rows = read_rows(candidates, item.classes, item.read_blank(blank), "candidates")
    read_threads(num_threads)

    scores = item.arrays[0].astype(item.loss_dtype, copy=False)  # half types couldn't hold the log-probabilities
    if use_softmax and len(scores):
        item.warn_of_probabilities()
        scores = _cpu.log_softmax(scores, num_threads)
    # A batch whose items all lie in the same memory. Without the softmax, each reads only its own classes.
    shared = batch_of(np.broadcast_to(scores, (rows.size, *scores.shape)), True)
    problem = read_problem(shared, rows.labels, None, rows.lengths, Options(blank, use_softmax=False), num_threads)
    losses = _cpu.loss(problem, shared)
    log_probabilities: Floats = 0 - losses
    # Rounding can lift a certain candidate just above 1.
    return np.minimum(log_probabilities, 0) if use_softmax else log_probabilities


def read_item(logits: ArrayLike) -> Batch:
    """The logits of a call that takes no batch, on the host."""
    item = read_batch(logits, False)
    if not item.layout.single:
        given = f"a list of {item.size} items" if item.layout.ragged else f"shape {tuple(item.arrays[0].shape)}"
        raise ValueError(f"logits must be one (T, V) item, got {given}: call this once for each")
    return on_host(count_frames(item, None))
