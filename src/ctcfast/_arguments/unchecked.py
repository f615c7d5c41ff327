"""Targets and lengths that stay on the GPU. The host checks their shapes and types, and the kernels their values."""

from dataclasses import dataclass
from typing import cast

from .arrays import Array, check_device, device_of
from .batch import Batch
from .integers import as_int64, read_integers


@dataclass(slots=True)
class UncheckedLabels:
    """Each array is on the batch's GPU, or is int64 on the host. One item may lack the item axis."""

    targets: Array
    input_lengths: Array
    target_lengths: Array
    blank: int


def read_unchecked(
    targets: object, input_lengths: object, target_lengths: object, batch: Batch, blank: int
) -> UncheckedLabels:
    requirement = "check_labels=False takes padded (B, L) targets, input_lengths and target_lengths, each as one array"
    arrays = []
    for name, value in {"targets": targets, "input_lengths": input_lengths, "target_lengths": target_lengths}.items():
        if value is None or (device_of(value) is not None and isinstance(value, (list, tuple))):
            raise ValueError(f"{requirement}, but {name} is {'None' if value is None else 'a sequence of arrays'}")
        array = _read_array(cast(Array, value), name, batch)
        rank = 2 if name == "targets" else 1
        may_lack_item_axis = batch.layout.single or (batch.size == 1 and rank == 1)
        if array.ndim == rank:
            batch.check_count(array.shape[0], name)
        elif array.ndim != rank - 1 or not may_lack_item_axis:
            raise ValueError(f"{requirement}, but {name} has shape {tuple(array.shape)}")
        arrays.append(array)
    return UncheckedLabels(arrays[0], arrays[1], arrays[2], batch.read_blank(blank))


def _read_array(value: Array, name: str, batch: Batch) -> Array:
    if device_of(value) is None:
        array = read_integers(value, name)
        return as_int64(array).reshape(array.shape)
    check_device(value, name, batch.device)
    if value.dtype.kind not in "iu" and 0 not in value.shape:
        raise TypeError(f"{name} must hold integers, got {value.dtype.name}")
    return value
