"""The GPU back end: a problem as a few launches that wait for nothing. It is compiled, as Python would outlast them.

Under autograd the upstream gradient comes later, so the loss also comes in two steps: the first saves each frame's
posteriors for the item's own classes, and the second scales them as it writes.
"""

from .._arguments.arrays import CAPTURE_REFUSAL, device_of
from ._source import SIZES, source

from libc.stdint cimport int64_t, intptr_t
from libcpp.vector cimport vector

from ctcfast._arguments.problem cimport Problem
from ctcfast._arguments.views cimport ArrayView, Batch, batch_of
from ctcfast.cuda._call cimport Address, Call, Packer, pack

# Tests change these two: to sweep a narrow target in several passes, and to give each buffer guard pages of its own.
scan_threads = SIZES["MostScanThreads"]
allocates_apart = False

cdef int64_t WARP = SIZES["Warp"], THREADS = SIZES["Threads"], ALIGNMENT = 256

cdef struct Buffer:
    Address* pointer
    int64_t size


def empty_like(Batch batch):
    with batch.device.activate():
        return batch.with_arrays([batch.device.empty(array.shape, batch.dtype) for array in batch.arrays], batch.device)


def loss(Problem problem, Batch logits, Batch grads=None, weights=None, bint with_softmax=True):
    cdef Packer packer = pack(problem, logits, grads, weights)
    packer.call.softmax_in_grad &= with_softmax
    return launch_loss(packer)


def state_size(frames, items, classes, labels, minimum=min):
    """The posteriors that are saved for `labels` labels in all. A tracer passes a `minimum` for its symbols."""
    rounded_frames = (frames + 15) // 16 * 16  # PyTorch's cached graphs assert this size, so it can't shrink
    return rounded_frames * minimum(items * classes, labels + items)


def loss_saving(Problem problem, Batch logits, ArrayView state=None, ArrayView outcomes=None):
    """The loss, for `write_grad` to follow. It fills the state, of `state_size` numbers, and B outcomes of 8 bytes.

    Without those, it makes one allocation for them and for the upload, which is the second result and the state.
    """
    cdef Packer packer = pack(problem, logits, None, None)
    if state is not None:
        packer.call.state, packer.call.outcomes = <Address> state.view.data, <Address> outcomes.view.data
        return launch_loss(packer, True), None
    kept, start = packer.device.allocate(kept_size(packer))  # PyTorch's allocator needs no active device
    point_at_kept(packer, start)
    return launch_loss(packer, True, start), kept


def write_grad(Problem problem, Batch logits, Batch grads, weights, ArrayView state, ArrayView outcomes=None):
    """From what `loss_saving` saved. If that was its own allocation, the weights have to be on the GPU."""
    cdef Packer packer = pack(problem, logits, grads, weights)
    if outcomes is not None:
        packer.call.state, packer.call.outcomes = <Address> state.view.data, <Address> outcomes.view.data
    elif state.view.bits == 8 and state.view.shape[2] == kept_size(packer):
        point_at_kept(packer, <Address> state.view.data)
    else:
        raise ValueError("the saved posteriors don't have the size that these labels need")
    with packer.device.activate():
        queue = queue_for(packer)
        if packer.upload_size and outcomes is not None:
            check_capture(packer, queue)
            owner, address = packer.device.allocate(packer.upload_size)
            upload(packer, queue, address)
        launch_by_row(packer, queue, "write_grad")


def log_softmax(x):
    device = device_of(x)
    with device.activate():
        rows = batch_of(x.reshape(-1, x.shape[x.ndim - 1]), False, device)
        out = empty_like(rows)
        packer = pack(None, rows, out, None)
        launch_by_row(packer, queue_for(packer), "log_softmax")
        return out.in_given_form().reshape(x.shape)


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept:
    return (a + b - 1) // b


cdef inline int64_t aligned(int64_t size) noexcept:
    return ceil_div(size, ALIGNMENT) * ALIGNMENT


cdef inline int64_t state_offset(Packer packer) noexcept:
    return aligned(packer.upload_size) + aligned(8 * packer.call.items)


cdef inline int64_t kept_size(Packer packer) noexcept:
    return state_offset(packer) + packer.slots * packer.real_size


cdef point_at_kept(Packer packer, Address kept):
    packer.point_at(kept)
    packer.call.outcomes, packer.call.state = kept + aligned(packer.upload_size), kept + state_offset(packer)


cdef upload(Packer packer, queue, Address destination):
    queue.upload(destination, <intptr_t> packer.staged.data(), packer.upload_size)
    packer.point_at(destination)


cdef queue_for(Packer packer):
    return packer.device.queue(source(packer.dtype))


cdef bint check_capture(Packer packer, queue) except -1:
    """Whether the launches are being captured in a graph, which they may be only if they need no upload."""
    cdef bint is_capturing = queue.is_capturing()
    if is_capturing and packer.upload_size:
        raise RuntimeError(CAPTURE_REFUSAL)
    return is_capturing


cdef launch(Packer packer, queue, str kernel, int64_t blocks, int64_t threads, int64_t shared_bytes=0):
    cdef Call* parameter = &packer.call
    queue.launch(kernel, blocks, threads, shared_bytes, <intptr_t> &parameter)


