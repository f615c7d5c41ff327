from libc.stdint cimport int64_t

from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch
from ctcfast.cuda._call cimport Packer
from ctcfast.cuda._plan cimport Address


cdef class TwoSteps:
    cdef Packer packer
    cdef int64_t kept_size
    cdef bint keeps_workspace

    cdef prepare(self, Problem problem, Batch logits)
    cdef loss(self, Address kept, Address result)
    cdef write_grad(self, Problem reread, Batch logits, Batch grads, Address kept, ArrayView weights)
