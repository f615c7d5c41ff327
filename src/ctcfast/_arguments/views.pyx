"""Where an array's elements lie, whichever library it comes from. The reader and the back ends see only such views."""

import numpy as np

from .arrays import BATCH_FIRST, FLOAT_TYPES, MAX_CLASSES, RAGGED, SINGLE, TIME_MAJOR, dtype_name
from .integers import read_blank
from .warn import warn

cimport cython
from libc.math cimport ldexp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cnp.import_array()

cdef tuple float_types = FLOAT_TYPES
cdef object time_major = TIME_MAJOR, ragged = RAGGED, single = SINGLE
cdef int64_t most_classes = MAX_CLASSES


@cython.no_gc
@cython.freelist(8)
cdef class ArrayView:
    """An array of at most three axes, on the host or on a GPU. Of one that has more, it knows only the rank."""

    @property
    def shape(self):
        return tuple([self.view.shape[axis] for axis in range(3 - self.view.rank, 3)])

    @property
    def __array_interface__(self):
        """For NumPy to compare addresses. The elements may not be read."""
        strides = tuple([self.view.strides[axis] for axis in range(3 - self.view.rank, 3)])
        data = <uintptr_t> self.view.data, True
        return dict(version=3, data=data, shape=self.shape, strides=strides, typestr=f"|V{self.view.bits // 8}")

    def __getitem__(self, slice rows):
        """Consecutive entries of the first axis."""
        cdef int axis = 3 - self.view.rank
        cdef int64_t start, stop
        start, stop, _ = rows.indices(self.view.shape[axis])
        cdef ArrayView part = new_view(self.array, self.device)
        part.view = self.view
        part.view.data += start * self.view.strides[axis]
        part.view.shape[axis] = stop - start
        return part


cdef ArrayView new_view(array, device):
    cdef ArrayView result = ArrayView.__new__(ArrayView)
    result.array, result.device = array, device
    result.view.shape[0] = result.view.shape[1] = result.view.shape[2] = 1
    return result


cpdef ArrayView view_of(array, device=None):
    """Of a NumPy array, or of one on `device` that has NumPy's attributes. A view is its own."""
    if type(array) is ArrayView:
        return array
    cdef ArrayView result = new_view(array, device)
    cdef View* view = &result.view
    cdef tuple shape, strides
    cdef int axis
    if device is None:
        view.data, view.rank = (<cnp.ndarray?> array).data, cnp.PyArray_NDIM(array)
        for axis in range(view.rank if view.rank <= 3 else 0):
            set_axis(view, axis, cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis))
    else:
        shape, strides = array.shape, array.strides
        view.data, view.rank = <char*> <uintptr_t> device.address(array), len(shape)
        for axis in range(view.rank if view.rank <= 3 else 0):
            set_axis(view, axis, shape[axis], strides[axis])
    cdef cnp.dtype dtype = (<cnp.ndarray> array).descr if device is None else array.dtype
    view.kind, view.bits = kind_of(dtype), 8 * dtype.itemsize
    return result


