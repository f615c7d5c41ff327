"""The kinds of array: those on the host, and those on a GPU, which is reached through a `Device`."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

# On any device. Of one on a GPU, a back end reads only `shape`, `ndim`, `dtype` and `strides`, in bytes.
Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]

FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")
MAX_CLASSES = 2**31 - 1

_MASK_REMEDIES = {
    "logits": "pass input_lengths for padded frames, and fill masked classes with -inf",
    "targets": "pass target_lengths, or pad with a negative value",
    "y_true": "pad with a negative value",
    "x": "fill masked classes with -inf",
}


class Layout(NamedTuple):
    """Which axis of the logits is which."""

    frame_axis: int = 0
    item_axis: int | None = None  # None if each array is one item
    ragged: bool = False
    single: bool = False  # one (T, V) item, whose results have no axis of items either


TIME_MAJOR, BATCH_FIRST = Layout(frame_axis=0, item_axis=1), Layout(frame_axis=1, item_axis=0)
RAGGED, SINGLE = Layout(ragged=True), Layout(single=True)

CAPTURE_REFUSAL = (
    "a CUDA graph can't capture this call, since it passes values through the host, and replays would not see new "
    "ones. A call can be captured if logits is one array, and targets, both lengths and any weights are on the GPU. "
    "The loss also needs check_labels=False"
)


class Queue(Protocol):
    """A stream of a GPU. For the launcher it also has to be a `Queue` of cuda/_queue.pyx."""

    def download(self, parts: list[tuple[int, int, int]], size: int) -> object:
        """Waits for a host buffer of that size. Each part is an offset in it, an address on the GPU, and a size."""


class Device(Protocol):
    """A GPU, as an array library reaches it. Two are equal if they stand for the same GPU."""

    def activate(self) -> AbstractContextManager[object]:
        """Makes it the current GPU, which `empty`, `allocate` and any arithmetic on its arrays need."""

    def address(self, array: Array) -> int: ...

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        """A contiguous array."""

    def allocate(self, size: int) -> tuple[object, int]:
        """What owns that many bytes, and their address. That is a multiple of 16 if the size is."""

    def download(self, array: Array) -> Array: ...

    def queue(self) -> AbstractContextManager[Queue]:
        """On the library's current stream. Inside it the GPU is current, as after `activate`."""

    def retain(self, workspace: object, result: Array) -> None:
        """The launches are being captured: keep `workspace` for as long as `result` lives."""


# Each gives the GPU of a value that is one of its library's arrays, and otherwise None. `cuda` adds CuPy's.
device_finders: list[Callable[[object], Device | None]] = []


def activated(device: Device | None) -> AbstractContextManager[object]:
    return device.activate() if device else nullcontext()


def device_of(value: object) -> Device | None:
    """The GPU of an array or of a sequence of them; None for anything on the host."""
    if isinstance(value, np.ndarray):
        holds_arrays = value.dtype.kind == "O" and value.ndim == 1 and len(value)
        return device_of(value.item(0)) if holds_arrays else None
    if isinstance(value, (list, tuple)):
        return device_of(value[0]) if value else None
    for find in device_finders:
        if device := find(value):
            return device
    return None


def check_device(found: Device | None, name: str, device: Device | None, other: str = "logits") -> None:
    if found != device:
        raise ValueError(f"{name} is on {found or 'the host'}, but {other} is on {device or 'the host'}")


def is_tensor(value: object) -> TypeGuard["Tensor"]:
    """Whether it is PyTorch's, which is never imported for this."""
    return bool((torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor))


def check_unmasked(value: object, name: str) -> None:
    """Refuses a masked array that masks something, or a list that holds one. Converting it would drop the mask."""
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray and np.ma.is_masked(value):
        remedy = _MASK_REMEDIES.get(name.partition("[")[0], "fill the masked entries")
        raise ValueError(f"{name} is a masked array, and its mask can't be used: {remedy}")
    if isinstance(value, (list, tuple)) and not {int, float}.issuperset(map(type, value)):
        for element in value:
            check_unmasked(element, name)


def as_numpy(value: object, name: str, if_uneven: str = "has rows of different sizes") -> Array:
    """`np.asarray`, also for tensors that NumPy can't take as they are. It would drop a mask in silence."""
    if type(value) is np.ndarray:
        return value
    if is_tensor(value):
        lacks_a_numpy_dtype = value.dtype == sys.modules["torch"].bfloat16
        return (value.detach().float() if lacks_a_numpy_dtype else value).numpy(force=True)
    check_unmasked(value, name)
    if isinstance(value, (list, tuple)) and value and (is_tensor(value[0]) or isinstance(value[0], np.ndarray)):
        value = [as_numpy(element, name, if_uneven) for element in value]
    try:
        return np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} {if_uneven}") from None


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works `dtype.name` out anew each time, in as long as a short item's loss takes."""
    return str(dtype.name)


def type_of(value: object) -> str:
    """For a message about something that NumPy could only wrap as one object."""
    return "None" if value is None else f"a {type(value).__name__}"


def to_host(value: object) -> object:
    """`value`, with any arrays that live on a GPU copied from there."""
    device = device_of(value)
    if device is None:
        return value
    if isinstance(value, (list, tuple, np.ndarray)):
        return list(map(to_host, value))
    return device.download(cast(Array, value))
