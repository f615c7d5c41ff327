"""Integer arguments in any form: labels, lengths and counts."""

import operator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _scan
from .cuda._device import to_host

Integers = NDArray[np.int64]

_INT64 = np.iinfo(np.int64)


def read_integer(value: Any, name: str, error: type[Exception] = TypeError) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise error(f"{name} must be an integer, got {value!r}") from None


def read_integers(value: Any, name: str) -> NDArray[Any]:
    """An array of integers in the dtype that they came in, so that an error can quote them exactly."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must hold integers, but is a nest of uneven sequences") from None
    kind = array.dtype.kind
    if kind in "iu":
        return array
    if array.size == 0:
        return np.empty(array.shape, np.int64)
    if kind == "O" or (kind == "f" and isinstance(value, list | tuple)):
        array = np.array(value, object)  # NumPy makes floats of integers that no one dtype holds
        if all(isinstance(element, Integral) for element in array.flat):
            return array
    values = array.ravel().tolist()
    others = [at for at, element in enumerate(values) if not isinstance(element, Integral)] or [0]
    at = next((at for at in others if not isinstance(values[at], float) or values[at] % 1), others[0])
    where = ", ".join(map(str, np.unravel_index(at, array.shape)))
    hint = "; Vocabulary.encode turns text into labels" * (isinstance(values[at], str) and "length" not in name)
    raise TypeError(f"{name} must hold integers, got {values[at]!r}{f' at [{where}]' * bool(where)}{hint}")


def as_int64(array: NDArray[Any]) -> Integers:
    """The values in one contiguous row. Any that don't fit saturate, and so stay out of range."""
    if array.dtype.char in "OLQ":
        low, high = (_INT64.min, _INT64.max) if array.dtype.kind == "O" else np.uint64([0, _INT64.max])  # type: ignore[misc,arg-type]
        array = array.ravel().clip(low, high)
    return array.astype(np.int64, order="C").ravel()


def read_lengths(value: Any, name: str) -> NDArray[Any]:
    """One integer for each item; a plain integer stands for one item."""
    array = read_integers(to_host(value), name)
    if array.ndim > 1:
        raise ValueError(f"{name} must have one integer for each item, got shape {array.shape}")
    return array if array.ndim else array.reshape(1)


def check_lengths(given: NDArray[Any], limits: Integers, name: str, unit: str) -> Integers:
    lengths = as_int64(given)
    item = _scan.first_outside(lengths, limits)
    if item >= 0:
        fault = "is negative" if given[item] < 0 else f"is more than the {limits[item]} {unit}"
        raise ValueError(f"{name}[{item}] = {given[item]} {fault}")
    return lengths


def split(array: Any, sizes: Integers) -> list[Any]:
    """Consecutive views of these sizes. `np.split` takes ten times as long for each."""
    return [array[begin:end] for begin, end in pairwise([0, *sizes.cumsum().tolist()])]
