"""Reductions and weights. Their arithmetic on the host is all here; the GPU's is `Item::factor` and `reduce`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from . import scan
from .arrays import Array, Device, Floats, Integers, as_numpy, check_device, device_of, to_host, type_of
from .batch import dtype_name

# An item's loss above this is infinite, so that the usual finite masks, such as -1e9, mean "impossible".
LOSS_LIMIT = 1e8

Aggregate = Literal["sum", "mean", "batch_mean", "frame_mean", "label_mean"]
ReductionName = Literal["none", Aggregate]
BatchDivisor = Literal["one", "items", "frames", "labels"]

# name: (whether each item is divided by its length, what the sum is divided by)
# Exported PyTorch programs store a reduction as its place here, so new ones go last.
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
    summed: bool  # into a scalar, as the loss of a single item always is
    per_label: bool
    divisor: BatchDivisor
    zero_infinity: bool
    weights: Array | None  # (B,); float64 if on the host

    def denominator(self, frames: Integers, lengths: Integers, counts: Floats | None = None) -> float:
        """What the sum is divided by. `counts` is how many times each item counts in that; by default, once."""
        if self.divisor == "one":
            return 1
        if self.divisor == "items":
            return float(len(frames) if counts is None else counts.sum()) or 1
        sizes = frames if self.divisor == "frames" else lengths
        return float(sizes.sum() if counts is None else counts @ sizes) or 1

    def factors(self, frames: Integers, lengths: Integers, counts: Floats | None = None) -> Floats | None:
        """The derivative of the result by each item's loss; None if all are 1."""
        if self.divisor == "one" and not self.per_label:
            return self.weights
        return scan.divide(self.weights, lengths, self.per_label, self.denominator(frames, lengths, counts))

    def apply(self, losses: Floats, factors: Floats | None) -> Floats | float:
        terms, total = scan.weigh(losses, factors, self.zero_infinity)
        return total if self.summed else terms


def check_choice(value: object, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def read_reduction(name: str, zero_inf: bool = False, weights: Array | None = None, single: bool = False) -> Reduction:
    per_label, divisor = REDUCTIONS[check_choice(name, "reduction", REDUCTIONS)]
    return Reduction(name != "none" or single, per_label, divisor, bool(zero_inf), weights)


def read_weights(given: object, size: int, device: Device | None = None, name: str = "weights") -> Array:
    """As float64 on the host, except that an array stays on `device`."""
    weights = cast(Array, given)
    stays = device and device_of(given) and not isinstance(given, (list, tuple, np.ndarray))
    if stays:
        check_device(weights, name, device)
    else:
        try:
            weights = as_numpy(to_host(given), name)
            if weights.dtype.kind == "O":
                weights = np.array(weights.tolist())
        except ValueError:
            raise ValueError(f"{name} must have one number for each of {size} items, got uneven sequences") from None
    if weights.dtype.kind not in "biuf" and dtype_name(weights.dtype) != "bfloat16":
        found = type_of(given) if weights.dtype.kind == "O" and not weights.ndim else weights.dtype
        raise ValueError(f"{name} must be real numbers, got {found}")
    if tuple(weights.shape) != (size,) and (size != 1 or weights.ndim):
        raise ValueError(f"{name} must have one number for each of {size} items, got shape {tuple(weights.shape)}")
    return weights if stays else weights.astype(np.float64, order="C").reshape(size)
