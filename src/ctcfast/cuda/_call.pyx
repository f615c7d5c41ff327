"""The `Call` that every kernel takes, filled in. All that it needs from the host goes up together."""

from typing import get_args

from .._arguments.batch import MAX_FRAMES, dtype_name
from .._arguments.labels import Labels
from .._arguments.reduction import LOSS_LIMIT, BatchDivisor

cimport numpy as cnp
from libc.string cimport memcpy

cnp.import_array()

DIVISORS = get_args(BatchDivisor)
# Numbers::Type. A uint64 that isn't also an int64 reads as negative, and is out of range either way.
NUMBER_TYPES = {
    "int64": 0, "uint64": 0, "int32": 1, "int16": 2, "int8": 3, "uint32": 4, "uint16": 5, "uint8": 6, "bool": 6,
    "float64": 7, "float32": 8, "float16": 9, "bfloat16": 10,
}
cdef int32_t INT64 = NUMBER_TYPES["int64"], INT32 = NUMBER_TYPES["int32"]
cdef int32_t frame_limit = MAX_FRAMES, loss_limit = int(LOSS_LIMIT)


cdef inline bint lie_alike(const Matrix& a, const Matrix& b, int64_t size) noexcept:
    """Whether both have adjacent classes, and each frame at the same distance from a multiple of 16 bytes."""
    cdef int64_t differences = (a.data - b.data) | (a.frame_stride - b.frame_stride)
    return a.class_stride == size and b.class_stride == size and differences % 16 == 0


cdef class Packer:
    """Its methods are called in their order here. It holds no array: the caller keeps those alive."""

    cdef start(self, device, str dtype, int64_t items, int64_t classes):
        self.device, self.dtype = device, dtype
        self.stored_size = 8 if dtype == "float64" else 4 if dtype == "float32" else 2
        self.real_size = max(self.stored_size, 4)
        self.call.items, self.call.classes = items, classes
        self.call.frame_limit, self.call.loss_limit = frame_limit, loss_limit

    cdef void set_matrices(self, const Matrices& logits, const Matrices& grad) noexcept:
        """Without a gradient, pass the logits twice."""
        cdef bint items_lie_alike = (logits.item_stride - grad.item_stride) % 16 == 0
        self.call.logits, self.call.grad, self.call.max_frames = logits, grad, logits.first.frames
        self.has_plain_rows = items_lie_alike and lie_alike(logits.first, grad.first, self.stored_size)

    cdef set_reduction(self, bint summed, bint per_label, str divisor, bint zero_infinity):
        self.call.summed, self.call.per_label, self.call.zero_infinity = summed, per_label, zero_infinity
        self.call.divisor = DIVISORS.index(divisor)

    cdef set_lengths(self, Numbers* member, const int64_t* lengths):
        member[0] = Numbers(0, 8, 0, INT64)
        self.stage(&member.data, lengths, 8 * self.call.items)

    cdef set_checked_labels(self, const int32_t* labels, const int64_t* frames, const int64_t* lengths):
        cdef Call* call = &self.call
        cdef vector[int64_t] label_starts, table_starts, slot_starts
        cdef int64_t item, positions, label_count = 0
        for item in range(call.items):
            label_starts.push_back(label_count)
            table_starts.push_back(self.cells)
            slot_starts.push_back(self.slots)
            positions = min(lengths[item], frames[item]) + 1  # a longer target has no lattice
            label_count += lengths[item]
            self.cells += frames[item] * positions
            self.slots += frames[item] * min(positions, <int64_t> call.classes)
            call.max_length = max(call.max_length, lengths[item])
        call.targets = Numbers(0, 0, 4, INT32)
        self.stage(&call.targets.data, labels, 4 * label_count)
        self.set_lengths(&call.input_lengths, frames)
        self.set_lengths(&call.target_lengths, lengths)
        self.stage(&call.label_starts.listed, label_starts.data(), 8 * call.items)
        self.stage(&call.table_starts.listed, table_starts.data(), 8 * call.items)
        self.stage(&call.slot_starts.listed, slot_starts.data(), 8 * call.items)

    cdef void make_room_for_any_labels(self, int64_t width) noexcept:
        """Of unchecked labels only the shape is known, so every item gets room for the largest."""
        cdef Call* call = &self.call
        cdef int64_t positions = min(width, call.max_frames) + 1
        call.max_length = width
        call.table_starts.size = call.max_frames * positions
        call.slot_starts.size = call.max_frames * min(positions, <int64_t> call.classes)
        self.cells, self.slots = call.items * call.table_starts.size, call.items * call.slot_starts.size

    cdef stage(self, Address* pointer, const void* data, int64_t size):
        """Copies what a member of `call` will lead to. If that is nothing, the member stays null."""
        cdef int64_t start = self.upload_size
        if size:
            self.pointers.push_back(pair[int64_t, int64_t](<char*> pointer - <char*> &self.call, start))
            self.upload_size += (size + 7) // 8 * 8
            self.staged.resize(self.upload_size)
            memcpy(self.staged.data() + start, data, size)

    cdef void point_at(self, Address uploaded) noexcept:
        for pointer in self.pointers:
            (<Address*> (<char*> &self.call + pointer.first))[0] = uploaded + pointer.second

    cdef Packer copy_after_upload(self):
        cdef Packer copy = Packer.__new__(Packer)
        copy.start(self.device, self.dtype, self.call.items, self.call.classes)
        copy.call, copy.pointers, copy.upload_size = self.call, self.pointers, self.upload_size
        return copy


