"""The loss of a linear head under autograd and the compiler. `_groups` does the work, unless the logits are small.

A summed loss takes its gradients in the forward pass, and the backward pass scales them. That won't do if each item has
its own upstream gradient, nor in float16, which has to be scaled before it is rounded: those project a second time.
Exported programs store the operators' names and schemas, so neither may change.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.autograd.function import FunctionCtx

from .._arguments.labels import Labels
from .._arguments.problem import Problem
from . import _eager, _eager_gpu, _groups, _operators, _step, _tensors
from ._device import TorchDevice
from ._gpu_step import GpuStep
from ._groups import Head, sweep
from ._library import NO_DERIVATIVE, Derivative, Grads, Operator, is_transformed, may_be_captured, refuse_tangents
from ._operators import REDUCTION_NAMES, GivenOptions, Settings

GivenLabels = tuple[ArrayLike, ArrayLike, ArrayLike]  # the targets and both lengths
Outputs = tuple[Tensor, Tensor, Tensor, Tensor]  # the loss, and a gradient for each of hidden, weight and bias


class Arguments(NamedTuple):
    hidden: Tensor
    weight: Tensor
    bias: Tensor | None
    targets: Tensor
    frames: Tensor
    lengths: Tensor
    options: list[int]  # the values of `Settings`
    dtype: torch.dtype  # of the products
    wanted: list[int]  # 1 for each gradient to compute; the others come empty. `jit.trace` takes no list of bools.


SCHEMA = (
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor targets, Tensor frames, Tensor lengths, "
    "int[] options, ScalarType dtype, int[] wanted"
)
TENSORS = 6  # the `Arguments` start with so many

# On the CPU, gathering rows into groups adds 10% to 30% if the classes or the logits are this few.
FEW_CLASSES = 256
FEW_LOGITS = 1 << 23


def loss(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: GivenLabels, given: GivenOptions, check_labels: bool
) -> Tensor:
    _check_head(hidden, weight, bias)
    if _is_eager(hidden, weight, bias) and _is_small(hidden, weight):
        if device := _tensors.device_for(hidden):
            result = _whole_on_gpu(device, hidden, weight, bias, labels, given, check_labels)
        else:
            result = _whole_on_cpu(hidden, weight, bias, labels, given)
        if result is not None:
            return result

    targets, *lengths = _tensors.to_tensors(targets=labels[0], input_lengths=labels[1], target_lengths=labels[2])
    if hidden.ndim == 3:
        return _in_groups(hidden, weight, bias, [targets, *lengths], given, check_labels)
    targets = targets[None] if targets.ndim == 1 else targets
    blank, reduction, zero_infinity, use_softmax, _ = given
    time_major = blank, reduction, zero_infinity, use_softmax, False
    return _in_groups(hidden[:, None], weight, bias, [targets, *lengths], time_major, check_labels).reshape(())


def _is_eager(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    if torch.compiler.is_compiling():
        return False
    return _step.is_plain(hidden) and _step.is_plain(weight) and (bias is None or _step.is_plain(bias))


def _is_small(hidden: Tensor, weight: Tensor) -> bool:
    classes, width = weight.shape
    if not (hidden.is_cpu or hidden.is_cuda) or classes == 0:
        return False
    if classes <= FEW_CLASSES:
        return True
    # On a GPU, the logits and their gradient may take the memory that a group would.
    most_logits = FEW_LOGITS if hidden.is_cpu else _groups.ON_GPU.size // (2 * _autocast_dtype(hidden).itemsize)
    return hidden.numel() * classes <= most_logits * width


def _whole_on_cpu(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: GivenLabels, given: GivenOptions
) -> Tensor | None:
    """None if the padding may hold NaN, which would reach the weight's gradient."""
    logits = torch.nn.functional.linear(hidden, weight, bias)
    probe = logits.data.select(-1, 0).sum(dtype=torch.float32)
    return _eager.loss(logits, *labels, given) if math.isfinite(probe.item()) else None


