# The batch runner, for compiled callers.
cimport numpy as cnp
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ctcfast.simd.kernels cimport Dtype, Gradient, Item, Job, Kernels, Matrix, Path, Script


cdef enum Task:
    LOSS, ALIGN, TEXT_PATH, LOG_SOFTMAX, GREEDY_PATH

cdef union Output:
    Gradient gradient
    Path path
    Script script
    Matrix log_probs

cdef struct Work:
    Task task
    Job job
    Py_ssize_t size
    const Item* items
    const Output* outputs
    double* losses
    int threads  # the most to use; afterwards, how many ran
    bint helped  # afterwards, whether a thread took half of another's item
    Py_ssize_t failed_item  # afterwards, one whose workspace couldn't be allocated, or -1

cdef void run_batch(Work* work) noexcept nogil
cdef const Kernels* kernels_in(Dtype dtype) noexcept nogil
cdef Job job_for(int64_t classes, bint use_softmax)

cdef class Call:
    cdef list owners  # of all the memory that the work points to: an interrupted call can outlast its caller
    cdef Work work
    cdef vector[Item] items
    cdef vector[Output] outputs  # all 0 until the caller fills them in
    cdef int item_axis, frame_axis
    cdef Dtype dtype

    cdef prepare(self, Job job, Py_ssize_t size, list owners)
    cdef Matrix matrix(self, list arrays, Py_ssize_t index)
    cdef attach_labels(self, labels)
    cdef attach_grads(self, list grads, cnp.ndarray factors)
    cdef plan_writing(self, Py_ssize_t size)
    cdef attach_paths(self, cnp.ndarray classes, cnp.ndarray scores, cnp.ndarray tokens)
    cdef cnp.ndarray run(self, Task task, num_threads)
