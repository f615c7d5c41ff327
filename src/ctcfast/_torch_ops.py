"""A back end's two steps as PyTorch operators, so that autograd and the compiler can see through them.

Labels and lengths that reach an operator on the CPU are checked there; those on the GPU stay on it, unchecked.
"""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from . import _driver
from ._backends import backend_for, state_size
from ._problem import Problem, read_problem
from ._reduction import REDUCTIONS
from ._tensors import as_array, as_batch, as_labels, as_lengths, as_tensor, empty_like, zeros

REDUCTION_NAMES = tuple(REDUCTIONS)


class Options(NamedTuple):
    """They travel as one list of integers: PyTorch's cost for a call grows with the square of its arguments."""

    blank: int
    reduction: int  # in REDUCTION_NAMES
    zero_infinity: int
    use_softmax: int
    batch_first: int
    saves_state: int


@torch.library.custom_op(
    "ctcfast::forward",
    mutates_args=(),
    schema="(Tensor logits, Tensor targets, Tensor frames, Tensor lengths, int[] options) -> (Tensor, Tensor, Tensor)",
)
def forward(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Sequence[int]) -> Any:
    """The loss, and for `backward`, each item's own loss and the posteriors."""
    options = Options(*options)
    if logits.itemsize == 2 and not options.use_softmax:
        warnings.warn(
            f"the CTC gradient is rounded to {logits.dtype} before log_softmax's backward pass takes a difference of "
            "nearly equal numbers from it: pass raw logits with use_softmax=True instead",
            stacklevel=1,
        )
    problem = _read(logits, targets, frames, lengths, options)
    items, size, dtype = _saved_sizes(logits, targets, options.batch_first, options.saves_state)
    # Short items leave part of the state unused, and an operator's outputs must be the same on every run.
    losses, state = zeros(items, torch.float64, logits.device), zeros(size, dtype, logits.device)
    backend = backend_for(problem.batch)
    loss = backend.forward(problem, as_array(state), as_array(losses)) if size else backend.loss(problem)
    return as_tensor(loss), losses, state


@torch.library.custom_op(
    "ctcfast::backward",
    mutates_args=(),
    schema="(Tensor upstream, Tensor losses, Tensor state, "
    "Tensor logits, Tensor targets, Tensor frames, Tensor lengths, int[] options) -> Tensor",
)
def backward(upstream: Tensor, losses: Tensor, state: Tensor, logits: Tensor, *rest: Any) -> Tensor:
    targets, frames, lengths, options = rest
    options = Options(*options)
    weights = as_array(upstream.expand(_frames_and_items(logits, options.batch_first)[1]))
    problem, grad = _read(logits, targets, frames, lengths, options, weights), empty_like(logits)
    if state.numel():
        backend_for(problem.batch).write_grad(problem, as_array(state), as_array(losses), [as_array(grad)])
    else:  # the same bits, from the start
        backend_for(problem.batch).loss(problem, [as_array(grad)])
    return grad


def _read(
    logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Options, weights: Any = None
) -> Problem[Any]:
    return read_problem(
        as_batch(logits, bool(options.batch_first)), as_labels(targets, lengths),
        as_lengths(frames), as_lengths(lengths),
        blank=options.blank, reduction=REDUCTION_NAMES[options.reduction], zero_infinity=bool(options.zero_infinity),
        use_softmax=bool(options.use_softmax), weights=weights, check_labels=False, num_threads=torch.get_num_threads(),
    )  # fmt: skip


def _frames_and_items(logits: Tensor, batch_first: int) -> tuple[int, int]:
    shape = logits.shape
    return (shape[0], 1) if logits.ndim == 2 else (shape[batch_first], shape[1 - batch_first])


def _saved_sizes(logits: Tensor, targets: Tensor, batch_first: int, saves_state: int) -> tuple[int, int, torch.dtype]:
    """How many losses and posteriors are saved, and the dtype of the posteriors and of the result."""
    dtype = torch.promote_types(logits.dtype, torch.float32)
    if not saves_state:
        return 0, 0, dtype
    frames, items = _frames_and_items(logits, batch_first)
    return items, state_size(frames, items, logits.shape[-1], targets.numel(), torch.sym_min), dtype


def worth_saving(logits: Tensor, targets: Tensor, batch_first: bool) -> bool:
    """The CPU computes the posteriors again in about the time that it takes to store and read them.

    So it saves only small ones, and none in a traced graph, which a branch on sizes would tie to those sizes.
    """
    if not logits.is_cpu:
        return True
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call]
        return False
    items, size, dtype = _saved_sizes(logits, targets, batch_first, saves_state=True)
    return size * dtype.itemsize <= min(logits.numel() * logits.itemsize // 2, items * _driver.budget)


@forward.register_fake
def _forward_shapes(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, options: Sequence[int]) -> Any:
    options = Options(*options)
    items, size, dtype = _saved_sizes(logits, targets, options.batch_first, options.saves_state)
    by_item = REDUCTION_NAMES[options.reduction] == "none" and logits.ndim == 3
    loss = logits.new_empty(_frames_and_items(logits, options.batch_first)[1:] if by_item else (), dtype=dtype)
    return loss, logits.new_empty(items, dtype=torch.float64), logits.new_empty(size, dtype=dtype)


@backward.register_fake
def _backward_shape(upstream: Tensor, losses: Tensor, state: Tensor, logits: Tensor, *rest: Any) -> Tensor:
    return torch.empty_like(logits)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.options = inputs[-1]
    ctx.save_for_backward(*output[1:], *inputs[:-1])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros for the state


def _differentiate(ctx: Any, upstream: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
    return None if upstream is None else backward(upstream, *ctx.saved_tensors, ctx.options), None, None, None, None


def _refuse(ctx: Any, upstream: Tensor) -> NoReturn:
    raise NotImplementedError("ctcfast's CTC loss has no second derivative")


forward.register_autograd(_differentiate, setup_context=_save)
backward.register_autograd(_refuse)
