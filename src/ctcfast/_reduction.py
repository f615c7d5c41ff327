"""Reductions and weights, as divisors and one factor for each item."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ._batch import Batch, dtype_name
from ._labels import Labels
from .cuda._device import device_of, to_host

# An item's loss above this is infinite, so that the usual finite masks, such as -1e9, mean "impossible".
LOSS_LIMIT = 1e8

BatchDivisor = Literal["one", "items", "frames", "labels"]

# name: (whether each item is divided by its length, what the sum is divided by)
REDUCTIONS: dict[str, tuple[bool, BatchDivisor]] = {
    "none": (False, "one"),
    "sum": (False, "one"),
    "mean": (True, "items"),
    "batch_mean": (False, "items"),
    "frame_mean": (False, "frames"),
    "label_mean": (False, "labels"),
}


@dataclass(slots=True)
class Reduction:
    summed: bool
    per_label: bool
    divisor: BatchDivisor
    zero_infinity: bool
    weights: Any  # (B,), or None

    def factors(self, batch: Batch, labels: Labels) -> NDArray[np.float64] | None:
        """The derivative of the result by each item's loss; None if all are 1."""
        if self.divisor == "one":
            return self.weights  # type: ignore[no-any-return]
        weights = np.ones(batch.size) if self.weights is None else self.weights
        if self.per_label:
            weights = weights / np.maximum(labels.lengths, 1)
        counts = batch.frames if self.divisor == "frames" else labels.lengths
        return weights / max(batch.size if self.divisor == "items" else int(counts.sum()), 1)


def check_reduction(name: Any) -> str:
    if not isinstance(name, str) or name not in REDUCTIONS:
        raise ValueError(f"reduction must be one of {', '.join(map(repr, REDUCTIONS))}, got {name!r}")
    return name


def read_reduction(name: Any, zero_infinity: bool, weights: Any = None) -> Reduction:
    return Reduction(check_reduction(name) != "none", *REDUCTIONS[name], bool(zero_infinity), weights)


def read_weights(weights: Any, batch: Batch) -> Any:
    """An array on the batch's GPU stays there."""
    if batch.device is None or device_of(weights) is None or isinstance(weights, list | tuple | np.ndarray):
        return host_weights(weights, batch.size)
    batch.check_device(weights, "weights")
    _check_weights(weights, batch.size, "weights")
    return weights


def _check_weights(weights: Any, size: int, name: str) -> None:
    if weights.dtype.kind not in "biuf" and dtype_name(weights.dtype) != "bfloat16":
        raise ValueError(f"{name} must be real numbers, got {weights.dtype}")
    if tuple(weights.shape) != (size,) and (size != 1 or weights.ndim):
        raise ValueError(f"{name} must have one number for each of {size} items, got shape {tuple(weights.shape)}")


def host_weights(weights: Any, size: int, name: str = "weights") -> NDArray[np.float64]:
    try:
        array = np.asarray(to_host(weights))
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except ValueError:
        raise ValueError(f"{name} must have one number for each of {size} items, got uneven sequences") from None
    _check_weights(array, size, name)
    return array.astype(np.float64).reshape(size)
