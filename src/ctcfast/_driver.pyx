"""Runs a kernel over the items of a batch: the instruction set, the threads and the GIL."""

import os

from . import _threads
from ._batch import FLOAT_TYPES
from ._reduction import LOSS_LIMIT

cimport numpy as cnp
from cython.parallel cimport prange
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from ctcfast cimport _kernels
from ctcfast._kernels cimport InstructionSet, Item, Job, Matrix, Status, Task

cnp.import_array()

BLOCK = _kernels.kBlock

# Bytes that one table of checkpoints or emissions may take. A longer item recomputes instead, with the same bits.
budget = 16 << 20

# Thresholds on `estimated_nanoseconds`.
cdef double WORTH_A_THREAD = 25e3
cdef double WORTH_INTERRUPTING = 30e6

# A gradient of this many bytes would push the logits out of the cache, and be gone from it before it is read.
LARGER_THAN_CACHE = 8 << 20

cdef const InstructionSet* kernels = NULL


def instruction_sets():
    """Those that this processor can run, slowest first."""
    names = []
    cdef int index = 0
    while _kernels.instruction_set(index) and _kernels.instruction_set(index).supported:
        names.append(_kernels.instruction_set(index).name.decode())
        index += 1
    return names


def instruction_set():
    return kernels.name.decode()


def use_instruction_set(name):
    global kernels
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"CTCFAST_ISA must be one that this CPU has ({', '.join(names)}), got {name!r}")
    kernels = _kernels.instruction_set(names.index(name))


use_instruction_set(os.environ.get("CTCFAST_ISA") or instruction_sets().pop())


def openmp_version():
    return _kernels.openmp_version()


def allowed_threads(requested):
    return _threads.allowed(requested, _kernels.openmp_threads(), _kernels.openmp_processors())


cdef inline double estimated_nanoseconds(const Job& job, const Item& item) noexcept nogil:
    return 200 + item.frames * (20 + 0.3 * job.classes + 0.3 * item.length)


cdef Status run_item(Task task, const Job& job, Item& item) noexcept nogil:
    cdef Status status = _kernels.kNeedsDouble
    if item.logits.dtype != _kernels.kFloat64:
        status = kernels.in_float32(task, job, item)
        item.state = NULL  # it holds floats, so a second try does without
        if task == _kernels.kWriteGrad:
            task = _kernels.kForward
    if status == _kernels.kNeedsDouble:
        status = kernels.in_float64(task, job, item)
    elif status == _kernels.kPosteriorsNeedDouble:
        loss = item.loss  # as a call without the gradient gives it
        status = kernels.in_float64(task, job, item)
        item.loss = loss
    if task == _kernels.kFindBestPath and status == _kernels.kDone:
        return run_item(_kernels.kScorePath, job, item)
    return status


