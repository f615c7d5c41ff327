"""The loss and its gradient as PyTorch operators, so that autograd and the compiler can see through them.

Exported programs store the operators' names, their schemas and the order of their options, so none of those may change.
Labels and lengths that reach an operator on the CPU are checked there; those on the GPU stay on it, unchecked.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arguments.arrays import CAPTURE_REFUSAL, Array
from .._arguments.integers import read_integer
from .._arguments.problem import Options, Problem, read_problem
from .._arguments.reduction import REDUCTIONS, check_choice
from .._dispatch import backend_for
from ..cuda import _launcher
from ..cuda._backend import state_size
from ._library import NO_DERIVATIVE, Derivative, Grads, Operator, may_be_captured, refuse_tangents
from ._rounding import warn_of_rounding
from ._step import empty_like
from ._tensors import as_allocated, as_array, as_batch, as_labels, as_lengths, as_tensor, device_for

REDUCTION_NAMES = tuple(REDUCTIONS)

Outputs = tuple[Tensor, Tensor, Tensor]
GivenOptions = tuple[int, str, bool, bool, bool]  # the first five of `Settings`, as the caller gave them


class Settings(NamedTuple):
    """An operator's options, as one list of integers: PyTorch's cost grows with the square of a call's arguments."""

    blank: int
    reduction: int  # in REDUCTION_NAMES
    zero_infinity: int
    use_softmax: int
    batch_first: int
    needs_grad: int


def as_integers(given: GivenOptions, needs_grad: bool) -> list[int]:
    """The values of `Settings`."""
    blank, reduction, *flags = given
    place = REDUCTION_NAMES.index(check_choice(reduction, "reduction", REDUCTION_NAMES))
    return [read_integer(blank, "blank"), place, *(int(bool(flag)) for flag in (*flags, needs_grad))]


def loss(logits: Tensor, labels: list[Tensor], given: GivenOptions, check_labels: bool) -> Tensor:
    refuse_tangents(logits)
    needs_grad = torch.is_grad_enabled() and logits.requires_grad
    labels = place_labels(labels, logits, check_labels, copy=needs_grad)
    operator = forward_on_gpu if may_be_captured(labels) else forward
    return operator(logits, *labels, as_integers(given, needs_grad))[0]


def place_labels(labels: list[Tensor], scores: Tensor, check_labels: bool, copy: bool) -> list[Tensor]:
    """A backward pass that reads them again needs a `copy`, as by then a loader may have refilled its buffers."""
    if scores.is_meta:
        return labels
    stays = scores.is_cuda and not check_labels
    return [tensor if stays and tensor.is_cuda else fetch(tensor, copy) for tensor in labels]


def fetch(tensor: Tensor, copy: bool = False) -> Tensor:
    is_real = tensor.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_initialized()
    if is_real and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(CAPTURE_REFUSAL)
    return tensor.to("cpu", copy=copy)


def grad_afresh(upstream: Tensor, logits: Tensor, labels: list[Tensor], given: GivenOptions) -> Tensor:
    """For the backward pass of an eager loss, when that pass is traced, mapped or differentiated."""
    nothing = logits.new_empty(0)
    return backward(upstream, nothing, nothing, logits, *labels, as_integers(given, True))


def _forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Sequence[int]) -> Outputs:
    """The loss, and what a GPU saves for `backward`: each item's own loss and the posteriors."""
    settings = Settings(*options)
    warn_of_rounding(logits.dtype, bool(settings.use_softmax))
    problem = read(logits, targets, frames, lengths, settings)
    losses, state = _new_saved(logits, targets, settings)
    if state.numel():
        result = _launcher.loss_saving(problem, as_array(state), as_array(losses))
    else:
        result = backend_for(problem.batch.device).loss(problem)
    return as_tensor(result), losses, state


def _backward(
    upstream: Tensor, losses: Tensor, state: Tensor,
    logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Sequence[int],
) -> Tensor:  # fmt: skip
    settings = Settings(*options)
    weights = as_array(upstream.expand(_frames_and_items(logits, settings)[1]))
    problem, grad = read(logits, targets, frames, lengths, settings, weights), empty_like(logits)
    if state.numel():
        _launcher.write_grad(problem, as_array(grad), as_array(as_allocated(state)), as_array(as_allocated(losses)))
    else:
        backend_for(problem.batch.device).loss(problem, [as_array(grad)])
    return grad


def read(
    logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, settings: Settings, weights: Array | None = None
) -> Problem:
    options = Options(
        settings.blank, REDUCTION_NAMES[settings.reduction], bool(settings.zero_infinity), bool(settings.use_softmax),
        weights, check_labels=False, num_threads=torch.get_num_threads(),
    )  # fmt: skip
    batch = as_batch(logits, bool(settings.batch_first))
    return read_problem(batch, as_labels(targets, lengths), as_lengths(frames), as_lengths(lengths), options)


def _frames_and_items(logits: Tensor, settings: Settings) -> tuple[int, int]:
    if logits.ndim == 2:
        return logits.shape[0], 1
    return logits.shape[settings.batch_first], logits.shape[1 - settings.batch_first]


def _new_saved(logits: Tensor, targets: Tensor, settings: Settings) -> tuple[Tensor, Tensor]:
    """Room for the losses and the posteriors. The CPU takes none: it computes them as fast as it would read them."""
    items = size = 0
    if settings.needs_grad and device_for(logits):
        frames, items = _frames_and_items(logits, settings)
        size = state_size(frames, items, logits.shape[-1], targets.numel(), torch.sym_min)
    # Short items leave part of the state unused, and an operator's outputs must be the same on every run.
    loss_dtype = torch.promote_types(logits.dtype, torch.float32)
    return logits.new_zeros(items, dtype=torch.float64), logits.new_zeros(size, dtype=loss_dtype)


def _fake_forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Sequence[int]) -> Outputs:
    settings = Settings(*options)
    losses, state = _new_saved(logits, targets, settings)
    by_item = REDUCTION_NAMES[settings.reduction] == "none" and logits.ndim == 3
    shape = _frames_and_items(logits, settings)[1:] if by_item else ()
    return state.new_empty(shape), losses, state


def _fake_backward(upstream: Tensor, losses: Tensor, state: Tensor, logits: Tensor, *rest: object) -> Tensor:
    return torch.empty_like(logits)


def _save(ctx: Any, inputs: tuple[object, ...], output: Outputs) -> None:
    ctx.options = inputs[-1]
    ctx.save_for_backward(*output[1:], *inputs[:-1])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros for the state


def _define(on_gpu: bool) -> tuple[Operator[Outputs], Operator[Tensor]]:
    given = "Tensor logits, Tensor targets, Tensor frames, Tensor lengths, int[] options"
    schema = f"(Tensor upstream, Tensor losses, Tensor state, {given}) -> Tensor"
    backward = Operator("backward", schema, _backward, _fake_backward, NO_DERIVATIVE, on_gpu)

    def differentiate(ctx: Any, upstream: Tensor | None, *unused: None) -> Grads:
        grad = None if upstream is None else backward(upstream, *ctx.saved_tensors, ctx.options)
        return grad, None, None, None, None

    schema = f"({given}) -> (Tensor, Tensor, Tensor)"
    return Operator("forward", schema, _forward, _fake_forward, Derivative(_save, differentiate), on_gpu), backward


forward, backward = _define(on_gpu=False)
forward_on_gpu, backward_on_gpu = _define(on_gpu=True)
