"""The probability of each label after a prefix, for searches that another model leads."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.arrays import Array, Floats, Integers, to_host
from .._arguments.batch import on_host
from .._arguments.integers import as_int64, read_integers, read_threads
from .._arguments.problem import read_rows
from .._arguments.views import Batch
from ._prefixes import States, Tables
from .greedy import read_frames


class PrefixScorer:
    """Score the labels that may come next in a text, for a search that also uses an attention decoder.

    It holds its own copy of the probabilities, in float64, so the logits may change afterwards. It computes on the
    CPU, and takes arrays and tensors from any device.

    Parameters
    ----------
    logits, input_lengths, blank, batch_first
        As in :func:`greedy_decode`. The softmax is always applied, which leaves log-probabilities as they are.
    num_threads : int, optional
        As in :func:`ctc_loss`.

    Raises
    ------
    ValueError
        If a frame that counts holds NaN or +inf, or nothing but -inf.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> scorer = ctcfast.PrefixScorer(np.log([[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]]))
    >>> np.exp(scorer.next_scores([[]])).round(3).tolist()
    [[0.25, 0.375, 0.375]]
    """

    def __init__(
        self,
        logits: ArrayLike,
        input_lengths: ArrayLike | None = None,
        *,
        blank: int = 0,
        batch_first: bool | None = None,
        num_threads: int | None = None,
    ) -> None:
        batch = on_host(read_frames(logits, input_lengths, batch_first))
        self._items, self._classes, self._dtype = batch.size, batch.classes, batch.loss_dtype
        self._blank, self._threads = batch.read_blank(blank), read_threads(num_threads)
        batch.warn_of_probabilities()
        self._states = States(tabulate(batch, self._blank, True, num_threads))

    def next_scores(
        self, prefixes: ArrayLike, items: ArrayLike | None = None, *, candidates: ArrayLike | None = None
    ) -> Floats:
        """Compute the log-probability that each label comes next, given that the text starts with a prefix.

        Any prefix may be asked for at any time, with the same result. One that extends a prefix of the call before by
        one label costs one step, and any other costs at most a step for each label.

        Parameters
        ----------
        prefixes : array-like of int
            N sequences of labels, as a list or as a matrix that is padded with negative values.
        items : array-like of int, optional
            The item of the logits that each prefix belongs to. By default the prefixes are divided evenly among the
            items, in order, as a beam search lays them out.
        candidates : array-like of int, optional
            An (N, K) matrix of the classes to score after each prefix, which may include the blank. By default all
            are scored.

        Returns
        -------
        array of float
            Natural logs, with shape (N, V), or (N, K) for candidates. The blank's score is that of the text ending
            there, so the probabilities of all classes add up to 1. An impossible prefix gets a row of -inf. They are
            float64 for float64 logits, and otherwise float32.

        Raises
        ------
        ValueError
            If `prefixes` is one bare sequence, if one of its labels is the blank, if a label, an item or a candidate is
            out of range, or if the arguments disagree about N.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> scorer = ctcfast.PrefixScorer(np.log([[0.5, 0.25, 0.25], [0.5, 0.25, 0.25]]))
        >>> np.exp(scorer.next_scores([[1], [1, 2]], candidates=[[2, 0], [2, 0]])).round(3).tolist()
        [[0.167, 0.833], [0.0, 1.0]]
        """
        if isinstance(prefixes, np.ndarray) and prefixes.ndim == 1 and prefixes.dtype.kind in "iu":
            raise ValueError("prefixes must hold sequences of labels: put a single one in a list")  # even an empty one
        rows = read_rows(prefixes, self._classes, self._blank, "prefixes")
        shortlist = None if candidates is None else self._read_candidates(candidates, rows.size)
        scores = np.empty((rows.size, self._classes if shortlist is None else shortlist.shape[1]), self._dtype)
        self._states.score(rows, self._read_items(items, rows.size), shortlist, scores, self._threads)
        return scores

    def __reduce__(self) -> NoReturn:
        raise TypeError("a PrefixScorer can't be pickled: make another from the logits")

    def __deepcopy__(self, memo: object = None) -> "PrefixScorer":
        """No call changes what it answers, so a search that holds one can be copied."""
        return self

    __copy__ = __deepcopy__

    def _read_items(self, items: ArrayLike | None, count: int) -> Integers:
        if items is None:
            if count and (not self._items or count % self._items):
                raise ValueError(f"{count} prefixes can't be divided evenly among {self._items} items: pass items")
            return np.arange(self._items, dtype=np.int64).repeat(count and count // self._items)
        given = read_integers(to_host(items), "items")
        if given.shape != (count,):
            raise ValueError(f"items must have one integer for each of the {count} prefixes, got shape {given.shape}")
        return _indices(given, "items", self._items, "items")

    def _read_candidates(self, candidates: ArrayLike, count: int) -> Integers:
        given = read_integers(to_host(candidates), "candidates")
        if given.ndim != 2 or len(given) != count:
            raise ValueError(f"candidates must have a row for each of the {count} prefixes, got shape {given.shape}")
        return _indices(given, "candidates", self._classes, "classes")


def _indices(given: Array, name: str, limit: int, unit: str) -> Integers:
    indices = as_int64(given)
    is_outside = indices.view(np.uint64) >= limit  # which a negative one is too
    if is_outside.any():
        at = np.argwhere(is_outside)[0].tolist()
        raise ValueError(f"{name}{at} = {given[tuple(at)]} is out of range for logits with {limit} {unit}")
    return indices


def tabulate(batch: Batch, blank: int, use_softmax: bool, num_threads: int | None) -> Tables:
    """The tables of a batch on the host, or an error that names its first broken frame."""
    tables = Tables(batch, blank, use_softmax, num_threads)
    for item in tables.broken_items():
        axis = batch.layout.item_axis
        logits = batch.arrays[item] if axis is None else batch.arrays[0].take(item, axis)
        highest = logits[: batch.frames[item]].astype(np.float64).max(axis=1)
        frame = np.argmin(np.isfinite(highest) if use_softmax else highest < np.inf)
        fault = "nothing but -inf" if highest[frame] == -np.inf else "NaN or +inf"
        raise ValueError(f"frame {frame} of item {item} holds {fault}")
    return tables
