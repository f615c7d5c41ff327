"""A GPU as PyTorch has it: its current stream and its allocator. CuPy only compiles and launches."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial
from typing import cast

import torch
from torch import Tensor

from .._arguments.arrays import Queue
from .._extras import needs_extra
from ._private import current_stream


class TorchDevice:
    """There is one for each GPU, which `torch_device` gives. Its arrays are tensors."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.index = device, device.index
        self.stream = cast(Callable[[], int], partial(current_stream, self.index))

    def __str__(self) -> str:
        return str(self.device)

    def activate(self) -> AbstractContextManager[object]:
        return torch.cuda.device(self.index)

    def address(self, array: Tensor) -> int:
        return array.data_ptr()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Tensor:
        return torch.empty(size=shape, dtype=getattr(torch, dtype), device=self.device)

    def allocate(self, size: int) -> tuple[Tensor, int]:
        memory = torch.empty(size, dtype=torch.uint8, device=self.device)
        return memory, memory.data_ptr()

    def retain(self, workspace: object, result: Tensor) -> None:
        """Nothing to do: a PyTorch graph keeps the memory that was allocated while it was captured."""

    @cached_property
    def queue(self) -> Callable[[], AbstractContextManager[Queue]]:
        with needs_extra("cuda13" if str(torch.version.cuda).startswith("13") else "cuda12", "a CUDA tensor"):
            from ..cuda._cupy_queue import CupyQueue
        return partial(CupyQueue, self.activate, self.index, self.stream)


@cache
def torch_device(index: int) -> TorchDevice:
    return TorchDevice(torch.device("cuda", index))
