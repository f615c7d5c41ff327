"""The CPU back end: runs a kernel over the items of a batch, on the best instruction set and on threads."""

import os
import threading

import numpy as np

from . import _cpu_threads
from ._arguments.batch import FLOAT_TYPES, describe_ragged
from ._arguments.integers import split
from ._arguments.reduction import LOSS_LIMIT

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

cimport ctcfast.simd.kernels as simd
from ctcfast.simd.kernels cimport Gradient, Handover, InstructionSet, Item, Job, Matrix, Path, Status

cnp.import_array()

OPENMP_VERSION = simd.kOpenmpVersion

# As `Token` in kernels.hpp.
TOKEN = np.dtype([("label", "i8"), ("start", "i8"), ("end", "i8"), ("confidence", "f8")])

# Bytes that one table of checkpoints or emissions may take. A longer item recomputes instead, with the same bits.
budget = 16 << 20

# A gradient of this many bytes would push the logits out of the cache, and be gone from it before it is read.
LARGER_THAN_CACHE = 8 << 20

# Thresholds on `estimated_nanoseconds`.
cdef double WORTH_A_THREAD = 25e3
cdef double WORTH_INTERRUPTING = 30e6

# The `threads` and `helped` of this thread's last `Work`. No result shows them, so tests ask here.
last_call = threading.local()

cdef vector[InstructionSet] supported = simd.supported_sets()
cdef const InstructionSet* kernels = NULL


def instruction_sets():
    """Those that this processor can run, slowest first."""
    return [each.name.decode() for each in supported]


def instruction_set():
    return kernels.name.decode()


def use_instruction_set(name):
    global kernels
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"CTCFAST_ISA must be one that this CPU has ({', '.join(names)}), got {name!r}")
    kernels = &supported[names.index(name)]


use_instruction_set(os.environ.get("CTCFAST_ISA") or instruction_sets().pop())


def allowed_threads(requested):
    return _cpu_threads.allowed(requested, simd.omp_get_max_threads(), simd.omp_get_num_procs())


# The batch runner. Down to `Call`, nothing touches a Python object or needs the GIL.

cdef union Output:
    Gradient gradient
    Path path
    Matrix log_probs

ctypedef Status (*Task)(const Job&, const Item&, const Output&, Handover&, double* loss) noexcept nogil

cdef struct Work:
    Task task
    Job job
    Py_ssize_t size
    const Item* items
    const Output* outputs
    double* losses
    int threads  # to ask for, within `allowed_threads`; afterwards, how many ran
    bint helped  # afterwards, whether a thread took half of another's item
    Py_ssize_t failed_item  # afterwards, one whose workspace couldn't be allocated, or -1

cdef struct Turn:
    Py_ssize_t item
    double cost
    Handover handover


cdef inline const simd.Kernels* kernels_for(const Item& item) noexcept nogil:
    return &kernels.in_float64 if item.logits.dtype == simd.kFloat64 else &kernels.in_float32


cdef Status loss_task(const Job& job, const Item& item, const Output& out, Handover& handover,
                      double* loss) noexcept nogil:
    cdef Status status = kernels_for(item).loss(job, item, out.gradient, handover, loss[0])
    cdef double unused = 0  # where only the gradient is redone, the loss stays as a call without one gives it
    if status == simd.kNeedsDouble:
        return kernels.in_float64.loss(job, item, out.gradient, handover, loss[0])
    if status == simd.kPosteriorsNeedDouble:
        return kernels.in_float64.loss(job, item, out.gradient, handover, unused)
    return status


cdef Status align_task(const Job& job, const Item& item, const Output& out, Handover& handover,
                       double* loss) noexcept nogil:
    cdef Status status = kernels.in_float64.find_path(job, item, out.path, loss[0])
    return kernels_for(item).score_path(job, item, out.path, loss[0]) if status == simd.kDone else status


cdef Status log_softmax_task(const Job& job, const Item& item, const Output& out, Handover& handover,
                             double* loss) noexcept nogil:
    return kernels_for(item).log_softmax(job, item, out.log_probs)


cdef inline double estimated_nanoseconds(const Job& job, const Item& item) noexcept nogil:
    return 200 + item.frames * (20 + 0.3 * job.classes + 0.3 * item.length)


cdef double total_nanoseconds(const Work* work) noexcept nogil:
    cdef double total = 0
    for index in range(work.size):
        total += estimated_nanoseconds(work.job, work.items[index])
    return total


