# The batch runner, for compiled callers.
cimport numpy as cnp
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

cimport ctcfast._arguments.reader as reader
cimport ctcfast.simd.kernels as simd
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport Batch, Logits
from ctcfast.simd.kernels cimport Candidate, Dtype, Gradient, Item, Job, Kernels, Matrix, Mixture, Path, Script


ctypedef void (*Body)(void*) noexcept nogil

cdef enum Task:
    LOSS, ALIGN, MONOTONIC_PATH, TEXT_PATH, LOG_SOFTMAX, GREEDY_PATH, DENOMINATORS, MIXTURE
    TABULATE, EXTEND_PREFIXES, SCORE_PREFIXES, EDITS

cdef union Output:
    Gradient gradient
    Path path
    Script script
    Matrix log_probs
    double* denominators
    Mixture mixture
    simd.TablePart table_part
    simd.Prefixes prefixes
    simd.Edits edits

cdef struct Work:
    Task task
    Job job
    int64_t larger_than_cache
    vector[Item] items
    vector[Output] outputs  # all 0 until the caller fills them in
    vector[double] losses
    vector[double] costs  # in nanoseconds, if the items are parts that the caller has cut; else empty
    int threads  # the most to use; afterwards, how many ran
    bint helped  # afterwards, whether a thread took half of another's item
    Py_ssize_t failed_item  # afterwards, one whose workspace couldn't be allocated, or -1

cdef void start_work(Work* work)
cdef bint set_logits(Work* work, const Logits& logits, const int64_t* frames) noexcept nogil
cdef void set_labels(Work* work, const reader.Problem& problem) noexcept nogil
cdef void set_grads(Work*, const reader.Problem&, const Logits&, const double* weights, bint has_softmax) noexcept nogil
cdef void run_batch(Work* work) noexcept nogil
cdef void run_on_team(int size, Body body, void* data) noexcept nogil
cdef const Kernels* kernels_for(bint is_double) noexcept nogil

cdef class Runner:
    cdef list owners  # of all the memory that the work points to: an interrupted call can outlast its caller
    cdef Work work
    cdef bint has_labels
    cdef vector[int64_t] token_counts
    cdef vector[Candidate] candidates

    cdef set_paths(self, cnp.ndarray classes, cnp.ndarray scores, cnp.ndarray tokens, int64_t pitch=*)
    cdef add_part(self, const Item& item, const Output& output, double nanoseconds)
    cdef run(self, Task task, num_threads)

cpdef loss(Problem problem, Batch logits, Batch grads=*, cnp.ndarray weights=*, bint with_softmax=*, bint weighs_loss=*)
cdef Runner runner_without_labels(batch, int blank, bint use_softmax)
cdef Runner runner_for_parts(list owners, int64_t classes, int blank, bint use_softmax)
