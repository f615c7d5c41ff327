"""The CPU back end: runs a kernel over the items of a batch, on the best instruction set and on threads."""

import os
import threading

import numpy as np

from . import _cpu_threads, _memory
from ._arguments.batch import FLOAT_TYPES, describe_ragged
from ._arguments.integers import split
from ._arguments.reduction import LOSS_LIMIT

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

cimport ctcfast.simd.kernels as simd
from ctcfast.simd.kernels cimport Gradient, Handover, InstructionSet, Item, Job, Matrix, Member, Status

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, PyObject* base)

cdef cnp.dtype FLOAT32 = np.dtype(np.float32), FLOAT64 = np.dtype(np.float64)

# As `Token` in kernels.hpp.
TOKEN = np.dtype([("label", "i8"), ("start", "i8"), ("end", "i8"), ("confidence", "f8")])

# Bytes that one table of checkpoints or emissions may take. A longer item recomputes instead, with the same bits.
budget = 16 << 20

# A gradient of this many bytes would push the logits out of the cache, and be gone from it before it is read.
LARGER_THAN_CACHE = 8 << 20

# Thresholds on `estimated_nanoseconds`.
cdef double WORTH_A_THREAD = 25e3
cdef double WORTH_ANOTHER_LEADER = 1e6
cdef double WORTH_INTERRUPTING = 30e6

cdef enum:
    GROUP = 16  # short items that go to a kernel together: the lanes of the widest vector

# The `threads` and `helped` of this thread's last `Work`. No result shows them, so tests ask here.
last_call = threading.local()

cdef vector[InstructionSet] supported = simd.supported_sets()
cdef const InstructionSet* kernels = NULL
cdef simd.Pace pace
cdef bint paced = True


def instruction_sets():
    """Those that this processor can run, slowest first."""
    return [each.name.decode() for each in supported]


def instruction_set():
    return kernels.name.decode()


def use_instruction_set(name):
    global kernels
    names = instruction_sets()
    if name not in names:
        raise ValueError(f"CTCFAST_ISA must be one that this CPU has ({', '.join(names)}), got {name!r}")
    kernels = &supported[names.index(name)]


use_instruction_set(os.environ.get("CTCFAST_ISA") or instruction_sets().pop())


def allowed_threads(requested):
    if not simd.openmp_is_available():
        _cpu_threads.load_libomp()
    return _cpu_threads.allowed(requested, simd.default_threads(), simd.processors())


def openmp_library():
    """The file of the runtime that `allowed_threads` last asked, or "" if there is none."""
    return os.fsdecode(simd.openmp_library())


def use_pacing(bint enabled):
    """Starts the pacing of threads afresh. Without it a call gets all that it asks for, as tests need."""
    global paced
    paced = enabled
    pace.reset()


cdef Job job_for(int64_t classes, bint use_softmax):
    return Job(classes, 0, use_softmax, use_softmax, False, False, LOSS_LIMIT, budget, 0)


# The batch runner. Down to `Call`, nothing touches a Python object or needs the GIL.

cdef struct Turn:
    # What a thread takes at once: item `begin`, or if it has `members`, the short items from there on.
    Py_ssize_t begin
    int members
    double cost
    Handover handover

cdef struct Schedule:
    Turn* turns
    Py_ssize_t size
    Py_ssize_t worth_helping  # so many of the first turns

cdef cppclass Team:
    Work* work
    const Schedule* schedule
    atomic[Py_ssize_t] turns_taken
    atomic[int] threads
    atomic[int64_t] busy_nanoseconds  # on the work itself, by all the threads together


cdef const simd.Kernels* kernels_in(simd.Dtype dtype) noexcept nogil:
    return &kernels.in_float64 if dtype == simd.kFloat64 else &kernels.in_float32


cdef Status redo_if_asked(Work* work, Py_ssize_t index, Status status, Handover& handover) noexcept nogil:
    """Goes on to more exact arithmetic for as long as a kernel says that its own falls short."""
    cdef const Item* item = &work.items[index]
    cdef const Gradient* grad = &work.outputs[index].gradient
    cdef double unused = 0  # where only the gradient is redone, the loss stays as a call without one gives it
    if status == simd.kNeedsDouble:
        return kernels.in_float64.loss(work.job, item[0], grad[0], handover, work.losses[index])
    if status == simd.kPosteriorsInDoubt and kernels.in_fair_float32:
        status = kernels.in_fair_float32.loss(work.job, item[0], grad[0], handover, unused)
    if status == simd.kPosteriorsInDoubt or status == simd.kNeedsDouble:
        return kernels.in_float64.loss(work.job, item[0], grad[0], handover, unused)
    return status


