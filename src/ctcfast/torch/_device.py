"""A GPU as PyTorch has it: its current stream and its allocator. CuPy only compiles and launches."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property
from typing import NamedTuple, cast

import torch

from .._arguments.arrays import Array, Device, Queue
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

    __slots__ = ("_ctcfast_device", "tensor")

    def __init__(self, tensor: torch.Tensor, device: Device) -> None:
        self.tensor, self._ctcfast_device = tensor, device

    def __getitem__(self, part: slice) -> "DeviceTensor":
        return DeviceTensor(self.tensor[part], self._ctcfast_device)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def dtype(self) -> Dtype:
        return describe_dtype(self.tensor.dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        size = self.tensor.itemsize
        return tuple([stride * size for stride in self.tensor.stride()])


class TorchDevice:
    """There is one for each GPU, which `torch_device` gives."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.index = device, device.index

    def __str__(self) -> str:
        return str(self.device)

    def activate(self) -> AbstractContextManager[object]:
        return torch.cuda.device(self.index)

    def stream(self) -> int:
        return torch._C._cuda_getCurrentRawStream(self.index)  # `torch.cuda.current_stream` takes longer than a launch

    def wrap(self, tensor: torch.Tensor) -> Array:
        return cast(Array, DeviceTensor(tensor, self))

    def address(self, array: Array) -> int:
        return cast(DeviceTensor, array).tensor.data_ptr()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.wrap(torch.empty(shape, dtype=getattr(torch, dtype), device=self.device))

    def allocate(self, size: int) -> tuple[torch.Tensor, int]:
        memory = torch.empty(size, dtype=torch.uint8, device=self.device)
        return memory, memory.data_ptr()

    def download(self, array: Array) -> Array:
        return cast(DeviceTensor, array).tensor.numpy(force=True)

    def queue(self, source: str) -> Queue:
        return self._new_queue(self.index, self.stream(), source)

    def retain(self, workspace: object, result: Array) -> None:
        """Nothing to do: a PyTorch graph keeps the memory that was allocated while it was captured."""

    @cached_property
    def _new_queue(self) -> Callable[[int, int, str], Queue]:
        with needs_extra("cuda13" if str(torch.version.cuda).startswith("13") else "cuda12", "a CUDA tensor"):
            from .._arguments.cupy_device import CupyQueue
        return CupyQueue


@cache
def torch_device(index: int) -> TorchDevice:
    return TorchDevice(torch.device("cuda", index))
