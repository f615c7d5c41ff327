"""The loss of JAX's arguments as NumPy arrays: for concrete arrays, and as a compiled program's callback."""

import math

import numpy as np

from .. import _cpu
from .._arguments.arrays import Array, Integers
from .._arguments.batch import read_batch
from .._arguments.options import Options
from .._arguments.problem import read_problem


def compute(options: Options, with_grad: bool, *arrays: Array) -> list[Array]:
    """The axes that `vmap` adds in front are folded into the batch."""
    shape, items = arrays[0].shape, arrays[0].shape[:-2]
    logits, labels, *masks = (np.asarray(a).reshape(math.prod(items), *a.shape[len(items) :]) for a in arrays)
    batch = read_batch(logits, True)
    problem = read_problem(batch, labels, *_lengths_of(*masks), options)
    grads = _cpu.empty_like(batch) if with_grad else None
    losses = _cpu.loss(problem, batch, grads).reshape(items)
    return [losses] if grads is None else [losses, grads.arrays[0].reshape(shape)]


def check(blank: int, logits: Array, labels: Array, frame_mask: Array, label_mask: Array) -> None:
    read_problem(read_batch(logits, True), labels, *_lengths_of(frame_mask, label_mask), Options(blank))


def _lengths_of(frame_mask: Array, label_mask: Array) -> tuple[Integers, Integers]:
    return _lengths(frame_mask, "logit_paddings"), _lengths(label_mask, "label_paddings")


def _lengths(paddings: Array, name: str) -> Integers:
    lengths: Integers = (paddings == 0).sum(1)
    wrong = np.argwhere(paddings != (np.arange(paddings.shape[1]) >= lengths[:, None]))
    if len(wrong):
        item, at = wrong[0]
        raise ValueError(f"{name} must be 0s and then 1s, but item {item} has {paddings[item, at]} at position {at}")
    return lengths
