# The structs of call.cu and numbers.cu, with addresses on the GPU as integers. A test compares every member's offset.
from libc.stdint cimport int32_t, int64_t
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from ctcfast._arguments.options cimport Options
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch

ctypedef int64_t Address

cdef struct Matrix:
    Address data
    int64_t frame_stride, class_stride, frames

cdef struct Matrices:
    Matrix first
    int64_t item_stride
    Address ragged

cdef struct Numbers:
    Address data
    int64_t item_stride, position_stride
    int32_t type

cdef struct Starts:
    Address listed
    int64_t size

cdef struct Call:
    Options options
    Matrices logits, grad
    Numbers targets, input_lengths, target_lengths, weights
    Starts label_starts, table_starts, slot_starts

    Address repeats
    int64_t denominator

    int64_t items, max_frames, max_length
    int32_t classes, softmax_in_grad, writes_grad, edge_pitch, emission_size

    Address shifts, emissions, denominators, totals, alpha, beta, edges, finished, terms, outcomes, state, result


cdef class Packer:
    cdef Call call
    cdef object device
    cdef str dtype
    cdef int64_t stored_size, real_size  # of a logit, and of the type that the kernels compute in
    cdef int64_t cells, slots  # in all the items' lattices, and in all their frames
    cdef bint has_plain_rows  # as rows.cu means it, but for their length
    cdef vector[char] staged
    cdef int64_t upload_size
    cdef vector[pair[int64_t, int64_t]] pointers  # offsets: of a member of `call`, and in `staged` of what it leads to

    cdef set_rows(self, Batch logits, Batch grads)
    cdef set_ragged_rows(self, Batch logits, Batch grads)
    cdef set_problem(self, Problem problem)
    cdef set_checked_labels(self, Problem problem)
    cdef set_unchecked_labels(self, ArrayView targets, ArrayView input_lengths, ArrayView target_lengths)
    cdef set_numbers(self, Numbers* member, ArrayView numbers, bint by_position=*)
    cdef stage(self, Address* pointer, const void* data, int64_t size)
    cdef void point_at(self, Address uploaded) noexcept


cdef Packer pack(Problem problem, Batch logits, Batch grads, weights)
