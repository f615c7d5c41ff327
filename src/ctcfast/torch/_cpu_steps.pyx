"""A plain loss and then its gradient on the CPU, for the eager function and the operators alike."""

import numpy as np
import torch

cimport numpy as cnp
from libc.math cimport isfinite

cimport ctcfast._cpu as cpu
from ctcfast._arguments.views cimport ArrayView
from ctcfast.torch._views cimport empty_like, is_half, new_grads, view_again

cdef object from_numpy = torch.from_numpy
cdef double last_upstream = 1


cpdef CpuSteps steps_for(Problem problem):
    cdef CpuSteps steps = CpuSteps.__new__(CpuSteps)
    steps.problem = problem
    return steps


cdef bint is_one(scalar, Problem problem) except -1:
    """It has the loss's dtype, and is on the CPU. Its `item` would go through PyTorch's dispatcher."""
    cdef void* value = <void*> <size_t> scalar.data_ptr()
    return ((<double*> value)[0] if problem.dtype == "float64" else (<float*> value)[0]) == 1


cdef class CpuSteps:
    """The first step computes the gradient along with the loss, which leaves the other little or nothing to do.

    Half precision has to be scaled before it is rounded. So the first step bets on the last upstream gradient, which
    is right under a steady loss scale. Losing the bet costs time, and changes no bit.
    """

    cpdef tuple loss(self, Batch batch, logits):
        """The loss, and the tensors to keep for `grad`. `batch` is the view of `logits`."""
        cdef Batch grads = new_grads(batch, logits)
        bet = np.full(batch.size, last_upstream) if is_half(batch) else None
        result = from_numpy(cpu.loss(self.problem, batch, grads, bet, with_softmax=True, weighs_loss=False))
        grad = (<ArrayView> grads.arrays[0]).array
        return result, (grad,) if bet is None else (grad, from_numpy(bet))

    cpdef grad(self, upstream, logits, tuple kept):
        """It has the same bits however often it is asked for, and also if nothing was kept."""
        global last_upstream
        bet = kept[1] if len(kept) > 1 else None
        cdef bint is_fresh = len(kept) > 0 and not self.is_spent
        self.is_spent = True
        grad = kept[0].data if is_fresh else empty_like(logits)
        if is_fresh and bet is None and self.problem.native.options.summed and is_one(upstream, self.problem):
            return grad

        cdef cnp.ndarray weights = np.full(self.problem.size, upstream.numpy(force=True), np.float64)
        cdef const double* weight = <double*> weights.data
        cdef bint all_are_one = True, can_scale = True
        for item in range(self.problem.native.items):
            all_are_one &= weight[item] == 1
            can_scale &= weight[item] != 0 and isfinite(weight[item])  # 0 * NaN has to be 0, as has infinity * 0
        if self.problem.dtype in ("float16", "bfloat16"):  # a hook may have changed that of the saved logits
            last_upstream = weight[0] if self.problem.native.items else 1
            if not is_fresh or (bet.numpy() != weights).any():
                self.compute_again(logits, grad, weights)
        elif not can_scale:
            self.compute_again(logits, grad, weights)
        else:
            if not is_fresh:
                self.compute_again(logits, grad, None)
            if not all_are_one:
                by_item = [-1, 1, 1] if self.problem.options.batch_first else [-1, 1]
                grad.mul_(upstream.reshape(by_item) if upstream.ndim else upstream)
        return grad

    cdef compute_again(self, logits, grad, weights):
        cpu.loss(self.problem, view_again(self.problem, logits), view_again(self.problem, grad), weights)