cdef int useful_threads(const Work* work) noexcept nogil:
    cdef int most_for_an_item = 2 if work.task == loss_task else 1
    return <int> max(1.0, min(total_nanoseconds(work) / WORTH_A_THREAD, <double> most_for_an_item * work.size))


cdef void run_item(Work* work, Py_ssize_t index, Handover& handover) noexcept nogil:
    if work.task(work.job, work.items[index], work.outputs[index], handover, &work.losses[index]) == simd.kOutOfMemory:
        work.failed_item = index
        work.job.stop = 1


cdef bint costs_more(const Turn& turn, const Turn& other) noexcept nogil:
    return turn.cost > other.cost


cdef void take_turn(Work* work, Turn* turns, Py_ssize_t number) noexcept nogil:
    """The next item, or once all have an owner, half of one."""
    if number == 0:
        work.threads = simd.omp_get_num_threads()
    if number < work.size:
        run_item(work, turns[number].item, turns[number].handover)
        turns[number].handover.close()
    elif turns[number - work.size].handover.help():
        work.helped = True


cdef void run_batch(Work* work) noexcept nogil:
    cdef Py_ssize_t index, worth_helping = 0
    cdef Handover no_helper
    cdef Turn* turns = <Turn*> calloc(work.size, sizeof(Turn)) if work.threads > 1 else NULL
    work.failed_item = -1
    if not turns:  # with no call into OpenMP, which a forked child can't use
        work.threads = 1
        for index in range(work.size):
            run_item(work, index, no_helper)
        return

    for index in range(work.size):
        turns[index].item = index
        turns[index].cost = estimated_nanoseconds(work.job, work.items[index])
        worth_helping += work.task == loss_task and turns[index].cost >= 2 * WORTH_A_THREAD
    sort(turns, turns + work.size, costs_more)
    cdef atomic[Py_ssize_t] turns_taken  # OpenMP needn't hand out its own indices in order
    turns_taken.store(0)
    for index in prange(work.size + worth_helping, num_threads=work.threads, schedule="dynamic"):
        take_turn(work, turns, turns_taken.fetch_add(1))
    free(turns)


cdef class Call:
    """Turns a batch of NumPy arrays into `Work`, and runs that."""

    cdef list owners  # of all the memory that the work points to: an interrupted call can outlast its caller
    cdef Work work
    cdef vector[Item] items
    cdef vector[Output] outputs  # all 0 until the caller fills them in
    cdef int item_axis, frame_axis
    cdef simd.Dtype dtype

    def __init__(self, batch, labels, bint use_softmax):
        self.owners = [batch, labels]
        self.work.job = Job(batch.classes, 0, use_softmax, use_softmax, False, LOSS_LIMIT, budget, 0)
        self.work.size = batch.size
        self.dtype = FLOAT_TYPES.index(batch.dtype)
        self.item_axis = -1 if batch.layout.item_axis is None else batch.layout.item_axis
        self.frame_axis = batch.layout.frame_axis
        self.items.resize(self.work.size)
        self.outputs.resize(self.work.size)

        cdef list arrays = batch.arrays
        cdef const int64_t* frames = <int64_t*> cnp.PyArray_DATA(batch.frames)
        for index in range(self.work.size):
            self.items[index].logits = self.matrix(arrays, index)
            self.items[index].frames = frames[index]
        if labels is not None:
            self.attach_labels(labels)

    cdef Matrix matrix(self, list arrays, Py_ssize_t index):
        cdef cnp.ndarray array = arrays[index if self.item_axis < 0 else 0]
        cdef char* data = array.data + (0 if self.item_axis < 0 else index * array.strides[self.item_axis])
        frames, class_stride = array.shape[self.frame_axis], array.strides[array.ndim - 1]
        return Matrix(data, array.strides[self.frame_axis], class_stride, frames, self.dtype)

    cdef attach_labels(self, labels):
        cdef const int32_t* values = <int32_t*> cnp.PyArray_DATA(labels.values)
        cdef const int64_t* lengths = <int64_t*> cnp.PyArray_DATA(labels.lengths)
        cdef const int64_t* min_frames = <int64_t*> cnp.PyArray_DATA(labels.min_frames)
        self.work.job.blank = labels.blank
        for index in range(self.work.size):
            self.items[index].labels = values
            self.items[index].length = lengths[index]
            self.items[index].min_frames = min_frames[index]
            values += lengths[index]

    cdef attach_grads(self, list grads, cnp.ndarray factors):
        """`grads` matches the batch's arrays. `factors` is contiguous float64, or None for all 1."""
        self.owners.append(grads)
        self.work.job.bypass_cache = sum([grad.nbytes for grad in grads]) > LARGER_THAN_CACHE
        for index in range(self.work.size):
            factor = 1.0 if factors is None else (<double*> cnp.PyArray_DATA(factors))[index]
            self.outputs[index].gradient = Gradient(self.matrix(grads, index), factor)

    cdef attach_paths(self, cnp.ndarray classes, cnp.ndarray scores, cnp.ndarray tokens):
        """Three flat, contiguous arrays, for the items' results end to end."""
        self.owners += [classes, scores, tokens]
        cdef int64_t frames = 0, labels = 0
        for index in range(self.work.size):
            self.outputs[index].path.classes = <int64_t*> cnp.PyArray_GETPTR1(classes, frames)
            self.outputs[index].path.scores = <char*> cnp.PyArray_GETPTR1(scores, frames)
            self.outputs[index].path.tokens = <simd.Token*> cnp.PyArray_GETPTR1(tokens, labels)
            frames += self.items[index].frames
            labels += self.items[index].length

    cdef run(self, Task task, num_threads):
        """Gives each item's loss as float64."""
        losses = cnp.PyArray_EMPTY(1, <cnp.npy_intp*> &self.work.size, cnp.NPY_FLOAT64, 0)
        self.owners.append(losses)
        cdef Work* work = &self.work
        work.task, work.items, work.outputs = task, self.items.data(), self.outputs.data()
        work.losses = <double*> cnp.PyArray_DATA(losses)
        work.threads = useful_threads(work)
        if work.threads > 1:
            work.threads = min(work.threads, allowed_threads(num_threads))
        try:
            if total_nanoseconds(work) > WORTH_INTERRUPTING:
                _cpu_threads.run_interruptibly(self.start, self.stop)
            else:
                self.start()
        finally:
            last_call.threads, last_call.helped = work.threads, work.helped
        if work.failed_item >= 0:
            item = &self.items[work.failed_item]
            raise MemoryError(
                f"no memory for the workspace of item {work.failed_item} "
                f"({item.frames} frames, {item.length} labels, {work.job.classes} classes)"
            )
        return losses

    def start(self):
        with nogil:
            run_batch(&self.work)

    def stop(self):
        self.work.job.stop = 1


