"""Copies a few small arrays from a GPU to the host, and waits only once."""

import numpy as np

from .arrays import device_of

from libc.stdint cimport int64_t, intptr_t

from ctcfast._arguments.views cimport BOOL, FLOAT, SIGNED, UNSIGNED, ArrayView, View, view_of

cdef dict dtypes = {
    (kind, 8 * dtype.itemsize): dtype
    for kind, codes in [(SIGNED, "bhiq"), (UNSIGNED, "BHIQ"), (FLOAT, "efd"), (BOOL, "?")]
    for dtype in map(np.dtype, codes)
}
cdef object new_array = np.ndarray

cdef struct Extent:  # of a view's bytes
    int64_t start, size  # the former from its first element


cpdef list fetch(list values, device):
    """Puts a NumPy array in the place of each value that is an array or a view on `device`, and gives the list.

    It leaves any that NumPy can't stand for, or that lies scattered in far more memory than its own.
    """
    cdef list places = [], views = [], parts = []
    cdef ArrayView view
    cdef int64_t size = 0
    for place in range(len(values)):
        view = view_if_on(device, values[place])
        if view is not None and is_worth_fetching(view.view):
            extent = extent_of(view.view)
            places.append(place)
            views.append(view)
            parts.append((size, <intptr_t> view.view.data + extent.start, extent.size))
            size += (extent.size + 15) // 16 * 16
    if parts:
        with device.queue() as queue:
            memory = queue.download(parts, size)
        for at in range(len(parts)):
            values[places[at]] = array_in(memory, (<tuple> parts[at])[0], views[at])
    return values


cdef ArrayView view_if_on(device, value):
    if type(value) is ArrayView:
        return value if (<ArrayView> value).device is device else None
    is_one_array = not isinstance(value, (list, tuple, new_array))
    return view_of(value, device) if is_one_array and device_of(value) == device else None


cdef bint is_worth_fetching(const View& view) except -1:
    cdef int64_t size = view.shape[0] * view.shape[1] * view.shape[2] * (view.bits // 8)
    return view.rank <= 3 and size and extent_of(view).size <= 4 * size + 2**20 and (view.kind, view.bits) in dtypes


cdef Extent extent_of(const View& view) noexcept:
    cdef Extent extent = Extent(0, view.bits // 8)
    cdef int64_t reach
    for axis in range(3):
        reach = (view.shape[axis] - 1) * view.strides[axis]
        extent.start += min(reach, 0)
        extent.size += max(reach, -reach)
    return extent


cdef array_in(memory, int64_t offset, ArrayView source):
    cdef const View* view = &source.view
    strides = tuple([view.strides[axis] for axis in range(3 - view.rank, 3)])
    return new_array(source.shape, dtypes[view.kind, view.bits], memory, offset - extent_of(view[0]).start, strides)
