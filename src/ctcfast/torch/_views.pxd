from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch

cpdef ArrayView view(tensor)
cpdef Batch as_batch(logits, bint batch_first)
cpdef Problem read(Batch logits, targets, input_lengths, target_lengths, options)
cpdef ArrayView as_allocated(saved)
cpdef empty_like(tensor)
