"""The loss of a CPU tensor that nothing is tracing or transforming, without the cost of an operator.

The forward pass computes the gradient along with the loss, which leaves the backward pass little or nothing to do.
"""

from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.labels import Labels
from . import _operators, _step
from ._operators import GivenOptions
from ._rounding import warn_of_rounding
from ._step import Step
from ._tensors import check_logits, to_tensors


def loss(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, options: GivenOptions) -> Tensor:
    step = _step.read(logits, targets, frames, lengths, options) or _read(logits, targets, frames, lengths, options)
    if step.is_half:
        warn_of_rounding(logits.dtype, use_softmax=options[3])
    if not (logits.requires_grad and torch.is_grad_enabled()):
        return step.run(logits)
    return _apply(logits, step)


def _read(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, given: GivenOptions) -> Step:
    """By way of the general reader, which takes every form, and raises or warns of what is wrong."""
    check_logits(logits, "log_probs")
    tensors = [tensor.cpu() for tensor in to_tensors(targets=targets, input_lengths=frames, target_lengths=lengths)]
    settings = _operators.Settings(*_operators.as_integers(given, False))
    problem = _operators.read(logits, tensors[0], tensors[1], tensors[2], settings)
    labels = cast(Labels, problem.labels)
    values, counted, sizes = map(torch.from_numpy, (labels.values, problem.batch.frames, labels.lengths))
    options = labels.blank, _operators.REDUCTION_NAMES[settings.reduction], *given[2:]
    step = _step.read(logits, values, counted, sizes, options, was_warned=True)
    if step is None:
        raise ValueError("log_probs has no memory that holds its values")
    return step


class ctcfast_loss(torch.autograd.Function):
    """A loss's `grad_fn` takes this name, by which a user can tell that a model has switched."""

    # Half precision has to be scaled before it is rounded. The forward pass bets on the last upstream gradient,
    # which is right under a steady loss scale. Losing the bet costs time, and changes no bit.
    last_upstream: ClassVar[float] = 1.0

    @staticmethod
    def forward(ctx: Any, logits: Tensor, step: Step) -> Tensor:
        ctx.step, grad = step, step.new_grad(logits)
        # As saved tensors, these can be dropped and made again by activation checkpointing.
        if not step.is_half:
            ctx.save_for_backward(logits, grad)
            return step.run(logits, grad)
        bet = np.full(step.size, ctcfast_loss.last_upstream)
        ctx.save_for_backward(logits, grad, torch.from_numpy(bet))
        return step.run(logits, grad, bet)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        step, saved = ctx.step, ctx.saved_tensors
        if torch.compiler.is_compiling():
            return _operators.grad_afresh(upstream, saved[0], step.tensors(), step.options), None
        if step.spend_unchanged(upstream):
            return saved[1].data, None
        if torch.is_grad_enabled() or not _step.is_plain(upstream):
            return _operators.grad_afresh(upstream, saved[0], step.tensors(), step.options), None
        return _adjusted(step, upstream, *saved), None


def _adjusted(step: Step, upstream: Tensor, logits: Tensor, saved_grad: Tensor, bet: Tensor | None = None) -> Tensor:
    """The gradient for any upstream one, with the same bits however often it is asked for."""
    is_fresh, step.is_spent = not step.is_spent, True
    grad = saved_grad.data if is_fresh else step.new_grad(logits)
    factors = np.full(step.size, upstream.numpy(force=True), np.float64)
    if bet is not None:
        ctcfast_loss.last_upstream = factors[0] if len(factors) else 1.0
        if not is_fresh or (bet.numpy() != factors).any():
            step.rerun(logits, grad, factors)
    elif not (factors.all() and np.isfinite(factors).all()):  # 0 times NaN has to be 0, as has infinity times 0
        step.rerun(logits, grad, factors)
    else:
        if not is_fresh:
            step.rerun(logits, grad)
        if (factors != 1).any():
            by_item = (-1, 1, 1) if step.options[4] else (-1, 1)
            grad.mul_(upstream.reshape(by_item) if upstream.ndim else upstream)
    return grad


# What `ctcfast_loss.apply` adds to this is for the transforms that `is_plain` has ruled out.
_apply: Callable[[Tensor, Step], Tensor] = super(torch.autograd.Function, ctcfast_loss).apply
