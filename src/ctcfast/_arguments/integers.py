"""Integer arguments in any form: labels, lengths and counts."""

import operator
from itertools import pairwise
from numbers import Integral
from typing import SupportsIndex, TypeVar

import numpy as np

from . import scan
from .arrays import Array, Integers, as_numpy, to_host

Sliceable = TypeVar("Sliceable", Array, list[int])

_INT64 = np.iinfo(np.int64)


def read_integer(value: SupportsIndex, name: str, error: type[Exception] = TypeError) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise error(f"{name} must be an integer, got {value!r}") from None


def read_threads(num_threads: int | None) -> int | None:
    if num_threads is not None and read_integer(num_threads, "num_threads", ValueError) < 1:
        raise ValueError(f"num_threads must be positive, or None for the default, got {num_threads}")
    return num_threads


def read_integers(value: object, name: str) -> Array:
    """An array of integers in the dtype that they came in, so that an error can quote them exactly."""
    try:
        array = as_numpy(value, name)
    except ValueError:
        raise ValueError(f"{name} must hold integers, but is a nest of uneven sequences") from None
    kind = array.dtype.kind
    if kind in "iu":
        return array
    if array.size == 0:
        return np.empty(array.shape, np.int64)
    if kind == "O" or (kind == "f" and isinstance(value, (list, tuple))):
        array = np.array(value, object)  # NumPy makes floats of integers that no one dtype holds
        if all(isinstance(element, Integral) for element in array.flat):
            return array
    raise _not_integers(array, name)


def _not_integers(array: Array, name: str) -> TypeError:
    values = array.ravel().tolist()
    suspects = [at for at, value in enumerate(values) if not isinstance(value, Integral)] or [0]
    # One fraction turns its neighbours into floats too, so a whole float is the last to be blamed.
    at = next((at for at in suspects if not isinstance(values[at], float) or values[at] % 1), suspects[0])
    message = f"{name} must hold integers, got {values[at]!r}"
    if array.ndim:
        message += f" at [{', '.join(map(str, np.unravel_index(at, array.shape)))}]"
    if isinstance(values[at], str) and "length" not in name:
        message += "; Vocabulary.encode turns text into labels"
    return TypeError(message)


def as_int64(array: Array) -> Integers:
    """The values in one contiguous row. Any that don't fit saturate, and so stay out of range."""
    if array.dtype.char in "OLQ":  # Python's integers, or uint64
        row = array.ravel()
        array = row.clip(_INT64.min, _INT64.max) if row.dtype.kind == "O" else np.minimum(row, np.uint64(_INT64.max))
    return array.astype(np.int64, order="C").ravel()


def read_lengths(value: object, name: str) -> Array:
    """One integer for each item; a plain integer stands for one item."""
    array = read_integers(to_host(value), name)
    if array.ndim > 1:
        raise ValueError(f"{name} must have one integer for each item, got shape {array.shape}")
    return array if array.ndim else array.reshape(1)


def check_lengths(given: Array, limits: Integers, name: str, unit: str) -> Integers:
    lengths = as_int64(given)
    item = scan.first_outside(lengths, limits)
    if item >= 0:
        fault = "is negative" if given[item] < 0 else f"is more than the {limits[item]} {unit}"
        raise ValueError(f"{name}[{item}] = {given[item]} {fault}")
    return lengths


def split(array: Sliceable, sizes: Integers) -> list[Sliceable]:
    """Consecutive views of these sizes. `np.split` takes ten times as long for each."""
    return [array[begin:end] for begin, end in pairwise([0, *sizes.cumsum().tolist()])]
