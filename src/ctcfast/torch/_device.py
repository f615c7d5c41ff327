"""A GPU as PyTorch has it: its current stream and its allocator. CuPy only compiles and launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, cast

import torch

from .._arguments.arrays import Array, Device, Integers
from .._extras import needs_extra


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
    """As much of an `Array` as a back end reads."""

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

    def wrap(self, tensor: torch.Tensor) -> Array:
        return cast(Array, DeviceTensor(tensor, self))

    def address(self, array: Array) -> int:
        return cast(DeviceTensor, array).tensor.data_ptr()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.wrap(torch.empty(shape, dtype=getattr(torch, dtype), device=self.device))

    def upload(self, words: Integers) -> Array:
        # A copy from pageable memory may wait for the stream.
        return self.wrap(torch.from_numpy(words).pin_memory().to(self.device, non_blocking=True))

    def download(self, array: Array) -> Array:
        return cast(DeviceTensor, array).tensor.numpy(force=True)

    def launch(self, source: str, kernel: str, blocks: int, threads: int, argument: Array) -> None:
        from .._arguments.cupy_device import CupyDevice

        CupyDevice.launch(source, kernel, blocks, threads, argument)

    def retain(self, workspace: Array, result: Array) -> None:
        """Nothing to do: a PyTorch graph keeps the memory that was allocated while it was captured."""
