"""The bridge's arguments as tensors, in the right place. The compiler traces all of this."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.arrays import CAPTURE_REFUSAL, FLOAT_TYPES, check_unmasked
from .._arguments.graph import refuse_graphs
from ._device import TorchDevice, torch_device

DTYPES = tuple(getattr(torch, name) for name in FLOAT_TYPES)
_USUAL_INTEGERS = torch.int32, torch.int64

Labels = tuple[ArrayLike, ArrayLike, ArrayLike]  # the targets, input_lengths and target_lengths, as they were given


def has_kernels(tensor: Tensor) -> bool:
    """Tensors on any other device go by way of the CPU. To PyTorch, AMD's GPUs are CUDA devices too."""
    return tensor.is_cpu or tensor.is_meta or (tensor.is_cuda and torch.version.hip is None)


def is_traced() -> bool:
    """Whether `torch.jit.trace` is at work. Its program has to be the same with and without a gradient."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def is_on_gpu(value: object) -> bool:
    """The compiler can trace this, but not `device_for`."""
    return isinstance(value, Tensor) and value.is_cuda


def device_for(tensor: Tensor) -> TorchDevice | None:
    return torch_device(tensor.get_device()) if tensor.is_cuda else None


def check_floats(tensor: object, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got a {type(tensor).__name__}")
    if tensor.dtype not in DTYPES:
        raise TypeError(f"{name} must be one of {', '.join(FLOAT_TYPES)}, got {tensor.dtype}")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} must be a dense tensor, got a {tensor.layout} one")


def check_logits(logits: Tensor, name: str) -> None:
    check_floats(logits, name)
    if logits.ndim not in (2, 3):
        raise ValueError(f"{name} must be (T, B, V), (B, T, V) or one (T, V) item, got shape {tuple(logits.shape)}")


def frames_and_items(scores: Tensor, batch_first: bool) -> tuple[int, int]:
    axis = 1 if batch_first else 0
    return (scores.shape[0], 1) if scores.ndim == 2 else (scores.shape[axis], scores.shape[1 - axis])


def to_tensor(value: ArrayLike | None, name: str) -> Tensor:
    """Whatever the default device, a tensor stays where it is and anything else goes to the CPU."""
    if value is None:
        raise TypeError(f"{name} must hold integers, got None")
    if isinstance(value, Tensor):
        return value
    if not torch.compiler.is_compiling() or isinstance(value, np.ma.MaskedArray):
        check_unmasked(value, name)
    if torch.compiler.is_compiling():
        return torch.as_tensor(value, device="cpu")
    refuse_graphs(value, name)
    if isinstance(value, (list, tuple)):  # of scalars on a device, perhaps
        value = [each.item() if isinstance(each, Tensor) and each.numel() == 1 else each for each in value]
    try:
        return torch.as_tensor(value, device="cpu")
    except (RuntimeError, ValueError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name} must hold integers, in rows of one length: {error}") from None


def place_labels(labels: Labels, scores: Tensor, check_labels: bool, copy: bool) -> list[Tensor]:
    """For an operator. A backward pass that reads them again needs a `copy`: a loader may have refilled its buffers."""
    names = "targets", "input_lengths", "target_lengths"
    tensors = [to_tensor(labels[at], name) for at, name in enumerate(names)]
    if scores.is_meta:
        return tensors
    if scores.is_cuda and not check_labels:
        return [tensor if tensor.is_cuda else fetch(tensor, copy) for tensor in tensors]
    return [fetch(tensor, copy) for tensor in _fetch_as_one(tensors, scores)]


def _fetch_as_one(tensors: list[Tensor], scores: Tensor) -> list[Tensor]:
    """Those that hold the usual integers on the scores' GPU come to the host in one copy, and so with one wait."""
    is_joined = [is_on_gpu(each) and each.device == scores.device and each.dtype in _USUAL_INTEGERS for each in tensors]
    joined = [each.reshape(-1) for each, chosen in zip(tensors, is_joined, strict=True) if chosen]
    if len(joined) < 2:
        return tensors
    parts = list(fetch(torch.cat(joined)).split([each.shape[0] for each in joined]))
    return [parts.pop(0).view(each.shape) if chosen else each for each, chosen in zip(tensors, is_joined, strict=True)]


def fetch(tensor: Tensor, copy: bool = False) -> Tensor:
    if tensor.is_meta:
        raise TypeError("targets and lengths on the meta device have no values")
    is_real = tensor.is_cuda and not torch.compiler.is_compiling() and torch.cuda.is_initialized()
    if is_real and torch.cuda.is_current_stream_capturing():
        raise RuntimeError(CAPTURE_REFUSAL)
    return tensor.clone() if copy and tensor.is_cpu else tensor.to("cpu")  # `to` would take longer
