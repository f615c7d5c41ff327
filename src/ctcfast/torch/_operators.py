"""The loss and its gradient as PyTorch operators, for the compiler and whatever else traces or transforms a program.

Exported programs store the operators' names and schemas, so neither may change. Labels and lengths that reach an
operator on the CPU are checked there; those on the GPU stay on it, unchecked.
"""

from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.options import Options
from .._dispatch import backend_for
from ..cuda import _launcher
from . import _tensors
from ._library import Derivative, Grads, Operator, refuse_tangents, refuse_tangents_inside_operator
from ._rounding import follows_half_softmax
from ._schema import LATER_OPTIONS, decode, encode
from ._views import as_allocated, as_batch, as_tensor, as_weights, empty_like, read, view

Outputs = tuple[Tensor, Tensor, Tensor]


def loss(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, options: Options) -> Tensor:
    refuse_tangents(logits)
    needs_grad = (torch.is_grad_enabled() and logits.requires_grad) or _tensors.is_traced()
    tensors = _tensors.place_labels((targets, frames, lengths), logits, options.check_labels, copy=needs_grad)
    return forward(logits, *tensors, *encode(options, needs_grad))[0]


def grad_afresh(upstream: Tensor, logits: Tensor, labels: list[Tensor], options: Options) -> Tensor:
    """For the backward pass of an eager loss, when that pass is traced, mapped or differentiated."""
    nothing = logits.new_empty(0)
    return backward(upstream, nothing, nothing, logits, *labels, *encode(options, True))


def _forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *encoded: object) -> Outputs:
    """The loss, and what a GPU saves for `backward`: each item's outcome and the posteriors."""
    options, needs_grad = decode(encoded)
    refuse_tangents_inside_operator(logits)
    batch = as_batch(logits, options.batch_first)
    problem = read(batch, targets, frames, lengths, options)
    outcomes, state = _new_saved(logits, targets, options, needs_grad)
    if state.numel():
        result = _launcher.loss_saving(problem, batch, view(state), view(outcomes))
    else:
        result = backend_for(batch.device).loss(problem, batch)
    return as_tensor(result), outcomes, state


def _backward(
    upstream: Tensor, outcomes: Tensor, state: Tensor,
    logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *encoded: object,
) -> Tensor:  # fmt: skip
    options, grad = decode(encoded)[0], empty_like(logits)
    if not state.numel() and _tensors.device_for(logits):  # the forward pass saved nothing
        _, outcomes, state = _forward(logits, targets, frames, lengths, *encode(options, True))
    batch, grads = as_batch(logits, options.batch_first), as_batch(grad, options.batch_first)
    problem, weights = read(batch, targets, frames, lengths, options), as_weights(upstream.expand(batch.size), batch)
    if state.numel():
        _launcher.write_grad(problem, batch, grads, weights, view(as_allocated(state)), view(as_allocated(outcomes)))
    else:
        backend_for(batch.device).loss(problem, batch, grads, weights)
    return grad


def _new_saved(logits: Tensor, targets: Tensor, options: Options, needs_grad: bool) -> tuple[Tensor, Tensor]:
    """Room for the outcomes and the posteriors. The CPU takes none: it computes them as fast as it would read them."""
    items = size = 0
    if needs_grad and _tensors.device_for(logits):
        frames, items = _tensors.frames_and_items(logits, options.batch_first)
        size = _launcher.state_size(frames, items, logits.shape[-1], targets.numel(), torch.sym_min)
    # Short items leave part of the state unused, and an operator's outputs must be the same on every run.
    loss_dtype = torch.promote_types(logits.dtype, torch.float32)
    return logits.new_zeros(items, dtype=torch.float64), logits.new_zeros(size, dtype=loss_dtype)


def _fake_forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *encoded: object) -> Outputs:
    options, needs_grad = decode(encoded)
    outcomes, state = _new_saved(logits, targets, options, needs_grad)
    by_item = options.reduction == "none" and logits.ndim == 3
    return state.new_empty([logits.shape[1 - options.batch_first]] if by_item else []), outcomes, state


def _fake_backward(upstream: Tensor, outcomes: Tensor, state: Tensor, logits: Tensor, *rest: object) -> Tensor:
    return torch.empty_like(logits)


def _save(ctx: Any, inputs: tuple[object, ...], output: Outputs) -> None:
    """Under the compiler, this is the first to see autograd's graph."""
    (options, needs_grad), saved = decode(inputs[4:]), output[1:]
    if not (options.use_softmax or options.after_half_softmax) and follows_half_softmax(inputs[0]):
        options = options._replace(after_half_softmax=True)
        saved = saved[0].new_empty(0), saved[1].new_empty(0)  # so that a GPU starts again too
    ctx.encoded = encode(options, needs_grad)
    ctx.save_for_backward(*saved, *inputs[:4])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros for the state


def _differentiate(ctx: Any, upstream: Tensor | None, *unused: None) -> Grads:
    grad = None if upstream is None else backward(upstream, *ctx.saved_tensors, *ctx.encoded)
    return grad, *[None] * (len(ctx.needs_input_grad) - 1)


_GIVEN = f"Tensor logits, Tensor targets, Tensor frames, Tensor lengths, int[] options{LATER_OPTIONS}"
_SAVED = "Tensor upstream, Tensor losses, Tensor state"
_DERIVATIVE = Derivative(_save, _differentiate)
forward = Operator("forward", f"({_GIVEN}) -> (Tensor, Tensor, Tensor)", _forward, _fake_forward, _DERIVATIVE)
backward = Operator("backward", f"({_SAVED}, {_GIVEN}) -> Tensor", _backward, _fake_backward)
