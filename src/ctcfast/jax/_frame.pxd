# What both handlers do with the frame of a call.
from libc.stdint cimport int64_t

from ctcfast._arguments.views cimport View
from ctcfast.jax._abi cimport *


cdef inline bint answered_for_version(CallFrame* frame, int major, int minor) noexcept nogil:
    """Before any real call, XLA asks which layout a handler was built for."""
    cdef Extension* extension = frame.header.extension
    if not extension or extension.kind != METADATA_EXTENSION:
        return False
    extension.metadata.version, extension.metadata.traits = Version(Header(sizeof(Version), NULL), major, minor), 0
    return True


cdef inline void* new_error(const CallFrame* frame, const char* message, int code) noexcept nogil:
    cdef ErrorArguments arguments = ErrorArguments(Header(sizeof(ErrorArguments), NULL), message, code)
    return frame.api.create_error(&arguments)


cdef inline View view_of(
    char* data, int rank, int kind, int bits, int64_t items, int64_t rows, int64_t width
) noexcept nogil:
    """A contiguous array, whose axes in front may have one entry."""
    cdef View view
    view.data, view.rank, view.kind, view.bits = data, rank, kind, bits
    view.shape[0], view.shape[1], view.shape[2] = items, rows, width
    view.strides[2] = bits // 8
    view.strides[1] = width * view.strides[2] if rank > 1 else 0
    view.strides[0] = rows * view.strides[1]
    return view


cdef inline int64_t width_of(const Buffer* buffer) noexcept nogil:
    return buffer.shape[buffer.rank - 1]


cdef inline int64_t count_items(const Buffer* labels) noexcept nogil:
    cdef int64_t axis, items = 1
    for axis in range(labels.rank - 1):
        items *= labels.shape[axis]
    return items
