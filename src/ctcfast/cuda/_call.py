"""The `Call` of call.cu, filled in by name. All that it needs from the host goes up in one upload."""

from ctypes import Structure, c_int64

import numpy as np
from numpy.typing import DTypeLike

from .._arguments.arrays import Array, Device, Integers
from .._arguments.batch import Layout, dtype_name


def _members(names: str, dtype: DTypeLike = np.int64) -> list[tuple[str, DTypeLike]]:
    return [(name, dtype) for name in names.split()]


# The structs of the CUDA source. The tests compare every member with its `offsetof`.
MATRIX = np.dtype(_members("data frame_stride class_stride frames"))
MATRICES = np.dtype(_members("first", MATRIX) + _members("item_stride ragged"))
NUMBERS = np.dtype(_members("data item_stride position_stride type"))
STARTS = np.dtype(_members("listed size"))
CALL = np.dtype(
    _members("logits grad", MATRICES)
    + _members("targets input_lengths target_lengths weights", NUMBERS)
    + _members("label_starts table_starts state_starts", STARTS)
    + _members("items max_frames max_length classes blank use_softmax softmax_in_grad writes_grad")
    + _members("summed per_label zero_infinity divisor frame_limit loss_limit edge_pitch")
    + _members("shifts denominators totals alpha beta edges finished terms losses state result")
)

# Numbers::Type. A uint64 that isn't also an int64 reads as negative, and is out of range either way.
NUMBER_TYPES = {
    "int64": 0, "uint64": 0, "int32": 1, "int16": 2, "int8": 3, "uint32": 4, "uint16": 5, "uint8": 6, "bool": 6,
    "float64": 7, "float32": 8, "float16": 9, "bfloat16": 10,
}  # fmt: skip


def _structure(struct: np.dtype[np.void]) -> type[Structure]:
    """The same in ctypes, whose members are set several times as fast as a record's. They start as 0, or null."""
    fields = [(name, _structure(struct[name]) if struct[name].names else c_int64) for name in struct.names or ()]
    return type("Struct", (Structure,), {"_fields_": fields, "__slots__": ()})


class Packer:
    """Each of its first three methods fills in a member of `call`."""

    Call = _structure(CALL)

    def __init__(self, device: Device) -> None:
        self.device, self.call = device, self.Call()
        self.staged: list[tuple[Structure, str, Array]] = []  # each with the pointer that will lead to it
        self.uploaded: Array | None = None  # has to outlive the launches' queueing

    def matrices(self, member: Structure, arrays: list[Array], layout: Layout) -> None:
        if layout.ragged:
            matrices = [(self.device.address(array), *array.strides, array.shape[0]) for array in arrays]
            self.staged.append((member, "ragged", np.array(matrices, MATRIX).view(np.int64)))
            return
        array, first = arrays[0], member.first
        first.data, first.frames = self.device.address(array), array.shape[layout.frame_axis]
        first.frame_stride, first.class_stride = array.strides[layout.frame_axis], array.strides[-1]
        member.item_stride = 0 if layout.item_axis is None else array.strides[layout.item_axis]

    def numbers(self, member: Structure, array: Array, by_position: bool = False) -> None:
        """An array on the device, or a contiguous one of 8-byte numbers on the host. Missing leading axes repeat."""
        if isinstance(array, np.ndarray):
            self.staged.append((member, "data", array.view(np.int64)))
        else:
            member.data = self.device.address(array)
        strides = (0, 0, *array.strides)
        member.item_stride, member.position_stride = strides[-2:] if by_position else (strides[-1], 0)
        member.type = NUMBER_TYPES[dtype_name(array.dtype)]

    def starts(self, member: Structure, sizes: Integers) -> None:
        self.staged.append((member, "listed", sizes.cumsum() - sizes))

    def finish(self) -> Array:
        if self.staged:
            self.uploaded = self.device.upload(np.concatenate([array for _, _, array in self.staged], axis=None))
            address = self.device.address(self.uploaded)
            for member, pointer, array in self.staged:
                setattr(member, pointer, address)
                address += array.nbytes
        return np.frombuffer(memoryview(self.call), (np.void, CALL.itemsize))  # CuPy would walk CALL on every launch
