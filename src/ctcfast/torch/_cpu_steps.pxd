from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport Batch

cdef class CpuSteps:
    cdef Problem problem
    cdef bint is_spent  # whoever gets the kept gradient may change it, so it serves once

    cpdef tuple loss(self, Batch batch, logits)
    cpdef grad(self, upstream, logits, tuple kept)
    cdef compute_again(self, logits, grad, weights)

cpdef CpuSteps steps_for(Problem problem)