def _whole_on_gpu(
    device: TorchDevice, hidden: Tensor, weight: Tensor, bias: Tensor | None,
    labels: GivenLabels, given: GivenOptions, check_labels: bool,
) -> Tensor | None:  # fmt: skip
    """None for one item, for labels in a rare form, and for bad ones."""
    if hidden.ndim == 2:
        return None
    dtype = _autocast_dtype(hidden)
    rows, cast_weight = hidden.data.flatten(0, 1), weight.data
    if not rows.dtype == cast_weight.dtype == dtype:
        rows, cast_weight = rows.to(dtype), cast_weight.to(dtype)
    logits = torch.nn.functional.linear(rows, cast_weight, None if bias is None else bias.data)
    logits = logits.view(*hidden.shape[:2], weight.shape[0])
    step, unchecked = _eager_gpu.read(device, logits, labels, given, check_labels)
    if step is None:
        return None
    if not any(_needs_grads(hidden, weight, bias)):
        return step.loss()
    return _apply_whole(hidden, weight, bias, step, (rows, cast_weight, logits, *unchecked))


def _needs_grads(*tensors: Tensor | None) -> list[bool]:
    return [torch.is_grad_enabled() and each is not None and each.requires_grad for each in tensors]


def _in_groups(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: list[Tensor], given: GivenOptions, check_labels: bool
) -> Tensor:
    is_eager = _is_eager(hidden, weight, bias)
    if not is_eager:
        refuse_tangents(hidden, weight, bias)
    needed = _needs_grads(hidden, weight, bias)
    labels = _operators.place_labels(labels, hidden, check_labels, copy=any(needed))

    options, dtype = _operators.as_integers(given, False), _autocast_dtype(hidden)
    is_summed = REDUCTION_NAMES[Settings(*options).reduction] != "none"
    takes_grads_now = is_summed and torch.float16 not in (dtype, hidden.dtype) and not is_transformed()
    wanted = [int(takes_grads_now and is_needed) for is_needed in needed]
    targets, frames, lengths = labels
    call = Arguments(hidden, weight, bias, targets, frames, lengths, options, dtype, wanted)
    if is_eager and not hidden.is_meta:
        return _apply(*call)
    return (forward_on_gpu if may_be_captured(labels) else forward)(*call)[0]


