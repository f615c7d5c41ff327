"""The GPU back end: a problem as a few launches. None of them waits for the GPU.

Under autograd the upstream gradient comes later, so the loss also comes in two steps: `Launcher.forward` saves each
frame's posteriors for the item's own classes, and `Launcher.write_grad` scales them as it writes.
"""

import math
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import cast, get_args

import numpy as np

from .._arguments.arrays import Array, Device, device_of
from .._arguments.batch import MAX_FRAMES, Batch, describe
from .._arguments.labels import Labels
from .._arguments.problem import Problem
from .._arguments.reduction import LOSS_LIMIT, BatchDivisor
from ._call import Packer
from ._source import source

# As in the CUDA source.
WARP, THREADS, STEP = 32, 256, 8
WARPS = THREADS // WARP
DIVISORS = get_args(BatchDivisor)

SCAN_THREADS = 384  # the most; a wider target takes further passes
MOST_CLASSES_FOR_A_WARP = 1024
ALIGNMENT = 256  # of each buffer of a workspace, in bytes


def empty_like(batch: Batch) -> list[Array]:
    device = cast(Device, batch.device)
    with device.activate():
        return [device.empty(array.shape, batch.dtype) for array in batch.arrays]


def loss(problem: Problem, grads: list[Array] | None = None, with_softmax: bool = True) -> Array:
    return Launcher(problem, grads, with_softmax).forward()


def state_size(frames: int, items: int, classes: int, labels: int, minimum: Callable[[int, int], int] = min) -> int:
    """The posteriors that are saved for `labels` labels in all. A tracer passes a `minimum` for its symbols."""
    rounded_frames = (frames + 15) // 16 * 16  # PyTorch's cached graphs assert this size, so it can't shrink
    return rounded_frames * minimum(items * classes, labels + items)


def log_softmax(x: Array) -> Array:
    device = cast(Device, device_of(x))
    with device.activate():
        rows = x.reshape(-1, x.shape[-1])
        batch = describe(rows, False, device)
        out = device.empty(rows.shape, batch.dtype)
        packer = Packer(device)
        packer.matrices(packer.call.logits, [rows], batch.layout)
        packer.matrices(packer.call.grad, [out], batch.layout)
        packer.call.max_frames, packer.call.classes = rows.shape
        _launch_by_row(device, batch, "log_softmax", rows.shape[0], packer.finish())
        return out.reshape(x.shape)


def _launch_by_row(device: Device, batch: Batch, kernel: str, rows: int, call: Array) -> None:
    if rows and batch.classes <= MOST_CLASSES_FOR_A_WARP:
        device.launch(source(batch.dtype), f"{kernel}_by_warp", math.ceil(rows / WARPS), THREADS, call)
    elif rows:
        device.launch(source(batch.dtype), f"{kernel}_by_block", rows, THREADS, call)


def carve(device: Device, in_bytes: Iterable[int]) -> tuple[Array, list[int]]:
    """One allocation that holds buffers of these sizes, and their addresses."""
    *offsets, total = accumulate((size + -size % ALIGNMENT for size in in_bytes), initial=0)
    workspace = device.empty((total,), "uint8")
    start = device.address(workspace)
    return workspace, [start + offset for offset in offsets]