cdef Status run_item(Work* work, Py_ssize_t index, Handover& handover) noexcept nogil:
    cdef const Item* item = &work.items[index]
    cdef const Output* out = &work.outputs[index]
    cdef const simd.Kernels* own = kernels_in(item.logits.dtype)
    cdef Status status
    if work.task == LOSS:
        status = own.loss(work.job, item[0], out.gradient, handover, work.losses[index])
        return redo_if_asked(work, index, status, handover)
    if work.task == ALIGN:
        status = kernels.in_float64.find_path(work.job, item[0], out.path, work.losses[index])
        return own.score_path(work.job, item[0], out.path, work.losses[index]) if status == simd.kDone else status
    if work.task == TEXT_PATH:
        return kernels.in_float64.text_path(work.job, item[0], out.script)
    if work.task == LOG_SOFTMAX:
        return own.log_softmax(work.job, item[0], out.log_probs)
    return own.greedy_path(work.job, item[0], out.path)


cdef Status run_group(Work* work, Turn* turn) noexcept nogil:
    cdef Member[GROUP] members
    cdef Py_ssize_t index = turn.begin
    for lane in range(turn.members):
        while not simd.is_short(work.items[index]):
            index += 1
        members[lane].item, members[lane].grad = &work.items[index], &work.outputs[index].gradient
        index += 1
    cdef Status status = kernels_in(work.items[turn.begin].logits.dtype).short_losses(work.job, members, turn.members)
    for lane in range(turn.members):
        if status == simd.kDone:
            index = members[lane].item - work.items
            work.losses[index] = members[lane].loss
            status = redo_if_asked(work, index, members[lane].status, turn.handover)
    return status


cdef void take_turn(Work* work, Turn* turn) noexcept nogil:
    cdef Status status = run_group(work, turn) if turn.members else run_item(work, turn.begin, turn.handover)
    turn.handover.close()
    if status == simd.kOutOfMemory:
        work.failed_item = turn.begin
        work.job.stop = 1


cdef inline double estimated_nanoseconds(const Work* work, Py_ssize_t index) noexcept nogil:
    return 200 + work.items[index].frames * (20 + 0.3 * work.job.classes + 0.3 * work.items[index].length)


cdef double total_nanoseconds(const Work* work) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t index
    for index in range(work.size):
        total += estimated_nanoseconds(work, index)
    return total


cdef void plan_turns(const Work* work, Schedule* schedule, double most_for_a_group) noexcept nogil:
    """Neighbours are grouped, since they share cache lines."""
    cdef Turn* group = NULL
    cdef Turn* turn
    cdef Py_ssize_t index
    cdef bint is_short
    for index in range(work.size):
        is_short = work.task == LOSS and simd.is_short(work.items[index])
        turn = group
        if not is_short or not group or group.members == GROUP or group.cost >= most_for_a_group:
            turn = &schedule.turns[schedule.size]
            turn.begin = index
            schedule.size += 1
        turn.cost += estimated_nanoseconds(work, index)
        if is_short:
            group = turn
            group.members += 1


cdef inline bint is_worth_helping(const Turn& turn) noexcept nogil:
    return not turn.members and turn.cost >= 2 * WORTH_A_THREAD


cdef bint goes_first(const Turn& turn, const Turn& other) noexcept nogil:
    if is_worth_helping(turn) != is_worth_helping(other):
        return is_worth_helping(turn)
    return turn.cost > other.cost if turn.cost != other.cost else turn.begin < other.begin


