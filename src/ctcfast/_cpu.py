"""The CPU back end. `_backends` describes the functions that the GPU has too."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._alignment import TOKEN
from ._batch import Batch, describe
from ._driver import BLOCK, Call
from ._integers import Integers, split
from ._labels import Labels
from ._problem import Problem

Losses = NDArray[np.float64]


def empty_like(batch: Batch) -> list[NDArray[Any]]:
    if len(batch.arrays) <= 1:
        return [np.empty(array.shape, array.dtype) for array in batch.arrays]
    # Ragged items share one array. It is large enough for huge pages, and is filled four times as fast for that.
    frames = np.array(list(map(len, batch.arrays)))
    return split(np.empty((frames.sum(), batch.classes), batch.arrays[0].dtype), frames)


def loss(problem: Problem[Labels], grads: list[NDArray[Any]] | None = None, with_softmax: bool = True) -> Any:
    call = Call(problem.batch, problem.labels, problem.use_softmax)
    factors = problem.reduction.factors(problem.batch, problem.labels)
    if grads is not None:
        call.attach_grads(grads, factors, with_softmax)
    return _reduce(problem, call.forward(problem.num_threads), factors)


def forward(problem: Problem[Labels], state: NDArray[Any], losses: Losses) -> Any:
    call = Call(problem.batch, problem.labels, problem.use_softmax)
    call.attach_state(state)
    losses[:] = call.forward(problem.num_threads)
    return _reduce(problem, losses, problem.reduction.factors(problem.batch, problem.labels))


def write_grad(problem: Problem[Labels], state: NDArray[Any], losses: Losses, grads: list[NDArray[Any]]) -> None:
    call = Call(problem.batch, problem.labels, problem.use_softmax)
    call.attach_state(state)
    call.attach_grads(grads, problem.reduction.factors(problem.batch, problem.labels))
    call.write_grad(losses, problem.num_threads)


def align(problem: Problem[Labels]) -> Iterator[tuple[float, Integers, NDArray[Any], NDArray[Any]]]:
    """For each item: minus its best score, and if that is finite, its path, frame scores and tokens."""
    frames, labels = problem.batch.frames, problem.labels
    path, tokens = np.empty(frames.sum(), np.int64), np.empty(len(labels.values), TOKEN)
    scores = np.empty(len(path), problem.batch.loss_dtype)
    losses = Call(problem.batch, labels, problem.use_softmax).align(path, scores, tokens, problem.num_threads)
    return zip(losses.tolist(), split(path, frames), split(scores, frames), split(tokens, labels.lengths), strict=True)


def log_softmax(x: NDArray[Any]) -> NDArray[Any]:
    out = np.empty(x.shape, x.dtype)
    rows, out_rows = x.reshape(-1, x.shape[-1]), out.reshape(-1, x.shape[-1])
    step = max(2**18 // x.shape[-1], BLOCK)  # pieces for the threads to share
    pieces = [slice(start, start + step) for start in range(0, len(rows), step)]
    call = Call(describe([rows[piece] for piece in pieces], False), None, True)
    call.attach_grads([out_rows[piece] for piece in pieces], None)
    call.log_softmax(None)
    return out


def _reduce(problem: Problem[Labels], losses: Losses, factors: Losses | None) -> Any:
    # Both select 0 rather than multiply by it: 0 * inf is NaN.
    if problem.reduction.zero_infinity:
        losses = np.where(losses == np.inf, 0, losses)
    if factors is not None:
        losses = np.where(factors == 0, 0, losses) * factors
    if problem.reduction.summed or problem.batch.layout == "single":
        return problem.batch.loss_dtype(sum(losses.tolist()))
    return losses.astype(problem.batch.loss_dtype)
