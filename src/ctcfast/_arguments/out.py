"""The checks on an array that is to receive the gradient."""

import numpy as np

from .arrays import Array, check_device, check_unmasked, device_of
from .views import ArrayView, Batch, view_of


def read_out(out: Array, logits: object, batch: Batch) -> Batch:
    if batch.layout.ragged:
        raise ValueError("out can't be used with a ragged batch")
    if isinstance(out, (list, tuple)) or not hasattr(out, "strides"):
        raise ValueError(f"out must be a NumPy or CuPy array, got a {type(out).__name__}")
    check_device(device_of(out), "out", batch.device)
    if not batch.device and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise ValueError("out must be a writable NumPy array")
    check_unmasked(out, "out")
    like = batch.arrays[0]
    if out.shape != like.shape or out.dtype != like.dtype:
        raise ValueError(f"out must have shape {like.shape} and dtype {like.dtype}, got {out.shape} and {out.dtype}")
    given = logits if isinstance(logits, np.ndarray) else like  # `like` may be a converted copy
    if batch.device:  # CuPy's own test for overlap waits for the GPU
        check_overlap(view_of(out, batch.device), view_of(given, batch.device), "out")
    else:
        check_overlap(out, given, "out")
    return batch.with_arrays([out], batch.device)


def check_overlap(out: Array | ArrayView, logits: Array | ArrayView, name: str) -> None:
    """`out` may be the logits themselves, element for element, but may not overlap them otherwise."""
    if 0 in out.shape:
        return
    written, read = np.asarray(out), np.asarray(logits)
    if _overlaps_itself(written):
        raise ValueError(f"{name} must not overlap itself, as a broadcast array or a sliding window does: pass a copy")
    if written is not read and np.shares_memory(written, read) and not _coincide(written, read):
        raise ValueError(f"{name} must not overlap logits, unless it is logits itself")


def _overlaps_itself(array: Array) -> bool:
    """Two elements that share memory can be shifted so that one is at 0 on the first axis on which they differ."""
    if array.flags.forc:
        return False
    return np.shares_memory(array[:1], array[1:]) or _overlaps_itself(array[0, ...])


def _coincide(a: Array, b: Array) -> bool:
    same_steps = all(size == 1 or i == j for size, i, j in zip(a.shape, a.strides, b.strides, strict=True))
    return a.ctypes.data == b.ctypes.data and a.itemsize == b.itemsize and same_steps