cdef void take_turns(void* shared) noexcept nogil:
    """Each thread of a team takes turns while any are left, then halves of those still running."""
    cdef Team* team = <Team*> shared
    cdef const Schedule* schedule = team.schedule
    cdef double busy = -simd.busy_nanoseconds(), helped
    cdef Py_ssize_t number = team.turns_taken.fetch_add(1)
    while number < schedule.size:
        take_turn(team.work, &schedule.turns[number])
        busy -= schedule.turns[number].handover.waited()
        number = team.turns_taken.fetch_add(1)
    busy += simd.busy_nanoseconds()
    while number < schedule.size + schedule.worth_helping:
        helped = schedule.turns[number - schedule.size].handover.help()
        if helped >= 0:
            team.work.helped = True
            busy += helped
        number = team.turns_taken.fetch_add(1)
    team.threads.fetch_add(1)
    team.busy_nanoseconds.fetch_add(<int64_t> busy)


cdef void run_team(Work* work, const Schedule* schedule) noexcept nogil:
    cdef double start = simd.wall_nanoseconds()
    cdef Team team
    team.work, team.schedule = work, schedule
    team.turns_taken.store(0)
    team.threads.store(0)
    team.busy_nanoseconds.store(0)
    simd.run_on_team(work.threads, take_turns, &team)
    if paced:
        pace.record(work.threads, team.busy_nanoseconds.load() - (simd.wall_nanoseconds() - start))
    work.threads = team.threads.load()


cdef void run_batch(Work* work) noexcept nogil:
    cdef Schedule schedule = Schedule(<Turn*> calloc(work.size, sizeof(Turn)), 0, 0)
    work.failed_item = -1 if schedule.turns or not work.size else 0
    if not schedule.turns:
        return
    cdef double total = total_nanoseconds(work)
    work.threads = <int> max(1.0, min(total / WORTH_A_THREAD, <double> work.threads))
    if work.threads > 1:
        work.threads = pace.allow(work.threads, total)
    plan_turns(work, &schedule, total if work.threads == 1 else max(WORTH_A_THREAD, total / (8 * work.threads)))
    if work.threads > 1:
        sort(schedule.turns, schedule.turns + schedule.size, goes_first)
        for number in range(schedule.size):
            schedule.worth_helping += work.task == LOSS and is_worth_helping(schedule.turns[number])
        work.threads = min(work.threads, schedule.size + schedule.worth_helping)
    if work.threads > 1:
        run_team(work, &schedule)
    else:  # with no call into OpenMP, which a forked child can't use
        for number in range(schedule.size):
            take_turn(work, &schedule.turns[number])
    free(schedule.turns)


