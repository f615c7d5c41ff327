"""What is particular to an NVIDIA GPU: whether the kernels can run there, and the handler's arguments."""

import math
from collections.abc import Sequence
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from .._arguments.arrays import Array
from .._arguments.warn import warn
from ..cuda import _native
from . import _gpu_handler

TARGET = "ctcfast_loss_on_gpu"


@cache
def cuda_devices() -> Sequence[jax.Device]:
    try:
        return list(jax.local_devices(backend="cuda"))
    except RuntimeError:
        return []


def holds(*arrays: jax.Array) -> bool:
    """Of concrete arrays."""
    devices = set(cuda_devices())
    return bool(devices) and all(array.sharding.addressable_devices <= devices for array in arrays)


@cache
def is_ready(dtype: str) -> bool:
    """Loads the kernels on every GPU now. While a program runs, that could wait for a GPU that waits for this one."""
    if not cuda_devices():
        return False
    try:
        for device in cuda_devices():
            _native.load(device.local_hardware_id, dtype)
        _register()
    except Exception as error:  # CuPy has many kinds of its own
        _say_once_how_to_be_fast(f"{type(error).__name__}: {error}")
        return False
    return True


@cache
def _register() -> None:
    jax.ffi.register_ffi_target(TARGET, _gpu_handler.capsule(), platform="CUDA")


_causes: list[str] = []


def _say_once_how_to_be_fast(cause: str) -> None:
    if not _causes:
        _causes.append(cause)
        warn(
            "the CTC loss of arrays on a GPU will be computed on the CPU, with a copy each way. To compute it on the "
            f"GPU, install ctcfast[cuda12] or ctcfast[cuda13], whichever matches JAX. The cause was {cause}"
        )


def read_labels(
    blank: int, classes: int, labels: jax.Array, frame_mask: jax.Array, label_mask: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Each item's frames and labels, and whether it is bad. A bad item counts as empty, so its gradient is 0."""
    frames, lengths = ((mask == 0).sum(-1, dtype=np.int32) for mask in (frame_mask, label_mask))
    is_bad = (((labels < 0) | (labels >= classes) | (labels == blank)) & (label_mask == 0)).any(-1)
    for mask, count in (frame_mask, frames), (label_mask, lengths):
        is_padding = jax.lax.broadcasted_iota(np.int32, mask.shape, mask.ndim - 1) >= count[..., None]
        is_bad |= (mask != is_padding.astype(mask.dtype)).any(-1)
    return jnp.where(is_bad, 0, frames), jnp.where(is_bad, 0, lengths), is_bad


def workspace_type(request: Array, with_grad: bool, logits: jax.Array, labels: jax.Array) -> jax.ShapeDtypeStruct:
    *items, frames, classes = logits.shape
    sizes = math.prod(items), frames, classes, labels.shape[-1]
    return jax.ShapeDtypeStruct(
        [_gpu_handler.workspace_size(request, 8 * logits.itemsize, *sizes, with_grad)], np.uint8
    )
