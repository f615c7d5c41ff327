"""One loss of CPU tensors, read straight from their memory.

Between PyTorch's calls the general reader runs from a cold cache, and takes twice as long as a short item's loss. This
one takes only good arguments in the common forms, and explains nothing.
"""

import numpy as np
import torch

from .. import _memory
from .._arguments.batch import MAX_CLASSES, MAX_FRAMES
from .._arguments.reduction import REDUCTIONS
from ._tensors import DTYPES

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libcpp.vector cimport vector

cimport ctcfast.simd.kernels as simd
from ctcfast._arguments.rules cimport factor_of, fewest_frames, holds_probabilities, is_label, term_of
from ctcfast._cpu cimport LOSS, Call, job_for
from ctcfast.simd.kernels cimport Gradient, Item, Matrix

cnp.import_array()

cdef object Tensor = torch.Tensor, Parameter = torch.nn.Parameter, int64 = torch.int64, int32 = torch.int32
cdef object from_numpy = torch.from_numpy, torch_empty_like = torch.empty_like, get_num_threads = torch.get_num_threads
cdef tuple dtypes = DTYPES
cdef tuple numpy_dtypes = tuple(map(np.dtype, ["float16", "int16", "float32", "float64"]))  # NumPy has no bfloat16
cdef Py_ssize_t smallest_kept = _memory.SMALLEST_KEPT
cdef object forward_ad = torch.autograd.forward_ad, is_grad_enabled = torch.is_grad_enabled

# Each tells whether a tracer, a mode or a transform has to see what is done with a tensor.
cdef tuple watchers = (
    torch._C._is_torch_function_mode_enabled,
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
)
cdef object has_storage = torch._C._has_storage  # a batched gradient has none
cdef int64_t most_classes = MAX_CLASSES, most_frames = MAX_FRAMES

cdef struct Integers:
    const void* data
    bint is_wide
    Py_ssize_t rank, rows, size

cdef struct Logits:
    Matrix first
    int64_t item_stride, items, classes
    bint has_items


cpdef bint is_plain(tensor) except -1:
    """Whether this is an ordinary CPU tensor whose values may be read behind PyTorch's back."""
    if (type(tensor) is not Tensor and type(tensor) is not Parameter) or not tensor.is_cpu:
        return False
    for is_watching in watchers:
        if is_watching():
            return False
    return forward_ad._current_level < 0 and has_storage(tensor)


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


cdef bint read_integers(tensor, Integers* out) except -1:
    if type(tensor) is not Tensor or not tensor.is_cpu:
        return False
    dtype = tensor.dtype
    if (dtype is not int64 and dtype is not int32) or not tensor.is_contiguous():
        return False
    cdef tuple shape = <tuple> tensor.shape
    out.data, out.is_wide, out.rank = <void*> <uintptr_t> tensor.data_ptr(), dtype is int64, len(shape)
    out.rows = shape[0] if out.rank else 1
    out.size = out.rows * <Py_ssize_t> shape[1] if out.rank == 2 else out.rows
    return out.rank <= 2 and (out.data != NULL or out.size == 0)


cdef inline int64_t integer(const Integers& integers, Py_ssize_t at) noexcept:
    return (<const int64_t*> integers.data)[at] if integers.is_wide else (<const int32_t*> integers.data)[at]


cdef inline int64_t size_of(int dtype) noexcept:
    return 8 if dtype == simd.kFloat64 else 4 if dtype == simd.kFloat32 else 2


cdef Logits read_logits(tensor, bint batch_first) except *:
    cdef tuple shape = <tuple> tensor.shape, strides = tensor.stride()
    cdef int dtype = dtypes.index(tensor.dtype), last = len(shape) - 1
    cdef int frame_axis = last == 2 and batch_first
    cdef int64_t size = size_of(dtype)
    cdef Logits logits
    logits.first = Matrix(
        <char*> <uintptr_t> tensor.data_ptr(), size * <int64_t> strides[frame_axis], size * <int64_t> strides[last],
        shape[frame_axis], <simd.Dtype> dtype,
    )
    logits.has_items, logits.classes = last == 2, shape[last]
    logits.items = shape[1 - frame_axis] if logits.has_items else 1
    logits.item_stride = size * <int64_t> strides[1 - frame_axis]
    if (not logits.first.data and logits.items and logits.first.frames and logits.classes) or tensor.is_neg():
        raise ValueError("log_probs has no memory that holds its values: clone it")
    return logits


