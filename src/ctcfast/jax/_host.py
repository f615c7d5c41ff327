"""The loss of JAX's arguments through the NumPy API: for concrete arrays, and as the callback of an accelerator."""

import math

import numpy as np

from .. import _loss
from .._arguments.arrays import Array, Integers
from .._arguments.batch import read_batch
from .._arguments.problem import Options, read_problem


def compute(blank: int, with_grad: bool, *arrays: Array) -> list[Array]:
    """The axes that `vmap` adds in front are folded into the batch."""
    shape, items = arrays[0].shape, arrays[0].shape[:-2]
    logits, labels, *masks = (np.asarray(a).reshape(math.prod(items), *a.shape[len(items) :]) for a in arrays)
    batch = logits, labels, *_lengths_of(*masks)
    if not with_grad:
        return [_loss.ctc_loss(*batch, blank=blank, batch_first=True).reshape(items)]
    losses, grad = _loss.ctc_loss_and_grad(*batch, blank=blank, batch_first=True)
    return [losses.reshape(items), np.reshape(grad, shape)]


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
