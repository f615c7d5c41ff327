"""The checks on an array that is to receive the gradient."""

import ctypes

import numpy as np

from .arrays import Array, Device, check_device
from .batch import Batch


def check_out(out: Array, logits: object, batch: Batch, name: str = "out") -> Array:
    """`out` may be the logits themselves, element for element, but may not overlap them otherwise."""
    if batch.layout.ragged:
        raise ValueError(f"{name} can't be used with a ragged batch")
    if isinstance(out, (list, tuple)) or not hasattr(out, "strides"):
        raise ValueError(f"{name} must be a NumPy or CuPy array, got a {type(out).__name__}")
    check_device(out, name, batch.device)
    if not batch.device and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise ValueError(f"{name} must be a writable NumPy array")
    like = batch.arrays[0]
    if out.shape != like.shape or out.dtype != like.dtype:
        raise ValueError(f"{name} must have shape {like.shape} and dtype {like.dtype}, got {out.shape} and {out.dtype}")
    if 0 in out.shape:
        return out
    if any(stride == 0 and size > 1 for size, stride in zip(out.shape, out.strides, strict=True)):
        raise ValueError(f"{name} must not be a broadcast array")
    given = logits if isinstance(logits, np.ndarray) else like  # `like` may be a converted copy
    written, read = _addresses(out, batch.device), _addresses(given, batch.device)
    if out is not given and np.shares_memory(written, read) and not _coincide(written, read):
        raise ValueError(f"{name} must not overlap logits, unless it is logits itself")
    return out


def _coincide(a: Array, b: Array) -> bool:
    same_steps = all(size == 1 or i == j for size, i, j in zip(a.shape, a.strides, b.strides, strict=True))
    return a.ctypes.data == b.ctypes.data and a.itemsize == b.itemsize and same_steps


def _addresses(array: Array, device: Device | None) -> Array:
    """A host array at the same addresses, never to be read. CuPy's own test for overlap waits for the GPU."""
    if device is None:
        return array
    first_element = (ctypes.c_char * array.dtype.itemsize).from_address(device.address(array))
    base = np.frombuffer(memoryview(first_element), (np.void, array.dtype.itemsize))
    return np.lib.stride_tricks.as_strided(base, array.shape, array.strides, writeable=False)
