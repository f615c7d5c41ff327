"""The loss of a linear head. Small logits go to the plain loss, and others are worked through in groups of items."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..._arguments.options import Options
from .. import _passes, _tensors, _views
from .._private import is_autocast_available
from .._tensors import Labels
from . import autograd, groups

# On the CPU, gathering rows into groups adds 10% to 30% if the classes or the logits are this few.
FEW_CLASSES = 256
FEW_LOGITS = 1 << 23


def loss(hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Labels, options: Options) -> Tensor:
    is_eager = _is_eager(hidden, weight, bias)
    if is_eager and _is_small(hidden, weight):
        logits = _whole_logits(hidden, weight, bias, labels, options)
        if logits is not None:
            return _passes.loss(logits, *labels, options)

    dtype = _autocast_dtype(hidden)
    if hidden.ndim == 3:
        return autograd.loss(hidden, weight, bias, labels, options, dtype, is_eager)
    targets = _tensors.to_tensor(labels[0], "targets")
    labels = targets[None] if targets.ndim == 1 else targets, labels[1], labels[2]
    batch = hidden.unsqueeze(0 if options.batch_first else 1)
    return autograd.loss(batch, weight, bias, labels, options, dtype, is_eager).reshape(())


def _is_eager(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> bool:
    if torch.compiler.is_compiling():
        return False
    return _views.is_plain(hidden) and _views.is_plain(weight) and (bias is None or _views.is_plain(bias))


def _is_small(hidden: Tensor, weight: Tensor) -> bool:
    classes, width = weight.shape
    if classes == 0:
        return False
    if classes <= FEW_CLASSES:
        return True
    # On a GPU, the logits and their gradient may take the memory that a group would.
    most_logits = FEW_LOGITS if hidden.is_cpu else groups.ON_GPU.size // (2 * _autocast_dtype(hidden).itemsize)
    return hidden.numel() * classes <= most_logits * width


def _whole_logits(
    hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Labels, options: Options
) -> Tensor | None:
    """The CPU looks for NaN, in case the padding has any, and then gives None. Looking on a GPU would wait for it."""
    if _tensors.device_for(hidden):
        return project(hidden, weight, bias, labels[1], options.batch_first)
    logits = torch.nn.functional.linear(hidden, weight, bias)
    probe = logits.data.select(-1, 0).sum(dtype=torch.float32)
    return logits if math.isfinite(probe.item()) else None


def project(hidden: Tensor, weight: Tensor, bias: Tensor | None, input_lengths: ArrayLike, batch_first: bool) -> Tensor:
    """All the logits. NaN in the padding would reach the weight's gradient, since 0 * NaN is NaN, so it is cleared."""
    is_at_risk = weight.requires_grad and torch.is_grad_enabled()
    rows = _clear_padding(hidden, input_lengths, batch_first) if is_at_risk else hidden
    return torch.nn.functional.linear(rows, weight, bias)


def _clear_padding(hidden: Tensor, input_lengths: ArrayLike, batch_first: bool) -> Tensor:
    """Lengths that don't fit are left for the loss to refuse."""
    frames, items = _tensors.frames_and_items(hidden, batch_first)
    lengths = _tensors.to_tensor(input_lengths, "input_lengths").reshape(-1).long()
    is_known = lengths.is_cpu and not torch.compiler.is_compiling() and _views.is_plain(lengths)
    if len(lengths) != items or (is_known and bool((lengths == frames).all())):
        return hidden
    lengths = lengths.to(hidden.device, non_blocking=hidden.is_cuda)
    is_padding = torch.arange(frames, device=hidden.device)[:, None] >= lengths
    return hidden.masked_fill((is_padding.T if batch_first else is_padding).reshape(*hidden.shape[:-1], 1), 0)


def check_head(hidden: Tensor, weight: Tensor, bias: Tensor | None) -> None:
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
    _tensors.check_floats(tensor, name)
    if tensor.device != hidden.device:
        raise ValueError(f"{name} is on {tensor.device}, but hidden is on {hidden.device}")
    if tensor.dtype != hidden.dtype and _autocast_dtype(tensor) != _autocast_dtype(hidden):
        raise TypeError(f"{name} is {tensor.dtype}, but hidden is {hidden.dtype}")


def _autocast_dtype(tensor: Tensor) -> torch.dtype:
    """The one in which `torch.nn.functional.linear` would multiply."""
    kind = "cpu" if tensor.is_cpu else tensor.device.type
    has_autocast = kind in ("cpu", "cuda") or is_autocast_available(kind)
    is_cast = has_autocast and torch.is_autocast_enabled(kind) and tensor.dtype != torch.float64
    return torch.get_autocast_dtype(kind) if is_cast else tensor.dtype