cdef class Call:
    """A batch, as the kernels see it."""

    cdef list owners  # of all the memory that the items point to: an interrupted call can outlast its caller
    cdef Job job
    cdef vector[Item] items
    cdef vector[pair[double, Py_ssize_t]] queue  # (-cost, item): the longest goes first
    cdef Task task
    cdef int threads, item_axis, frame_axis
    cdef _kernels.Dtype dtype
    cdef int32_t stop_flag
    cdef Py_ssize_t failed_item, worth_helping
    cdef atomic[Py_ssize_t] turns_taken

    def __init__(self, batch, labels, bint use_softmax):
        self.job = Job(batch.classes, 0, use_softmax, use_softmax, False, LOSS_LIMIT, budget, &self.stop_flag)
        self.owners = [batch, labels]
        self.dtype = FLOAT_TYPES.index(batch.dtype)
        layout = batch.layout
        self.item_axis = 1 if layout == "time_major" else 0 if layout == "batch_first" else -1
        self.frame_axis = layout == "batch_first"
        self.items.resize(batch.size)

        cdef list arrays = batch.arrays
        cdef const int64_t* frames = <int64_t*> cnp.PyArray_DATA(batch.frames)
        for index in range(self.items.size()):
            self.items[index].logits = self.matrix(arrays, index)
            self.items[index].frames = frames[index]
            self.items[index].padded_frames = cnp.PyArray_DIM(self.array(arrays, index), self.frame_axis)
        if labels is not None:
            self.attach_labels(labels)

    cdef cnp.ndarray array(self, list arrays, Py_ssize_t index):
        return arrays[index if self.item_axis < 0 else 0]

    cdef Matrix matrix(self, list arrays, Py_ssize_t index):
        cdef cnp.ndarray array = self.array(arrays, index)
        cdef const cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
        cdef char* data = cnp.PyArray_BYTES(array) + (0 if self.item_axis < 0 else index * strides[self.item_axis])
        return Matrix(data, strides[self.frame_axis], strides[cnp.PyArray_NDIM(array) - 1], self.dtype)

    cdef attach_labels(self, labels):
        cdef const int32_t* values = <int32_t*> cnp.PyArray_DATA(labels.values)
        cdef const int64_t* lengths = <int64_t*> cnp.PyArray_DATA(labels.lengths)
        cdef const int64_t* min_frames = <int64_t*> cnp.PyArray_DATA(labels.min_frames)
        self.job.blank = labels.blank
        for index in range(self.items.size()):
            self.items[index].labels = values
            self.items[index].length = lengths[index]
            self.items[index].min_frames = min_frames[index]
            values += lengths[index]

    def attach_grads(self, list grads, cnp.ndarray factors, bint with_softmax=True):
        """`grads` matches the batch's arrays. `factors` is contiguous float64, or None for all 1."""
        self.owners.append(grads)
        self.job.softmax_in_grad = self.job.use_softmax and with_softmax
        self.job.bypass_cache = sum([grad.nbytes for grad in grads]) > LARGER_THAN_CACHE
        for index in range(self.items.size()):
            self.items[index].grad = self.matrix(grads, index)
            self.items[index].factor = 1 if factors is None else (<double*> cnp.PyArray_DATA(factors))[index]

    def attach_state(self, cnp.ndarray posteriors):
        """Gives each item that has a path its share of a flat, contiguous array."""
        self.owners.append(posteriors)
        cdef int64_t used = 0, padded_frames, columns
        for index in range(self.items.size()):
            if self.items[index].frames >= self.items[index].min_frames:
                self.items[index].state = cnp.PyArray_BYTES(posteriors) + used * cnp.PyArray_ITEMSIZE(posteriors)
                padded_frames = (self.items[index].frames + _kernels.kBlock - 1) // _kernels.kBlock * _kernels.kBlock
                columns = min(self.job.classes, self.items[index].length + 1)
                used += padded_frames * columns
        if used > cnp.PyArray_SIZE(posteriors):
            raise ValueError("the saved state is too small for this batch")

    def forward(self, num_threads):
        """Each item's loss as float64. Also fills the gradients or the state, whichever is attached."""
        self.run(_kernels.kForward, num_threads)
        return self.losses()

    def align(self, cnp.ndarray path, cnp.ndarray frame_scores, cnp.ndarray tokens, num_threads):
        """Minus each best path's score. Fills three flat, contiguous arrays with the items' results, end to end."""
        self.owners += [path, frame_scores, tokens]
        cdef int64_t frames = 0, labels = 0
        for index in range(self.items.size()):
            self.items[index].path = <int64_t*> cnp.PyArray_DATA(path) + frames
            self.items[index].frame_scores = <char*> cnp.PyArray_GETPTR1(frame_scores, frames)
            self.items[index].tokens = <_kernels.Token*> cnp.PyArray_DATA(tokens) + labels
            frames += self.items[index].frames
            labels += self.items[index].length
        self.run(_kernels.kFindBestPath, num_threads)
        return self.losses()

    cdef losses(self):
        cdef cnp.npy_intp size = self.items.size()
        cdef cnp.ndarray losses = cnp.PyArray_EMPTY(1, &size, cnp.NPY_FLOAT64, 0)
        for index in range(size):
            (<double*> cnp.PyArray_DATA(losses))[index] = self.items[index].loss
        return losses

    def write_grad(self, const double[:] losses, num_threads):
        for index in range(self.items.size()):
            self.items[index].loss = losses[index]
        self.run(_kernels.kWriteGrad, num_threads)

    def log_softmax(self, num_threads):
        self.run(_kernels.kLogSoftmax, num_threads)

    cdef run(self, Task task, num_threads):
        cdef double cost, total = 0
        self.queue.clear()
        for index in range(self.items.size()):
            cost = estimated_nanoseconds(self.job, self.items[index])
            self.queue.push_back(pair[double, Py_ssize_t](-cost, index))
            total += cost
        cdef bint halves = task == _kernels.kForward or task == _kernels.kWriteGrad
        self.task = task
        self.failed_item = -1
        self.threads = <int> min(total / WORTH_A_THREAD, (1.0 + halves) * self.items.size())
        self.threads = min(self.threads, allowed_threads(num_threads)) if self.threads > 1 else 1
        self.worth_helping = 0
        if self.threads > 1:
            sort(self.queue.begin(), self.queue.end())
            for entry in self.queue:
                self.worth_helping += halves and -entry.first >= 2 * WORTH_A_THREAD

        if total > WORTH_INTERRUPTING:
            _threads.run_interruptibly(self.work, self.stop)
        else:
            self.work()
        if self.failed_item >= 0:
            item = &self.items[self.failed_item]
            raise MemoryError(
                f"no memory for the workspace of item {self.failed_item} "
                f"({item.frames} frames, {item.length} labels, {self.job.classes} classes)"
            )

    def work(self):
        cdef Py_ssize_t rank, count = self.queue.size()
        with nogil:
            if self.threads == 1:  # with no call into OpenMP, which a forked child can't use
                for rank in range(count):
                    self.work_on(self.queue[rank].second)
            else:
                self.turns_taken.store(0)
                for rank in prange(count + self.worth_helping, num_threads=self.threads, schedule="dynamic"):
                    self.take_turn()

    cdef void take_turn(self) noexcept nogil:
        """The next item, or once all have an owner, half of one. OpenMP needn't hand out its own indices in order."""
        cdef Py_ssize_t turn = self.turns_taken.fetch_add(1), count = self.queue.size()
        if turn < count:
            self.work_on(self.queue[turn].second)
        else:
            self.items[self.queue[turn - count].second].handover.help()

    cdef void work_on(self, Py_ssize_t index) noexcept nogil:
        if run_item(self.task, self.job, self.items[index]) == _kernels.kOutOfMemory:
            self.failed_item = index
            self.stop_flag = 1
        self.items[index].handover.close()

    def stop(self):
        self.stop_flag = 1
