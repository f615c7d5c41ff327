"""The CPU back end: runs a kernel over the items of a batch, on the best instruction set and on threads."""

import os

import numpy as np

from ._arguments.arrays import RAGGED
from ._arguments.integers import split
from ._runtime import memory, threads

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.atomic cimport atomic
from libcpp.vector cimport vector

cimport ctcfast._runtime.runtime as runtime
cimport ctcfast.simd.kernels as simd
from ctcfast._arguments.options cimport Options
from ctcfast._arguments.problem cimport read_rows
from ctcfast._arguments.reader cimport graph_of, resized
from ctcfast._arguments.reduction cimport factor_of, reduce
from ctcfast._arguments.views cimport ArrayView, View, float_type_of, item_of, view_of
from ctcfast.simd.kernels cimport Handover, InstructionSet, Member, Status

cnp.import_array()

# As `Token` in kernels.hpp.
TOKEN = np.dtype([("label", "i8"), ("start", "i8"), ("end", "i8"), ("confidence", "f8")])

# Bytes that one table of checkpoints or emissions may take. A longer item recomputes instead, with the same bits.
budget = 16 << 20

# Whether sweeps leave out cells that can't matter. Tests and benchmarks turn it off, to compare.
prunes = True

# A gradient of this many bytes would push the logits out of the cache, and be gone from it before it is read.
LARGER_THAN_CACHE = 8 << 20

# Thresholds on `estimated_nanoseconds`.
cdef double WORTH_A_THREAD = 25e3
cdef double WORTH_ANOTHER_LEADER = 1e6
cdef double WORTH_INTERRUPTING = 30e6

cdef enum:
    GROUP = 16  # short items that go to a kernel together: the lanes of the widest vector

cdef class LastCall:  # no result shows these, so tests ask here
    cdef public int threads
    cdef public bint helped

cdef LastCall last = LastCall()
last_call = last

cdef vector[InstructionSet] supported = simd.supported_sets()
cdef const InstructionSet* kernels = NULL
cdef runtime.Pace pace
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
    if not runtime.is_available():
        threads.load_libomp()
    return threads.allowed(requested, runtime.default_threads(), runtime.processors())


def openmp_library():
    """The file of the runtime that `allowed_threads` last asked, or "" if there is none."""
    return os.fsdecode(runtime.library())


def use_pacing(bint enabled):
    """Starts the pacing of threads afresh. Without it a call gets all that it asks for, as tests need."""
    global paced
    paced = enabled
    pace.reset()


# Down to `Runner`, only `start_work` touches a Python object or needs the GIL.

cdef void start_work(Work* work):
    work.job.budget, work.job.prunes, work.larger_than_cache = budget, prunes, LARGER_THAN_CACHE


cdef inline Matrix matrix_of(const Logits& logits, int64_t item) noexcept nogil:
    cdef View view = item_of(logits, item)
    return Matrix(view.data, view.strides[1], view.strides[2], view.shape[1], <Dtype> float_type_of(view))


cdef inline bint resize(Work* work, int64_t size) noexcept nogil:
    return resized(work.items, size) and resized(work.outputs, size) and resized(work.losses, size)


cdef bint set_logits(Work* work, const Logits& logits, const int64_t* frames) noexcept nogil:
    """Whether there was the memory. `frames` are those that count."""
    if not resize(work, logits.items):
        return False
    work.job.classes, work.job.own = logits.classes, kernels_for(logits.items and logits.views.bits == 64)
    for index in range(logits.items):
        work.items[index].logits, work.items[index].frames = matrix_of(logits, index), frames[index]
    return True


cdef void set_labels(Work* work, const reader.Problem& problem) noexcept nogil:
    cdef int64_t index, first = 0
    cdef Item* item
    (<Options*> &work.job)[0] = problem.options
    for index in range(problem.items):
        item = &work.items[index]
        item.labels, item.repeats = problem.labels.const_data() + first, problem.repeats.const_data() + first
        item.length, item.min_frames = problem.lengths[index], problem.min_frames[index]
        item.graph = graph_of(problem, index)
        first += item.length