cdef Packer pack_batch(batch, list grads):
    cdef Packer packer = Packer.__new__(Packer)
    cdef Matrices logits
    packer.start(batch.device, batch.dtype, batch.size, batch.classes)
    if batch.layout.ragged:
        set_ragged_rows(packer, batch, grads)
    else:
        logits = matrices_of(batch.arrays[0], batch)
        packer.set_matrices(logits, matrices_of(grads[0], batch) if grads else logits)
    return packer


cdef Packer pack_problem(problem, list grads, bint with_softmax):
    labels, reduction = problem.labels, problem.reduction
    cdef Packer packer = pack_batch(problem.batch, grads)
    cdef Call* call = &packer.call
    packer.set_reduction(reduction.summed, reduction.per_label, reduction.divisor, reduction.zero_infinity)
    if reduction.weights is not None:
        set_numbers(packer, &call.weights, reduction.weights)
    if type(labels) is Labels:
        packer.set_checked_labels(
            <int32_t*> cnp.PyArray_DATA(labels.values),
            <int64_t*> cnp.PyArray_DATA(problem.batch.frames),
            <int64_t*> cnp.PyArray_DATA(labels.lengths),
        )
    else:
        set_numbers(packer, &call.targets, labels.targets, True)
        set_numbers(packer, &call.input_lengths, labels.input_lengths)
        set_numbers(packer, &call.target_lengths, labels.target_lengths)
        packer.make_room_for_any_labels(labels.targets.shape[labels.targets.ndim - 1])
    call.blank, call.writes_grad = labels.blank, grads is not None
    call.use_softmax = problem.use_softmax
    call.softmax_in_grad = call.use_softmax and with_softmax
    return packer


cdef Matrices matrices_of(array, batch) except *:
    cdef tuple strides = array.strides
    frame_axis, item_axis = batch.layout.frame_axis, batch.layout.item_axis
    cdef Matrix first = Matrix(
        batch.device.address(array), strides[frame_axis], strides[len(strides) - 1], array.shape[frame_axis]
    )
    return Matrices(first, 0 if item_axis is None else strides[item_axis], 0)


cdef set_ragged_rows(Packer packer, batch, list grads):
    cdef vector[Matrix] read, written
    cdef bint grads_lie_apart = bool(grads) and grads is not batch.arrays
    packer.has_plain_rows = True
    for item, array in enumerate(batch.arrays):
        read.push_back(matrices_of(array, batch).first)
        written.push_back(matrices_of(grads[item], batch).first if grads_lie_apart else read.back())
        packer.has_plain_rows &= lie_alike(read.back(), written.back(), packer.stored_size)
        packer.call.max_frames = max(packer.call.max_frames, read.back().frames)
    packer.stage(&packer.call.logits.ragged, read.data(), read.size() * sizeof(Matrix))
    if grads:
        packer.stage(&packer.call.grad.ragged, written.data(), written.size() * sizeof(Matrix))


cdef set_numbers(Packer packer, Numbers* member, array, bint by_position=False):
    """An array on the device, or a contiguous one on the host. Missing leading axes repeat."""
    cdef tuple strides = array.strides
    cdef Py_ssize_t rank = len(strides), item_axis = rank - 1 - by_position
    if isinstance(array, cnp.ndarray):
        packer.stage(&member.data, cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    else:
        member.data = packer.device.address(array)
    member.item_stride = strides[item_axis] if item_axis >= 0 else 0
    member.position_stride = strides[rank - 1] if by_position else 0
    member.type = NUMBER_TYPES[dtype_name(array.dtype)]


def layout_of_call():
    """For the test: the struct's size, and its members with each 4 bytes of them holding their own offset."""
    cdef Call call
    for word in range(sizeof(Call) // 4):
        (<int32_t*> &call)[word] = 4 * word
    return sizeof(Call), call
