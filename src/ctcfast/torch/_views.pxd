from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch

cpdef ArrayView view(tensor)
cdef ArrayView view_on(device, tensor)
cpdef Batch as_batch(logits, bint batch_first)
cpdef Problem read(Batch logits, targets, input_lengths, target_lengths, options)
cdef Batch view_again(Problem problem, saved)
cdef check_fit(Problem problem, Batch batch)
cdef Batch new_grads(Batch logits, tensor)
cpdef as_allocated(saved)
cpdef empty_like(tensor)

cdef inline bint is_half(Batch batch) noexcept:
    return batch.native.views.bits == 16