cdef class Call:
    """Turns a batch of NumPy arrays into `Work`, and runs that."""

    def __init__(self, batch, labels, bint use_softmax):
        self.prepare(job_for(batch.classes, use_softmax), batch.size, [batch, labels])
        self.dtype = FLOAT_TYPES.index(batch.dtype)
        layout = batch.layout
        self.item_axis = -1 if layout.item_axis is None else layout.item_axis
        self.frame_axis = layout.frame_axis

        cdef list arrays = batch.arrays
        cdef const int64_t* frames = <int64_t*> cnp.PyArray_DATA(batch.frames)
        for index in range(self.work.size):
            self.items[index].logits = self.matrix(arrays, index)
            self.items[index].frames = frames[index]
        if labels is not None:
            self.attach_labels(labels)

    cdef prepare(self, Job job, Py_ssize_t size, list owners):
        self.work.job, self.work.size, self.owners = job, size, owners
        self.items.resize(size)
        self.outputs.resize(size)

    cdef Matrix matrix(self, list arrays, Py_ssize_t index):
        cdef cnp.ndarray array = arrays[index if self.item_axis < 0 else 0]
        cdef char* data = array.data + (0 if self.item_axis < 0 else index * array.strides[self.item_axis])
        frames, class_stride = array.shape[self.frame_axis], array.strides[array.ndim - 1]
        return Matrix(data, array.strides[self.frame_axis], class_stride, frames, self.dtype)

    cdef attach_labels(self, labels):
        cdef const int32_t* values = <int32_t*> cnp.PyArray_DATA(labels.values)
        cdef const int64_t* lengths = <int64_t*> cnp.PyArray_DATA(labels.lengths)
        cdef const int64_t* min_frames = <int64_t*> cnp.PyArray_DATA(labels.min_frames)
        self.work.job.blank = labels.blank
        for index in range(self.work.size):
            self.items[index].labels = values
            self.items[index].length = lengths[index]
            self.items[index].min_frames = min_frames[index]
            values += lengths[index]

    cdef attach_grads(self, list grads, cnp.ndarray factors):
        """`grads` matches the batch's arrays. `factors` is contiguous float64, or None for all 1."""
        self.owners.append(grads)
        cdef double factor
        cdef Py_ssize_t size = 0
        for index in range(self.work.size):
            factor = 1.0 if factors is None else (<double*> cnp.PyArray_DATA(factors))[index]
            self.outputs[index].gradient = Gradient(self.matrix(grads, index), factor)
        for grad in grads:
            size += cnp.PyArray_NBYTES(grad)
        self.plan_writing(size)

    cdef plan_writing(self, Py_ssize_t size):
        """Once the outputs are gradients, of so many bytes in all."""
        self.work.job.in_place = size and self.outputs[0].gradient.matrix.data == self.items[0].logits.data
        self.work.job.bypass_cache = size > LARGER_THAN_CACHE and not self.work.job.in_place

    cdef attach_paths(self, cnp.ndarray classes, cnp.ndarray scores, cnp.ndarray tokens):
        """Three flat, contiguous arrays, for the items' results end to end."""
        self.owners += [classes, scores, tokens]
        cdef int64_t frames = 0, labels = 0
        for index in range(self.work.size):
            self.outputs[index].path.classes = <int64_t*> cnp.PyArray_GETPTR1(classes, frames)
            self.outputs[index].path.scores = <char*> cnp.PyArray_GETPTR1(scores, frames)
            self.outputs[index].path.tokens = <simd.Token*> cnp.PyArray_GETPTR1(tokens, labels)
            frames += self.items[index].frames
            labels += self.items[index].length

    cdef cnp.ndarray run(self, Task task, num_threads):
        """Gives each item's loss as float64."""
        losses = cnp.PyArray_EMPTY(1, <cnp.npy_intp*> &self.work.size, cnp.NPY_FLOAT64, 0)
        self.owners.append(losses)
        cdef Work* work = &self.work
        work.task, work.items, work.outputs = task, self.items.data(), self.outputs.data()
        work.losses = <double*> cnp.PyArray_DATA(losses)
        cdef double total = total_nanoseconds(work)
        work.threads = allowed_threads(num_threads) if total >= 2 * WORTH_A_THREAD else 1
        cdef bint needs_another_leader = work.threads > 1 and _cpu_threads.may_hold_a_dead_team()
        if needs_another_leader and total < WORTH_ANOTHER_LEADER:
            work.threads, needs_another_leader = 1, False
        try:
            if needs_another_leader or total > WORTH_INTERRUPTING:
                _cpu_threads.run_interruptibly(self.start, self.stop)
            else:
                with nogil:
                    run_batch(work)
        finally:
            last_call.threads, last_call.helped = work.threads, work.helped
        if work.failed_item >= 0:
            item = &self.items[work.failed_item]
            raise MemoryError(
                f"no memory for the workspace of item {work.failed_item} "
                f"({item.frames} frames, {item.length} labels, {work.job.classes} classes)"
            )
        return losses

    def start(self):
        with nogil:
            run_batch(&self.work)

    def stop(self):
        self.work.job.stop = 1


def empty_like(batch):
    if len(batch.arrays) <= 1:
        return [_memory.empty(array.shape, array.dtype) for array in batch.arrays]
    # Ragged items share one array. It is large enough for huge pages, and is filled four times as fast for that.
    frames = np.array(list(map(len, batch.arrays)))
    return split(_memory.empty((int(frames.sum()), batch.classes), batch.arrays[0].dtype), frames)


def loss(problem, list grads=None, bint with_softmax=True):
    batch, labels, reduction = problem.batch, problem.labels, problem.reduction
    factors = reduction.factors(batch.frames, labels.lengths)
    call = Call(batch, labels, problem.use_softmax)
    if grads is not None:
        call.attach_grads(grads, factors)
        call.work.job.softmax_in_grad &= with_softmax
    result = reduction.apply(call.run(LOSS, problem.num_threads), factors)
    if not reduction.summed:
        return result.astype(batch.loss_dtype)
    cdef double total = result  # calling a scalar's type takes as long as a short item's loss
    cdef float rounded = <float> total
    if call.dtype == simd.kFloat64:
        return PyArray_Scalar(&total, FLOAT64, NULL)
    return PyArray_Scalar(&rounded, FLOAT32, NULL)


