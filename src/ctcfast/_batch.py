"""Logits and their lengths, in any form, as one description of the batch.

Past `floats`, only an array's shape and dtype are looked at, so it may live on any device.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from . import _scan
from ._integers import Integers, check_lengths, read_integer, read_lengths
from .cuda._device import Device, device_of

MAX_FRAMES = 2**24
MAX_CLASSES = 2**31 - 1
FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")

Layout = Literal["time_major", "batch_first", "single", "ragged"]


@dataclass(slots=True)
class Batch:
    arrays: list[Any]  # one for each item if ragged, else one for all
    layout: Layout
    size: int
    classes: int
    dtype: str  # one of FLOAT_TYPES
    frames: Integers  # counted, by item
    device: Device | None  # None for the CPU

    @property
    def loss_dtype(self) -> type[np.floating[Any]]:
        return np.float64 if self.dtype == "float64" else np.float32

    def in_given_form(self, arrays: list[Any]) -> Any:
        """Arrays that match `self.arrays`, in the form in which the logits came."""
        return arrays if self.layout == "ragged" else arrays[0]

    def check_count(self, count: int, name: str) -> None:
        if count == self.size:
            return
        message = f"{name} has {count} items, but logits has {self.size}"
        if self.layout != "ragged":
            message += f" (shape {tuple(self.arrays[0].shape)})"
        raise ValueError(message + self.layout_hint(count))

    def layout_hint(self, count: int) -> str:
        """For a message, if the other layout would have `count` items."""
        if self.layout == "time_major" and self.arrays[0].shape[0] == count:
            return "; if logits is (B, T, V), pass batch_first=True"
        if self.layout == "batch_first" and self.arrays[0].shape[1] == count:
            return "; if logits is (T, B, V), pass batch_first=False"
        return ""

    def check_device(self, array: Any, name: str) -> None:
        device = device_of(array)
        if device != self.device:
            raise ValueError(f"{name} is on {device or 'the host'}, but logits is on {self.device or 'the host'}")

    def read_blank(self, blank: Any) -> int:
        index = read_integer(blank, "blank")
        if not -self.classes <= index < self.classes:
            raise ValueError(f"blank = {index} is out of range for logits with {self.classes} classes")
        return index % self.classes


@cache
def dtype_name(dtype: Any) -> str:
    """NumPy works `dtype.name` out anew each time, in as long as a short item's loss takes."""
    return str(dtype.name)


def floats(value: Any, name: str, device: Device | None) -> Any:
    """An array of one of FLOAT_TYPES in native byte order; the same memory if it is one already."""
    if (found := device_of(value)) != device:
        raise ValueError(f"{name} is on {found or 'the host'}, but logits[0] is on {device or 'the host'}")
    if device is not None and isinstance(value, list | tuple | np.ndarray):
        raise TypeError(f"{name} is a sequence of rows on the GPU: stack them")
    try:
        array = np.asarray(value) if device is None else value
    except ValueError:
        raise ValueError(f"{name} has rows of different sizes") from None
    if array.dtype.kind == "O":
        array = np.array(array.tolist()).reshape(array.shape)
    if array.dtype.kind in "iu":
        with device.activate() if device else nullcontext():
            return array.astype(np.float64)
    if dtype_name(array.dtype) not in FLOAT_TYPES:
        raise TypeError(f"{name} must be integers or one of {', '.join(FLOAT_TYPES)}, got {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def ragged_items(logits: Any) -> list[Any] | None:
    """The items of a ragged batch, or None for logits in one array."""
    if isinstance(logits, list | tuple):
        if not logits or getattr(logits[0], "ndim", 0) >= 2:
            return list(logits)
        if isinstance(logits[0], list | tuple) and any(np.ndim(row) for row in logits[0][:1] or [[]]):
            raise TypeError(
                "logits is a nested list, which could be (T, B, V) or one (T, V) list for each item: "
                "pass one array, or a list of arrays"
            )
    elif getattr(getattr(logits, "dtype", None), "kind", None) == "O" and logits.ndim in (1, 3):
        # NumPy makes a 3-D object array of items that happen to be equally long.
        return list(logits)
    return None


def read_batch(logits: Any, batch_first: bool) -> Batch:
    items, device = ragged_items(logits), device_of(logits)
    if items is None:
        return describe(floats(logits, "logits", device), batch_first, device)
    if items and not (_scan.alike(items) and floats(items[0], "logits[0]", device) is items[0]):
        items = [floats(item, f"logits[{index}]", device) for index, item in enumerate(items)]
    return describe(items, False, device)


def describe(logits: Any, batch_first: bool, device: Device | None = None) -> Batch:
    """The batch in which every frame counts. `logits` is one float array or a list of them."""
    if isinstance(logits, list):
        batch = _describe_ragged(logits, device)
    else:
        shape = logits.shape
        layout: Layout
        if len(shape) == 2:
            layout, size, frames = "single", 1, shape[0]
        elif len(shape) != 3:
            raise ValueError(f"logits must be (T, B, V), (B, T, V) or one (T, V) item, got shape {tuple(shape)}")
        elif batch_first:
            layout, size, frames = "batch_first", shape[0], shape[1]
        else:
            layout, size, frames = "time_major", shape[1], shape[0]
        batch = Batch([logits], layout, size, shape[-1], dtype_name(logits.dtype), _scan.filled(size, frames), device)
    if not 0 < batch.classes <= MAX_CLASSES:
        raise ValueError(f"logits has {batch.classes} classes, but needs from 1 to {MAX_CLASSES}")
    return batch


def _describe_ragged(items: list[Any], device: Device | None) -> Batch:
    if not items:  # no class can be out of range
        return Batch([], "ragged", 0, MAX_CLASSES, "float32", _scan.filled(0, 0), device)
    first = items[0]
    for index, item in enumerate(items[:1] if _scan.alike(items) else items):
        if item.ndim != 2:
            raise ValueError(f"logits[{index}] must be (T, V), got shape {tuple(item.shape)}")
        if item.shape[1] != first.shape[1]:
            raise ValueError(f"logits[{index}] has {item.shape[1]} classes, but logits[0] has {first.shape[1]}")
        if item.dtype != first.dtype:
            raise TypeError(f"logits[{index}] is {item.dtype}, but logits[0] is {first.dtype}: use one dtype")
    frames = np.array([item.shape[0] for item in items], np.int64)
    return Batch(items, "ragged", len(items), first.shape[1], dtype_name(first.dtype), frames, device)


def count_frames(batch: Batch, input_lengths: Any) -> None:
    """Narrow `batch.frames` to the lengths given, if any."""
    if input_lengths is not None:
        given = read_lengths(input_lengths, "input_lengths")
        batch.check_count(len(given), "input_lengths")
        batch.frames = check_lengths(given, batch.frames, "input_lengths", "frames given for that item")
    item = _scan.first_outside(batch.frames, _scan.filled(batch.size, MAX_FRAMES))
    if item >= 0:
        raise ValueError(f"item {item} of logits has {batch.frames[item]} frames; the limit is {MAX_FRAMES} (2^24)")
