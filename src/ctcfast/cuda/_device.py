"""All that the host code asks of a GPU, and how an array is known to live on one.

Of a device's arrays the host code reads only `shape`, `ndim`, `dtype` and `strides`, in bytes.
"""

import sys
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Device(Protocol):
    """Two are equal if they stand for the same GPU."""

    def activate(self) -> AbstractContextManager[Any]:
        """Everything below but `address` and `download` is called inside this."""

    def address(self, array: Any) -> int: ...

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        """A contiguous array, at an address that is a multiple of 16 if its size in bytes is."""

    def upload(self, words: NDArray[np.int64]) -> Any:
        """Doesn't wait for the GPU."""

    def download(self, array: Any) -> NDArray[Any]: ...

    def launch(self, dtype: str, kernel: str, blocks: int, threads: int, call: NDArray[np.void]) -> None: ...

    def retain(self, workspace: Any, result: Any) -> None:
        """If the launches may be replayed, keep `workspace` for as long as `result` lives."""


def device_of(value: Any) -> Device | None:
    """The GPU of an array or of a sequence of them; None for anything on the host."""
    if isinstance(value, np.ndarray):
        return device_of(value.item(0)) if value.dtype.kind == "O" and value.ndim == 1 and len(value) else None
    if isinstance(value, list | tuple):
        return device_of(value[0]) if value else None
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        from ._cupy import CupyDevice

        return CupyDevice(value.device.id)
    return getattr(value, "_ctcfast_device", None)


def to_host(value: Any) -> Any:
    """`value`, with any arrays that live on a GPU copied from there."""
    device = device_of(value)
    if device is None:
        return value
    return list(map(to_host, value)) if isinstance(value, list | tuple | np.ndarray) else device.download(value)