cdef void set_grads(
    Work* work, const reader.Problem& problem, const Logits& grads, const double* weights, bint has_softmax
) noexcept nogil:
    cdef int64_t index
    for index in range(grads.items):
        factor = factor_of(problem, weights, index)
        work.outputs[index].gradient = Gradient(matrix_of(grads, index), factor, has_softmax, False)
    set_cache_use(work, grads)


cdef void set_cache_use(Work* work, const Logits& grads) noexcept nogil:
    cdef int64_t index, size = 0
    for index in range(grads.items):
        size += item_of(grads, index).shape[1] * grads.classes * (grads.views.bits // 8)
    work.job.in_place = size and grads.views.data == work.items[0].logits.data
    work.job.bypass_cache = size > work.larger_than_cache and not work.job.in_place


cdef struct Turn:
    # What a thread takes at once: item `begin`, or if it has `members`, the short items from there on.
    Py_ssize_t begin
    int members
    double cost
    bint has_halves
    Handover handover

cdef cppclass Team:
    Work* work
    vector[Turn] turns
    Py_ssize_t worth_helping  # so many of the first turns
    atomic[Py_ssize_t] turns_taken
    atomic[int] threads
    atomic[int64_t] busy_nanoseconds  # on the work itself, by all the threads together


cdef const simd.Kernels* kernels_for(bint is_double) noexcept nogil:
    return &kernels.in_float64 if is_double else &kernels.in_float32


cdef Status redo_if_asked(Work* work, Py_ssize_t index, Status status, Handover& handover) noexcept nogil:
    """Goes on to more exact arithmetic for as long as a kernel says that its own falls short."""
    cdef const Item* item = &work.items[index]
    cdef const Gradient* grad = &work.outputs[index].gradient
    cdef double unused = 0  # where only the gradient is redone, the loss stays as a call without one gives it
    if status == simd.kNeedsDouble:
        return kernels.in_float64.loss(work.job, item[0], grad[0], handover, work.losses[index])
    if status == simd.kPosteriorsInDoubt and kernels.in_unbiased_float32:
        status = kernels.in_unbiased_float32.loss(work.job, item[0], grad[0], handover, unused)
    if status == simd.kPosteriorsInDoubt or status == simd.kNeedsDouble:
        return kernels.in_float64.loss(work.job, item[0], grad[0], handover, unused)
    return status


cdef Status run_item(Work* work, Py_ssize_t index, Handover& handover) noexcept nogil:
    cdef const Item* item = &work.items[index]
    cdef const Output* out = &work.outputs[index]
    cdef const simd.Kernels* own = work.job.own
    cdef Status status
    if work.task == LOSS and item.graph:
        return kernels.in_float64.graph_loss(work.job, item[0], out.gradient, work.losses[index])
    if work.task == LOSS:
        status = own.loss(work.job, item[0], out.gradient, handover, work.losses[index])
        return redo_if_asked(work, index, status, handover)
    if work.task == ALIGN:
        if item.graph:
            status = kernels.in_float64.find_graph_path(work.job, item[0], out.path, work.losses[index])
        else:
            status = kernels.in_float64.find_path(work.job, item[0], out.path, work.losses[index])
        return own.score_path(work.job, item[0], out.path, work.losses[index]) if status == simd.kDone else status
    if work.task == MONOTONIC_PATH:
        return kernels.in_float64.monotonic_path(work.job, item[0], out.path, work.losses[index])
    if work.task == TEXT_PATH:
        return kernels.in_float64.text_path(work.job, item[0], out.script)
    if work.task == LOG_SOFTMAX:
        return own.log_softmax(work.job, item[0], out.log_probs)
    if work.task == DENOMINATORS:
        return own.find_denominators(work.job, item[0], out.denominators, simd.thread_workspace())
    if work.task == MIXTURE:
        return own.mix_candidates(work.job, item[0], out.mixture)
    if work.task == TABULATE:
        return kernels.in_float64.tabulate(work.job, item[0], out.table_part, work.losses[index])
    if work.task == EXTEND_PREFIXES:
        return kernels.in_float64.extend_prefixes(work.job, out.prefixes)
    if work.task == SCORE_PREFIXES:
        return kernels.in_float64.score_prefixes(work.job, out.prefixes)
    if work.task == EDITS:
        return kernels.in_float64.score_edits(work.job, item[0], out.edits)
    return own.greedy_path(work.job, item[0], out.path)


cdef Status run_group(Work* work, Turn* turn) noexcept nogil:
    cdef Member[GROUP] members
    cdef Py_ssize_t index = turn.begin
    for lane in range(turn.members):
        while not simd.is_short(work.items[index]):
            index += 1
        members[lane].item, members[lane].grad = &work.items[index], &work.outputs[index].gradient
        index += 1
    cdef Status status = work.job.own.short_losses(work.job, members, turn.members)
    for lane in range(turn.members):
        if status == simd.kDone:
            index = members[lane].item - work.items.data()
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
    if work.costs.size():
        return work.costs[index]
    cdef const Item* item = &work.items[index]
    cdef double lattice = item.graph.cells + item.graph.links if item.graph else 0.3 * item.length
    cdef bint reads_rows = work.task != LOSS or not item.denominators
    return 200 + item.frames * (20 + 0.3 * work.job.classes * reads_rows + lattice)


cdef double total_nanoseconds(const Work* work) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t index
    for index in range(work.items.size()):
        total += estimated_nanoseconds(work, index)
    return total


cdef void plan_turns(const Work* work, vector[Turn]& turns, double most_for_a_group) noexcept nogil:
    """There is an empty turn for each item to start with. Neighbours are grouped, since they share cache lines."""
    cdef Turn* group = NULL
    cdef Turn* turn
    cdef Py_ssize_t index, count = 0
    cdef bint is_short
    for index in range(work.items.size()):
        is_short = work.task == LOSS and simd.is_short(work.items[index])
        turn = group
        if not is_short or not group or group.members == GROUP or group.cost >= most_for_a_group:
            turn = &turns[count]
            turn.begin, turn.has_halves = index, not is_short and not work.items[index].graph
            count += 1
        turn.cost += estimated_nanoseconds(work, index)
        if is_short:
            group = turn
            group.members += 1
    resized(turns, count)


cdef inline bint is_worth_helping(const Turn& turn) noexcept nogil:
    return turn.has_halves and turn.cost >= 2 * WORTH_A_THREAD


cdef bint goes_first(const Turn& turn, const Turn& other) noexcept nogil:
    if is_worth_helping(turn) != is_worth_helping(other):
        return is_worth_helping(turn)
    return turn.cost > other.cost if turn.cost != other.cost else turn.begin < other.begin


cdef void take_turns(void* shared) noexcept nogil:
    """Each thread of a team takes turns while any are left, then halves of those still running."""
    cdef Team* team = <Team*> shared
    cdef double busy = -runtime.busy_nanoseconds(), helped
    cdef Py_ssize_t turns = team.turns.size(), number = team.turns_taken.fetch_add(1)
    while number < turns:
        take_turn(team.work, &team.turns[number])
        busy -= team.turns[number].handover.waited()
        number = team.turns_taken.fetch_add(1)
    busy += runtime.busy_nanoseconds()
    while number < turns + team.worth_helping:
        helped = team.turns[number - turns].handover.help()
        if helped >= 0:
            team.work.helped = True
            busy += helped
        number = team.turns_taken.fetch_add(1)
    team.threads.fetch_add(1)
    team.busy_nanoseconds.fetch_add(<int64_t> busy)


cdef void run_on_team(int size, Body body, void* data) noexcept nogil:
    """Calls body(data) on each of at most `size` threads, this one included, and waits for them all.

    The loop is over threads and not over items: a thread that has run out of items goes on to help with the others'.
    """
    cdef int member
    cdef unsigned short mode = runtime.x87_mode()
    size = runtime.possible_team_size(size)
    if not runtime.kPrangeWorks:
        runtime.start_team(body, data, size)
        return
    for member in prange(size, num_threads=size, schedule="static", chunksize=1):
        if member == threadid():  # OpenMP may give fewer threads than were asked for
            runtime.set_x87_mode(mode)
            body(data)


cdef void run_team(Team* team) noexcept nogil:
    cdef double start = runtime.wall_nanoseconds()
    team.turns_taken.store(0)
    team.threads.store(0)
    team.busy_nanoseconds.store(0)
    run_on_team(team.work.threads, take_turns, team)
    if paced:
        pace.record(team.work.threads, team.busy_nanoseconds.load() - (runtime.wall_nanoseconds() - start))
    team.work.threads = team.threads.load()


cdef void run_batch(Work* work) noexcept nogil:
    cdef Team team
    team.work, team.worth_helping, work.failed_item = work, 0, -1
    if not resized(team.turns, work.items.size()):
        work.failed_item = 0
        return
    cdef double total = total_nanoseconds(work)
    work.threads = <int> max(1.0, min(total / WORTH_A_THREAD, <double> work.threads))
    if work.threads > 1:
        work.threads = pace.allow(work.threads, total)
    plan_turns(work, team.turns, total if work.threads == 1 else max(WORTH_A_THREAD, total / (8 * work.threads)))
    if work.threads > 1:
        sort(team.turns.begin(), team.turns.end(), goes_first)
        for number in range(team.turns.size()):
            team.worth_helping += work.task == LOSS and is_worth_helping(team.turns[number])
        work.threads = min(work.threads, <Py_ssize_t> team.turns.size() + team.worth_helping)
    if work.threads > 1:
        run_team(&team)
    else:  # with no call into OpenMP, which a forked child can't use
        for number in range(team.turns.size()):
            take_turn(work, &team.turns[number])


@cython.no_gc
cdef class Runner:
    """`Work`, with what it needs of Python: the owners of its memory, a count of threads, and Ctrl-C."""

    cdef set_paths(self, cnp.ndarray classes, cnp.ndarray scores, cnp.ndarray tokens, int64_t pitch=0):
        """Flat, contiguous arrays, for the items' results end to end, or with a `pitch`, so many frames apart.

        Without labels, each frame may start a token.
        """
        self.owners += [classes, scores, tokens]
        self.token_counts.resize(self.work.items.size())
        cdef int64_t frame = 0, token = 0
        for index in range(self.work.items.size()):
            item, path = &self.work.items[index], &self.work.outputs[index].path
            path.classes, path.token_count = <int64_t*> cnp.PyArray_GETPTR1(classes, frame), &self.token_counts[index]
            if scores is not None:
                path.scores = <char*> cnp.PyArray_GETPTR1(scores, frame)
                path.tokens = <simd.Token*> cnp.PyArray_GETPTR1(tokens, token)
            frame += pitch if pitch else item.frames
            token += item.length if self.has_labels else item.frames

    cdef add_part(self, const Item& item, const Output& output, double nanoseconds):
        self.work.items.push_back(item)
        self.work.outputs.push_back(output)
        self.work.losses.push_back(0)
        self.work.costs.push_back(nanoseconds)

    cdef run(self, Task task, num_threads):
        cdef Work* work = &self.work
        work.task = task
        cdef double total = total_nanoseconds(work)
        work.threads = allowed_threads(num_threads) if total >= 2 * WORTH_A_THREAD else 1
        cdef bint needs_another_leader = work.threads > 1 and threads.may_hold_a_dead_team()
        if needs_another_leader and total < WORTH_ANOTHER_LEADER:
            work.threads, needs_another_leader = 1, False
        try:
            if needs_another_leader or total > WORTH_INTERRUPTING:
                threads.run_interruptibly(self.start, self.stop)
            else:
                with nogil:
                    run_batch(work)
        finally:
            last.threads, last.helped = work.threads, work.helped
        if work.failed_item >= 0:
            item = &work.items[work.failed_item]
            target = f"{item.graph.links} arcs" if item.graph else f"{item.length} labels"
            raise MemoryError(
                f"no memory for the workspace of item {work.failed_item} "
                f"({item.frames} frames, {target}, {work.job.classes} classes)"
            )

    def start(self):
        with nogil:
            run_batch(&self.work)

    def stop(self):
        self.work.job.stop = 1


cdef Runner new_runner(Batch batch, const int64_t* frames):
    cdef Runner runner = Runner.__new__(Runner)
    runner.owners = [batch]
    start_work(&runner.work)
    if not set_logits(&runner.work, batch.native, frames):
        raise MemoryError(f"no memory for {batch.size} items")
    return runner


cdef Runner runner_for(Problem problem, Batch batch):
    cdef Runner runner = new_runner(batch, problem.native.frames.data())
    runner.owners.append(problem)
    runner.has_labels = True
    set_labels(&runner.work, problem.native)
    return runner


cdef Runner runner_without_labels(batch, int blank, bint use_softmax):
    cdef Runner runner = new_runner(batch, <int64_t*> cnp.PyArray_DATA(batch.frames))
    runner.work.job.blank, runner.work.job.use_softmax = blank, use_softmax
    return runner


cdef Runner runner_for_parts(list owners, int64_t classes, int blank, bint use_softmax):
    """With no items yet."""
    cdef Runner runner = Runner.__new__(Runner)
    runner.owners = owners
    start_work(&runner.work)
    runner.work.job.classes, runner.work.job.blank, runner.work.job.use_softmax = classes, blank, use_softmax
    return runner


def empty_like(Batch batch):
    if len(batch.arrays) <= 1:
        return batch.with_arrays([memory.empty(array.shape, array.dtype) for array in batch.arrays], None)
    # Ragged items share one array. It is large enough for huge pages, and is filled four times as fast for that.
    frames = np.array(list(map(len, batch.arrays)))
    joined = memory.empty((int(frames.sum()), batch.classes), batch.arrays[0].dtype)
    return batch.with_arrays(split(joined, frames), None)


cpdef loss(
    Problem problem, Batch logits, Batch grads=None, cnp.ndarray weights=None, bint with_softmax=True,
    bint weighs_loss=True,
):
    """As `_dispatch` says. Autograd's factors are weights that go only into the gradient."""
    cdef const double* weight = <double*> NULL if weights is None else <double*> weights.data
    cdef Runner runner = runner_for(problem, logits)
    if grads is not None:
        runner.owners.append(grads)
        set_grads(&runner.work, problem.native, grads.native, weight, with_softmax and runner.work.job.use_softmax)
    runner.run(LOSS, problem.num_threads)

    cdef cnp.npy_intp size = problem.native.items
    cdef int rank = not problem.native.options.summed, bits = 64 if logits.dtype == "float64" else 32
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(rank, &size, cnp.NPY_FLOAT64 if bits == 64 else cnp.NPY_FLOAT32, 0)
    reduce(problem.native, runner.work.losses.data(), weight if weighs_loss else <double*> NULL, result.data, bits)
    return result


cdef class CandidateSteps:
    """The candidates' losses, and later the gradient of their weighted sum. A GPU's `TwoSteps` does the same.

    The caller allocates `kept_size` bytes for the losses, the items' denominators and the posteriors.
    """

    cdef Problem problem
    cdef vector[int64_t] frames, denominators_at, posteriors_at  # the last by candidate; offsets are in bytes
    cdef int64_t size_for_losses
    cdef readonly int64_t kept_size

    def __init__(self, Problem problem, Batch logits):
        cdef const reader.Problem* native = &problem.native
        cdef int64_t index, size = 8 * native.items, real_size = max(logits.native.views.bits // 8, 4)
        self.problem = problem
        for index in range(logits.native.items):
            self.frames.push_back(native.frames[index * native.candidates])
            self.denominators_at.push_back(size)
            size += 8 * simd.table_size(self.frames.back(), 2)
        self.size_for_losses = size
        for index in range(native.items):
            self.posteriors_at.push_back(size)
            size += real_size * simd.table_size(native.frames[index], min(native.classes, native.lengths[index] + 1))
        self.kept_size = size

    def losses(self, Batch logits, ArrayView kept):
        cdef ArrayView room = view_of(np.empty(self.size_for_losses, np.uint8)) if kept is None else kept
        cdef int64_t index, count = self.problem.native.items
        cdef Runner runner = self.runner_for_items(logits, room)
        for index in range(logits.native.items):
            runner.work.outputs[index].denominators = <double*> runner.work.items[index].denominators
            runner.work.items[index].denominators = NULL
        if runner.work.job.use_softmax:
            runner.run(DENOMINATORS, self.problem.num_threads)

        runner = self.runner_for_candidates(logits, room)
        cdef Dtype dtype = simd.kFloat64 if logits.dtype == "float64" else simd.kFloat32
        for index in range(0 if kept is None else count):
            table = Matrix(room.view.data + self.posteriors_at[index], 0, 0, 0, dtype)
            runner.work.outputs[index].gradient = Gradient(table, 1, False, True)
        runner.run(LOSS, self.problem.num_threads)
        memcpy(room.view.data, runner.work.losses.data(), 8 * count)
        return np.array(runner.work.losses, logits.loss_dtype)

    def write_grad(self, Batch logits, Batch grads, cnp.ndarray weights, ArrayView kept):
        cdef Runner labelled = self.runner_for_candidates(logits, kept), runner = self.runner_for_items(logits, kept)
        cdef int64_t index, count = self.problem.native.candidates
        runner.owners += [labelled, grads]
        for index in range(self.problem.native.items):
            runner.candidates.push_back(Candidate(
                &labelled.work.items[index], kept.view.data + self.posteriors_at[index],
                (<double*> kept.view.data)[index], (<double*> weights.data)[index],
            ))
        for index in range(logits.native.items):
            grad = Gradient(matrix_of(grads.native, index), 1, runner.work.job.use_softmax, False)
            runner.work.outputs[index].mixture = Mixture(grad, &runner.candidates[index * count], count)
        set_cache_use(&runner.work, grads.native)
        runner.run(MIXTURE, self.problem.num_threads)

    cdef Runner runner_for_items(self, Batch logits, ArrayView room):
        cdef Runner runner = new_runner(logits, self.frames.data())
        runner.owners.append(room)
        (<Options*> &runner.work.job)[0] = self.problem.native.options
        for index in range(logits.native.items if runner.work.job.use_softmax else 0):
            runner.work.items[index].denominators = <double*> (room.view.data + self.denominators_at[index])
        return runner

    cdef Runner runner_for_candidates(self, Batch logits, ArrayView room):
        cdef Runner runner = self.runner_for_items(logits, room)
        cdef vector[Item] shared = runner.work.items
        cdef int64_t index, count = self.problem.native.items
        if not resize(&runner.work, count):
            raise MemoryError(f"no memory for {count} candidates")
        for index in range(count):
            runner.work.items[index] = shared[index // self.problem.native.candidates]
        runner.owners.append(self.problem)
        set_labels(&runner.work, self.problem.native)
        runner.work.job.detects_rounding = False  # which is for the gradient's own pass to do
        return runner


def align(Problem problem, Batch batch):
    """For each item: minus its best score, and if that is finite, its path, frame scores and tokens.

    A graph's item gets no tokens, and its path is as `_dispatch` says.
    """
    frames, lengths = problem.frames, problem.lengths
    path, tokens = np.empty(frames.sum(), np.int64), np.empty(problem.native.labels.size(), TOKEN)
    scores = np.empty(len(path), batch.loss_dtype)
    runner = runner_for(problem, batch)
    runner.set_paths(path, scores, tokens)
    runner.run(ALIGN, problem.num_threads)
    return zip(runner.work.losses, split(path, frames), split(scores, frames), split(tokens, lengths), strict=True)


def best_paths(Problem problem, Batch logits):
    """As `_dispatch` says, for logits in one array."""
    shape = logits.size, problem.max_frames
    paths, scores = np.full(shape, problem.blank, np.int64), np.zeros(shape, logits.loss_dtype)
    runner = runner_for(problem, logits)
    runner.set_paths(paths.ravel(), scores.ravel(), np.empty(problem.native.labels.size(), TOKEN), problem.max_frames)
    runner.run(ALIGN, problem.num_threads)
    losses = np.array(runner.work.losses, np.float64)
    paths[~(losses < np.inf)], scores[~(losses < np.inf)] = problem.blank, np.nan
    return losses, paths, scores


def monotonic_paths(Batch scores, ArrayView frames, ArrayView tokens, num_threads):
    """As `_dispatch` says."""
    paths = np.full((scores.size, scores.native.views.shape[1]), -1, np.int64)
    runner = new_runner(scores, <int64_t*> frames.view.data)
    for index in range(scores.native.items):
        runner.work.items[index].length = (<int64_t*> tokens.view.data)[index]
    runner.set_paths(paths.ravel(), None, None, paths.shape[1])
    runner.run(MONOTONIC_PATH, num_threads)
    return np.array(runner.work.losses, np.float64), paths


def text_path(batch, int32_t blank, labels, pauses, scores, double skip_cost, num_threads):
    """Each frame's state on the best path of one item, which has to have one. See `Script` in kernels.hpp."""
    # Typed memoryviews would do this too, but they double the module's code.
    pauses, scores = np.ascontiguousarray(pauses, np.uint8), np.ascontiguousarray(scores, np.float64)
    states = np.empty(scores.shape[1], np.int32)
    cdef Problem problem = read_rows([labels], batch.classes, blank, "labels")
    runner = runner_without_labels(batch, blank, False)
    runner.owners += [problem, pauses, scores, states]
    set_labels(&runner.work, problem.native)
    runner.work.outputs[0].script = simd.Script(
        <simd.Pause*> cnp.PyArray_DATA(pauses),
        <double*> cnp.PyArray_DATA(scores),
        skip_cost,
        <int32_t*> cnp.PyArray_DATA(states),
    )
    runner.run(TEXT_PATH, num_threads)
    return states


cdef Batch cut(rows):
    """An array that has a row for each frame, as pieces for the threads to share."""
    step = max(2**18 // rows.shape[1], simd.kBlock)
    return Batch([rows[start : start + step] for start in range(0, len(rows), step)], RAGGED)


def log_softmax(x, num_threads=None):
    classes = x.shape[x.ndim - 1]
    out = memory.empty(x.shape, x.dtype)
    cdef Batch written = cut(out.reshape(-1, classes))
    runner = runner_without_labels(cut(x.reshape(-1, classes)), 0, True)
    runner.owners.append(out)
    for index in range(written.native.items):
        runner.work.outputs[index].log_probs = matrix_of(written.native, index)
    runner.run(LOG_SOFTMAX, num_threads)
    return out


def best_classes(batch, int32_t blank):
    """Every counted frame's best class, item after item: the lowest on a tie, the blank if all tie, and -1 for NaN."""
    classes, runner = np.empty(batch.frames.sum(), np.int64), runner_without_labels(batch, blank, False)
    runner.set_paths(classes, None, None)
    runner.run(GREEDY_PATH, 1)
    return classes


def greedy_paths(batch, int32_t blank, bint use_softmax):
    """`best_classes`, their scores, and a list of each item's tokens."""
    frames = batch.frames.sum()
    classes, scores, tokens = np.empty(frames, np.int64), np.empty(frames, batch.loss_dtype), np.empty(frames, TOKEN)
    runner = runner_without_labels(batch, blank, use_softmax)
    runner.set_paths(classes, scores, tokens)
    runner.run(GREEDY_PATH, 1)
    # The copies let the spare room go. NumPy copies bytes several times as fast as it does records.
    rooms = zip(split(tokens, batch.frames), runner.token_counts, strict=True)
    return classes, scores, [room[:count].view(np.uint8).copy().view(TOKEN) for room, count in rooms]
