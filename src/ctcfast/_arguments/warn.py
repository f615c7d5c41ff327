"""Warnings for input that is valid, but would give a number that the caller can't have meant."""

import inspect
import warnings

import numpy as np

_MASK_REMEDIES = {
    "logits": "pass input_lengths for padded frames, or fill masked classes with -inf",
    "targets": "pass target_lengths, or pad with a negative value",
    "y_true": "pad with a negative value",
    "x": "fill masked classes with -inf",
}


def warn(message: str) -> None:
    """At the line that called the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "ctcfast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_mask(value: object, name: str) -> None:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        remedy = _MASK_REMEDIES.get(name.partition("[")[0], "fill the masked entries")
        warn(f"{name} is a masked array, and its mask is ignored: {remedy}")
