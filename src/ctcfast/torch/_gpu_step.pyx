"""One loss of CUDA tensors, read as `_step` reads those on the CPU: only good arguments in the common forms."""

import torch

from .._arguments.batch import FLOAT_TYPES
from .._arguments.reduction import REDUCTIONS
from ..cuda._call import NUMBER_TYPES
from . import _tensors

from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from ctcfast.cuda._call cimport Address, Matrices, Matrix, Numbers, Packer
from ctcfast.cuda._launcher cimport launch_from_kept, launch_keeping, launch_loss
from ctcfast.torch._step cimport Logits, Step, View, integer, read_integers, read_lengths, read_view

cdef object Tensor = torch.Tensor, empty_like = torch.empty_like
cdef int INT64 = NUMBER_TYPES["int64"], INT32 = NUMBER_TYPES["int32"]
cdef int FLOAT64 = NUMBER_TYPES["float64"], FLOAT32 = NUMBER_TYPES["float32"]


cdef Matrices as_matrices(const Logits& logits) noexcept:
    cdef Matrix first = Matrix(
        <Address> logits.first.data, logits.first.frame_stride, logits.first.class_stride, logits.first.frames
    )
    return Matrices(first, logits.item_stride, 0)


cdef class GpuStep:
    """It has its own copy of what came from the host, and no hold on any tensor."""

    cdef Step step
    cdef Packer packer
    cdef int64_t kept_size
    cdef list listed  # for unchecked labels, each of the three as a list if it came from the host, and else None

    @property
    def options(self):
        return self.step.options

    @property
    def is_half(self):
        return self.step.is_half

    @property
    def may_have_padding(self):
        for item in self.step.items:
            if item.frames < self.packer.call.max_frames:
                return True
        return self.listed is not None

    def loss(self):
        return launch_loss(self.packer).tensor

    def forward(self):
        """The loss, and the tensor that `backward` needs."""
        result, kept = launch_keeping(self.packer)
        self.kept_size = kept.numel()
        return result.tensor, kept

    def backward(self, upstream, logits, kept, targets, frames, lengths):
        """The gradient. Any tensor may have moved since it was saved. The last three are None if they were uploaded."""
        cdef Packer packer = self.packer.copy_after_upload()  # two threads may run one graph's backward pass
        cdef Logits read, written
        cdef View view
        grad = empty_like(logits)
        self.step.read_again(logits, &read)
        self.step.read_again(grad, &written)
        packer.set_matrices(as_matrices(read), as_matrices(written))
        if not (
            logits.device == kept.device == upstream.device
            and read_view(kept, &view, True) and view.bits == 8 and view.shape[2] == self.kept_size
            and read_view(upstream, &view, True)
            and (targets is None or point_at_targets(packer, targets))
            and (frames is None or point_at_lengths(packer, &packer.call.input_lengths, frames))
            and (lengths is None or point_at_lengths(packer, &packer.call.target_lengths, lengths))
        ):
            raise RuntimeError("a tensor that the CTC loss saved has changed its shape, dtype or device")
        packer.call.weights = Numbers(<Address> view.data, view.strides[2], 0, FLOAT64 if view.bits == 64 else FLOAT32)
        kept = _tensors.as_allocated(kept)
        launch_from_kept(packer, kept.data_ptr())
        return grad

    def tensors(self, *saved):
        """The targets and both lengths, from those that were saved and those that were uploaded."""
        if self.listed is None:
            return self.step.tensors()
        return [
            torch.tensor(values, dtype=torch.int64, device="cpu") if tensor is None else tensor
            for tensor, values in zip(saved, self.listed)
        ]

    cdef bint read_checked(self, targets, frames, lengths) except -1:
        cdef vector[int64_t] counted, sizes
        if not self.step.read_labels(targets, frames, lengths):
            return False
        for item in self.step.items:
            counted.push_back(item.frames)
            sizes.push_back(item.length)
        self.packer.set_checked_labels(self.step.labels.data(), counted.data(), sizes.data())
        return True

    cdef bint read_unchecked(self, targets, frames, lengths) except -1:
        cdef Packer packer = self.packer
        self.listed = [None]
        if not point_at_targets(packer, targets):
            return False
        packer.make_room_for_any_labels(targets.shape[1])
        return (
            self.read_unchecked_lengths(&packer.call.input_lengths, frames)
            and self.read_unchecked_lengths(&packer.call.target_lengths, lengths)
        )

    cdef bint read_unchecked_lengths(self, Numbers* member, given) except -1:
        cdef View view
        cdef vector[int64_t] storage, values
        if type(given) is Tensor and _tensors.device_for(given) is not None:
            self.listed.append(None)
            return point_at_lengths(self.packer, member, given)
        if not read_lengths(given, &view, storage) or view.shape[2] != self.packer.call.items:
            return False
        for item in range(view.shape[2]):
            values.push_back(integer(view, 0, item))
        self.packer.set_lengths(member, values.data())
        self.listed.append(values)
        return True


cdef bint read_on_device(Packer packer, tensor, View* view, int rank) except -1:
    return read_integers(tensor, view, rank, True) and _tensors.device_for(tensor) is packer.device


cdef bint point_at_targets(Packer packer, tensor) except -1:
    cdef View view
    if not read_on_device(packer, tensor, &view, 2) or view.rank != 2 or view.shape[1] != packer.call.items:
        return False
    kind = INT64 if view.bits == 64 else INT32
    packer.call.targets = Numbers(<Address> view.data, view.strides[1], view.strides[2], kind)
    return view.shape[2] >= packer.call.max_length


cdef bint point_at_lengths(Packer packer, Numbers* member, tensor) except -1:
    cdef View view
    if not read_on_device(packer, tensor, &view, 1) or view.shape[2] != packer.call.items:
        return False
    member[0] = Numbers(<Address> view.data, view.strides[2], 0, INT64 if view.bits == 64 else INT32)
    return True


def read(device, logits, targets, frames, lengths, tuple options, bint targets_stay):
    """A step, or None for what the general reader has to see. Unless `targets_stay`, all three are on the host."""
    cdef GpuStep result = GpuStep.__new__(GpuStep)
    cdef Step step = Step.__new__(Step)
    cdef Packer packer = Packer.__new__(Packer)
    result.step, result.packer, step.anywhere = step, packer, True
    if not step.read_options(logits, options):
        return None
    packer.start(device, FLOAT_TYPES[<int> step.logits.first.dtype], step.logits.items, step.logits.classes)
    packer.set_matrices(as_matrices(step.logits), as_matrices(step.logits))
    per_label, divisor = <tuple> REDUCTIONS[options[1]]
    packer.set_reduction(step.summed, per_label, divisor, step.zero_infinity)
    packer.call.blank = step.blank
    packer.call.use_softmax = packer.call.softmax_in_grad = step.use_softmax
    if targets_stay:
        return result if result.read_unchecked(targets, frames, lengths) else None
    return result if result.read_checked(targets, frames, lengths) else None
