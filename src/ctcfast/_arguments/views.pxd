cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t, uintptr_t
from libcpp.vector cimport vector


cdef enum Kind:  # of an array's elements, numbered as in DLPack
    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2
    OTHER = 3
    BFLOAT = 4
    BOOL = 6

cdef struct View:
    # An array as one of three axes, of which those in front that it lacks have one entry. Strides are in bytes.
    char* data
    int rank, kind, bits
    int64_t[3] shape, strides

cdef struct Logits:
    # One (items, frames, classes) view, or if they are ragged, a (frames, classes) view for each item.
    const View* views
    int64_t items, classes
    bint is_ragged, is_single

cdef struct DLTensor:  # how DLPack describes an array
    char* data
    int32_t device_type, device_index, rank
    uint8_t kind, bits
    uint16_t lanes
    const int64_t* shape
    const int64_t* strides  # in elements
    uint64_t offset  # in bytes


cdef class ArrayView:
    cdef View view
    cdef readonly object array  # which owns the memory
    cdef readonly object device
    # Only labels and lengths have these, and only in some forms.
    cdef ArrayView row_sizes  # of rows that lie end to end
    cdef object exact  # what they were before they were cut down to int64, for a message to quote

@cython.final
cdef class Batch:
    cdef Logits native
    cdef View only
    cdef vector[View] views  # in its place, if they are ragged
    cdef cnp.ndarray counted  # None until `frames` is set or asked for
    cdef readonly list arrays
    cdef readonly object layout, device
    cdef readonly str dtype

    cdef describe(self, list arrays, layout, device)
    cpdef int read_blank(self, blank) except -1
    cdef warn_if_first_frame_sums_to_one(self, const int64_t* frames)

cpdef ArrayView view_of(array, device=*)
cdef ArrayView view_of_dlpack(const DLTensor* given, array, device)
cpdef Batch batch_of(array, bint batch_first, device=*)


cdef inline View item_of(const Logits& logits, int64_t item) noexcept nogil:
    """Its frames and classes are the last two axes."""
    if logits.is_ragged:
        return logits.views[item]
    cdef View view = logits.views[0]
    view.data += item * view.strides[0]
    return view


cdef inline int float_type_of(const View& view) noexcept nogil:
    """Its place in FLOAT_TYPES."""
    return 1 if view.kind == BFLOAT else 0 if view.bits == 16 else 2 if view.bits == 32 else 3


cdef inline bint holds_plain_integers(const View& view) noexcept nogil:
    return view.kind == SIGNED and view.bits >= 32


cdef inline int64_t integer_at(const View& view, int64_t row, int64_t column) noexcept nogil:
    """Of plain integers."""
    cdef const char* address = view.data + row * view.strides[1] + column * view.strides[2]
    return (<const int64_t*> address)[0] if view.bits == 64 else (<const int32_t*> address)[0]
