"""The loss of a CUDA tensor that nothing is tracing or transforming, without the cost of an operator.

The labels are read, and uploaded, once for both passes.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx

from . import _gpu_step, _operators, _step, _tensors
from ._device import TorchDevice
from ._gpu_step import GpuStep
from ._operators import GivenOptions, fetch
from ._rounding import warn_of_rounding

NOTHING_ON_THE_GPU = None, None, None


def loss(
    device: TorchDevice, logits: Tensor, labels: Sequence[object], options: GivenOptions, check_labels: bool
) -> Tensor | None:
    """None for arguments in a rare form, or bad ones. `labels` are the targets and both lengths."""
    step, unchecked = read(device, logits, labels, options, check_labels)
    if step is None:
        return None
    if step.is_half:
        warn_of_rounding(logits.dtype, use_softmax=options[3])
    if not (logits.requires_grad and torch.is_grad_enabled()):
        return step.loss()
    return _apply(logits, step, unchecked)


def read(
    device: TorchDevice, logits: Tensor, labels: Sequence[object], options: GivenOptions, check_labels: bool
) -> tuple[GpuStep | None, Sequence[Tensor | None]]:
    """The step, and those of the labels that stay on the GPU, which its backward pass reads again."""
    on_gpu = [each if isinstance(each, Tensor) and _tensors.device_for(each) else None for each in labels]
    targets_stay = not check_labels and on_gpu[0] is not None
    if check_labels:
        labels = [given if tensor is None else fetch(tensor) for given, tensor in zip(labels, on_gpu, strict=True)]
    step = _gpu_step.read(device, logits, labels[0], labels[1], labels[2], options, targets_stay)
    return step, on_gpu if targets_stay else NOTHING_ON_THE_GPU


class Context(FunctionCtx):
    step: GpuStep
    saved_tensors: tuple[Tensor, Tensor, Tensor | None, Tensor | None, Tensor | None]


class ctcfast_loss(torch.autograd.Function):
    """A loss's `grad_fn` takes this name, as on the CPU."""

    @staticmethod
    def forward(ctx: Context, logits: Tensor, step: GpuStep, labels: Sequence[Tensor]) -> Tensor:
        result, kept = step.forward()
        ctx.step = step
        ctx.save_for_backward(logits, kept, *labels)
        return result

    @staticmethod
    def backward(ctx: Context, upstream: Tensor) -> tuple[Tensor, None, None]:
        step, saved = ctx.step, ctx.saved_tensors
        if torch.compiler.is_compiling() or torch.is_grad_enabled() or not _step.is_plain(upstream):
            return _operators.grad_afresh(upstream, saved[0], step.tensors(*saved[2:]), step.options), None, None
        return step.backward(upstream, *saved), None, None


# What `ctcfast_loss.apply` adds to this is for the transforms that `is_plain` has ruled out.
_apply: Callable[..., Tensor] = super(torch.autograd.Function, ctcfast_loss).apply
