"""Targets and lengths in any form, as views for the reader. `integers.py` converts the rare forms."""

import numpy as np

from .arrays import check_device, device_of
from .faults import wrong_count
from .integers import as_int64, read_integers, read_lengths, read_targets

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from ctcfast._arguments.fetch cimport fetch
from ctcfast._arguments.views cimport SIGNED, UNSIGNED, View, holds_plain_integers, view_of

cnp.import_array()

REQUIREMENT = "check_labels=False takes padded (B, L) targets, input_lengths and target_lengths, each as one array"


cdef ArrayView view_lengths(value, str name):
    """Plain integers on the host, or None for None."""
    if value is None:
        return None
    cdef ArrayView view = view_if_plain(value)
    return view if view is not None and view.view.rank <= 1 else cut_down(read_lengths(array_of(value), name))


cdef ArrayView view_targets(value, str name):
    cdef ArrayView view = view_if_plain(value)
    if view is None and type(value) in (list, tuple):
        view = join_rows(value)
    if view is not None and 1 <= view.view.rank <= 2:
        return view
    exact = read_targets(array_of(value), name)
    if type(exact) is not list:
        return cut_down(exact)
    view = join_rows(exact)
    if view is None:
        view = join_rows([as_int64(row) for row in exact])
        view.exact = np.concatenate(exact, dtype=object)
    return view


cdef ArrayView cut_down(exact):
    cdef ArrayView view = view_of(as_int64(exact))
    view.exact = exact
    return view


cdef array_of(value):
    return (<ArrayView> value).array if type(value) is ArrayView else value


cdef ArrayView view_if_plain(value):
    if type(value) is ArrayView:
        return value if holds_plain_integers((<ArrayView> value).view) else None
    array = int64_if_plain(value)
    return None if array is None else view_of(array)


cdef cnp.ndarray int64_if_plain(value):
    """A plain array whose integers all fit, or a flat list or tuple of Python's, as contiguous int64. Else None."""
    cdef int overflow = 0
    if type(value) is cnp.ndarray:
        if cnp.PyArray_ISSIGNED(value) or (cnp.PyArray_ISUNSIGNED(value) and cnp.PyArray_ITEMSIZE(value) < 8):
            return cnp.PyArray_FROM_OTF(value, cnp.NPY_INT64, cnp.NPY_ARRAY_CARRAY_RO)
        return None
    if type(value) is not list and type(value) is not tuple:
        return None
    cdef cnp.ndarray array = new_integers(len(value))
    cdef int64_t* out = <int64_t*> array.data
    for element in value:
        if type(element) is not int:
            return None
        out[0] = PyLong_AsLongLongAndOverflow(element, &overflow)
        if overflow:
            return None
        out += 1
    return array


cdef inline cnp.ndarray new_integers(cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0)


cdef ArrayView join_rows(rows):
    """None unless each is a plain row."""
    cdef list arrays = [int64_if_plain(row) for row in rows]
    cdef cnp.ndarray array, sizes = new_integers(len(arrays))
    cdef Py_ssize_t total = 0
    for item in range(len(arrays)):
        array = arrays[item]
        if array is None or cnp.PyArray_NDIM(array) != 1:
            return None
        (<int64_t*> sizes.data)[item] = cnp.PyArray_SIZE(array)
        total += cnp.PyArray_SIZE(array)
    cdef cnp.ndarray values = new_integers(total)
    cdef char* out = values.data
    for array in arrays:
        memcpy(out, array.data, cnp.PyArray_NBYTES(array))
        out += cnp.PyArray_NBYTES(array)
    cdef ArrayView view = view_of(values)
    view.row_sizes = view_of(sizes)
    return view


cdef tuple fetch_labels(targets, input_lengths, target_lengths, device):
    """For checking them on the host."""
    cdef bint has_rows = type(targets) in (list, tuple) and device_of(targets) is not None
    cdef list values = fetch([input_lengths, target_lengths, *(targets if has_rows else [targets])], device)
    return values[2:] if has_rows else values[2], values[0], values[1]


cdef tuple view_unchecked(targets, input_lengths, target_lengths, Batch batch):
    """Views of labels that stay on the GPU, whose shapes and types are all that the host can check.

    It gives None if all three are on the host, where checking them waits for nothing.
    """
    places = place_of(targets), place_of(input_lengths), place_of(target_lengths)
    if places[0] is None and places[1] is None and places[2] is None:
        return None
    return (
        view_in_place(targets, places[0], "targets", 2, batch),
        view_in_place(input_lengths, places[1], "input_lengths", 1, batch),
        view_in_place(target_lengths, places[2], "target_lengths", 1, batch),
    )


cdef place_of(value):
    return (<ArrayView> value).device if type(value) is ArrayView else device_of(value)


cdef ArrayView view_in_place(value, place, str name, int rank, Batch batch):
    """Of an array on the batch's GPU, or of an int64 copy of one on the host. One item may lack the item axis."""
    if value is None or (place is not None and isinstance(value, (list, tuple, cnp.ndarray))):
        raise ValueError(f"{REQUIREMENT}, but {name} is {'None' if value is None else 'a sequence of arrays'}")
    if place is not None and place is not batch.device:
        check_device(place, name, batch.device)
    cdef ArrayView result = view_of(copy_on_host(value, name) if place is None else value, place)
    cdef const View* view = &result.view
    if view.kind != SIGNED and view.kind != UNSIGNED and view.shape[1] and view.shape[2]:
        raise TypeError(f"{name} must hold integers, got {result.array.dtype}")
    if view.rank == rank:
        if view.shape[3 - rank] != batch.native.items:
            raise wrong_count(name, view.shape[3 - rank], batch)
    elif view.rank != rank - 1 or not (batch.native.is_single or (batch.native.items == 1 and rank == 1)):
        raise ValueError(f"{REQUIREMENT}, but {name} has shape {tuple(result.array.shape)}")
    return result


cdef cnp.ndarray copy_on_host(value, str name):
    plain = int64_if_plain(value)
    return as_int64(read_integers(array_of(value), name)) if plain is None else plain.copy()