cdef ArrayView view_of_dlpack(const DLTensor* given, array, device):
    """Of the array that is described. None if it is said to be on the host, and isn't."""
    if device is None and given.device_type != 1:
        return None
    cdef ArrayView result = new_view(array, device)
    cdef View* view = &result.view
    view.data, view.rank, view.kind, view.bits = given.data + given.offset, given.rank, given.kind, given.bits
    for axis in range(view.rank if view.rank <= 3 else 0):
        set_axis(view, axis, given.shape[axis], given.strides[axis] * (given.bits // 8))
    if not given.data and view.shape[0] and view.shape[1] and view.shape[2]:
        raise ValueError(f"a {type(array).__name__} of shape {tuple(array.shape)} has no memory that holds its values")
    return result


cdef inline void set_axis(View* view, int axis, int64_t size, int64_t stride) noexcept:
    view.shape[3 - view.rank + axis] = size
    view.strides[3 - view.rank + axis] = stride


cdef int kind_of(cnp.dtype dtype) except -1:
    if dtype.kind == b"i":
        return SIGNED
    if dtype.kind == b"u":
        return UNSIGNED
    if dtype.kind == b"b":
        return BOOL
    if dtype.type_num in (cnp.NPY_FLOAT16, cnp.NPY_FLOAT32, cnp.NPY_FLOAT64):
        return FLOAT
    return BFLOAT if dtype_name(dtype) == "bfloat16" else OTHER


cpdef Batch batch_of(array, bint batch_first, device=None):
    """Of logits in one array."""
    cdef ArrayView given = view_of(array, device)
    if not 2 <= given.view.rank <= 3:
        raise ValueError(f"logits must be (T, B, V), (B, T, V) or one (T, V) item, got shape {tuple(array.shape)}")
    cdef Batch batch = Batch.__new__(Batch)
    layout = single if given.view.rank == 2 else BATCH_FIRST if batch_first else time_major
    batch.describe([given], layout, given.device)
    batch.arrays[0] = array
    return batch


@cython.final
@cython.no_gc
cdef class Batch:
    """Logits, or their gradient. `arrays` has one for each item if they are ragged, and else one for all.

    They hold floats, and have the rank of the layout. Ragged ones agree in their dtype and their classes.
    """

    def __init__(self, list arrays, layout, device=None, cnp.ndarray frames=None):
        self.counted = frames
        self.describe(arrays, layout, device)

    cdef describe(self, list arrays, layout, device):
        self.arrays, self.layout, self.device = arrays, layout, device
        cdef Logits* native = &self.native
        native.is_ragged, native.is_single = layout is ragged, layout is single
        if not arrays:  # no class can be out of range
            self.dtype, native.classes = "float32", most_classes
            return
        cdef View* first = &self.only
        if native.is_ragged:
            for array in arrays:
                self.views.push_back(view_of(array, device).view)
            first = self.views.data()
        else:
            self.only = view_of(arrays[0], device).view
        if layout is time_major:
            first.shape[0], first.shape[1] = first.shape[1], first.shape[0]
            first.strides[0], first.strides[1] = first.strides[1], first.strides[0]
        native.views, native.classes = first, first.shape[2]
        native.items = len(arrays) if native.is_ragged else first.shape[0]
        self.dtype = float_types[float_type_of(first[0])]
        if not 0 < native.classes <= most_classes:
            raise ValueError(f"logits has {native.classes} classes, but needs from 1 to {MAX_CLASSES}")

    @property
    def size(self):
        return self.native.items

    @property
    def classes(self):
        return self.native.classes

    @property
    def loss_dtype(self):
        return np.float64 if self.dtype == "float64" else np.float32

    @property
    def frames(self):
        """Those that count in each item, for a call that has no targets. By default, all do."""
        cdef int64_t item
        if self.counted is None:
            self.counted = np.empty(self.native.items, np.int64)
            for item in range(self.native.items):
                (<int64_t*> self.counted.data)[item] = item_of(self.native, item).shape[1]
        return self.counted

    def with_frames(self, frames):
        return Batch(self.arrays, self.layout, self.device, frames)

    def with_arrays(self, arrays, device):
        """They have the shapes of its own."""
        return Batch(arrays, self.layout, device, self.counted)

    def in_given_form(self):
        return self.arrays if self.native.is_ragged else self.arrays[0]

    cpdef int read_blank(self, blank) except -1:
        if type(blank) is int and 0 <= blank < self.native.classes:
            return blank
        return read_blank(blank, self.native.classes)

    def warn_of_probabilities(self):
        cdef cnp.ndarray frames = np.ascontiguousarray(self.frames, np.int64)
        self.warn_if_first_frame_sums_to_one(<int64_t*> frames.data)

    cdef warn_if_first_frame_sums_to_one(self, const int64_t* frames):
        """Within the rounding of bfloat16. Looking at one on a GPU would wait for it."""
        cdef int64_t item = 0
        while item < self.native.items and not frames[item]:
            item += 1
        if item == self.native.items or self.device is not None or self.native.classes == 1:
            return
        cdef View first = item_of(self.native, item)
        cdef double score, total = 0, tolerance = 5e-3
        cdef int64_t index
        for index in range(self.native.classes):
            score = score_at(first.data + index * first.strides[2], first)
            total += score
            if not (score >= 0 and total <= 1 + tolerance):
                return
        if total >= 1 - tolerance:
            warn(
                "the first frame of logits is non-negative and sums to 1, as probabilities do, "
                "but it is read as log-scores: take the log first"
            )


cdef double score_at(const char* address, const View& view) noexcept:
    """From the bits of any type of float. One that isn't finite comes as a large number."""
    cdef uint64_t bits = 0, one = 1
    memcpy(&bits, address, view.bits // 8)
    cdef int digits = 7 if view.kind == BFLOAT else 10 if view.bits == 16 else 23 if view.bits == 32 else 52
    cdef int bias = (1 << (view.bits - digits - 2)) - 1, exponent = (bits >> digits) & (2 * bias + 1)
    cdef uint64_t mantissa = (bits & ((one << digits) - 1)) | (one << digits if exponent else 0)
    cdef double size = ldexp(mantissa, max(exponent, 1) - bias - digits)
    return -size if bits >> (view.bits - 1) else size


def alike(list items):
    """Whether all are plain NumPy arrays that differ from the first in their length at most. There is a first."""
    if type(items[0]) is not cnp.ndarray:
        return False
    cdef cnp.ndarray first = items[0]
    cdef int rank = cnp.PyArray_NDIM(first)
    for item in items:
        if (type(item) is not cnp.ndarray or cnp.PyArray_NDIM(item) != rank
                or not cnp.PyArray_EquivArrTypes(item, first)):
            return False
        for axis in range(1, rank):
            if cnp.PyArray_DIM(item, axis) != cnp.PyArray_DIM(first, axis):
                return False
    return True
