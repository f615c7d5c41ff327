"""The `Call` that every kernel takes, filled in. All that it needs from the host goes up together."""

cimport numpy as cnp
from libc.string cimport memcpy

cimport ctcfast._arguments.reader as reader
from ctcfast._arguments.views cimport BFLOAT, FLOAT, SIGNED, Logits, View, item_of, view_of

cnp.import_array()

cdef enum NumberType:  # Numbers::Type
    INT64, INT32, INT16, INT8, UINT32, UINT16, UINT8, DOUBLE, SINGLE, HALF, BFLOAT16


cdef Packer pack(Problem problem, Batch logits, Batch grads, weights):
    """All but the logits may be None."""
    cdef Packer packer = Packer.__new__(Packer)
    packer.set_rows(logits, grads)
    if problem is not None:
        packer.set_problem(problem)
    if weights is not None:  # last, so that what else is uploaded lies alike in both passes
        place = None if type(weights) is cnp.ndarray else logits.device
        packer.set_numbers(&packer.call.weights, view_of(weights, place))
    return packer


cdef class Packer:
    """It holds no array: the caller keeps those alive."""

    cdef set_rows(self, Batch logits, Batch grads):
        self.device, self.dtype = logits.device, logits.dtype
        self.stored_size = logits.native.views.bits // 8
        self.real_size = max(self.stored_size, 4)
        cdef Call* call = &self.call
        call.items, call.classes, call.writes_grad = logits.native.items, logits.native.classes, grads is not None
        if logits.native.is_ragged:
            return self.set_ragged_rows(logits, grads)
        call.logits = matrices_of(logits.native)
        call.grad = call.logits if grads is None else matrices_of(grads.native)
        call.max_frames = call.logits.first.frames
        cdef bint items_lie_alike = (call.logits.item_stride - call.grad.item_stride) % 16 == 0
        self.has_plain_rows = items_lie_alike and lie_alike(call.logits.first, call.grad.first, self.stored_size)

    cdef set_ragged_rows(self, Batch logits, Batch grads):
        cdef vector[Matrix] read, written
        self.has_plain_rows = True
        for item in range(logits.native.items):
            read.push_back(matrix_of(item_of(logits.native, item)))
            written.push_back(read.back() if grads is None else matrix_of(item_of(grads.native, item)))
            self.has_plain_rows &= lie_alike(read.back(), written.back(), self.stored_size)
            self.call.max_frames = max(self.call.max_frames, read.back().frames)
        self.stage(&self.call.logits.ragged, read.data(), read.size() * sizeof(Matrix))
        if grads is not None:
            self.stage(&self.call.grad.ragged, written.data(), written.size() * sizeof(Matrix))

    cdef set_problem(self, Problem problem):
        self.call.options, self.call.denominator = problem.native.options, <int64_t> problem.native.denominator
        self.call.softmax_in_grad = problem.native.options.use_softmax
        if problem.unchecked is None:
            self.set_checked_labels(problem)
        else:
            self.set_unchecked_labels(problem.unchecked[0], problem.unchecked[1], problem.unchecked[2])

    cdef set_checked_labels(self, Problem problem):
        cdef Call* call = &self.call
        cdef reader.Problem* checked = &problem.native
        cdef vector[int64_t] label_starts, table_starts, slot_starts
        cdef int64_t item, frames, length, positions, label_count = 0
        for item in range(call.items):
            label_starts.push_back(label_count)
            table_starts.push_back(self.cells)
            slot_starts.push_back(self.slots)
            frames, length = checked.frames[item], checked.lengths[item]
            positions = min(length, frames) + 1  # a longer target has no lattice
            label_count += length
            self.cells += frames * positions
            self.slots += frames * min(positions, <int64_t> call.classes)
            call.max_length = max(call.max_length, length)
        call.targets = Numbers(0, 0, 4, INT32)
        call.input_lengths = call.target_lengths = Numbers(0, 8, 0, INT64)
        self.staged.reserve(5 * label_count + 48 * call.items + 16)
        self.stage(&call.targets.data, checked.labels.data(), 4 * label_count)
        self.stage(&call.repeats, checked.repeats.data(), label_count)
        self.stage(&call.input_lengths.data, checked.frames.data(), 8 * call.items)
        self.stage(&call.target_lengths.data, checked.lengths.data(), 8 * call.items)
        self.stage(&call.label_starts.listed, label_starts.data(), 8 * call.items)
        self.stage(&call.table_starts.listed, table_starts.data(), 8 * call.items)
        self.stage(&call.slot_starts.listed, slot_starts.data(), 8 * call.items)

    cdef set_unchecked_labels(self, ArrayView targets, ArrayView input_lengths, ArrayView target_lengths):
        """Only their shape is known, so every item gets room for the largest."""
        cdef Call* call = &self.call
        self.set_numbers(&call.targets, targets, True)
        self.set_numbers(&call.input_lengths, input_lengths)
        self.set_numbers(&call.target_lengths, target_lengths)
        call.max_length = targets.view.shape[2]
        cdef int64_t positions = min(call.max_length, call.max_frames) + 1
        call.table_starts.size = call.max_frames * positions
        call.slot_starts.size = call.max_frames * min(positions, <int64_t> call.classes)
        self.cells, self.slots = call.items * call.table_starts.size, call.items * call.slot_starts.size

    cdef set_numbers(self, Numbers* member, ArrayView numbers, bint by_position=False):
        """They are on the device, or contiguous on the host. Missing leading axes repeat."""
        cdef const View* view = &numbers.view
        member.item_stride = view.strides[1] if by_position else view.strides[2]
        member.position_stride = view.strides[2] if by_position else 0
        member.type = number_type_of(view[0])
        if numbers.device is None:
            self.stage(&member.data, view.data, view.shape[1] * view.shape[2] * (view.bits // 8))
        else:
            member.data = <Address> view.data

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


cdef inline Matrix matrix_of(const View& view) noexcept:
    return Matrix(<Address> view.data, view.strides[1], view.strides[2], view.shape[1])


cdef inline Matrices matrices_of(const Logits& logits) noexcept:
    return Matrices(matrix_of(logits.views[0]), logits.views.strides[0], 0)


cdef inline bint lie_alike(const Matrix& a, const Matrix& b, int64_t size) noexcept:
    """Whether both have adjacent classes, and each frame at the same distance from a multiple of 16 bytes."""
    cdef int64_t differences = (a.data - b.data) | (a.frame_stride - b.frame_stride)
    return a.class_stride == size and b.class_stride == size and differences % 16 == 0


cdef NumberType number_type_of(const View& view) noexcept:
    """A uint64 that isn't also an int64 reads as negative, and is out of range either way."""
    if view.kind == BFLOAT:
        return BFLOAT16
    if view.kind == FLOAT:
        return DOUBLE if view.bits == 64 else SINGLE if view.bits == 32 else HALF
    if view.kind == SIGNED or view.bits == 64:
        return INT64 if view.bits == 64 else INT32 if view.bits == 32 else INT16 if view.bits == 16 else INT8
    return UINT32 if view.bits == 32 else UINT16 if view.bits == 16 else UINT8


def layout_of_call():
    """For the test: the struct's size, and its members with each 4 bytes of them holding their own offset."""
    cdef Call call
    for word in range(sizeof(Call) // 4):
        (<int32_t*> &call)[word] = 4 * word
    return sizeof(Call), call
