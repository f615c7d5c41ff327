"""The eager loss: it reads the labels once, and gives `_eager`'s function the two passes of a back end."""

import numpy as np
import torch

from .._arguments.arrays import BATCH_FIRST
from .._cpu import CandidateSteps
from .._runtime import memory
from ..cuda import _launcher
from . import _eager, _library

cimport numpy as cnp
from libc.math cimport isfinite

cimport ctcfast._cpu as cpu
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch, batch_of
from ctcfast.cuda._launcher cimport TwoSteps
from ctcfast.cuda._plan cimport Address
from ctcfast.torch._views cimport as_allocated, as_batch, empty_like, read, view_on

SAVED_TENSOR_CHANGED = "a tensor that the CTC loss saved has changed its shape, dtype or device"

cdef object is_grad_enabled = torch.is_grad_enabled, from_numpy = torch.from_numpy, apply = _eager.apply
cdef object torch_empty_like = torch.empty_like, uint8 = torch.uint8, batch_first = BATCH_FIRST
cdef double last_upstream = 1

grad_by_operator = None  # `_operators` runs these passes, so it sets this itself


def loss(logits, targets, input_lengths, target_lengths, options):
    cdef Batch batch = as_batch(logits, options.batch_first)
    return loss_of(read(batch, targets, input_lengths, target_lengths, options), batch, logits)


cpdef loss_of(Problem problem, Batch batch, logits):
    """`batch` is the view of `logits`."""
    if logits.requires_grad and is_grad_enabled():
        return apply(new_passes(problem, batch), logits)
    if batch.device is not None:
        return _launcher.loss(problem, batch)
    if problem.native.candidates:
        return from_numpy(CandidateSteps(problem, batch).losses(batch, None))
    return from_numpy(cpu.loss(problem, batch))


def grad_of(upstream, logits, read_problem, batch_first, *labels):
    """Both passes at once. `read_problem` takes the batch and the labels."""
    batch = as_batch(logits, batch_first)
    passes = new_passes(read_problem(batch, *labels), batch)
    return passes.backward(upstream, passes.forward((logits,))[1])[1]


# For graphs and candidates, which have no operator.
grad_afresh = _library.as_function("ctcfast_grad", grad_of, _library.NO_DERIVATIVE)


cpdef Passes new_passes(Problem problem, Batch batch):
    cdef Passes passes
    if batch.device is not None:
        passes = GpuPasses.__new__(GpuPasses)
    elif problem.native.candidates:
        passes = CpuCandidatePasses.__new__(CpuCandidatePasses)
    else:
        passes = CpuPasses.__new__(CpuPasses)
    passes.problem, passes.batch = problem, batch
    return passes


cdef inline bint is_half(Batch batch) noexcept:
    return batch.native.views.bits == 16


cdef bint is_one(scalar, Problem problem) except -1:
    """It has the loss's dtype, and is on the CPU. Its `item` would go through PyTorch's dispatcher."""
    cdef void* value = <void*> <size_t> scalar.data_ptr()
    return ((<double*> value)[0] if problem.dtype == "float64" else (<float*> value)[0]) == 1


cdef Batch new_grads(Batch logits, tensor):
    grad = empty_like(tensor) if logits.device is None else torch_empty_like(tensor)
    return batch_of(view_on(logits.device, grad), logits.layout is batch_first)


cdef new_loss(logits, bint is_wider, Problem problem):
    """Keywords, or a shape that may be several arguments, take PyTorch a third longer."""
    if is_wider:
        return logits.new_empty(() if problem.native.options.summed else problem.native.items, dtype=torch.float32)
    return logits.new_empty_strided((), ()) if problem.native.options.summed else logits.new_empty(problem.native.items)


cdef class Passes:
    cdef Problem problem
    cdef Batch batch  # until the forward pass has run

    def backward_by_operator(self, upstream, tuple saved):
        cdef Problem problem = self.problem
        if problem.graphs is None and not problem.native.candidates:
            return None, grad_by_operator(upstream, saved[0], self.labels(saved[2:]), problem.options)
        uncompiled = torch.compiler.disable(grad_afresh)
        return None, uncompiled(upstream, saved[0], self.problem_for, problem.options.batch_first)

    cpdef Problem problem_for(self, Batch batch):
        if not self.problem.fits(batch):
            raise RuntimeError(SAVED_TENSOR_CHANGED)
        return self.problem

    cdef list labels(self, tuple saved):
        """The targets and both lengths: those that stayed on the GPU as they were saved, and else the problem's."""
        cdef Problem problem = self.problem
        if problem.unchecked is None:
            return [from_numpy(array).long() for array in (problem.labels, problem.frames, problem.lengths)]
        return [from_numpy(problem.unchecked[at].array) if saved[at] is None else saved[at] for at in range(3)]

    cdef Batch view_again(self, tensor):
        """A hook on saved tensors may give back anything."""
        try:
            batch = as_batch(tensor, self.problem.layout is batch_first)
        except (TypeError, ValueError) as error:
            raise RuntimeError(SAVED_TENSOR_CHANGED) from error
        self.problem_for(batch)
        return batch


