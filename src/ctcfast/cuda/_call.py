"""Packs the `Call` of call.cu, and gathers all that it needs from the host into one upload."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._batch import Batch, dtype_name
from ._device import Device

# Numbers::Type. A uint64 that isn't also an int64 reads as negative, and is out of range either way.
NUMBER_TYPES = {
    "int64": 0, "uint64": 0, "int32": 1, "int16": 2, "int8": 3, "uint32": 4, "uint16": 5, "uint8": 6, "bool": 6,
    "float64": 7, "float32": 8, "float16": 9, "bfloat16": 10,
}  # fmt: skip


class Settings(NamedTuple):
    items: int = 0
    max_frames: int = 0
    max_length: int = 0
    classes: int = 0
    blank: int = 0
    use_softmax: bool = False
    softmax_in_grad: bool = False
    writes_grad: bool = False
    summed: bool = False
    per_label: bool = False
    zero_infinity: bool = False
    divisor: int = 0
    frame_limit: int = 0
    loss_limit: int = 0
    edge_pitch: int = 0


class Addresses(NamedTuple):
    shifts: int = 0
    denominators: int = 0
    totals: int = 0
    alpha: int = 0
    beta: int = 0
    edges: int = 0
    finished: int = 0
    terms: int = 0
    losses: int = 0
    state: int = 0
    result: int = 0


class Packer:
    """Each method appends one member of the `Call`, so they are called in the order of its members."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.words: list[int] = []
        self.staged: dict[int, NDArray[np.int64]] = {}  # by the word that will point to it
        self.uploaded: Any = None  # has to outlive the launches' queueing

    def matrices(self, batch: Batch, arrays: list[Any] | None) -> None:
        if not arrays:
            self.words += (0,) * 6
        elif batch.layout == "ragged":
            self.words += (0,) * 5
            self._stage(np.array([(self.device.address(a), *a.strides, a.shape[0]) for a in arrays], np.int64))
        else:
            array, frame_axis = arrays[0], int(batch.layout == "batch_first")
            strides = array.strides
            item_stride = 0 if batch.layout == "single" else strides[1 - frame_axis]
            self.words += (self.device.address(array), strides[frame_axis], strides[-1], array.shape[frame_axis])
            self.words += (item_stride, 0)

    def numbers(self, array: Any, by_position: bool = False) -> None:
        """An array on the device, or a contiguous one of 8-byte numbers on the host. Missing leading axes repeat."""
        if array is None:
            self.words += (0,) * 4
            return
        if isinstance(array, np.ndarray):
            self._stage(array.view(np.int64))
        else:
            self.words.append(self.device.address(array))
        strides = (0, 0, *array.strides)
        self.words += strides[-2:] if by_position else (strides[-1], 0)
        self.words.append(NUMBER_TYPES[dtype_name(array.dtype)])

    def starts(self, sizes: NDArray[np.int64] | int) -> None:
        """`sizes` is by item, or the same for all."""
        if isinstance(sizes, int):
            self.words += (0, sizes)
        else:
            self._stage(sizes.cumsum() - sizes)
            self.words.append(0)

    def finish(self, settings: Settings, addresses: Addresses) -> NDArray[np.void]:
        if self.staged:
            self.uploaded = self.device.upload(np.concatenate(list(self.staged.values()), axis=None))
            address = self.device.address(self.uploaded)
            for word, array in self.staged.items():
                self.words[word] = address
                address += array.nbytes
        words = np.array([*self.words, *settings, *addresses], np.int64)
        return words.view((np.void, words.nbytes))

    def _stage(self, array: NDArray[np.int64]) -> None:
        self.staged[len(self.words)] = array
        self.words.append(0)
