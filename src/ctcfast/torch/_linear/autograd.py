"""The groups' loss under autograd and the compiler.

A summed loss takes its gradients in the forward pass, and the backward pass scales them. That won't do if each item has
its own upstream gradient, nor in float16, which has to be scaled before it is rounded: those project a second time.
Exported programs store the operators' names and schemas, so neither may change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor

from ..._arguments.options import Options
from .. import _eager, _private, _tensors, _views
from .._library import Context, Derivative, Grads, Operator, refuse_tangents, refuse_tangents_inside_operator
from .._schema import LATER_OPTIONS, decode, encode
from .._tensors import Labels
from .groups import Head, sweep

Outputs = tuple[Tensor, Tensor, Tensor, Tensor]  # the loss, and a gradient for each of hidden, weight and bias

SCHEMA = (
    "Tensor hidden, Tensor weight, Tensor? bias, Tensor targets, Tensor frames, Tensor lengths, "
    f"int[] options, ScalarType dtype, int[] wanted{LATER_OPTIONS}"
)
TENSORS = 6  # the arguments start with so many


def loss(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Labels, options: Options, dtype: torch.dtype,
    is_eager: bool,
) -> Tensor:  # fmt: skip
    if not is_eager:
        refuse_tangents(hidden, weight, bias)
    needed = [torch.is_grad_enabled() and each is not None and each.requires_grad for each in (hidden, weight, bias)]
    is_traced = _tensors.is_traced()
    tensors = _tensors.place_labels(labels, hidden, options.check_labels, copy=any(needed) or is_traced)

    is_scalable = options.reduction != "none" and torch.float16 not in (dtype, hidden.dtype)
    takes_grads_now = is_scalable and not is_traced and not _private.may_be_transformed()
    wanted = [int(takes_grads_now and is_needed) for is_needed in needed]
    if not is_eager:
        integers, *later = encode(options, False)
        return forward(hidden, weight, bias, *tensors, integers, dtype, wanted, *later)[0]
    return _eager.apply(GroupPasses(options, dtype, wanted, needed), hidden, weight, bias, *tensors)


@dataclass
class GroupPasses:
    """For `_eager`'s function, and for the operators. Its tensors are those that start `SCHEMA`."""

    options: Options
    dtype: torch.dtype  # of the products
    wanted: list[int]  # 1 for each gradient to take; the others come empty. `jit.trace` takes no list of bools.
    needed: Sequence[bool] = ()  # by the backward pass
    is_spent: bool = False  # whoever gets a saved gradient may change it, so it serves once

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        result, *grads = self.compute(inputs, self.wanted)
        return result, [*inputs, *grads]

    def backward(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        if not self.has_grads():
            return self.by_input(self.compute(saved, self.needed, upstream)[1:])
        grads = self.compute(saved, self.needed)[1:] if self.is_spent else [grad.data for grad in saved[TENSORS:]]
        self.is_spent = True
        if not upstream.is_cpu or upstream.item() != 1:
            for grad in grads:
                grad.mul_(upstream)
        return self.by_input(grads)

    def backward_by_operator(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        (integers, *later), wanted = encode(self.options, False), list(map(int, self.needed))
        return self.by_input(backward(upstream, *saved[:TENSORS], integers, self.dtype, wanted, *later))

    def has_grads(self) -> bool:
        return all(was_taken or not is_needed for was_taken, is_needed in zip(self.wanted, self.needed, strict=True))

    def by_input(self, grads: Sequence[Tensor]) -> Grads:
        """Autograd rounds each to the dtype of its input. The passes and the labels have none."""
        by_head = [grad if is_needed else None for grad, is_needed in zip(grads, self.needed, strict=True)]
        return None, *by_head, None, None, None

    def compute(self, tensors: Sequence[Tensor], wanted: Sequence[int], upstream: Tensor | None = None) -> Outputs:
        hidden, weight, bias, targets, frames, lengths = tensors[:TENSORS]
        logits = hidden.new_zeros((), dtype=self.dtype).expand(*hidden.shape[:2], len(weight))  # only their shape
        problem = _views.read(_views.as_batch(logits, self.options.batch_first), targets, frames, lengths, self.options)
        # The reader has no denominator if that depends on lengths which stay on the GPU.
        counted = frames if self.options.reduction == "frame_mean" else lengths
        denominator = problem.denominator or counted.sum().clamp(min=1)
        weights = torch.ones(problem.size, dtype=torch.float64, device=hidden.device) / denominator
        head = Head(hidden.flatten(0, 1), weight.to(self.dtype), None if bias is None else bias.to(self.dtype))
        terms, grads = sweep(head, problem, weights if upstream is None else weights * upstream, wanted)

        result = (terms.sum() if problem.summed else terms).to(torch.promote_types(self.dtype, torch.float32))
        grads = grads._replace(hidden=None if grads.hidden is None else grads.hidden.view(hidden.shape))
        by_hidden, by_weight, by_bias = (hidden.new_empty(0) if grad is None else grad for grad in grads)
        return result, by_hidden, by_weight, by_bias


def _read(arguments: Sequence[object]) -> tuple[GroupPasses, Sequence[Tensor]]:
    """From those of `SCHEMA`."""
    integers, dtype, wanted, *later = arguments[TENSORS:]
    passes = GroupPasses(decode([integers, *later])[0], cast(torch.dtype, dtype), cast(list[int], wanted))
    return passes, cast(Sequence[Tensor], arguments[:TENSORS])


def _compute(*arguments: object, upstream: Tensor | None = None) -> Outputs:
    passes, tensors = _read(arguments)
    refuse_tangents_inside_operator(*tensors[:3])
    return passes.compute(tensors, passes.wanted, upstream)


def _fake(*arguments: object) -> Outputs:
    passes, (hidden, weight, *_) = _read(arguments)
    exact = torch.promote_types(passes.dtype, torch.float32)
    shape = [hidden.shape[1 - passes.options.batch_first]] if passes.options.reduction == "none" else []
    grads = [(hidden.shape, hidden.dtype), (weight.shape, exact), (weight.shape[:1], exact)]
    by_hidden, by_weight, by_bias = (
        hidden.new_empty(size, dtype=dtype) if is_wanted else hidden.new_empty(0)
        for (size, dtype), is_wanted in zip(grads, passes.wanted, strict=True)
    )
    return hidden.new_empty(shape, dtype=exact), by_hidden, by_weight, by_bias


def _save(ctx: Context, inputs: Sequence[object], output: Outputs) -> None:
    passes, tensors = _read(inputs)
    ctx.passes = replace(passes, needed=ctx.needs_input_grad[:3])
    ctx.save_for_backward(*tensors, *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Context, upstream: Tensor | None, *unused: None) -> Grads:
    passes, saved = cast(GroupPasses, ctx.passes), ctx.saved_tensors
    grads: Grads = (None,) * 4
    if upstream is not None and passes.has_grads() and not torch.is_grad_enabled():
        grads = passes.by_input([grad * upstream for grad in saved[TENSORS:]])
    elif upstream is not None:  # the operator also refuses a second derivative
        grads = passes.backward_by_operator(upstream, saved)
    return *grads[1:4], *[None] * (len(ctx.needs_input_grad) - 3)


_DERIVATIVE = Derivative(_save, _differentiate)
forward = Operator("linear_forward", f"({SCHEMA}) -> (Tensor, Tensor, Tensor, Tensor)", _compute, _fake, _DERIVATIVE)
backward = Operator(
    "linear_backward",
    f"(Tensor upstream, {SCHEMA}) -> (Tensor, Tensor, Tensor)",
    lambda upstream, *arguments: _compute(*arguments, upstream=upstream)[1:],
    lambda upstream, *arguments: _fake(*arguments)[1:],
)
