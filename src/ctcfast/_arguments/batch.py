"""Logits and their lengths, in any form, as one description of the batch.

Past `floats`, only an array's shape and dtype are looked at, so it may live on any device.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Final, NamedTuple, cast

import numpy as np

from . import scan
from .arrays import Array, Device, Integers, activated, check_device, device_of
from .integers import check_lengths, read_integer, read_lengths

MAX_FRAMES = 2**24
MAX_CLASSES = 2**31 - 1
FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")


class Layout(NamedTuple):
    frame_axis: int = 0
    item_axis: int | None = None  # None if each array is one item
    ragged: bool = False
    single: bool = False  # one (T, V) item, whose results have no axis of items either


TIME_MAJOR, BATCH_FIRST = Layout(frame_axis=0, item_axis=1), Layout(frame_axis=1, item_axis=0)
RAGGED, SINGLE = Layout(ragged=True), Layout(single=True)


@dataclass(slots=True)
class Batch:
    """Its fields are `Final`, since a frozen dataclass takes several times as long to make."""

    arrays: Final[list[Array]]  # one for each item if ragged, else one for all
    layout: Final[Layout]
    size: Final[int]
    classes: Final[int]
    dtype: Final[str]  # one of FLOAT_TYPES
    frames: Final[Integers]  # counted, by item
    device: Final[Device | None]  # None for the CPU

    def __post_init__(self) -> None:
        if not 0 < self.classes <= MAX_CLASSES:
            raise ValueError(f"logits has {self.classes} classes, but needs from 1 to {MAX_CLASSES}")

    @property
    def loss_dtype(self) -> type[np.float32 | np.float64]:
        return np.float64 if self.dtype == "float64" else np.float32

    def in_given_form(self, arrays: list[Array]) -> Array | list[Array]:
        """Arrays that match `self.arrays`, in the form in which the logits came."""
        return arrays if self.layout.ragged else arrays[0]

    def check_count(self, count: int, name: str) -> None:
        if count == self.size:
            return
        message = f"{name} has {count} items, but logits has {self.size}"
        if not self.layout.ragged:
            message += f" (shape {tuple(self.arrays[0].shape)})"
        raise ValueError(message + self.layout_hint(count))

    def layout_hint(self, count: int) -> str:
        """For a message, if swapping the first two axes would give `count` items."""
        if self.layout.item_axis is None or self.arrays[0].shape[self.layout.frame_axis] != count:
            return ""
        shape, batch_first = ("(B, T, V)", True) if self.layout is TIME_MAJOR else ("(T, B, V)", False)
        return f"; if logits is {shape}, pass batch_first={batch_first}"

    def read_blank(self, blank: int) -> int:
        index = read_integer(blank, "blank")
        if not -self.classes <= index < self.classes:
            raise ValueError(f"blank = {index} is out of range for logits with {self.classes} classes")
        return index % self.classes


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works `dtype.name` out anew each time, in as long as a short item's loss takes."""
    return str(dtype.name)


def floats(value: object, name: str, device: Device | None) -> Array:
    """An array of one of FLOAT_TYPES in native byte order; the same memory if it is one already."""
    if device is not None and isinstance(value, (list, tuple, np.ndarray)):
        raise TypeError(f"{name} is a sequence of rows on the GPU: stack them")
    try:
        array = np.asarray(value) if device is None else cast(Array, value)
    except ValueError:
        raise ValueError(f"{name} has rows of different sizes") from None
    if array.dtype.kind == "O":
        array = np.array(array.tolist()).reshape(array.shape)
    if array.dtype.kind in "iu":
        with activated(device):
            return array.astype(np.float64)
    if dtype_name(array.dtype) not in FLOAT_TYPES:
        raise TypeError(f"{name} must be integers or one of {', '.join(FLOAT_TYPES)}, got {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _ragged_items(logits: Any) -> list[Array] | None:
    """The items of a ragged batch, or None for logits in one array."""
    if not isinstance(logits, (list, tuple)):
        holds_objects = getattr(getattr(logits, "dtype", None), "kind", None) == "O"
        # NumPy makes a 3-D object array of items that happen to be equally long.
        return list(logits) if holds_objects and logits.ndim in (1, 3) else None
    if not logits or getattr(logits[0], "ndim", 0) >= 2:
        return list(logits)
    first = logits[0]
    if isinstance(first, (list, tuple)) and (not first or np.ndim(first[0])):
        raise TypeError(
            "logits is a nested list, which could be (T, B, V) or one (T, V) list for each item: "
            "pass one array, or a list of arrays"
        )
    return None


def read_batch(logits: object, batch_first: bool) -> Batch:
    """The batch in which every frame counts."""
    items, device = _ragged_items(logits), device_of(logits)
    if items is None:
        return describe(floats(logits, "logits", device), batch_first, device)
    usable_as_they_are = items and scan.alike(items) and floats(items[0], "logits[0]", device) is items[0]
    if not usable_as_they_are:
        for index, item in enumerate(items):
            check_device(item, f"logits[{index}]", device, "logits[0]")
            items[index] = floats(item, f"logits[{index}]", device)
    return describe_ragged(items, device)


def describe(array: Array, batch_first: bool, device: Device | None) -> Batch:
    shape = array.shape
    if len(shape) not in (2, 3):
        raise ValueError(f"logits must be (T, B, V), (B, T, V) or one (T, V) item, got shape {tuple(shape)}")
    layout = SINGLE if len(shape) == 2 else BATCH_FIRST if batch_first else TIME_MAJOR
    size = 1 if layout.item_axis is None else shape[layout.item_axis]
    frames = scan.filled(size, shape[layout.frame_axis])
    return Batch([array], layout, size, shape[-1], dtype_name(array.dtype), frames, device)


def describe_ragged(items: list[Array], device: Device | None = None) -> Batch:
    if not items:  # no class can be out of range
        return Batch([], RAGGED, 0, MAX_CLASSES, "float32", scan.filled(0, 0), device)
    first = items[0]
    for index, item in enumerate([first] if scan.alike(items) else items):
        if item.ndim != 2:
            raise ValueError(f"logits[{index}] must be (T, V), got shape {tuple(item.shape)}")
        if item.shape[1] != first.shape[1]:
            raise ValueError(f"logits[{index}] has {item.shape[1]} classes, but logits[0] has {first.shape[1]}")
        if item.dtype != first.dtype:
            raise TypeError(f"logits[{index}] is {item.dtype}, but logits[0] is {first.dtype}: use one dtype")
    frames = np.array([item.shape[0] for item in items], np.int64)
    return Batch(items, RAGGED, len(items), first.shape[1], dtype_name(first.dtype), frames, device)


def count_frames(batch: Batch, input_lengths: object) -> Batch:
    """The batch in which only the lengths given count, if there are any."""
    if input_lengths is not None:
        given = read_lengths(input_lengths, "input_lengths")
        batch.check_count(len(given), "input_lengths")
        frames = check_lengths(given, batch.frames, "input_lengths", "frames given for that item")
        batch = Batch(batch.arrays, batch.layout, batch.size, batch.classes, batch.dtype, frames, batch.device)
    item = scan.first_outside(batch.frames, scan.filled(batch.size, MAX_FRAMES))
    if item >= 0:
        raise ValueError(f"item {item} of logits has {batch.frames[item]} frames; the limit is {MAX_FRAMES} (2^24)")
    return batch
