"""Single passes over items, labels and lengths. In Python or NumPy they would take longer than a short item's loss.

Unless a function says otherwise, an array of integers is contiguous int64, and one of reals contiguous float64.
"""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ctcfast._arguments.rules cimport factor_of, fewest_frames, holds_probabilities, is_label, term_of

cnp.import_array()


cdef inline int64_t* integers(cnp.ndarray array) except? NULL:
    assert cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ITEMSIZE(array) == 8
    return <int64_t*> cnp.PyArray_DATA(array)


cdef inline cnp.ndarray empty(cnp.npy_intp size, int dtype=cnp.NPY_INT64):
    return cnp.PyArray_EMPTY(1, &size, dtype, 0)


cpdef cnp.ndarray filled(Py_ssize_t size, int64_t value):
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


cpdef Py_ssize_t first_outside(cnp.ndarray lengths, cnp.ndarray limits) except -2:
    """The first item whose length is negative or above its limit, or -1."""
    cdef const int64_t* length = integers(lengths)
    cdef const int64_t* limit = integers(limits)
    for item in range(cnp.PyArray_SIZE(lengths)):
        if not 0 <= length[item] <= limit[item]:
            return item
    return -1


def first_above(cnp.ndarray lengths, int64_t limit):
    """The first item whose length is above one limit for all, or -1."""
    cdef const int64_t* length = integers(lengths)
    for item in range(cnp.PyArray_SIZE(lengths)):
        if length[item] > limit:
            return item
    return -1


cdef cnp.ndarray plain_integers(value):
    """A plain array of signed integers, or a flat list or tuple of Python's, as contiguous int64. Otherwise None."""
    cdef int overflow = 0
    if type(value) is cnp.ndarray:
        if not cnp.PyArray_ISSIGNED(value):
            return None
        return cnp.PyArray_FROM_OTF(value, cnp.NPY_INT64, cnp.NPY_ARRAY_CARRAY_RO)
    if type(value) is not list and type(value) is not tuple:
        return None
    array = empty(len(value))
    cdef int64_t* out = integers(array)
    for element in value:
        if type(element) is not int:
            return None
        out[0] = PyLong_AsLongLongAndOverflow(element, &overflow)
        if overflow:
            return None
        out += 1
    return array


def plain_lengths(value, cnp.ndarray limits):
    """A copy of lengths that come in a common form and keep to these limits. Otherwise None."""
    lengths = plain_integers(value)
    if lengths is None or cnp.PyArray_NDIM(lengths) != 1 or cnp.PyArray_SIZE(lengths) != cnp.PyArray_SIZE(limits):
        return None
    return None if first_outside(lengths, limits) >= 0 else cnp.PyArray_NewCopy(lengths, cnp.NPY_CORDER)


cdef tuple join_rows(rows):
    """Rows that are each `plain_integers`, end to end, and their sizes. Otherwise None."""
    cdef list arrays = [plain_integers(row) for row in rows]
    cdef cnp.ndarray array, sizes = empty(len(arrays))
    cdef Py_ssize_t total = 0
    for item in range(len(arrays)):
        array = arrays[item]
        if array is None or cnp.PyArray_NDIM(array) != 1:
            return None
        integers(sizes)[item] = cnp.PyArray_SIZE(array)
        total += cnp.PyArray_SIZE(array)
    values = empty(total)
    cdef int64_t* out = integers(values)
    for array in arrays:
        memcpy(out, array.data, cnp.PyArray_NBYTES(array))
        out += cnp.PyArray_SIZE(array)
    return values, sizes


cdef tuple plain_rows(targets, target_lengths, Py_ssize_t items):
    """The rows of targets that come in a common form, end to end, and their sizes. Otherwise None."""
    values = plain_integers(targets)
    if values is None:
        return join_rows(targets) if type(targets) in (list, tuple) and len(targets) == items else None
    cdef Py_ssize_t rank = cnp.PyArray_NDIM(values), left = cnp.PyArray_SIZE(values)
    if rank == 2 and cnp.PyArray_DIM(values, 0) == items:
        return values, filled(items, cnp.PyArray_DIM(values, 1))
    if rank != 1:
        return None
    if target_lengths is None:
        return (values, filled(1, left)) if items == 1 else None
    sizes = plain_lengths(target_lengths, filled(items, left))
    if sizes is None:
        return None
    for item in range(items):
        left -= integers(sizes)[item]
    return None if left else (values, sizes)


def pack_plain(targets, target_lengths, Py_ssize_t items, int64_t last_class, int64_t blank):
    """The first three results of `pack`, for good targets in a common form. None leaves them to the general reader."""
    rows = plain_rows(targets, target_lengths, items) if items else None
    if rows is None:
        return None
    values, sizes = rows
    lengths = None
    if target_lengths is not None:
        lengths = plain_lengths(target_lengths, sizes)
        if lengths is None:
            return None
    packed = pack(values, sizes, lengths, last_class, blank)
    return packed[:3] if packed[3] is None else None


cpdef tuple pack(cnp.ndarray values, cnp.ndarray sizes, cnp.ndarray given_lengths, int64_t last_class, int64_t blank):
    """The counted labels end to end as int32, each item's length and fewest frames, and the first bad (item, position).

    `values` holds rows of these sizes, end to end, and `given_lengths` keep within them. Without those, all but
    trailing negative values count.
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
        for position in range(length[item]):
            if not is_label(row[position], last_class, blank):
                return packed, lengths, min_frames, (item, position)
            out[position] = <int32_t> row[position]
        needed[item] = fewest_frames(out, length[item])
        row += size[item]
        out += length[item]
    return packed, lengths, min_frames, None


cdef inline double* reals(cnp.ndarray array) except? NULL:
    assert cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT64
    return <double*> cnp.PyArray_DATA(array)


def divide(cnp.ndarray weights, cnp.ndarray lengths, bint per_label, double denominator):
    """Each item's weight, or 1, over its length (at least 1) if `per_label`, and over `denominator`."""
    result = empty(cnp.PyArray_SIZE(lengths), cnp.NPY_FLOAT64)
    cdef double* out = reals(result)
    cdef const double* weight = <double*> NULL if weights is None else reals(weights)
    cdef const int64_t* length = integers(lengths)
    for item in range(cnp.PyArray_SIZE(lengths)):
        out[item] = factor_of(weight[item] if weight else 1.0, length[item], per_label, denominator)
    return result


def weigh(cnp.ndarray losses, cnp.ndarray factors, bint zero_infinity):
    """Each loss times its factor, if there are any, and the sum of those."""
    result = empty(cnp.PyArray_SIZE(losses), cnp.NPY_FLOAT64)
    cdef double* out = reals(result)
    cdef const double* loss = reals(losses)
    cdef const double* factor = <double*> NULL if factors is None else reals(factors)
    cdef double total = 0
    for item in range(cnp.PyArray_SIZE(losses)):
        out[item] = term_of(loss[item], factor[item] if factor else 1.0, zero_infinity)
        total += out[item]
    return result, total


def starts_with_probabilities(cnp.ndarray logits, cnp.ndarray frames, int dtype):
    """Whether the first item's first frame counts and looks like them. `dtype` is a place in FLOAT_TYPES."""
    cdef int last_axis = cnp.PyArray_NDIM(logits) - 1
    cdef Py_ssize_t classes = cnp.PyArray_DIM(logits, last_axis), stride = cnp.PyArray_STRIDE(logits, last_axis)
    return integers(frames)[0] > 0 and holds_probabilities(logits.data, classes, stride, dtype)
