"""A GPU as CuPy reaches it."""

import weakref
from dataclasses import dataclass
from functools import cache

import cupy

from .arrays import Array, Integers

# CuPy compiles a source at the first launch on each GPU, once for all of its kernels, and caches it on disk.
raw_kernel = cache(cupy.RawKernel)


@dataclass(frozen=True, slots=True)
class CupyDevice:
    """Works on CuPy's current stream for that GPU, with CuPy's allocator."""

    index: int

    def __str__(self) -> str:
        return f"GPU {self.index}"

    def activate(self) -> cupy.cuda.Device:
        return cupy.cuda.Device(self.index)

    def address(self, array: cupy.ndarray) -> int:
        return int(array.data.ptr)

    def empty(self, shape: tuple[int, ...], dtype: str) -> cupy.ndarray:
        return cupy.empty(shape, dtype)

    def upload(self, words: Integers) -> cupy.ndarray:
        return cupy.array(words)  # through a pinned buffer; unlike asarray, it never aliases the host's memory

    def download(self, array: cupy.ndarray) -> cupy.ndarray:
        with self.activate():  # for that GPU's current stream
            return array.get()

    @staticmethod
    def launch(source: str, kernel: str, blocks: int, threads: int, argument: Array) -> None:
        raw_kernel(source, kernel)((blocks,), (threads,), (argument,))  # an array of one element is passed by value

    def retain(self, workspace: cupy.ndarray, result: cupy.ndarray) -> None:
        # A graph doesn't own its memory: the pool would hand the workspace out again while replays write to it.
        if cupy.cuda.get_current_stream().is_capturing():
            weakref.finalize(result, id, workspace)
