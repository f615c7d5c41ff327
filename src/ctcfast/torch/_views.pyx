"""Tensors as views for the reader and the back ends, and results as tensors, without a copy.

It is compiled because it runs from a cold cache between PyTorch's calls, where Python would outlast a short loss.
"""

from math import prod

import numpy as np
import torch

from .._arguments.arrays import BATCH_FIRST
from .._arguments.integers import whole_numbers
from .._runtime import memory
from . import _private, _tensors

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid
from libc.stdint cimport uint32_t

from ctcfast._arguments.fetch cimport fetch
from ctcfast._arguments.problem cimport read_candidates, read_problem
from ctcfast._arguments.views cimport BFLOAT, BOOL, FLOAT, DLTensor, View, batch_of, view_of, view_of_dlpack

cnp.import_array()

SAVED_TENSOR_CHANGED = "a tensor that the CTC loss saved has changed its shape, dtype or device"

cdef object Tensor = torch.Tensor, to_dlpack = torch.utils.dlpack.to_dlpack, from_numpy = torch.from_numpy
cdef object torch_empty_like = torch.empty_like, get_num_threads = torch.get_num_threads
cdef dict numpy_dtypes = dict(zip(_tensors.DTYPES, map(np.dtype, ["float16", "int16", "float32", "float64"])))
cdef Py_ssize_t smallest_kept = memory.SMALLEST_KEPT
cdef tuple plain_types = _private.PLAIN_TYPES, watchers = _private.WATCHERS
cdef object forward_level = _private.forward_level

cdef struct Exchange:  # the start of DLPack's table of functions, with which a view takes no allocation
    uint32_t major, minor
    void* older
    void* others[3]
    int (*describe)(object, DLTensor*) except -1

cdef const Exchange* exchange = find_exchange()


cdef const Exchange* find_exchange():
    """Older releases of PyTorch have none."""
    capsule = getattr(Tensor, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    cdef const Exchange* table = <Exchange*> PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    return table if table.major == 1 and table.describe else <Exchange*> NULL


def is_plain(tensor):
    """Whether this is an ordinary tensor whose memory may be read behind PyTorch's back."""
    if type(tensor) not in plain_types:
        return False
    for is_watching in watchers:
        if is_watching():
            return False
    try:
        is_within_reach = tensor.is_cpu or _tensors.has_kernels(tensor)
        return is_within_reach and forward_level() < 0 and tensor.data_ptr() != 0 and not tensor.is_neg()
    except RuntimeError:  # it has no storage, as a batched gradient has none
        return False


cpdef ArrayView view(tensor):
    """Of a tensor on the CPU or on an NVIDIA GPU."""
    cdef ArrayView result = view_on(_tensors.device_for(tensor), tensor)
    if result is None:
        raise TypeError(f"a tensor on {tensor.device} can't be read")
    return result


cdef ArrayView view_on(device, tensor):
    cdef DLTensor described
    cdef const DLTensor* given = &described
    try:
        if exchange and type(tensor) is Tensor:
            exchange.describe(tensor, &described)
        else:
            capsule = to_dlpack(tensor)
            given = <DLTensor*> PyCapsule_GetPointer(capsule, "dltensor")
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"a {tensor.layout} tensor on {tensor.device} can't be read: {error}") from None
    return view_of_dlpack(given, tensor, device)


cdef inline bint holds_floats(const View& view) noexcept:
    return (view.kind == FLOAT or view.kind == BFLOAT) and view.bits >= 16


cpdef Batch as_batch(logits, bint batch_first):
    cdef ArrayView given = view(logits)
    if not (holds_floats(given.view) and 2 <= given.view.rank <= 3):
        _tensors.check_logits(logits, "log_probs")
    return batch_of(given, batch_first)


cdef Batch view_again(Problem problem, saved):
    """Of the logits or their gradient. A hook on saved tensors may give back anything."""
    try:
        batch = as_batch(saved, problem.layout is BATCH_FIRST)
    except (TypeError, ValueError) as error:
        raise RuntimeError(SAVED_TENSOR_CHANGED) from error
    check_fit(problem, batch)
    return batch


cdef check_fit(Problem problem, Batch batch):
    if not problem.fits(batch):
        raise RuntimeError(SAVED_TENSOR_CHANGED)


cdef Batch new_grads(Batch logits, tensor):
    """`logits` is the view of `tensor`."""
    grad = empty_like(tensor) if logits.device is None else torch_empty_like(tensor)
    return batch_of(view_on(logits.device, grad), logits.layout is BATCH_FIRST)