cdef launch_by_row(Packer packer, queue, str kernel):
    """With the smallest of the teams in rows.cu that can take the rows."""
    cdef int64_t rows = packer.call.items * packer.call.max_frames, row_bytes = packer.call.classes * packer.real_size
    cdef int64_t held_in_warp = SIZES["BytesHeldInWarp"], held_in_block = SIZES["BytesHeldInBlock"]
    cdef int64_t most_threads = SIZES["MostRowThreads"], warps = THREADS // WARP
    cdef int64_t pack_of_sums = 16 // packer.stored_size * packer.real_size
    cdef int64_t wanted = ceil_div(row_bytes, WARP * held_in_block) * WARP, threads = min(wanted, most_threads)
    if not rows:
        return
    if packer.has_plain_rows and row_bytes <= WARP * held_in_warp:
        shared_bytes = warps * (WARP * held_in_warp + pack_of_sums)
        launch(packer, queue, kernel + "_by_warp", ceil_div(rows, warps), THREADS, shared_bytes)
    else:
        team = "_by_block" if packer.has_plain_rows and wanted <= most_threads else "_in_chunks"
        launch(packer, queue, kernel + team, rows, threads, threads * held_in_block + pack_of_sums)


cdef launch_loss(Packer packer, bint saves=False, Address upload_to=0):
    """Gives the reduced loss. The upload goes into the workspace, unless there is an address for it."""
    cdef Call* call = &packer.call
    cdef bint both_ways = call.writes_grad or saves
    cdef int64_t sweeps = call.items * (1 + both_ways), most_threads = scan_threads
    cdef int64_t wanted_threads = ceil_div(min(call.max_length, call.max_frames) + 1, WARP) * WARP
    cdef int64_t emitting_warps = call.items * ceil_div(call.max_frames, SIZES["FramesInWarp"])
    cdef bint may_be_long = call.max_frames + call.max_length > <int64_t> SIZES["MostAdditionsInFloat"]
    call.edge_pitch = call.max_frames + <int64_t> SIZES["MostStep"] if wanted_threads > most_threads else 0
    call.emission_size = 16 if may_be_long else 2 * packer.real_size

    with packer.device.activate():
        queue = queue_for(packer)
        is_capturing = check_capture(packer, queue)
        workspace = allocate_workspace(packer, sweeps, both_ways, &upload_to)
        if packer.upload_size:
            upload(packer, queue, upload_to)

        # An empty batch still has a sum, and the first kernel starts the count that leads to it.
        launch(packer, queue, "emit", max(ceil_div(emitting_warps, THREADS // WARP), 1), THREADS)
        if sweeps:
            launch(packer, queue, "scan", sweeps, min(wanted_threads, most_threads))
        if both_ways or call.options.use_softmax:
            launch_by_row(packer, queue, "finish_rows" if call.writes_grad else "read_rows")
        loss_dtype = "float64" if packer.real_size == 8 else "float32"
        result = packer.device.empty(() if call.options.summed else (call.items,), loss_dtype)
        call.result = packer.device.address(result)
        launch(packer, queue, "reduce", max(call.items, 1), THREADS)
        if is_capturing:
            packer.device.retain(workspace, result)
    return result


cdef allocate_workspace(Packer packer, int64_t sweeps, bint has_tables, Address* upload_to):
    """Gives its owner. A buffer that is empty stays null, and one that has an address keeps it."""
    cdef Call* call = &packer.call
    cdef int64_t rows = call.items * call.max_frames, table = has_tables * packer.cells * 4 * packer.real_size
    cdef bint has_denominators = call.options.use_softmax or (call.options.detects_rounding and has_tables)
    cdef Buffer[11] everything = [
        Buffer(upload_to, packer.upload_size),
        Buffer(&call.shifts, rows * packer.real_size),
        Buffer(&call.emissions, packer.slots * call.emission_size),
        Buffer(&call.denominators, has_denominators * rows * 16),
        Buffer(&call.totals, call.items * 16),
        Buffer(&call.alpha, table),
        Buffer(&call.beta, table),
        Buffer(&call.edges, sweeps * call.edge_pitch * 16),
        Buffer(&call.finished, 4),
        Buffer(&call.terms, call.items * 8),
        Buffer(&call.outcomes, call.items * 8),
    ]
    cdef vector[Buffer] buffers
    cdef int64_t total = 0
    for buffer in everything:
        if buffer.size and not buffer.pointer[0]:
            buffers.push_back(buffer)
            total += aligned(buffer.size)
    try:
        if allocates_apart:
            return [carve(packer.device, vector[Buffer](1, buffer), buffer.size) for buffer in buffers]
        return carve(packer.device, buffers, total)
    except MemoryError as error:
        raise MemoryError(
            f"no GPU memory for a workspace of {total:,} bytes ({call.items} items of up to {call.max_frames} frames "
            f"and {call.max_length} labels): use fewer items, or the CPU, whose memory is bounded"
        ) from error


cdef carve(device, vector[Buffer] buffers, int64_t total):
    cdef Address address
    owner, address = device.allocate(total)
    for buffer in buffers:
        buffer.pointer[0] = address
        address += aligned(buffer.size)
    return owner