def align(problem):
    """For each item: minus its best score, and if that is finite, its path, frame scores and tokens."""
    frames, labels = problem.batch.frames, problem.labels
    path, tokens = np.empty(frames.sum(), np.int64), np.empty(len(labels.values), TOKEN)
    scores = np.empty(len(path), problem.batch.loss_dtype)
    call = Call(problem.batch, labels, problem.use_softmax)
    call.attach_paths(path, scores, tokens)
    losses = call.run(ALIGN, problem.num_threads)
    return zip(losses.tolist(), split(path, frames), split(scores, frames), split(tokens, labels.lengths), strict=True)


def text_path(batch, int32_t blank, labels, pauses, scores, double skip_cost, num_threads):
    """Each frame's state on the best path of one item, which has to have one. See `Script` in kernels.hpp."""
    # Typed memoryviews would do this too, but they double the module's code.
    labels, pauses = np.ascontiguousarray(labels, np.int32), np.ascontiguousarray(pauses, np.uint8)
    scores = np.ascontiguousarray(scores, np.float64)
    states = np.empty(scores.shape[1], np.int32)
    call = Call(batch, None, False)
    call.work.job.blank = blank
    call.owners += [labels, pauses, scores, states]
    call.items[0].labels, call.items[0].length = <int32_t*> cnp.PyArray_DATA(labels), len(labels)
    call.outputs[0].script = simd.Script(
        <simd.Pause*> cnp.PyArray_DATA(pauses),
        <double*> cnp.PyArray_DATA(scores),
        skip_cost,
        <int32_t*> cnp.PyArray_DATA(states),
    )
    call.run(TEXT_PATH, num_threads)
    return states


cdef list cut(rows):
    """An array that has a row for each frame, as pieces for the threads to share."""
    step = max(2**18 // rows.shape[1], simd.kBlock)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def log_softmax(x, num_threads=None):
    classes = x.shape[x.ndim - 1]
    out = _memory.empty(x.shape, x.dtype)
    call = Call(describe_ragged(cut(x.reshape(-1, classes))), None, True)
    call.owners.append(out)
    out_pieces = cut(out.reshape(-1, classes))
    for index in range(len(out_pieces)):
        call.outputs[index].log_probs = call.matrix(out_pieces, index)
    call.run(LOG_SOFTMAX, num_threads)
    return out


def best_classes(batch, int32_t blank):
    """Every counted frame's best class, item after item: the lowest on a tie, the blank if all tie, and -1 for NaN."""
    cdef cnp.ndarray classes = np.empty(batch.frames.sum(), np.int64)
    cdef int64_t* next_item = <int64_t*> classes.data
    call = Call(batch, None, False)
    call.work.job.blank = blank
    call.owners.append(classes)
    for index in range(call.work.size):
        call.outputs[index].path.classes = next_item
        next_item += call.items[index].frames
    call.run(GREEDY_PATH, 1)
    return classes


def greedy_paths(batch, int32_t blank, bint use_softmax):
    """`best_classes`, their scores, and a list of each item's tokens."""
    frames = batch.frames.sum()
    cdef cnp.ndarray classes = np.empty(frames, np.int64), scores = np.empty(frames, batch.loss_dtype)
    cdef cnp.ndarray tokens = np.empty(frames, TOKEN), counts = np.empty(batch.size, np.int64)
    call = Call(batch, None, use_softmax)
    call.work.job.blank = blank
    call.owners += [classes, scores, tokens, counts]
    cdef int64_t first = 0
    for index in range(call.work.size):
        call.outputs[index].path = simd.Path(
            <int64_t*> cnp.PyArray_GETPTR1(classes, first),
            <char*> cnp.PyArray_GETPTR1(scores, first),
            <simd.Token*> cnp.PyArray_GETPTR1(tokens, first),
            <int64_t*> cnp.PyArray_GETPTR1(counts, index),
        )
        first += call.items[index].frames
    call.run(GREEDY_PATH, 1)
    # The copies let the spare room go. NumPy copies bytes several times as fast as it does records.
    rooms = zip(split(tokens, batch.frames), counts.tolist(), strict=True)
    return classes, scores, [room[:count].view(np.uint8).copy().view(TOKEN) for room, count in rooms]
