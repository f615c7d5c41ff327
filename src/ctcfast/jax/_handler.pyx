"""What XLA calls on the CPU. It gives the reader and the batch runner views of XLA's buffers.

The arguments are int32 labels, the two float32 masks, and float32 or float64 logits. All axes in front of an item's are
its batch. The one attribute holds the bytes of a `Request`. The results are the losses and, if it is wanted, the
gradient. It never takes the GIL.

A bad label or mask gives its item a NaN loss and no gradient. An error would lose the buffers that were donated to the
step, such as a model's weights, and leave other devices waiting for this one.
"""

import numpy as np

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset, strcmp
from libcpp.vector cimport vector

cimport ctcfast._arguments.reader as reader
from ctcfast._arguments.options cimport Options
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.reader cimport resized
from ctcfast._arguments.reduction cimport reduce
from ctcfast._arguments.views cimport FLOAT, SIGNED, Logits, View
from ctcfast._cpu cimport LOSS, Work, run_batch, set_grads, set_labels, set_logits, start_work
from ctcfast._runtime.pages cimport advise, kWillFill
from ctcfast.jax._abi cimport *
from ctcfast.jax._frame cimport answered_for_version, count_items, new_error, view_of, width_of

cdef struct Request:
    Options options
    int64_t threads

cdef Work empty_work
start_work(&empty_work)
cdef int major_version


def capsule(int major=MAJOR_VERSION):
    """The handler."""
    global major_version
    major_version = major
    return PyCapsule_New(<void*> handle, NULL, NULL)


def request(Problem like, int threads):
    """The attribute, for a call with the options of this problem."""
    cdef Request made
    memset(&made, 0, sizeof(Request))
    memcpy(&made.options, &like.native.options, sizeof(Options))
    made.threads = threads
    return np.frombuffer((<char*> &made)[: sizeof(Request)], np.uint8)


cdef void count_zeros(const Buffer* masks, vector[int64_t]& lengths) noexcept nogil:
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


cdef struct Items:
    const Buffer* labels
    Logits logits
    vector[int64_t] frames, lengths
    vector[uint8_t] is_bad


cdef const char* read(reader.Problem* problem, Items* items, int64_t first, int64_t count) noexcept nogil:
    """Gives the code of the reader's fault in these items, or NULL. The logits' shape is the same for any of them."""
    cdef int64_t width = width_of(items.labels)
    cdef View targets = view_of(items.labels.data + 4 * first * width, 2, SIGNED, 32, 1, count, width)
    cdef View frames = view_of(<char*> (items.frames.data() + first), 1, SIGNED, 64, 1, 1, count)
    cdef View lengths = view_of(<char*> (items.lengths.data() + first), 1, SIGNED, 64, 1, 1, count)
    cdef Logits logits = items.logits
    logits.items = count
    return reader.read(problem, logits, reader.Given(&targets, NULL, &frames, &lengths)).code


cdef bint read_sparing_good_items(reader.Problem* problem, Items* items) noexcept nogil:
    """Whether there was the memory. An item that the reader refuses is marked, and read as an empty one."""
    cdef const char* fault = read(problem, items, 0, items.logits.items)
    if not fault:
        return True
    for item in range(items.logits.items):
        fault = read(problem, items, item, 1)
        if fault and strcmp(fault, "no memory") == 0:
            return False
        if fault:
            items.is_bad[item], items.frames[item], items.lengths[item] = True, 0, 0
    return not read(problem, items, 0, items.logits.items)


cdef bint compute(const CallFrame* frame, const Request& request) noexcept nogil:
    """Whether there was the memory."""
    cdef Buffer** given = frame.arguments.buffers
    cdef Buffer** results = frame.results.buffers
    cdef int64_t size = count_items(given[0])
    cdef int bits = 64 if given[3].dtype == FLOAT64 else 32
    cdef View scores = view_of(given[3].data, 3, FLOAT, bits, size, width_of(given[1]), width_of(given[3]))
    cdef Items items
    items.labels, items.logits = given[0], Logits(&scores, size, width_of(given[3]), False, False)
    if not (resized(items.frames, size) and resized(items.lengths, size) and resized(items.is_bad, size)):
        return False
    count_zeros(given[1], items.frames)
    count_zeros(given[2], items.lengths)

    cdef reader.Problem problem
    problem.options, problem.candidates = request.options, 0
    cdef char* grad = results[1].data if frame.results.size > 1 else <char*> NULL
    return read_sparing_good_items(&problem, &items) and run(problem, items, results[0].data, grad, request.threads)


cdef bint run(const reader.Problem& problem, const Items& items, char* losses, char* grad, int threads) noexcept nogil:
    """Whether there was the memory."""
    cdef Work work = empty_work
    cdef Logits logits = items.logits
    cdef View written = logits.views[0]
    work.task, work.threads = LOSS, threads
    if not set_logits(&work, logits, problem.frames.const_data()):
        return False
    set_labels(&work, problem)
    if grad:
        written.data = grad
        set_grads(&work, problem, Logits(&written, logits.items, logits.classes, False, False), NULL, True)
        # XLA maps a large result anew for each step, and faulting in small pages takes five times as long as the loss.
        if work.job.bypass_cache:
            advise(grad, logits.items * written.strides[0], kWillFill)
    run_batch(&work)
    for item in range(logits.items):
        if items.is_bad[item]:
            work.losses[item] = NAN
    reduce(problem, work.losses.data(), NULL, losses, written.bits)
    return work.failed_item < 0


cdef void* handle(CallFrame* frame) noexcept nogil:
    """Gives an error, or NULL."""
    if answered_for_version(frame, major_version, MINOR_VERSION):
        return NULL
    cdef Request request
    memcpy(&request, frame.attributes.values[0].data, sizeof(Request))
    if compute(frame, request):
        return NULL
    return new_error(frame, "no memory for the workspace of the CTC loss", RESOURCE_EXHAUSTED)