def _check_head(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    _check_tensor("hidden", hidden, hidden)
    _check_tensor("weight", weight, hidden)
    sizes, weight_sizes = hidden.shape, weight.shape
    if len(sizes) not in (2, 3):
        raise ValueError(f"hidden must be (T, B, D), (B, T, D) or one (T, D) item, got shape {tuple(sizes)}")
    if len(weight_sizes) != 2 or weight_sizes[1] != sizes[-1]:
        raise ValueError(f"weight must be (V, D) with hidden's D = {sizes[-1]}, got shape {tuple(weight_sizes)}")
    if bias is not None:
        _check_tensor("bias", bias, hidden)
        if bias.shape != (weight_sizes[0],):
            raise ValueError(f"bias must be (V,) with weight's V = {weight_sizes[0]}, got shape {tuple(bias.shape)}")


def _check_tensor(name: str, tensor: Tensor, hidden: Tensor) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got a {type(tensor).__name__}")
    if tensor.dtype not in _tensors.DTYPES:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, got {tensor.dtype}")
    if tensor.device != hidden.device:
        raise ValueError(f"{name} is on {tensor.device}, but hidden is on {hidden.device}")
    if tensor.dtype != hidden.dtype and _autocast_dtype(tensor) != _autocast_dtype(hidden):
        raise TypeError(f"{name} is {tensor.dtype}, but hidden is {hidden.dtype}")


def _autocast_dtype(tensor: Tensor) -> torch.dtype:
    """The one in which `torch.nn.functional.linear` would multiply."""
    kind = "cuda" if tensor.is_cuda else "cpu"
    is_cast = torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if is_cast else tensor.dtype


def _compute(call: Arguments, upstream: Tensor | None = None) -> Outputs:
    settings, hidden = Settings(*call.options), call.hidden
    logits = hidden.new_zeros((), dtype=call.dtype).expand(*hidden.shape[:2], len(call.weight))  # only their shape
    problem = _operators.read(logits, call.targets, call.frames, call.lengths, settings)
    weights = torch.ones(problem.batch.size, dtype=torch.float64, device=hidden.device) / _denominator(problem, call)
    bias = None if call.bias is None else call.bias.to(call.dtype)
    head = Head(hidden.flatten(0, 1), call.weight.to(call.dtype), bias)
    terms, grads = sweep(head, problem, weights if upstream is None else weights * upstream, call.wanted)

    result = (terms.sum() if problem.reduction.summed else terms).to(torch.promote_types(call.dtype, torch.float32))
    grads = grads._replace(hidden=None if grads.hidden is None else grads.hidden.view(hidden.shape))
    by_hidden, by_weight, by_bias = (hidden.new_empty(0) if grad is None else grad for grad in grads)
    return result, by_hidden, by_weight, by_bias


def _denominator(problem: Problem, call: Arguments) -> float | Tensor:
    batch, labels, divisor = problem.batch, problem.labels, problem.reduction.divisor
    if isinstance(labels, Labels):
        return problem.reduction.denominator(batch.frames, labels.lengths)
    if divisor in ("one", "items"):
        return problem.reduction.denominator(batch.frames, batch.frames)
    return (call.frames if divisor == "frames" else call.lengths).sum().clamp(min=1)


def _fake(call: Arguments) -> Outputs:
    settings, hidden, exact = Settings(*call.options), call.hidden, torch.promote_types(call.dtype, torch.float32)
    shape = [hidden.shape[1 - settings.batch_first]] if REDUCTION_NAMES[settings.reduction] == "none" else []
    grads = [(hidden.shape, hidden.dtype), (call.weight.shape, exact), (call.weight.shape[:1], exact)]
    by_hidden, by_weight, by_bias = (
        hidden.new_empty(size, dtype=dtype) if is_wanted else hidden.new_empty(0)
        for (size, dtype), is_wanted in zip(grads, call.wanted, strict=True)
    )
    return hidden.new_empty(shape, dtype=exact), by_hidden, by_weight, by_bias


def _forward(*given: object) -> Outputs:
    return _compute(Arguments._make(given))


def _backward(upstream: Tensor, *given: object) -> tuple[Tensor, ...]:
    return _compute(Arguments._make(given), upstream)[1:]


def _fake_forward(*given: object) -> Outputs:
    return _fake(Arguments._make(given))


def _fake_backward(upstream: Tensor, *given: object) -> tuple[Tensor, ...]:
    return _fake(Arguments._make(given))[1:]


class Context(FunctionCtx):
    constants: tuple[object, ...]
    step: GpuStep
    is_spent: bool  # whoever gets a saved gradient may change it, so it serves once
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    maybe_clear_saved_tensors: Callable[[], None]  # unless the graph is retained


def _keep(ctx: Context, given: Sequence[object], grads: Sequence[Tensor]) -> None:
    ctx.constants = tuple(given[TENSORS:])
    ctx.save_for_backward(*cast(Sequence[Tensor], given[:TENSORS]), *grads)


def _kept(ctx: Context) -> tuple[Arguments, Sequence[Tensor] | None]:
    """The call that gives the gradients that are needed, and those gradients if the forward pass took them."""
    saved, needed = ctx.saved_tensors, list(map(int, ctx.needs_input_grad[:3]))
    call = Arguments._make((*saved[:TENSORS], *ctx.constants))
    has_them = all(was_taken or not is_needed for was_taken, is_needed in zip(call.wanted, needed, strict=True))
    return call._replace(wanted=needed), saved[TENSORS:] if has_them else None


def _by_argument(call: Arguments, grads: Sequence[Tensor]) -> Grads:
    """Autograd rounds each to the dtype of its argument."""
    by_head = [grad if is_wanted else None for grad, is_wanted in zip(grads, call.wanted, strict=True)]
    return *by_head, *[None] * (len(call) - len(by_head))


def _save(ctx: Context, inputs: Sequence[object], output: Outputs) -> None:
    _keep(ctx, inputs, output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _define(on_gpu: bool) -> tuple[Operator[Outputs], Operator[tuple[Tensor, ...]]]:
    schema = f"(Tensor upstream, {SCHEMA}) -> (Tensor, Tensor, Tensor)"
    backward = Operator("linear_backward", schema, _backward, _fake_backward, NO_DERIVATIVE, on_gpu)

    def differentiate(ctx: Context, upstream: Tensor | None, *unused: None) -> Grads:
        call, grads = _kept(ctx)
        if upstream is None:
            return (None,) * len(call)
        if grads is None or torch.is_grad_enabled():  # for the operator to refuse a second derivative
            return _by_argument(call, backward(upstream, *call))
        return _by_argument(call, [grad * upstream for grad in grads])

    schema = f"({SCHEMA}) -> (Tensor, Tensor, Tensor, Tensor)"
    derivative = Derivative(_save, differentiate)
    return Operator("linear_forward", schema, _forward, _fake_forward, derivative, on_gpu), backward


forward, backward = _define(on_gpu=False)
forward_on_gpu, backward_on_gpu = _define(on_gpu=True)


class ctcfast_linear_loss(torch.autograd.Function):
    """For tensors that nothing is tracing or transforming. It costs less than an operator, and copies no gradient."""

    @staticmethod
    def forward(ctx: Context, *given: object) -> Tensor:
        result, *grads = _forward(*given)
        _keep(ctx, given, grads)
        ctx.is_spent = False
        return result

    @staticmethod
    def backward(ctx: Context, upstream: Tensor) -> Grads:
        call, saved = _kept(ctx)
        if torch.compiler.is_compiling() or torch.is_grad_enabled() or not _step.is_plain(upstream):
            return _by_argument(call, backward(upstream, *call))
        if saved is None:
            return _by_argument(call, _compute(call, upstream)[1:])
        grads = _compute(call)[1:] if ctx.is_spent else [grad.data for grad in saved]
        ctx.is_spent = True
        if not upstream.is_cpu or upstream.item() != 1:
            for grad in grads:
                grad.mul_(upstream)
        return _by_argument(call, grads)


class ctcfast_whole_linear_loss(torch.autograd.Function):
    """For small logits on a GPU. Unlike the CPU, it can't look for NaN in the padding first: that would wait."""

    @staticmethod
    def forward(
        ctx: Context, hidden: Tensor, weight: Tensor, bias: Tensor, step: GpuStep, others: Sequence[Tensor]
    ) -> Tensor:
        result, kept = step.forward()
        ctx.step = step
        ctx.save_for_backward(hidden, weight, bias, kept, *others)
        return result

    @staticmethod
    def backward(ctx: Context, upstream: Tensor) -> Grads:
        step, needed = ctx.step, ctx.needs_input_grad
        hidden, weight, bias, kept, rows, cast_weight, logits, *unchecked = ctx.saved_tensors
        if torch.compiler.is_compiling() or torch.is_grad_enabled() or not _step.is_plain(upstream):
            targets, frames, lengths = step.tensors(*unchecked)
            options, wanted = _operators.as_integers(step.options, False), list(map(int, needed[:3]))
            call = Arguments(hidden, weight, bias, targets, frames, lengths, options, logits.dtype, wanted)
            return _by_argument(call, backward(upstream, *call))[: len(needed)]

        grad = step.backward(upstream, logits, kept, *unchecked).flatten(0, 1)
        ctx.maybe_clear_saved_tensors()
        del logits, kept
        by_bias = grad.sum(0) if needed[2] else None
        if needed[1] and step.may_have_padding:
            # Its gradient is 0, but 0 * NaN is not. A frame that counts and isn't finite has a gradient of NaN.
            rows = rows.nan_to_num(0, 0, 0)
        by_weight = grad.T.mm(rows) if needed[1] else None
        del rows
        return grad.mm(cast_weight).view_as(hidden) if needed[0] else None, by_weight, by_bias, None, None


# What a `Function`'s own `apply` adds to these is for the transforms that `is_plain` has ruled out.
_apply: Callable[..., Tensor] = super(torch.autograd.Function, ctcfast_linear_loss).apply
_apply_whole: Callable[..., Tensor] = super(torch.autograd.Function, ctcfast_whole_linear_loss).apply
