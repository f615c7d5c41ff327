"""A GPU as CuPy has it: its current stream and its allocator."""

import weakref
from dataclasses import dataclass

import cupy

from .._arguments.arrays import CAPTURE_REFUSAL
from ._cupy_queue import CupyQueue


@dataclass(frozen=True, slots=True)
class CupyDevice:
    """Works on CuPy's current stream for that GPU, with CuPy's allocator."""

    index: int

    def __str__(self) -> str:
        return f"GPU {self.index}"

    def activate(self) -> cupy.cuda.Device:
        return cupy.cuda.Device(self.index)

    def address(self, array: cupy.ndarray) -> int:
        address: int = array.data.ptr
        return address

    def empty(self, shape: tuple[int, ...], dtype: str) -> cupy.ndarray:
        return cupy.ndarray(shape, dtype)

    def allocate(self, size: int) -> tuple[object, int]:
        memory = cupy.cuda.alloc(size)
        return memory, memory.ptr

    def download(self, array: cupy.ndarray) -> cupy.ndarray:
        with self.activate():  # for that GPU's current stream
            if cupy.cuda.get_current_stream().is_capturing():
                raise RuntimeError(CAPTURE_REFUSAL)
            return array.get()

    def stream(self) -> int:
        stream: int = cupy.cuda.get_current_stream(self.index).ptr
        return stream

    def queue(self) -> CupyQueue:
        return CupyQueue(self.activate, self.index, self.stream)

    def retain(self, workspace: object, result: cupy.ndarray) -> None:
        # A graph doesn't own its memory: the pool would hand the workspace out again while replays write to it.
        weakref.finalize(result, id, workspace)
