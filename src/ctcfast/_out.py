"""The checks on an array that is to receive the gradient."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ._batch import Batch
from .cuda._device import Device


def check_out(out: Any, logits: Any, batch: Batch, name: str = "out") -> Any:
    if batch.layout == "ragged":
        raise ValueError(f"{name} can't be used with a ragged batch")
    if isinstance(out, list | tuple) or not hasattr(out, "strides"):
        raise ValueError(f"{name} must be a NumPy or CuPy array, got a {type(out).__name__}")
    batch.check_device(out, name)
    if not batch.device and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise ValueError(f"{name} must be a writable NumPy array")
    like = batch.arrays[0]
    if out.shape != like.shape or out.dtype != like.dtype:
        raise ValueError(f"{name} must have shape {like.shape} and dtype {like.dtype}, got {out.shape} and {out.dtype}")
    if 0 in out.shape:
        return out
    if any(stride == 0 and size > 1 for size, stride in zip(out.shape, out.strides, strict=True)):
        raise ValueError(f"{name} must not be a broadcast array")
    if np.shares_memory(*(_addresses(array, batch.device) if batch.device else array for array in (out, logits))):
        raise ValueError(f"{name} must not overlap logits")
    return out


def _addresses(array: Any, device: Device) -> Any:
    """A host array at the same addresses, never to be read. CuPy's own test for overlap waits for the GPU."""
    interface = {
        "data": (device.address(array), True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
