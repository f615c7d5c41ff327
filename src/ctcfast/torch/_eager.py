"""The loss of a CPU tensor that nothing is tracing or transforming, without the cost of an operator.

The forward pass computes the gradient along with the loss, which leaves the backward pass little or nothing to do.
"""

from typing import Any, ClassVar, cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.arrays import Floats
from .._arguments.labels import Labels
from . import _operators, _step
from ._operators import GivenOptions
from ._tensors import empty_like, to_tensors

_PLAIN_TYPES = Tensor, torch.nn.Parameter


def applies(tensor: Tensor) -> bool:
    """Whether this is a plain CPU tensor, and no tracer, mode or transform has to see what is done with it."""
    return not torch.compiler.is_compiling() and (
        type(tensor) in _PLAIN_TYPES
        and tensor.is_cpu
        and not torch._C._is_torch_function_mode_enabled()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._is_tracing()
    )


def loss(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, options: GivenOptions) -> Tensor:
    step = _step.read(logits, targets, frames, lengths, options) or _read(logits, targets, frames, lengths, options)
    _operators.warn_of_rounding(logits, options[3])
    if not (logits.requires_grad and torch.is_grad_enabled()):
        return step.run(logits)
    result: Tensor = _apply(logits, step, options)
    return result


def _read(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, given: GivenOptions) -> _step.Step:
    """By way of the general reader, which takes every form, and raises or warns of what is wrong."""
    tensors = [tensor.cpu() for tensor in to_tensors(targets=targets, input_lengths=frames, target_lengths=lengths)]
    settings = _operators.Settings(*_operators.as_integers(given, False))
    problem = _operators.read(logits, tensors[0], tensors[1], tensors[2], settings)
    labels = cast(Labels, problem.labels)
    values, counted, sizes = map(torch.from_numpy, (labels.values, problem.batch.frames, labels.lengths))
    options = labels.blank, _operators.REDUCTION_NAMES[settings.reduction], *given[2:]
    return cast(_step.Step, _step.read(logits, values, counted, sizes, options, was_warned=True))


class Loss(torch.autograd.Function):
    # Half precision has to be scaled before it is rounded. The forward pass bets on the last upstream gradient,
    # which is right under a steady loss scale. Losing the bet costs time, and changes no bit.
    last_upstream: ClassVar[float] = 1.0

    @staticmethod
    def forward(ctx: Any, logits: Tensor, step: _step.Step, options: GivenOptions) -> Tensor:
        ctx.step, ctx.options, ctx.is_spent = step, options, False
        grad = empty_like(logits)
        # As saved tensors, these can be dropped and made again by activation checkpointing.
        if logits.itemsize > 2:
            ctx.save_for_backward(logits, grad)
            return step.run(logits, grad)
        bet = np.full(step.size, Loss.last_upstream)
        ctx.save_for_backward(logits, grad, torch.from_numpy(bet))
        return step.run(logits, grad, bet)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, saved_grad, *bet = ctx.saved_tensors
        if torch.is_grad_enabled() or not applies(upstream) or not torch._C._has_storage(upstream):
            nothing, options = logits.new_empty(0), _operators.as_integers(ctx.options, True)
            return _operators.backward(upstream, nothing, nothing, logits, *ctx.step.tensors(), options), None, None
        # Whoever gets the saved gradient may change it, so it serves once.
        is_fresh, ctx.is_spent = not ctx.is_spent, True
        grad = saved_grad.data if is_fresh else empty_like(logits)
        if is_fresh and not bet and not upstream.ndim and upstream.item() == 1:
            return grad, None, None

        factors: Floats = np.broadcast_to(upstream.numpy(force=True).astype(np.float64), ctx.step.size)
        if bet:
            Loss.last_upstream = factors[0] if len(factors) else 1.0
            if not (is_fresh and (bet[0].numpy() == factors).all()):
                ctx.step.run(logits, grad, factors)
        elif not (factors.all() and np.isfinite(factors).all()):  # 0 times NaN has to be 0, as has infinity times 0
            ctx.step.run(logits, grad, factors)
        else:
            if not is_fresh:
                ctx.step.run(logits, grad)
            _scale(grad, upstream, factors, batch_first=ctx.options[4])
        return grad, None, None


def _scale(grad: Tensor, upstream: Tensor, factors: Floats, batch_first: bool) -> None:
    if (factors != 1).any():
        grad.mul_(upstream.reshape((-1, 1, 1) if batch_first else (-1, 1)) if upstream.ndim else upstream)


# What `Loss.apply` adds to this is for the transforms that `applies` has ruled out.
_apply = super(torch.autograd.Function, Loss).apply  # type: ignore[misc]