class Launcher:
    def __init__(self, problem: Problem, grads: list[Array] | None = None, with_softmax: bool = True) -> None:
        batch, labels, reduction = problem.batch, problem.labels, problem.reduction
        self.batch, self.device = batch, cast(Device, batch.device)
        packer = self.packer = Packer(self.device)
        call = self.call = packer.call
        frames = max((array.shape[batch.layout.frame_axis] for array in batch.arrays), default=0)

        packer.matrices(call.logits, batch.arrays, batch.layout)
        if grads:
            packer.matrices(call.grad, grads, batch.layout)
        if reduction.weights is not None:
            packer.numbers(call.weights, reduction.weights)
        if isinstance(labels, Labels):
            targets, input_lengths, target_lengths = labels.values.astype(np.int64), batch.frames, labels.lengths
            call.max_length = labels.lengths.max(initial=0)
            positions = np.minimum(labels.lengths, batch.frames) + 1  # a longer target has no lattice
            cells = batch.frames * positions
            packer.starts(call.label_starts, labels.lengths)
            packer.starts(call.table_starts, cells)
            packer.starts(call.state_starts, batch.frames * np.minimum(positions, batch.classes))
            self.cells = int(cells.sum())
        else:  # only shapes are known
            targets, input_lengths, target_lengths = labels.targets, labels.input_lengths, labels.target_lengths
            call.max_length = targets.shape[-1]
            widest = min(call.max_length, frames) + 1
            call.table_starts.size = frames * widest
            call.state_starts.size = frames * min(widest, batch.classes)
            self.cells = batch.size * frames * widest
        packer.numbers(call.targets, targets, by_position=True)
        packer.numbers(call.input_lengths, input_lengths)
        packer.numbers(call.target_lengths, target_lengths)

        call.items, call.max_frames, call.classes, call.blank = batch.size, frames, batch.classes, labels.blank
        call.use_softmax, call.softmax_in_grad = problem.use_softmax, problem.use_softmax and with_softmax
        call.writes_grad = grads is not None
        call.summed, call.per_label, call.zero_infinity = reduction.summed, reduction.per_label, reduction.zero_infinity
        call.divisor = DIVISORS.index(reduction.divisor)
        call.frame_limit, call.loss_limit = MAX_FRAMES, int(LOSS_LIMIT)
        warps = min(call.max_length, frames) // WARP + 1
        self.scan_threads = min(warps * WARP, SCAN_THREADS)
        call.edge_pitch = frames + STEP if warps * WARP > SCAN_THREADS else 0
        self.rows = batch.size * frames

    def forward(self, saved: tuple[Array, Array] | None = None) -> Array:
        """The reduced loss. Fills `saved`: the state, of `state_size` and the loss's dtype, and (B,) float64 losses."""
        device, batch, call = self.device, self.batch, self.call
        both_ways = call.writes_grad or saved is not None
        sweeps = 2 * batch.size if both_ways else batch.size
        with device.activate():
            workspace = self._allocate(sweeps, self.cells if both_ways else 0)
            result = device.empty(() if call.summed else (batch.size,), batch.loss_dtype.__name__)
            call.result = device.address(result)
            if saved is not None:
                call.state, call.losses = map(device.address, saved)
            argument, code = self.packer.finish(), source(batch.dtype)

            # An empty batch still has a sum, and the first kernel starts the count that leads to it.
            device.launch(code, "find_shifts", max(math.ceil(self.rows / WARPS), 1), THREADS, argument)
            if sweeps:
                device.launch(code, "scan", sweeps, self.scan_threads, argument)
            if both_ways or call.use_softmax:
                _launch_by_row(device, batch, "finish_row", self.rows, argument)
            device.launch(code, "reduce", max(batch.size, 1), THREADS, argument)
            device.retain(workspace, result)
        return result

    def write_grad(self, saved: tuple[Array, Array]) -> None:
        """The gradient from what `forward` saved. The problem's weights may have changed since."""
        self.call.state, self.call.losses = map(self.device.address, saved)
        with self.device.activate():
            _launch_by_row(self.device, self.batch, "write_grad", self.rows, self.packer.finish())

    def _allocate(self, sweeps: int, cells: int) -> Array:
        call, real = self.call, 8 if self.batch.dtype == "float64" else 4
        in_bytes = {
            "shifts": self.rows * real,
            "denominators": self.rows * 16 if call.use_softmax else 0,
            "totals": call.items * 16,
            "alpha": cells * 4 * real,
            "beta": cells * 4 * real,
            "edges": sweeps * call.edge_pitch * 16,
            "finished": 4,
            "terms": call.items * 8,
            "losses": call.items * 8,
        }
        try:
            workspace, addresses = carve(self.device, in_bytes.values())
        except MemoryError as error:
            raise MemoryError(
                f"no GPU memory for a workspace of {sum(in_bytes.values()):,} bytes ({call.items} items of up to "
                f"{call.max_frames} frames and {call.max_length} labels): "
                "use fewer items, or the CPU, whose memory is bounded"
            ) from error
        for member, address in zip(in_bytes, addresses, strict=True):
            setattr(call, member, address if in_bytes[member] else 0)  # the kernels skip a null table
        return workspace
