cimport ctcfast._arguments.reader as reader
from ctcfast._arguments.views cimport Batch


cdef class Problem:
    cdef reader.Problem native
    cdef readonly object options  # as they were given
    cdef readonly tuple unchecked  # None, or views of the targets and both lengths; `native` then has none of them
    cdef readonly object num_threads

    # With the items and classes, these are what the logits have to keep to.
    cdef readonly object layout, device
    cdef readonly str dtype
    cdef readonly Py_ssize_t max_frames  # unless they are ragged

    cdef bint fits(self, Batch batch) noexcept

cpdef Problem read_problem(Batch batch, targets, input_lengths, target_lengths, options, num_threads=*)
cpdef Problem read_rows(rows, Py_ssize_t classes, int blank, str name)