cdef inline Matrix item_of(const Logits& logits, int64_t index) noexcept:
    cdef Matrix matrix = logits.first
    matrix.data += index * logits.item_stride
    return matrix


cdef class Step:
    """Checked labels and options. It has its own copy of them, and no hold on the logits."""

    cdef vector[Item] items
    cdef vector[int32_t] labels
    cdef Logits logits  # as `read` found them
    cdef int64_t blank
    cdef bint use_softmax, batch_first, zero_infinity, summed, per_label
    cdef double denominator
    cdef readonly tuple options
    cdef readonly bint is_half
    cdef public bint is_spent  # whoever gets the saved gradient may change it, so it serves once

    cdef bint read_items(self, const Logits& logits, const Integers& targets, const Integers& frames,
                         const Integers& lengths) except -1:
        cdef bint is_padded = targets.rank == 2
        cdef int64_t index, at, label, start = 0
        cdef int64_t width = targets.size // targets.rows if is_padded and targets.rows else 0
        if frames.size != logits.items or lengths.size != logits.items or not targets.rank:
            return False
        if is_padded and targets.rows != logits.items:
            return False
        self.items.resize(logits.items)
        self.labels.resize(targets.size)
        cdef Item* item
        for index in range(logits.items):
            item = &self.items[index]
            item.frames, item.length = integer(frames, index), integer(lengths, index)
            if not 0 <= item.frames <= min(logits.first.frames, most_frames):
                return False
            if not 0 <= item.length <= (width if is_padded else targets.size - start):
                return False
            for at in range(start, start + item.length):
                label = integer(targets, at)
                if not is_label(label, logits.classes - 1, self.blank):
                    return False
                self.labels[at] = <int32_t> label
            item.labels = self.labels.data() + start
            item.min_frames = fewest_frames(item.labels, item.length)
            start += width if is_padded else item.length
        return start == targets.size

    cdef read_reduction(self, str name, bint has_items):
        self.per_label, divisor = <tuple> REDUCTIONS[name]
        self.summed = name != "none" or not has_items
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
        self.logits = read_logits(logits, self.batch_first)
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
            written = read_logits(grad, self.batch_first)
            for index in range(size):
                weight = 1 if upstream is None else upstream[index]
                call.outputs[index].gradient = Gradient(item_of(written, index), self.factor(index, weight))
            call.plan_writing(size * read.first.frames * read.classes * size_of(read.first.dtype))
        return from_numpy(self.reduce(call.run(LOSS, get_num_threads()), read.first.dtype == simd.kFloat64))

    cdef inline double factor(self, Py_ssize_t index, double weight) noexcept:
        return factor_of(weight, self.items[index].length, self.per_label, self.denominator)

    cdef reduce(self, cnp.ndarray losses, bint is_double):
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
        if self.is_spent or self.is_half or not self.summed or is_grad_enabled() or not is_plain(upstream):
            return False
        self.is_spent = upstream.item() == 1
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
    """A step, or None for what the general reader has to see first. `options` are those of `ctc_loss`, in its order."""
    blank, reduction, zero_infinity, use_softmax, batch_first = options
    cdef Integers[3] given
    if type(blank) is not int or type(reduction) is not str or reduction not in REDUCTIONS:
        return None
    if not read_integers(targets, &given[0]):
        return None
    if not (read_integers(frames, &given[1]) and read_integers(lengths, &given[2])):
        return None
    if logits.dtype not in dtypes or not 2 <= <int> logits.ndim <= 3:
        return None
    cdef Step step = Step.__new__(Step)
    step.zero_infinity, step.use_softmax, step.batch_first = zero_infinity, use_softmax, batch_first
    cdef Logits read = read_logits(logits, step.batch_first)
    step.logits, step.options, step.is_half = read, options, read.first.dtype < simd.kFloat32
    if not (-read.classes <= blank < read.classes <= most_classes):
        return None
    step.blank = blank + read.classes if blank < 0 else blank
    if not step.read_items(read, given[0], given[1], given[2]):
        return None
    step.read_reduction(reduction, read.has_items)
    if was_warned or not read.items or not step.items[0].frames:
        return step
    cdef bint suspect = holds_probabilities(read.first.data, read.classes, read.first.class_stride, read.first.dtype)
    return None if suspect else step