def empty_like(batch):
    if len(batch.arrays) <= 1:
        return [np.empty(array.shape, array.dtype) for array in batch.arrays]
    # Ragged items share one array. It is large enough for huge pages, and is filled four times as fast for that.
    frames = np.array(list(map(len, batch.arrays)))
    return split(np.empty((frames.sum(), batch.classes), batch.arrays[0].dtype), frames)


def loss(problem, list grads=None, bint with_softmax=True):
    batch, labels, reduction = problem.batch, problem.labels, problem.reduction
    factors = reduction.factors(batch.frames, labels.lengths)
    call = Call(batch, labels, problem.use_softmax)
    if grads is not None:
        call.attach_grads(grads, factors)
        call.work.job.softmax_in_grad &= with_softmax
    result = reduction.apply(call.run(loss_task, problem.num_threads), factors)
    return batch.loss_dtype(result) if reduction.summed else result.astype(batch.loss_dtype)


def align(problem):
    """For each item: minus its best score, and if that is finite, its path, frame scores and tokens."""
    frames, labels = problem.batch.frames, problem.labels
    path, tokens = np.empty(frames.sum(), np.int64), np.empty(len(labels.values), TOKEN)
    scores = np.empty(len(path), problem.batch.loss_dtype)
    call = Call(problem.batch, labels, problem.use_softmax)
    call.attach_paths(path, scores, tokens)
    losses = call.run(align_task, problem.num_threads)
    return zip(losses.tolist(), split(path, frames), split(scores, frames), split(tokens, labels.lengths), strict=True)


def log_softmax(x):
    classes = x.shape[x.ndim - 1]
    out = np.empty(x.shape, x.dtype)
    rows, out_rows = x.reshape(-1, classes), out.reshape(-1, classes)
    step = max(2**18 // classes, simd.kBlock)  # pieces for the threads to share
    pieces = [slice(start, start + step) for start in range(0, len(rows), step)]
    call = Call(describe_ragged([rows[piece] for piece in pieces]), None, True)
    call.owners.append(out)
    out_pieces = [out_rows[piece] for piece in pieces]
    for index in range(len(pieces)):
        call.outputs[index].log_probs = call.matrix(out_pieces, index)
    call.run(log_softmax_task, None)
    return out
