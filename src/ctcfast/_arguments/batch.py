"""Logits in any form, as a `Batch`."""

from typing import cast

import numpy as np

from .arrays import (
    FLOAT_TYPES,
    RAGGED,
    Array,
    Device,
    activated,
    as_numpy,
    check_device,
    device_of,
    dtype_name,
    to_host,
    type_of,
)
from .views import Batch, alike, batch_of

_COMMON_DTYPES = frozenset(map(np.dtype, ("float16", "float32", "float64")))


def floats(value: object, name: str, device: Device | None) -> Array:
    """An array of one of FLOAT_TYPES in native byte order; the same memory if it is one already."""
    if device is not None and isinstance(value, (list, tuple, np.ndarray)):
        raise TypeError(f"{name} is a sequence of rows on the GPU: stack them")
    array = as_numpy(value, name) if device is None else cast(Array, value)
    if array.dtype.kind == "O" and array.ndim:  # of numbers, or as Arrow gives it, of rows
        array = as_numpy(array.tolist(), name) if array.size else np.empty(array.shape)
    if array.dtype.kind == "O" and not array.ndim:
        raise TypeError(f"{name} must be an array, or a list or tuple of arrays, got {type_of(array.item())}")
    if array.dtype.kind in "iu":
        with activated(device):
            return array.astype(np.float64)
    if dtype_name(array.dtype) not in FLOAT_TYPES:
        raise TypeError(f"{name} must be integers or one of {', '.join(FLOAT_TYPES)}, got {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _is_row(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and not _is_item(value)


def _is_item(value: object) -> bool:
    """Whether it is a (T, V) array, or an array of T rows."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "O":
        return not len(value) or np.ndim(value[0]) > 0
    return getattr(value, "ndim", 0) >= 2


def _ragged_items(logits: object) -> list[Array] | None:
    """The items of a ragged batch, or None for logits in one array."""
    if isinstance(logits, np.ndarray) and logits.dtype.kind == "O":
        # Items that happen to be equally long end up as a 3-D array of numbers, or a 2-D one of rows.
        holds_rows = logits.size > 0 and _is_row(logits.flat[0])
        return list(logits) if logits.ndim in ((2,) if holds_rows else (1, 3)) else None
    if not isinstance(logits, (list, tuple)):
        return None
    if not logits or _is_item(logits[0]):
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
    if type(logits) is np.ndarray and logits.dtype in _COMMON_DTYPES:
        return batch_of(logits, batch_first, None)
    device = device_of(logits)
    if device is not None and getattr(logits, "dtype", None) in _COMMON_DTYPES:
        return batch_of(cast(Array, logits), batch_first, device)
    if device is None and not isinstance(logits, (list, tuple)) and hasattr(logits, "__array__"):
        logits = as_numpy(logits, "logits")  # a column of a table shows only then that it holds arrays
        device = device_of(logits)
    items = _ragged_items(logits)
    if items is None:
        return batch_of(floats(logits, "logits", device), batch_first, device)
    if items and alike(items) and items[0].ndim == 2 and floats(items[0], "logits[0]", device) is items[0]:
        return Batch(items, RAGGED, device)
    items = _read_items(items, device)
    _check_items(items)
    return Batch(items, RAGGED, device)


def _read_items(given: list[Array], device: Device | None) -> list[Array]:
    items = []
    for index, item in enumerate(given):
        check_device(device_of(item), f"logits[{index}]", device, "logits[0]")
        items.append(floats(item, f"logits[{index}]", device))
    # An array of no rows tells neither its classes nor its dtype.
    model = next((item for item in items if item.ndim == 2), None)
    return [model[:0] if item.shape == (0,) and model is not None else item for item in items]


def _check_items(items: list[Array]) -> None:
    for index, item in enumerate(items):
        if item.ndim != 2:
            raise ValueError(f"logits[{index}] must be (T, V), got shape {tuple(item.shape)}")
        if item.shape[1] != items[0].shape[1]:
            raise ValueError(f"logits[{index}] has {item.shape[1]} classes, but logits[0] has {items[0].shape[1]}")
        if item.dtype != items[0].dtype:
            raise TypeError(f"logits[{index}] is {item.dtype}, but logits[0] is {items[0].dtype}: use one dtype")


def on_host(batch: Batch) -> Batch:
    return batch.with_arrays(cast(list[Array], to_host(batch.arrays)), None) if batch.device else batch
