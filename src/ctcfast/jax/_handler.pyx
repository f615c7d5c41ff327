"""What XLA calls on the CPU. It hands XLA's buffers to the batch runner, and takes the GIL only to explain an error.

The arguments are int32 labels, the two float32 masks, and float32 or float64 logits. All axes in front of an item's are
its batch. The int64 attributes are `blank`, `classes` and `threads`. The results are the losses and, if it is wanted,
the gradient. Without logits it only checks the rest, and gives an int32 0.
"""

import numpy as np

from .. import _cpu
from .._arguments.batch import MAX_CLASSES, MAX_FRAMES

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

cimport ctcfast.simd.kernels as simd
from ctcfast._arguments.rules cimport fewest_frames, is_label
from ctcfast._cpu cimport LOSS, Output, Work, job_for, run_batch
from ctcfast.jax._abi cimport *
from ctcfast.simd.kernels cimport Gradient, Item, Job, Matrix

cdef extern from *:
    """
    #ifndef _WIN32
    #include <sys/mman.h>
    #endif

    // XLA maps a large result anew for each step. Faulting it in by small pages takes five times as long as the loss.
    static void prefer_huge_pages(char* start, size_t size) {
    #ifdef MADV_HUGEPAGE
      const size_t huge = 2 << 20, skipped = -(uintptr_t) start % huge;
      if (size >= skipped + huge) madvise(start + skipped, (size - skipped) / huge * huge, MADV_HUGEPAGE);
    #endif
    }
    """
    void prefer_huge_pages(char* start, size_t size) nogil

cdef int64_t most_classes = MAX_CLASSES, most_frames = MAX_FRAMES, larger_than_cache = _cpu.LARGER_THAN_CACHE

cdef Job settings = job_for(0, True)
cdef object general_reader = None

cdef struct Arrays:
    int64_t items, frames, classes, width, blank, threads
    bint only_checks, is_double
    char* logits
    const int32_t* labels
    const float* frame_mask
    const float* label_mask
    char* losses
    char* grad  # or NULL


def capsule(reader):
    """The handler. `reader` takes the blank and the arguments as NumPy arrays, and raises what is wrong with them."""
    global general_reader
    general_reader = reader
    return PyCapsule_New(<void*> handle, NULL, NULL)


cdef Arrays read_frame(const CallFrame* frame) noexcept nogil:
    cdef Buffer** given = frame.arguments.buffers
    cdef Buffer** results = frame.results.buffers
    cdef Scalar** attributes = frame.attributes.values  # in the order of their names
    cdef int64_t axis, batch_axes = given[0].rank - 1
    cdef Arrays arrays
    arrays.items = 1
    for axis in range(batch_axes):
        arrays.items *= given[0].shape[axis]
    arrays.width, arrays.frames = given[0].shape[batch_axes], given[1].shape[batch_axes]
    arrays.blank, arrays.classes = (<int64_t*> attributes[0].value)[0], (<int64_t*> attributes[1].value)[0]
    arrays.threads = (<int64_t*> attributes[2].value)[0]
    arrays.labels = <int32_t*> given[0].data
    arrays.frame_mask, arrays.label_mask = <float*> given[1].data, <float*> given[2].data
    arrays.only_checks = frame.arguments.size == 3
    arrays.logits = <char*> NULL if arrays.only_checks else given[3].data
    arrays.is_double = not arrays.only_checks and given[3].dtype == FLOAT64
    arrays.losses = results[0].data
    arrays.grad = results[1].data if frame.results.size > 1 else <char*> NULL
    return arrays


cdef int64_t unpadded(const float* mask, int64_t size) noexcept nogil:
    """The number of 0s in a mask of 0s and then 1s, or -1 for any other."""
    cdef int64_t at, length = 0
    while length < size and mask[length] == 0:
        length += 1
    for at in range(length, size):
        if mask[at] != 1:
            return -1
    return length


cdef Matrix item_of(const Arrays* arrays, char* data, int64_t index) noexcept nogil:
    cdef int64_t size = 8 if arrays.is_double else 4
    cdef int64_t row = size * arrays.classes
    cdef simd.Dtype dtype = simd.kFloat64 if arrays.is_double else simd.kFloat32
    return Matrix(data + index * arrays.frames * row, row, size, arrays.frames, dtype)


