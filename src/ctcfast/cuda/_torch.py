"""A GPU as PyTorch has it: its current stream and its allocator. CuPy only compiles and launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .._extras import needs_extra
from ._device import Device


class Dtype(NamedTuple):
    """As much of a NumPy dtype as the host code reads. NumPy itself has no bfloat16."""

    name: str
    kind: str
    itemsize: int


@cache
def describe_dtype(dtype: torch.dtype) -> Dtype:
    name = str(dtype).removeprefix("torch.")
    return Dtype(name, "f" if dtype.is_floating_point else name[0], dtype.itemsize)


class DeviceTensor:
    def __init__(self, tensor: torch.Tensor, device: Device) -> None:
        self.tensor, self._ctcfast_device = tensor, device
        self.shape, self.ndim, self.dtype = tuple(tensor.shape), tensor.ndim, describe_dtype(tensor.dtype)
        self.strides = tuple(stride * self.dtype.itemsize for stride in tensor.stride())


@dataclass(frozen=True, slots=True)
class TorchDevice:
    device: torch.device

    def __str__(self) -> str:
        return str(self.device)

    @contextmanager
    def activate(self) -> Iterator[None]:
        with needs_extra("cuda13" if str(torch.version.cuda).startswith("13") else "cuda12", "a CUDA tensor"):
            import cupy
        # Both are set on every call, since autograd runs the backward pass on a thread of its own.
        with (
            torch.cuda.device(self.device),
            cupy.cuda.Stream.from_external(torch.cuda.current_stream(self.device)),
        ):
            yield

    def address(self, array: DeviceTensor) -> int:
        return array.tensor.data_ptr()

    def empty(self, shape: tuple[int, ...], dtype: str) -> DeviceTensor:
        return DeviceTensor(torch.empty(shape, dtype=getattr(torch, dtype), device=self.device), self)

    def upload(self, words: NDArray[np.int64]) -> DeviceTensor:
        # A copy from pageable memory may wait for the stream.
        return DeviceTensor(torch.from_numpy(words).pin_memory().to(self.device, non_blocking=True), self)

    def download(self, array: DeviceTensor) -> NDArray[Any]:
        return array.tensor.numpy(force=True)

    def launch(self, dtype: str, kernel: str, blocks: int, threads: int, call: NDArray[np.void]) -> None:
        from ._cupy import CupyDevice

        CupyDevice(self.device.index).launch(dtype, kernel, blocks, threads, call)

    def retain(self, workspace: Any, result: Any) -> None:
        """Nothing to do: a PyTorch graph keeps the memory that was allocated while it was captured."""
