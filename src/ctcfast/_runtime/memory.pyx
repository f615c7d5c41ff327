"""Memory for results, of which a little is kept from call to call.

The system clears each new page when it is first written, and for a gradient that takes longer than computing it. A
training loop frees one gradient at about the time that it asks for the next, so the freed memory is kept for that.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uintptr_t
from libcpp.vector cimport vector

from ctcfast._runtime.pages cimport advise, kOffer

cnp.import_array()

SMALLEST_KEPT = 256 << 10  # bytes; the C library keeps smaller blocks by itself

cdef enum:
    MOST_BYTES = 1 << 30  # kept in all
    MOST_BLOCKS = 4  # for a step with several losses
    WORTH_OFFERING = 16 << 20
    CACHE_LINE = 64

cdef list kept = []  # the last to be freed comes last


@cython.no_gc
cdef class Lease:
    """The base of an array and of all its views. Its block is kept when the last of them goes."""

    cdef cnp.ndarray block
    cdef bint is_new

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.block.data, len(self.block), False, flags)

    def __dealloc__(self):
        if self.block is not None and kept is not None:
            keep(self.block, self.is_new)


cdef keep(cnp.ndarray block, bint is_new):
    """Writing to offered pages costs as much as a copy unless they are huge ones, so a loop's block isn't offered."""
    if is_new and len(block) >= WORTH_OFFERING:
        advise(block.data, len(block), kOffer)
    kept.append(block)
    while len(kept) > MOST_BLOCKS or kept_bytes() > MOST_BYTES:
        del kept[0]


cdef Lease take(cnp.npy_intp size):
    """A block of at least `size` bytes. A result may live long, so it never holds much more than twice its own size."""
    cdef Lease lease = Lease.__new__(Lease)
    cdef Py_ssize_t index
    for index in reversed(range(len(kept))):
        if size <= len(kept[index]) <= 2 * size:
            lease.block = kept.pop(index)
            return lease
    # Smaller blocks go first, so that they don't add to the peak.
    for index in reversed(range(len(kept))):
        if len(kept[index]) < size:
            del kept[index]
    size = min(size + size // 8, <cnp.npy_intp> MOST_BYTES)  # for a longer batch; unwritten pages cost nothing
    lease.block, lease.is_new = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0), True
    return lease


cpdef size_t kept_bytes():
    cdef size_t total = 0
    for block in kept:
        total += len(block)
    return total


def empty(tuple shape, cnp.dtype dtype):
    """As `np.empty`."""
    cdef vector[cnp.npy_intp] lengths = shape
    cdef double size = dtype.itemsize
    for length in lengths:
        size *= length
    if not SMALLEST_KEPT <= size <= MOST_BYTES - CACHE_LINE:
        return cnp.PyArray_EMPTY(lengths.size(), lengths.data(), dtype.type_num, 0)
    cdef Lease lease = take(<cnp.npy_intp> size + CACHE_LINE)
    return np.ndarray(shape, dtype, lease, -<uintptr_t> lease.block.data % CACHE_LINE)
