"""The probability of every text that is one edit away from a target."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments.arrays import Integers, to_host
from .._arguments.integers import read_integers, read_threads
from .._arguments.problem import read_rows
from .candidates import read_item
from .prefixes import tabulate


@dataclass(frozen=True, eq=False)
class EditScores:
    """The log-probabilities of a target of L labels and of all its single edits, as :func:`edit_scores` gives them.

    The arrays are float64. A text that has no alignment gets -inf, and if that is the target, its confidences are 0.

    Attributes
    ----------
    target : array of int
        The labels, without any padding.
    blank : int
        The class whose column stands for no label.
    score : float
        The target's log-probability, which is minus its :func:`ctc_loss`.
    substitutions : array of float
        Entry `[i, c]` of this (L, V) matrix is for the text that has c in place of label i. In the blank's column,
        label i is deleted.
    insertions : array of float
        Entry `[i, c]` of this (L + 1, V) matrix is for the text that has c before label i, or in the last row, at the
        end. The blank's column is the target itself.
    confidence : array of float
        For each label, the target's share of the probability in its row of `substitutions`.
    gap_confidence : array of float
        The same for each row of `insertions`. A low one means that a label is missing there.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> edits = ctcfast.edit_scores(9 * np.eye(4)[[1, 1, 2, 3, 3]], [1, 3])
    >>> edits.gap_confidence.round(2).tolist(), edits.insertions.argmax(axis=1).tolist()
    ([1.0, 0.0, 1.0], [0, 2, 0])
    """

    target: Integers
    blank: int
    score: float
    substitutions: NDArray[np.float64] = field(repr=False)
    insertions: NDArray[np.float64] = field(repr=False)
    confidence: NDArray[np.float64]
    gap_confidence: NDArray[np.float64]


def edit_scores(
    logits: ArrayLike, target: ArrayLike, *, blank: int = 0, use_softmax: bool = True, num_threads: int | None = None
) -> EditScores:
    """Compute the exact log-probability of every text that changes, drops or adds one label of a target.

    This shows which labels of a transcript are wrong or missing, and which sounds were mispronounced. The time is in
    proportion to frames times labels times classes. It runs on the CPU wherever the logits are.

    Parameters
    ----------
    logits : array-like
        One (T, V) item.
    target : array-like of int
        Its labels, which may be padded with negative values.
    blank, use_softmax, num_threads
        As in :func:`ctc_loss`.

    Returns
    -------
    :class:`EditScores`
        The scores, and how confident they are of each label and of each gap between labels.

    Raises
    ------
    ValueError
        If `logits` is a batch, if a label is out of range or is the blank, or if a frame holds NaN or +inf. With the
        softmax, a frame may not hold only -inf either.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> edits = ctcfast.edit_scores(9 * np.eye(4)[[1, 1, 0, 2, 0]], [1, 3])
    >>> edits.confidence.round(2).tolist(), edits.substitutions.argmax(axis=1).tolist()
    ([1.0, 0.0], [1, 2])
    """
    item = read_item(logits)
    given = read_integers(to_host(target), "target")
    if given.ndim != 1:
        raise ValueError(f"target must be one sequence of labels, got shape {given.shape}")
    blank = item.read_blank(blank)
    problem = read_rows([given], item.classes, blank, "target")
    labels = problem.labels.astype(np.int64)
    read_threads(num_threads)
    item.warn_of_probabilities()
    substitutions, insertions = tabulate(item, blank, use_softmax, num_threads).edits(problem, num_threads)

    # The target is in every row, and has the same bits in each.
    score = float(insertions[-1, blank])
    substitutions[np.arange(len(labels)), labels] = insertions[:, blank] = score
    confidences = _share(score, substitutions), _share(score, insertions)
    return EditScores(labels, blank, score, substitutions, insertions, *confidences)


def _share(score: float, rows: NDArray[np.float64]) -> NDArray[np.float64]:
    if score == -np.inf:
        return np.zeros(len(rows))
    with np.errstate(over="ignore", under="ignore"):
        odds = rows - score
        shares: NDArray[np.float64] = 1 / np.exp(odds, out=odds).sum(axis=1)
    return shares
