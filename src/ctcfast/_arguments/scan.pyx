"""Single passes over items, labels and lengths. In Python or NumPy they would take longer than a short item's loss.

Every array of integers here is contiguous int64, and the caller has checked that each item lies inside `values`.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

cnp.import_array()


cdef inline int64_t* integers(cnp.ndarray array) except? NULL:
    assert cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ITEMSIZE(array) == 8
    return <int64_t*> cnp.PyArray_DATA(array)


cdef inline cnp.ndarray empty(cnp.npy_intp size, int dtype=cnp.NPY_INT64):
    return cnp.PyArray_EMPTY(1, &size, dtype, 0)


def filled(Py_ssize_t size, int64_t value):
    """`size` copies of `value`."""
    result = empty(size)
    cdef int64_t* out = integers(result)
    for item in range(size):
        out[item] = value
    return result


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


def first_outside(cnp.ndarray lengths, cnp.ndarray limits):
    """The first item whose length is negative or above its limit, or -1."""
    cdef const int64_t* length = integers(lengths)
    cdef const int64_t* limit = integers(limits)
    for item in range(cnp.PyArray_SIZE(lengths)):
        if not 0 <= length[item] <= limit[item]:
            return item
    return -1


def pack(cnp.ndarray values, cnp.ndarray sizes, cnp.ndarray given_lengths, int64_t last_class, int64_t blank):
    """The counted labels end to end as int32, each item's length and fewest frames, and the first bad (item, position).

    `values` holds rows of these sizes, end to end. Without `given_lengths`, all but trailing negative values count.
    """
    lengths = sizes.copy() if given_lengths is None else given_lengths
    cdef Py_ssize_t items = cnp.PyArray_SIZE(sizes), total = 0
    cdef const int64_t* row = integers(values)
    cdef const int64_t* size = integers(sizes)
    cdef int64_t* length = integers(lengths)
    cdef int64_t position, start = 0
    for item in range(items):
        while given_lengths is None and length[item] and row[start + length[item] - 1] < 0:
            length[item] -= 1
        start += size[item]
        total += length[item]
    packed, min_frames = empty(total, cnp.NPY_INT32), empty(items)
    cdef int32_t* out = <int32_t*> cnp.PyArray_DATA(packed)
    cdef int64_t* needed = integers(min_frames)
    for item in range(items):
        needed[item] = length[item]
        for position in range(length[item]):
            if not 0 <= row[position] <= last_class or row[position] == blank:
                return packed, lengths, min_frames, (item, position)
            out[position] = <int32_t> row[position]
            needed[item] += position > 0 and row[position] == row[position - 1]
        row += size[item]
        out += length[item]
    return packed, lengths, min_frames, None
