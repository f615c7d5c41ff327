"""One loss of CPU tensors, read straight from their memory.

Between PyTorch's calls the general reader runs from a cold cache, and takes twice as long as a short item's loss. This
one takes only good arguments in the common forms, and explains nothing.
"""

from math import prod

import numpy as np
import torch

from .. import _memory
from .._arguments.batch import MAX_CLASSES, MAX_FRAMES
from .._arguments.reduction import REDUCTIONS
from ._tensors import DTYPES

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

cimport ctcfast.simd.kernels as simd
cimport ctcfast.torch._dlpack as dlpack
from ctcfast._arguments.rules cimport factor_of, fewest_frames, holds_probabilities, is_label, term_of
from ctcfast._cpu cimport LOSS, Call, job_for
from ctcfast.simd.kernels cimport Gradient, Item, Matrix

cnp.import_array()

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter, to_dlpack = torch.utils.dlpack.to_dlpack
cdef object from_numpy = torch.from_numpy, torch_empty_like = torch.empty_like, get_num_threads = torch.get_num_threads
cdef tuple dtypes = DTYPES
cdef tuple numpy_dtypes = tuple(map(np.dtype, ["float16", "int16", "float32", "float64"]))  # NumPy has no bfloat16
cdef Py_ssize_t smallest_kept = _memory.SMALLEST_KEPT
cdef object forward_ad = torch.autograd.forward_ad, is_grad_enabled = torch.is_grad_enabled
cdef object count_dispatch_modes = torch._C._len_torch_dispatch_stack

# Each tells whether a tracer, a mode or a transform has to see what is done with a tensor.
cdef tuple watchers = (
    torch._C._is_torch_function_mode_enabled,
    count_dispatch_modes,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
)
cdef object has_storage = torch._C._has_storage  # a batched gradient has none
cdef int64_t most_classes = MAX_CLASSES, most_frames = MAX_FRAMES


cpdef bint is_plain(tensor) except -1:
    """Whether this is an ordinary tensor whose values may be read behind PyTorch's back."""
    if type(tensor) is not Tensor and type(tensor) is not Parameter:
        return False
    for is_watching in watchers:
        if is_watching():
            return False
    return forward_ad._current_level < 0 and has_storage(tensor) and not tensor.is_neg()


def empty_like(tensor):
    """PyTorch's allocator maps a large tensor anew each time, which takes longer than the gradient that fills it."""
    if <Py_ssize_t> tensor.nbytes < smallest_kept or not tensor.is_cpu:
        return torch_empty_like(tensor)
    dtype = tensor.dtype
    array = _memory.empty(tuple(tensor.shape), numpy_dtypes[dtypes.index(dtype)])
    if not tensor.is_contiguous():
        strides = [stride * array.itemsize for stride in torch.empty_like(tensor, device="meta").stride()]
        array = np.ndarray(array.shape, array.dtype, array, 0, strides)
    return from_numpy(array).view(dtype) if dtype is dtypes[simd.kBfloat16] else from_numpy(array)


def empty(tuple shape, dtype, device):
    """As `empty_like`, and contiguous."""
    if device.type != "cpu" or prod(shape) * dtype.itemsize < smallest_kept:
        return torch.empty(shape, dtype=dtype, device=device)
    return from_numpy(_memory.empty(shape, numpy_dtypes[dtypes.index(dtype)])).view(dtype)


