"""Targets and lengths that stay on the GPU. The host checks their shapes and types, and the kernels their values."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from .arrays import Array, Device, check_device, device_of
from .batch import Batch
from .integers import as_int64, read_integers


@dataclass(slots=True)
class UncheckedLabels:
    """Each array is on the batch's GPU, or is int64 on the host. One item may lack the item axis."""

    targets: Array
    input_lengths: Array
    target_lengths: Array
    blank: int

    def __getitem__(self, items: slice) -> "UncheckedLabels":
        return UncheckedLabels(self.targets[items], self.input_lengths[items], self.target_lengths[items], self.blank)


REQUIREMENT = "check_labels=False takes padded (B, L) targets, input_lengths and target_lengths, each as one array"


def read_unchecked(
    targets: object, input_lengths: object, target_lengths: object, batch: Batch, blank: int
) -> UncheckedLabels | None:
    """None if all three are on the host, where checking them waits for nothing."""
    places = device_of(targets), device_of(input_lengths), device_of(target_lengths)
    if not any(places):
        return None
    return UncheckedLabels(
        _read_array(targets, places[0], "targets", 2, batch),
        _read_array(input_lengths, places[1], "input_lengths", 1, batch),
        _read_array(target_lengths, places[2], "target_lengths", 1, batch),
        batch.read_blank(blank),
    )


def _read_array(value: object, place: Device | None, name: str, rank: int, batch: Batch) -> Array:
    if value is None or (place is not None and isinstance(value, (list, tuple, np.ndarray))):
        raise ValueError(f"{REQUIREMENT}, but {name} is {'None' if value is None else 'a sequence of arrays'}")
    if place is None:
        given = read_integers(value, name)
        array = as_int64(given).reshape(given.shape)
    else:
        array = cast(Array, value)
        if place is not batch.device:
            check_device(array, name, batch.device)
    shape = array.shape
    if array.dtype.kind not in "iu" and 0 not in shape:
        raise TypeError(f"{name} must hold integers, got {array.dtype.name}")
    if shape and len(shape) == rank:
        batch.check_count(shape[0], name)
    elif len(shape) != rank - 1 or not (batch.layout.single or (batch.size == 1 and rank == 1)):
        raise ValueError(f"{REQUIREMENT}, but {name} has shape {tuple(shape)}")
    return array