cpdef Problem read(Batch logits, targets, input_lengths, target_lengths, options):
    """The labels are in any form that PyTorch's loss takes. Those on a GPU are fetched, unless they may stay there."""
    device = logits.device
    frames = as_lengths(input_lengths, "input_lengths", device)
    lengths = as_lengths(target_lengths, "target_lengths", device)
    cdef ArrayView labels = as_integers(targets, "targets", device)
    if (is_on_gpu(labels) or is_on_gpu(frames) or is_on_gpu(lengths)) and options.check_labels:
        labels, frames, lengths = [on_host(each) for each in fetch([labels, frames, lengths], device)]
    labels = as_labels(labels, lengths, "targets")
    return watching_for_rounding(read_problem(logits, labels, frames, lengths, options, get_num_threads()))


def read_listed(rows, options, Batch logits, frames):
    """The rows are graphs or labels, and no tensors. The frames are a tensor on the CPU."""
    lengths = frames.reshape(-1).numpy(force=True)
    return watching_for_rounding(read_problem(logits, rows, lengths, None, options, get_num_threads()))


def read_shared(options, Batch logits, candidates, frames, lengths=None):
    """Tensors on the CPU: candidates as (B, N, L) or (N, L), and their lengths without the last axis."""
    count, rows = candidates.shape[candidates.ndim - 2], view_on(None, candidates.flatten(0, -2))
    if lengths is not None:
        lengths = view_on(None, lengths.reshape(-1))
        rows = as_labels(rows, lengths, "candidates")
    frames = as_lengths(frames, "input_lengths", None)
    return watching_for_rounding(read_candidates(logits, rows, frames, lengths, count, options, get_num_threads()))


cdef inline Problem watching_for_rounding(Problem problem):
    problem.native.options.detects_rounding = not problem.native.options.use_softmax
    return problem


cdef inline ArrayView as_labels(ArrayView labels, lengths, str name):
    if labels.device is None and holds_floats(labels.view):
        return view_on(None, as_whole_numbers(as_tensor(labels.array), lengths, name))
    return view_on(labels.device, as_tensor(labels.array).view(torch.uint8)) if labels.view.kind == BOOL else labels


cdef ArrayView as_integers(given, str name, device):
    """On the host, unless it and the logits are on a GPU. `device` is theirs."""
    tensor = given if type(given) is Tensor else _tensors.to_tensor(given, name)
    place = None if device is None else _tensors.device_for(tensor)
    return view_on(place, tensor if place is not None or tensor.is_cpu else _tensors.fetch(tensor))


cdef as_lengths(given, str name, device):
    if (type(given) is list or type(given) is tuple) and given and type(given[0]) is int:
        return given
    cdef ArrayView lengths = as_integers(given, name, device)
    return lengths if lengths.view.rank == 1 else view_on(lengths.device, lengths.array.reshape(-1))


cdef on_host(value):
    """What `fetch` gave, or left."""
    if type(value) is cnp.ndarray:
        return view_of(value)
    return view_on(None, _tensors.fetch((<ArrayView> value).array)) if is_on_gpu(value) else value


cdef inline bint is_on_gpu(value) noexcept:
    return type(value) is ArrayView and (<ArrayView> value).device is not None


cdef as_whole_numbers(targets, target_lengths, str name):
    given = (<ArrayView> target_lengths).array if type(target_lengths) is ArrayView else target_lengths
    lengths = _tensors.to_tensor(given, "target_lengths").cpu().double().numpy().ravel()
    return from_numpy(whole_numbers(targets.double().numpy(force=True), lengths, name))


def as_weights(upstream, Batch logits):
    """One number for each item, or one for all, as a back end takes them."""
    cdef ArrayView weights = view(upstream)
    return weights if weights.device is not None else np.full(logits.size, upstream.numpy(force=True), np.float64)


cpdef as_allocated(saved):
    """Contiguous and aligned as the kernels left it. A hook on saved tensors may give back any layout."""
    is_usable = saved.is_contiguous() and saved.data_ptr() % 16 == 0
    return saved if is_usable else saved.clone(memory_format=torch.contiguous_format)


cpdef as_tensor(result):
    return from_numpy(result) if type(result) is cnp.ndarray else result


cpdef empty_like(tensor):
    """PyTorch's allocator maps a large tensor anew each time, which takes longer than the gradient that fills it."""
    if <Py_ssize_t> tensor.nbytes < smallest_kept or not tensor.is_cpu:
        return torch_empty_like(tensor)
    dtype = tensor.dtype
    array = memory.empty(tuple(tensor.shape), numpy_dtypes[dtype])
    if not tensor.is_contiguous():
        strides = [stride * array.itemsize for stride in torch.empty_like(tensor, device="meta").stride()]
        array = np.ndarray(array.shape, array.dtype, array, 0, strides)
    return from_numpy(array).view(dtype) if dtype is torch.bfloat16 else from_numpy(array)  # which NumPy lacks


def empty(tuple shape, dtype, device):
    """As `empty_like`, and contiguous."""
    if device.type != "cpu" or prod(shape) * dtype.itemsize < smallest_kept:
        return torch.empty(shape, dtype=dtype, device=device)
    return from_numpy(memory.empty(shape, numpy_dtypes[dtype])).view(dtype)