cdef bint read_view(tensor, View* view, bint anywhere=False) except -1:
    """Whether it is a tensor of at most three axes, with memory of its own, and on the CPU unless `anywhere`."""
    if type(tensor) is not Tensor and type(tensor) is not Parameter:
        return False
    try:
        capsule = to_dlpack(tensor)
    except (BufferError, RuntimeError, ValueError):
        return False
    cdef const dlpack.Layout* layout = <dlpack.Layout*> PyCapsule_GetPointer(capsule, "dltensor")
    cdef int axis, lacking = 3 - layout.rank
    if (layout.device_type != dlpack.ON_CPU and not anywhere) or lacking < 0:
        return False
    view.data, view.rank, view.kind, view.bits = layout.data + layout.offset, layout.rank, layout.kind, layout.bits
    for axis in range(3):
        view.shape[axis] = 1 if axis < lacking else layout.shape[axis - lacking]
        view.strides[axis] = 0 if axis < lacking else layout.strides[axis - lacking] * (layout.bits // 8)
    return layout.data != NULL or not (view.shape[0] and view.shape[1] and view.shape[2])


cdef bint read_integers(tensor, View* view, int rank, bint anywhere=False) except -1:
    return read_view(tensor, view, anywhere) and view.rank <= rank and view.kind == dlpack.INT and view.bits >= 32


cdef bint read_lengths(given, View* view, vector[int64_t]& storage) except -1:
    """A tensor, or as PyTorch also takes them, Python's integers."""
    cdef int overflow = 0
    if type(given) is not tuple and type(given) is not list:
        return read_integers(given, view, 1)
    for length in given:
        if type(length) is not int:
            return False
        storage.push_back(PyLong_AsLongLongAndOverflow(length, &overflow))  # which gives -1 for one that is too large
    view.data, view.bits, view.shape[2] = <char*> storage.data(), 64, storage.size()
    view.strides[1], view.strides[2] = 0, 8
    return True


cdef int64_t integer(const View& view, int64_t row, int64_t at) noexcept:
    cdef const char* address = view.data + row * view.strides[1] + at * view.strides[2]
    return (<const int64_t*> address)[0] if view.bits == 64 else (<const int32_t*> address)[0]


cdef bint read_logits(tensor, bint batch_first, Logits* logits, bint anywhere) except -1:
    cdef View view
    if not read_view(tensor, &view, anywhere) or view.rank < 2 or view.bits < 16:
        return False
    if view.kind != dlpack.FLOAT and view.kind != dlpack.BFLOAT:
        return False
    cdef simd.Dtype dtype = simd.kBfloat16 if view.kind == dlpack.BFLOAT else simd.kFloat16
    if view.bits > 16:
        dtype = simd.kFloat32 if view.bits == 32 else simd.kFloat64
    cdef int frame_axis = batch_first or view.rank == 2
    logits.first = Matrix(view.data, view.strides[frame_axis], view.strides[2], view.shape[frame_axis], dtype)
    logits.items, logits.item_stride = view.shape[1 - frame_axis], view.strides[1 - frame_axis]
    logits.classes, logits.has_items = view.shape[2], view.rank == 3
    logits.size = view.shape[0] * view.shape[1] * view.shape[2] * (view.bits // 8)
    return True


cdef inline Matrix item_of(const Logits& logits, int64_t index) noexcept:
    cdef Matrix matrix = logits.first
    matrix.data += index * logits.item_stride
    return matrix


cdef class Step:
    """Checked labels and options. It has its own copy of them, and no hold on the logits."""

    cdef bint read_options(self, logits, tuple options) except -1:
        """`options` are those of `ctc_loss`, in its order."""
        blank, reduction, zero_infinity, use_softmax, batch_first = options
        if type(blank) is not int or type(reduction) is not str or reduction not in REDUCTIONS:
            return False
        self.zero_infinity, self.use_softmax, self.batch_first = zero_infinity, use_softmax, batch_first
        if not read_logits(logits, self.batch_first, &self.logits, self.anywhere):
            return False
        cdef int64_t classes = self.logits.classes
        if not (-classes <= blank < classes <= most_classes):
            return False
        self.blank = blank + classes if blank < 0 else blank
        self.options, self.is_half = options, self.logits.first.dtype < simd.kFloat32
        self.summed = reduction != "none" or not self.logits.has_items
        return True

    cdef bint read_labels(self, targets, frames, lengths) except -1:
        cdef View[3] given
        cdef vector[int64_t] listed_frames, listed_lengths
        return (
            read_integers(targets, &given[0], 2)
            and read_lengths(frames, &given[1], listed_frames)
            and read_lengths(lengths, &given[2], listed_lengths)
            and self.read_items(given[0], given[1], given[2])
        )

    cdef bint read_items(self, const View& targets, const View& frames, const View& lengths) except -1:
        cdef const Logits* logits = &self.logits
        cdef bint is_padded = targets.rank == 2
        cdef int64_t index, at, label, row = 0, start = 0, width = targets.shape[2]
        if frames.shape[2] != logits.items or lengths.shape[2] != logits.items or not targets.rank:
            return False
        if is_padded and targets.shape[1] != logits.items:
            return False
        self.items.resize(logits.items)
        self.labels.reserve(min(targets.shape[1] * width, <int64_t> 1 << 16))
        cdef Item* item
        for index in range(logits.items):
            item = &self.items[index]
            item.frames, item.length = integer(frames, 0, index), integer(lengths, 0, index)
            if is_padded:
                row, start = index, 0
            if not (0 <= item.frames <= min(logits.first.frames, most_frames) and 0 <= item.length <= width - start):
                return False
            for at in range(start, start + item.length):
                label = integer(targets, row, at)
                if not is_label(label, logits.classes - 1, self.blank):
                    return False
                self.labels.push_back(<int32_t> label)
            start += item.length
        cdef const int32_t* labels = self.labels.data()
        for index in range(logits.items):
            item = &self.items[index]
            item.labels, item.min_frames = labels, fewest_frames(labels, item.length)
            labels += item.length
        return is_padded or start == width

    cdef find_denominator(self):
        self.per_label, divisor = <tuple> REDUCTIONS[self.options[1]]
        cdef int64_t count = self.items.size() if divisor == "items" else 0
        if divisor == "frames":
            for item in self.items:
                count += item.frames
        elif divisor == "labels":
            for item in self.items:
                count += item.length
        self.denominator = max(count, 1)

    @property
    def size(self):
        return self.items.size()

    def rerun(self, logits, grad, upstream=None):
        """As `run`, for logits that may have moved since they were read, as a saved tensor may."""
        self.read_again(logits, &self.logits)
        self.run(logits, grad, upstream)

    def run(self, logits, grad=None, upstream=None):
        """The loss. Also fills `grad`, for an upstream gradient of 1 unless there is one for each item."""
        cdef Logits read = self.logits, written
        cdef Py_ssize_t index, size = self.items.size()
        cdef double weight
        cdef Call call = Call.__new__(Call)
        call.prepare(job_for(read.classes, self.use_softmax), size, [self, logits, grad])
        call.work.job.blank = self.blank
        for index in range(size):
            call.items[index] = self.items[index]
            call.items[index].logits = item_of(read, index)
        if grad is not None:
            self.read_again(grad, &written)
            for index in range(size):
                weight = 1 if upstream is None else upstream[index]
                call.outputs[index].gradient = Gradient(item_of(written, index), self.factor(index, weight))
            call.plan_writing(read.size)
        return from_numpy(self.reduce(call.run(LOSS, get_num_threads()), read.first.dtype == simd.kFloat64))

    cdef read_again(self, tensor, Logits* logits):
        """A hook on saved tensors may give back anything."""
        cdef Logits found, known = self.logits
        if not (
            read_logits(tensor, self.batch_first, &found, self.anywhere) and found.first.dtype == known.first.dtype
            and found.items == known.items and found.first.frames == known.first.frames
            and found.classes == known.classes
        ):
            raise RuntimeError("a tensor that the CTC loss saved has changed its shape, dtype or device")
        logits[0] = found

    def new_grad(self, logits):
        return torch_empty_like(logits) if self.logits.size < smallest_kept else empty_like(logits)

    cdef double factor(self, Py_ssize_t index, double weight) noexcept:
        return factor_of(weight, self.items[index].length, self.per_label, self.denominator)

    cdef reduce(self, losses, bint is_double):
        cdef cnp.npy_intp index, size = self.items.size()
        cdef double* terms = <double*> cnp.PyArray_DATA(losses)
        cdef double total = 0
        for index in range(size):
            terms[index] = term_of(terms[index], self.factor(index, 1), self.zero_infinity)
            total += terms[index]
        if self.summed:
            terms, size = &total, 1
        result = cnp.PyArray_EMPTY(not self.summed, &size, cnp.NPY_FLOAT64 if is_double else cnp.NPY_FLOAT32, 0)
        for index in range(size):
            if is_double:
                (<double*> cnp.PyArray_DATA(result))[index] = terms[index]
            else:
                (<float*> cnp.PyArray_DATA(result))[index] = <float> terms[index]
        return result

    def spend_unchanged(self, upstream):
        """Whether the saved gradient is the answer to this upstream one as it stands, as after `loss.backward()`."""
        cdef View view
        if self.is_spent or self.is_half or not self.summed or is_grad_enabled() or count_dispatch_modes():
            return False
        if not read_view(upstream, &view) or view.kind != dlpack.FLOAT or view.bits < 32 or upstream.is_neg():
            return False
        self.is_spent = ((<double*> view.data)[0] if view.bits == 64 else (<float*> view.data)[0]) == 1
        return self.is_spent

    def tensors(self):
        """The labels end to end, and the two lengths."""
        labels, frames, lengths = [], [], []
        for item in self.items:
            labels += [item.labels[at] for at in range(item.length)]
            frames.append(item.frames)
            lengths.append(item.length)
        return [from_numpy(np.array(each, np.int64)) for each in (labels, frames, lengths)]


def read(logits, targets, frames, lengths, tuple options, bint was_warned=False):
    """A step, or None for what the general reader has to see first."""
    cdef Step step = Step.__new__(Step)
    if not (step.read_options(logits, options) and step.read_labels(targets, frames, lengths)):
        return None
    step.find_denominator()
    cdef Logits read = step.logits
    if was_warned or not read.items or not step.items[0].frames:
        return step
    cdef bint suspect = holds_probabilities(read.first.data, read.classes, read.first.class_stride, read.first.dtype)
    return None if suspect else step
