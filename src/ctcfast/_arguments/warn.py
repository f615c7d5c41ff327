"""Warnings for input that is valid, but would give a number that the caller can't have meant."""

import inspect
import warnings


def warn(message: str) -> None:
    """At the line that called the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "ctcfast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
