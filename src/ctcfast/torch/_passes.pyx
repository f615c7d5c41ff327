"""The eager loss: it reads the labels once, and gives `_eager`'s function the two passes of a back end."""

import numpy as np
import torch

from .._cpu import CandidateSteps
from .._runtime import memory
from ..cuda import _launcher
from . import _eager, _library, _operators
from ._views import SAVED_TENSOR_CHANGED

cimport ctcfast._cpu as cpu
from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch
from ctcfast.cuda._launcher cimport TwoSteps
from ctcfast.cuda._plan cimport Address
from ctcfast.torch._cpu_steps cimport CpuSteps, steps_for
from ctcfast.torch._views cimport as_allocated, as_batch, check_fit, is_half, new_grads, read, view_again, view_on

cdef object is_grad_enabled = torch.is_grad_enabled, from_numpy = torch.from_numpy, apply = _eager.apply
cdef object uint8 = torch.uint8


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


cdef Passes new_passes(Problem problem, Batch batch):
    cdef Passes passes
    if batch.device is not None:
        passes = GpuPasses.__new__(GpuPasses)
    elif problem.native.candidates:
        passes = CpuCandidatePasses.__new__(CpuCandidatePasses)
    else:
        passes = CpuPasses.__new__(CpuPasses)
    passes.problem, passes.batch = problem, batch
    return passes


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
            return None, _operators.grad_afresh(upstream, saved[0], self.labels(saved[2:]), problem.options)
        uncompiled = torch.compiler.disable(grad_afresh)
        return None, uncompiled(upstream, saved[0], self.problem_for, problem.options.batch_first)

    def problem_for(self, Batch batch):
        check_fit(self.problem, batch)
        return self.problem

    cdef list labels(self, tuple saved):
        """The targets and both lengths: those that stayed on the GPU as they were saved, and else the problem's."""
        cdef Problem problem = self.problem
        if problem.unchecked is None:
            return [from_numpy(array).long() for array in (problem.labels, problem.frames, problem.lengths)]
        return [from_numpy(problem.unchecked[at].array) if saved[at] is None else saved[at] for at in range(3)]


cdef class CpuPasses(Passes):
    cdef CpuSteps steps

    def forward(self, tuple inputs):
        [logits] = inputs
        batch, self.batch = self.batch, None
        self.steps = steps_for(self.problem)
        result, kept = self.steps.loss(batch, logits)
        return result, (logits,) + kept

    def backward(self, upstream, tuple saved):
        return None, self.steps.grad(upstream, saved[0], saved[1:])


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
        cdef Batch batch = view_again(self.problem, logits), grads = new_grads(batch, logits)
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
        cdef Batch batch = view_again(self.problem, logits), grads = new_grads(batch, logits)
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
