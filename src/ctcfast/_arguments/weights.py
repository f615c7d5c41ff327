"""Each item's weight, in any form."""

from typing import cast

import numpy as np

from .arrays import Array, Device, as_numpy, check_device, device_of, dtype_name, to_host, type_of


def read_weights(given: object, size: int, device: Device | None = None, name: str = "weights") -> Array:
    """As float64 on the host, except that an array stays on `device`."""
    weights = cast(Array, given)
    stays = device and device_of(given) and not isinstance(given, (list, tuple, np.ndarray))
    if stays:
        check_device(device_of(weights), name, device)
    else:
        if_uneven = f"must have one number for each of {size} items, got uneven sequences"
        weights = as_numpy(to_host(given), name, if_uneven)
        if weights.dtype.kind == "O":
            weights = as_numpy(weights.tolist(), name, if_uneven)
    if weights.dtype.kind not in "biuf" and dtype_name(weights.dtype) != "bfloat16":
        found = type_of(given) if weights.dtype.kind == "O" and not weights.ndim else weights.dtype
        raise ValueError(f"{name} must be real numbers, got {found}")
    if tuple(weights.shape) != (size,) and (size != 1 or weights.ndim):
        raise ValueError(f"{name} must have one number for each of {size} items, got shape {tuple(weights.shape)}")
    return weights if stays else weights.astype(np.float64, order="C").reshape(size)