cdef class CpuPasses(Passes):
    """The forward pass computes the gradient along with the loss, which leaves the other little or nothing to do.

    Half precision has to be scaled before it is rounded. So the forward pass bets on the last upstream gradient, which
    is right under a steady loss scale. Losing the bet costs time, and changes no bit.
    """

    cdef bint is_spent  # whoever gets the saved gradient may change it, so it serves once

    def forward(self, tuple inputs):
        [logits] = inputs
        cdef Batch batch = self.batch, grads = new_grads(batch, logits)
        self.batch = None
        bet = np.full(batch.size, last_upstream) if is_half(batch) else None
        result = from_numpy(cpu.loss(self.problem, batch, grads, bet, with_softmax=True, weighs_loss=False))
        grad = (<ArrayView> grads.arrays[0]).array
        return result, (logits, grad) if bet is None else (logits, grad, from_numpy(bet))

    def backward(self, upstream, tuple saved):
        """The gradient has the same bits however often it is asked for, and also if only the logits were saved."""
        global last_upstream
        logits, bet = saved[0], saved[2] if len(saved) > 2 else None
        cdef bint is_fresh = len(saved) > 1 and not self.is_spent
        self.is_spent = True
        grad = saved[1].data if is_fresh else empty_like(logits)
        if is_fresh and bet is None and self.problem.native.options.summed and is_one(upstream, self.problem):
            return None, grad

        cdef cnp.ndarray weights = np.full(self.problem.size, upstream.numpy(force=True), np.float64)
        cdef const double* weight = <double*> weights.data
        cdef bint all_are_one = True, can_scale = True
        for item in range(self.problem.native.items):
            all_are_one &= weight[item] == 1
            can_scale &= weight[item] != 0 and isfinite(weight[item])  # 0 * NaN has to be 0, as has infinity * 0
        if logits.itemsize == 2:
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
        return None, grad

    cdef compute_again(self, logits, grad, weights):
        cpu.loss(self.problem, self.view_again(logits), self.view_again(grad), weights)


cdef class CpuCandidatePasses(Passes):
    """The candidates' weights come only with the backward pass, so the forward pass saves their posteriors."""

    cdef object steps

    def forward(self, tuple inputs):
        [logits] = inputs
        batch, self.batch = self.batch, None
        self.steps = CandidateSteps(self.problem, batch)
        kept = from_numpy(memory.empty((self.steps.kept_size,), np.dtype(np.uint8)))  # a hook may round saved floats
        return from_numpy(self.steps.losses(batch, view_on(None, kept))), (logits, kept)

    def backward(self, upstream, tuple saved):
        logits, kept = saved
        cdef Batch batch = self.view_again(logits), grads = new_grads(batch, logits)
        if not kept.is_cpu or kept.nbytes != self.steps.kept_size:
            raise RuntimeError(SAVED_TENSOR_CHANGED)
        weights = np.full(self.problem.size, upstream.numpy(force=True), np.float64)
        self.steps.write_grad(batch, grads, weights, view_on(None, as_allocated(kept)))
        return None, (<ArrayView> grads.arrays[0]).array


cdef class GpuPasses(Passes):
    """The forward pass saves each frame's posteriors for the item's own classes. The other scales them as it writes."""

    cdef TwoSteps steps
    cdef Address kept_at

    def forward(self, tuple inputs):
        logits = inputs[0]
        result = new_loss(logits, is_half(self.batch), self.problem)
        self.steps = TwoSteps.__new__(TwoSteps)
        self.steps.prepare(self.problem, self.batch)
        self.batch = None
        kept = logits.new_empty(self.steps.kept_size, dtype=uint8)  # a hook may round saved floats
        self.kept_at = kept.data_ptr()
        self.steps.loss(self.kept_at, result.data_ptr())
        saved = logits, kept
        cdef ArrayView labels
        for labels in self.problem.unchecked or ():
            saved += (None if labels.device is None else labels.array,)
        return result, saved

    def backward(self, upstream, tuple saved):
        logits, unchecked = saved[0], saved[2:]
        cdef Problem reread = None
        cdef Batch batch = self.view_again(logits), grads = new_grads(batch, logits)
        try:
            if unchecked and have_moved(unchecked, self.problem.unchecked):
                targets, frames, lengths = self.labels(unchecked)
                reread = read(batch, targets, frames, lengths, self.problem.options)
            kept = self.view_kept(saved[1], batch, logits)
            self.steps.write_grad(reread, batch, grads, <Address> kept.view.data, view_on(batch.device, upstream))
        except (TypeError, ValueError) as error:
            raise RuntimeError(SAVED_TENSOR_CHANGED) from error
        return None, (<ArrayView> grads.arrays[0]).array

    cdef ArrayView view_kept(self, kept, Batch batch, logits):
        """Unless a hook on saved tensors has been at work, it is where the forward pass left it."""
        cdef ArrayView found = view_on(batch.device, kept)
        cdef Py_ssize_t size = self.steps.kept_size
        if <Address> found.view.data == self.kept_at and found.view.shape[2] == size:
            return found
        if kept.device != logits.device or kept.nbytes != size:
            raise ValueError("the saved posteriors have left the GPU, or changed their size")
        return view_on(batch.device, as_allocated(kept))


cdef bint have_moved(tuple saved, tuple views) except -1:
    """Whether labels that stayed on the GPU are no longer where they were read, as after a hook on saved tensors."""
    cdef ArrayView then
    for at in range(3):
        now, then = saved[at], views[at]
        if now is not None and (now is not then.array or now.data_ptr() != <size_t> then.view.data):
            return True
    return False
