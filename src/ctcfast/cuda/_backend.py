"""The GPU back end, as `_dispatch` sees it."""

from collections.abc import Callable
from typing import cast

from .._arguments.arrays import Array, Device, device_of
from .._arguments.views import Batch, batch_of
from . import _launcher


def empty_like(batch: Batch) -> Batch:
    device = cast(Device, batch.device)
    with device.activate():
        return batch.with_arrays([device.empty(array.shape, batch.dtype) for array in batch.arrays], device)


loss = _launcher.loss


def state_size(frames: int, items: int, classes: int, labels: int, minimum: Callable[[int, int], int] = min) -> int:
    """The posteriors that are saved for `labels` labels in all. A tracer passes a `minimum` for its symbols."""
    rounded_frames = (frames + 15) // 16 * 16  # PyTorch's cached graphs assert this size, so it can't shrink
    return rounded_frames * minimum(items * classes, labels + items)


def log_softmax(x: Array) -> Array:
    device = cast(Device, device_of(x))
    with device.activate():
        batch = batch_of(x.reshape(-1, x.shape[-1]), False, device)
        out = device.empty(batch.arrays[0].shape, batch.dtype)
        _launcher.log_softmax(batch, batch_of(out, False, device))
        return out.reshape(x.shape)
