"""The loss and its gradient as PyTorch operators, for the compiler and whatever else traces or transforms a program.

Exported programs store the operators' names and schemas, so neither may change. Labels and lengths that reach an
operator on the CPU are checked there; those on the GPU stay on it, unchecked.

On the CPU, the operators take the same steps as the eager loss. No result has room for the gradient that the first
step computes, so it waits in `_waiting`. That only saves time: `backward` gives the same bits if it finds nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.options import Options
from .._dispatch import backend_for
from ..cuda import _launcher
from . import _tensors
from ._cpu_steps import CpuSteps, steps_for
from ._library import Derivative, Grads, Operator, refuse_tangents, refuse_tangents_inside_operator
from ._private import is_autograd_at_work, is_under
from ._rounding import follows_half_softmax
from ._schema import LATER_OPTIONS, decode, encode
from ._views import as_allocated, as_batch, as_tensor, as_weights, empty_like, read, view

Outputs = tuple[Tensor, Tensor, Tensor]


class _FirstStep(NamedTuple):
    steps: CpuSteps
    kept: tuple[Tensor, ...]
    call: tuple[object, ...]


# By the storage of the empty outcomes, which lives for as long as autograd or a compiled program saves them.
_waiting: WeakKeyDictionary[torch.UntypedStorage, _FirstStep] = WeakKeyDictionary()


def loss(logits: Tensor, targets: ArrayLike, frames: ArrayLike, lengths: ArrayLike, options: Options) -> Tensor:
    refuse_tangents(logits)
    needs_grad = (torch.is_grad_enabled() and logits.requires_grad) or _tensors.is_traced()
    tensors = _tensors.place_labels((targets, frames, lengths), logits, options.check_labels, copy=needs_grad)
    if logits.is_cpu and is_under("Vmap"):  # which stacks the results, so that no gradient could wait
        needs_grad = False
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
    elif needs_grad and batch.device is None and is_autograd_at_work():  # an exported program may run without it
        steps = steps_for(problem)
        total, kept = steps.loss(batch, logits)
        _waiting[outcomes.untyped_storage()] = _FirstStep(steps, kept, _describe(logits, total, encoded))
        return total, outcomes, state
    else:
        result = backend_for(batch.device).loss(problem, batch)
    return as_tensor(result), outcomes, state


def _backward(
    upstream: Tensor, outcomes: Tensor, state: Tensor,
    logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *encoded: object,
) -> Tensor:  # fmt: skip
    first = _waiting.pop(outcomes.untyped_storage(), None)
    if first and first.call == _describe(logits, upstream, encoded):
        return first.steps.grad(upstream, logits, first.kept)
    del first  # so that its memory serves again
    options = decode(encoded)[0]
    batch = as_batch(logits, options.batch_first)
    problem = read(batch, targets, frames, lengths, options)
    if batch.device is None:
        upstream = upstream.to("cpu", _loss_dtype(logits)).expand(_loss_shape(logits, options))
        return steps_for(problem).grad(upstream, logits, ())
    if not state.numel():  # the forward pass saved nothing
        _, outcomes, state = _forward(logits, targets, frames, lengths, *encode(options, True))
    grad = empty_like(logits)
    grads, weights = as_batch(grad, options.batch_first), as_weights(upstream.expand(batch.size), batch)
    if state.numel():
        _launcher.write_grad(problem, batch, grads, weights, view(as_allocated(state)), view(as_allocated(outcomes)))
    else:
        backend_for(batch.device).loss(problem, batch, grads, weights)
    return grad


def _describe(logits: Tensor, like_loss: Tensor, encoded: Sequence[object]) -> tuple[object, ...]:
    """What both passes have to agree on. A hook on saved tensors, or the compiler, may change the logits' layout."""
    return logits.shape, logits.stride(), logits.dtype, like_loss.shape, like_loss.dtype, like_loss.is_cpu, encoded


def _loss_dtype(logits: Tensor) -> torch.dtype:
    return torch.float64 if logits.dtype == torch.float64 else torch.float32


def _loss_shape(logits: Tensor, options: Options) -> list[int]:
    return [logits.shape[1 - options.batch_first]] if options.reduction == "none" and logits.ndim == 3 else []


def _new_saved(logits: Tensor, targets: Tensor, options: Options, needs_grad: bool) -> tuple[Tensor, Tensor]:
    """Room for the outcomes and the posteriors. The CPU takes none."""
    items = size = 0
    if needs_grad and _tensors.device_for(logits):
        frames, items = _tensors.frames_and_items(logits, options.batch_first)
        size = _launcher.state_size(frames, items, logits.shape[-1], targets.numel(), torch.sym_min)
    # Short items leave part of the state unused, and an operator's outputs must be the same on every run.
    return logits.new_zeros(items, dtype=torch.float64), logits.new_zeros(size, dtype=_loss_dtype(logits))


def _fake_forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, *encoded: object) -> Outputs:
    options, needs_grad = decode(encoded)
    outcomes, state = _new_saved(logits, targets, options, needs_grad)
    return state.new_empty(_loss_shape(logits, options)), outcomes, state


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