cdef bint read_item(const Arrays* arrays, int64_t index, Item* item) noexcept nogil:
    """Whether it is valid."""
    cdef int64_t at
    item.frames = unpadded(arrays.frame_mask + index * arrays.frames, arrays.frames)
    item.length = unpadded(arrays.label_mask + index * arrays.width, arrays.width)
    item.labels = arrays.labels + index * arrays.width
    for at in range(item.length):
        if not is_label(item.labels[at], arrays.classes - 1, arrays.blank):
            return False
    item.min_frames = fewest_frames(item.labels, item.length)
    return 0 <= item.frames <= most_frames and item.length >= 0


cdef int compute(const Arrays* arrays, Item* items, Output* outputs, double* losses) noexcept nogil:
    """Gives XLA's code for what went wrong, or 0."""
    cdef int64_t index
    if not 0 <= arrays.blank < arrays.classes <= most_classes:
        return INVALID_ARGUMENT
    for index in range(arrays.items):
        if not read_item(arrays, index, &items[index]):
            return INVALID_ARGUMENT
    if arrays.only_checks:
        (<int32_t*> arrays.losses)[0] = 0
        return 0

    for index in range(arrays.items):
        items[index].logits = item_of(arrays, arrays.logits, index)
        if arrays.grad:
            outputs[index].gradient = Gradient(item_of(arrays, arrays.grad, index), 1)
    cdef Work work = Work(LOSS, settings, arrays.items, items, outputs, losses, arrays.threads, False, -1)
    work.job.classes, work.job.blank = arrays.classes, arrays.blank
    cdef int64_t size = item_of(arrays, arrays.logits, arrays.items).data - arrays.logits
    if arrays.grad and size > larger_than_cache:
        work.job.bypass_cache = True
        prefer_huge_pages(arrays.grad, size)
    run_batch(&work)
    for index in range(arrays.items):
        if arrays.is_double:
            (<double*> arrays.losses)[index] = losses[index]
        else:
            (<float*> arrays.losses)[index] = <float> losses[index]
    return RESOURCE_EXHAUSTED if work.failed_item >= 0 else 0


cdef object view(const void* data, int64_t items, int64_t size, dtype):
    return np.frombuffer((<const char*> data)[: 4 * items * size], dtype).reshape(items, size)


cdef void* explain(const CallFrame* frame, const Arrays* arrays, int code) noexcept with gil:
    cdef bytes message = b"no memory for the workspace of the CTC loss"
    if code == INVALID_ARGUMENT:
        try:
            general_reader(
                arrays.blank,
                np.broadcast_to(np.float32(0), (arrays.items, arrays.frames, arrays.classes)),
                view(arrays.labels, arrays.items, arrays.width, np.int32),
                view(arrays.frame_mask, arrays.items, arrays.frames, np.float32),
                view(arrays.label_mask, arrays.items, arrays.width, np.float32),
            )
        except BaseException as error:
            message = (str(error) or repr(error)).encode()
    cdef ErrorArguments arguments = ErrorArguments(Header(sizeof(ErrorArguments), NULL), message, code)
    return frame.api.create_error(&arguments)


cdef void* handle(CallFrame* frame) noexcept nogil:
    """Gives an error, or NULL."""
    cdef Extension* extension = frame.header.extension
    if extension and extension.kind == METADATA_EXTENSION:  # XLA asks which layout this was built for
        extension.metadata.version = Version(Header(sizeof(Version), NULL), MAJOR_VERSION, MINOR_VERSION)
        extension.metadata.traits = 0
        return NULL
    cdef Arrays arrays = read_frame(frame)
    cdef Item* items = <Item*> calloc(arrays.items + 1, sizeof(Item))
    cdef Output* outputs = <Output*> calloc(arrays.items + 1, sizeof(Output))
    cdef double* losses = <double*> calloc(arrays.items + 1, sizeof(double))
    cdef int code = compute(&arrays, items, outputs, losses) if items and outputs and losses else RESOURCE_EXHAUSTED
    free(items)
    free(outputs)
    free(losses)
    return explain(frame, &arrays, code) if code else NULL
