"""A GPU as CuPy reaches it: its memory, its streams, and the launch of a `RawKernel`."""

import ctypes
import threading
import weakref
from dataclasses import dataclass
from functools import cache

import cupy
from cupy.cuda import driver, runtime

from .._arguments.arrays import CAPTURE_REFUSAL

# CUDA doesn't wait for a copy of up to this many bytes from ordinary memory. A larger one needs pinned memory.
MOST_UNPINNED_BYTES = 2**16


@cache
def raw_kernel(index: int, source: str, name: str) -> tuple[cupy.RawKernel, int]:
    """A kernel, which keeps its code loaded, and its function on that GPU. The GPU has to be the current one."""
    kernel = cupy.RawKernel(source, name)  # CuPy compiles a source once for each GPU, and caches the result on disk
    return kernel, kernel.kernel.ptr


class PinnedUploads:
    """Keeps each upload's pinned memory from CuPy's pool until the stream has read it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pending: list[tuple[cupy.cuda.Event, cupy.cuda.PinnedMemoryPointer]] = []

    def send(self, destination: int, source: int, size: int, stream: int) -> None:
        with self.lock:
            self.pending = [(event, memory) for event, memory in self.pending if not event.done]
            event, memory = cupy.cuda.Event(disable_timing=True), cupy.cuda.alloc_pinned_memory(size)
            ctypes.memmove(memory.ptr, source, size)
            runtime.memcpyAsync(destination, memory.ptr, size, runtime.memcpyHostToDevice, stream)
            runtime.eventRecord(event.ptr, stream)
            self.pending.append((event, memory))


_pinned_uploads = PinnedUploads()


class CupyQueue:
    """Any library's stream. It never becomes CuPy's current one, which the user may have set."""

    __slots__ = ("index", "source", "stream")

    def __init__(self, index: int, source: str, stream: int) -> None:
        runtime.setDevice(index)  # it is current already, but a new thread, such as autograd's, has no context yet
        self.index, self.source, self.stream = index, source, stream

    def is_capturing(self) -> bool:
        is_capturing: bool = runtime.streamIsCapturing(self.stream)
        return is_capturing

    def upload(self, destination: int, source: int, size: int) -> None:
        if size > MOST_UNPINNED_BYTES:
            _pinned_uploads.send(destination, source, size, self.stream)
        else:
            runtime.memcpyAsync(destination, source, size, runtime.memcpyHostToDevice, self.stream)

    def launch(self, kernel: str, blocks: int, threads: int, shared_bytes: int, parameters: int) -> None:
        """Calling the `RawKernel` would pack the argument again, which takes as long as all the rest of a call."""
        _, function = raw_kernel(self.index, self.source, kernel)
        driver.launchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, self.stream, parameters, 0)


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

    def queue(self, source: str) -> CupyQueue:
        return CupyQueue(self.index, source, cupy.cuda.get_current_stream(self.index).ptr)

    def retain(self, workspace: object, result: cupy.ndarray) -> None:
        # A graph doesn't own its memory: the pool would hand the workspace out again while replays write to it.
        weakref.finalize(result, id, workspace)
