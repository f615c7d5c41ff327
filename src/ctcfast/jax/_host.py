"""The loss of JAX's arguments as NumPy arrays: for concrete arrays, and as a compiled program's callback."""

import math

import numpy as np

from .. import _cpu
from .._arguments.arrays import Array, Integers
from .._arguments.batch import read_batch
from .._arguments.integers import whole_numbers
from .._arguments.options import Options
from .._arguments.problem import Problem, read_problem
from .._arguments.views import Batch


def compute(options: Options, with_grad: bool, logits: Array, *rest: Array) -> list[Array]:
    batch = read_batch(logits, True)
    grads = _cpu.empty_like(batch) if with_grad else None
    losses = _cpu.loss(_read(options, batch, *rest), batch, grads)
    return [losses] if grads is None else [losses, grads.arrays[0]]


def compute_traced(options: Options, with_grad: bool, *arrays: Array) -> list[Array]:
    """As the handler does: the axes that `vmap` adds are folded into the batch, and a bad item's loss is NaN."""
    items = arrays[0].shape[:-2]
    folded = [np.asarray(array).reshape(math.prod(items), *array.shape[len(items) :]) for array in arrays]
    try:
        results = compute(options, with_grad, *folded)
    except (TypeError, ValueError):
        logits, labels, *masks = folded
        is_bad = np.array([_is_bad(options, *(array[at, None] for array in folded)) for at in range(len(logits))])
        results = compute(options, with_grad, logits, labels, *(np.where(is_bad[:, None], 1, mask) for mask in masks))
        results[0][is_bad] = np.nan
    return [result.reshape(*items, *result.shape[1:]) for result in results]


def check(options: Options, shape: tuple[int, ...], *rest: Array) -> None:
    """Raises for a bad label or mask. It needs only the shape of the logits."""
    _read(options, read_batch(np.broadcast_to(np.float32(-1), shape), True), *rest)


def _is_bad(options: Options, logits: Array, *rest: Array) -> bool:
    try:
        check(options, logits.shape, *rest)
    except (TypeError, ValueError):
        return True
    return False


def _read(options: Options, batch: Batch, labels: Array, frame_mask: Array, label_mask: Array) -> Problem:
    frames, lengths = _lengths(frame_mask, "logit_paddings"), _lengths(label_mask, "label_paddings")
    if labels.dtype.kind not in "iu":
        labels = whole_numbers(labels, lengths, "labels")
    return read_problem(batch, labels, frames, lengths, options)


def _lengths(paddings: Array, name: str) -> Integers:
    lengths: Integers = (paddings == 0).sum(1)
    wrong = np.argwhere(paddings != (np.arange(paddings.shape[1]) >= lengths[:, None]))
    if len(wrong):
        item, at = wrong[0]
        raise ValueError(f"{name} must be 0s and then 1s, but item {item} has {paddings[item, at]} at position {at}")
    return lengths
