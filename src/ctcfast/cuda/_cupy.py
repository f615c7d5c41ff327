"""A GPU as CuPy reaches it."""

import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from ._source import source


@cache
def raw_kernel(dtype: str, name: str) -> Any:
    """CuPy compiles the source at the first launch on each GPU, once for all of its kernels, and caches it on disk."""
    return cupy.RawKernel(source(dtype), name)


@dataclass(frozen=True, slots=True)
class CupyDevice:
    """Works on CuPy's current stream for that GPU, with CuPy's allocator."""

    index: int

    def __str__(self) -> str:
        return f"GPU {self.index}"

    def activate(self) -> Any:
        return cupy.cuda.Device(self.index)

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return cupy.empty(shape, dtype)

    def upload(self, words: NDArray[np.int64]) -> Any:
        return cupy.array(words)  # through a pinned buffer; unlike asarray, it never aliases the host's memory

    def download(self, array: Any) -> Any:
        with self.activate():  # for that GPU's current stream
            return array.get()

    def launch(self, dtype: str, kernel: str, blocks: int, threads: int, call: NDArray[np.void]) -> None:
        raw_kernel(dtype, kernel)((blocks,), (threads,), (call,))  # an array of one element is passed by value

    def retain(self, workspace: Any, result: Any) -> None:
        # A graph doesn't own its memory: the pool would hand the workspace out again while replays write to it.
        if cupy.cuda.get_current_stream().is_capturing():
            weakref.finalize(result, id, workspace)


def describe_gpu() -> str:
    runtime = cupy.cuda.runtime
    if runtime.driverGetVersion() == 0:
        return "none: there is no NVIDIA driver"
    try:
        properties = runtime.getDeviceProperties(runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        return f"none: {error}"
    return f"{properties['name'].decode()} (sm_{properties['major']}{properties['minor']})"
