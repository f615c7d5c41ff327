from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch

cpdef ArrayView view(tensor)
cdef ArrayView view_on(device, tensor)
cpdef Batch as_batch(logits, bint batch_first)
cpdef Problem read(Batch logits, targets, input_lengths, target_lengths, options)
cpdef as_allocated(saved)
cpdef empty_like(tensor)
