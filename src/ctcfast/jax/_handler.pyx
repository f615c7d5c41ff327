"""What XLA calls on the CPU. It gives the reader and the batch runner views of XLA's buffers.

The arguments are int32 labels, the two float32 masks, and float32 or float64 logits. All axes in front of an item's are
its batch. The one attribute holds the bytes of a `Request`. The results are the losses and, if it is wanted, the
gradient. Without logits it only checks the rest, and gives an int32 0. It takes the GIL only to explain an error.
"""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset, strcmp
from libcpp.vector cimport vector

cimport ctcfast._arguments.reader as reader
from ctcfast._arguments.options cimport Options
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.reduction cimport reduce
from ctcfast._arguments.views cimport FLOAT, SIGNED, Logits, View
from ctcfast._cpu cimport LOSS, Work, run_batch, set_grads, set_labels, set_logits, start_work
from ctcfast._runtime.pages cimport advise, kPreferHuge
from ctcfast.jax._abi cimport *

cdef struct Request:
    Options options
    int64_t classes, threads

cdef Work empty_work
start_work(&empty_work)
cdef object check_in_python = None
cdef Version version


def capsule(check, int major=MAJOR_VERSION, int minor=MINOR_VERSION):
    """The handler. `check` takes the blank and the arguments as NumPy arrays, and raises what is wrong with them."""
    global check_in_python, version
    check_in_python, version = check, Version(Header(sizeof(Version), NULL), major, minor)
    return PyCapsule_New(<void*> handle, NULL, NULL)


def request(Problem like, int threads):
    """The attribute, for a call with the options and classes of this problem."""
    cdef Request made
    memset(&made, 0, sizeof(Request))
    memcpy(&made.options, &like.native.options, sizeof(Options))
    made.classes, made.threads = like.native.classes, threads
    return np.frombuffer((<char*> &made)[: sizeof(Request)], np.uint8)


cdef View view_of(char* data, int rank, int kind, int bits, int64_t items, int64_t rows, int64_t width) noexcept nogil:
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


cdef int64_t count_items(const Buffer* labels) noexcept nogil:
    cdef int64_t axis, items = 1
    for axis in range(labels.rank - 1):
        items *= labels.shape[axis]
    return items


cdef View lengths_of(const Buffer* masks, vector[int64_t]& lengths) noexcept nogil:
    """Fills in the number of 0s in each mask of 0s and then 1s, and -1 for any other mask."""
    cdef int64_t at, length, size = width_of(masks)
    cdef const float* mask = <float*> masks.data
    for item in range(lengths.size()):
        length = 0
        while length < size and mask[length] == 0:
            length += 1
        lengths[item] = length
        for at in range(length, size):
            if mask[at] != 1:
                lengths[item] = -1
        mask += size
    return view_of(<char*> lengths.data(), 1, SIGNED, 64, 1, 1, lengths.size())


cdef int compute(const CallFrame* frame, const Request& request) noexcept nogil:
    """Gives XLA's code for what went wrong, or 0."""
    cdef Buffer** given = frame.arguments.buffers
    cdef Buffer** results = frame.results.buffers
    cdef int64_t items = count_items(given[0])
    cdef vector[int64_t] frames, lengths
    if not (reader.resized(frames, items) and reader.resized(lengths, items)):
        return RESOURCE_EXHAUSTED
    cdef View targets = view_of(given[0].data, 2, SIGNED, 32, 1, items, width_of(given[0]))
    cdef View input_lengths = lengths_of(given[1], frames), target_lengths = lengths_of(given[2], lengths)

    cdef bint only_checks = frame.arguments.size == 3
    cdef int bits = 64 if not only_checks and given[3].dtype == FLOAT64 else 32
    cdef char* data = <char*> NULL if only_checks else given[3].data
    cdef View scores = view_of(data, 3, FLOAT, bits, items, width_of(given[1]), 0 if only_checks else request.classes)
    cdef Logits logits = Logits(&scores, items, request.classes, False, False)

    cdef reader.Problem problem
    problem.options = request.options
    cdef reader.Given labels = reader.Given(&targets, NULL, &input_lengths, &target_lengths)
    cdef reader.Fault fault = reader.read(&problem, logits, labels)
    if fault.code:
        return RESOURCE_EXHAUSTED if strcmp(fault.code, "no memory") == 0 else INVALID_ARGUMENT
    if only_checks:
        (<int32_t*> results[0].data)[0] = 0
        return 0
    cdef char* grad = results[1].data if frame.results.size > 1 else <char*> NULL
    return 0 if run(problem, logits, results[0].data, grad, request.threads) else RESOURCE_EXHAUSTED


cdef bint run(const reader.Problem& problem, Logits logits, char* losses, char* grad, int threads) noexcept nogil:
    """Whether there was the memory."""
    cdef Work work = empty_work
    cdef View written = logits.views[0]
    work.task, work.threads = LOSS, threads
    if not set_logits(&work, logits, problem.frames.const_data()):
        return False
    set_labels(&work, problem)
    if grad:
        written.data = grad
        set_grads(&work, problem, Logits(&written, logits.items, logits.classes, False, False), NULL)
        # XLA maps a large result anew for each step, and faulting in small pages takes five times as long as the loss.
        if work.job.bypass_cache:
            advise(grad, logits.items * written.strides[0], kPreferHuge)
    run_batch(&work)
    reduce(problem, work.losses.data(), NULL, losses, written.bits)
    return work.failed_item < 0


cdef object as_array(const Buffer* buffer, int64_t items, dtype):
    cdef int64_t width = width_of(buffer)
    return np.frombuffer(buffer.data[: 4 * items * width], dtype).reshape(items, width)


cdef void* explain(const CallFrame* frame, const Request& request, int code) noexcept with gil:
    cdef Buffer** given = frame.arguments.buffers
    cdef int64_t items = count_items(given[0])
    cdef bytes message = b"no memory for the workspace of the CTC loss"
    if code == INVALID_ARGUMENT:
        try:
            check_in_python(
                request.options.blank,
                np.broadcast_to(np.float32(0), (items, width_of(given[1]), request.classes)),
                as_array(given[0], items, np.int32),
                as_array(given[1], items, np.float32),
                as_array(given[2], items, np.float32),
            )
        except BaseException as error:
            message = (str(error) or repr(error)).encode()
    cdef ErrorArguments arguments = ErrorArguments(Header(sizeof(ErrorArguments), NULL), message, code)
    return frame.api.create_error(&arguments)


cdef void* handle(CallFrame* frame) noexcept nogil:
    """Gives an error, or NULL."""
    cdef Extension* extension = frame.header.extension
    if extension and extension.kind == METADATA_EXTENSION:  # XLA asks which layout this was built for
        extension.metadata.version, extension.metadata.traits = version, 0
        return NULL
    cdef Request request
    memcpy(&request, frame.attributes.values[0].data, sizeof(Request))
    cdef int code = compute(frame, request)
    return explain(frame, request, code) if code else NULL
