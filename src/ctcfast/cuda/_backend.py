"""The GPU back end: the functions that `_backends` describes, as launches. None of them waits for the GPU."""

from itertools import accumulate
from typing import Any, cast, get_args

import numpy as np

from .._batch import MAX_FRAMES, Batch, describe
from .._labels import Labels
from .._problem import Problem
from .._reduction import LOSS_LIMIT, BatchDivisor
from ._call import Addresses, Packer, Settings
from ._device import Device

# As in the CUDA source.
WARP, THREADS, STEP = 32, 256, 8
DIVISORS = get_args(BatchDivisor)

SCAN_THREADS = 384  # the most; a wider target takes further passes
MOST_CLASSES_FOR_A_WARP = 1024


def empty_like(batch: Batch) -> list[Any]:
    device = cast(Device, batch.device)
    with device.activate():
        return [device.empty(array.shape, batch.dtype) for array in batch.arrays]


def loss(problem: Problem[Any], grads: list[Any] | None = None, with_softmax: bool = True) -> Any:
    return _Launcher(problem, grads, with_softmax=with_softmax).forward()


def forward(problem: Problem[Any], state: Any, losses: Any) -> Any:
    return _Launcher(problem, None, state, losses).forward()


def write_grad(problem: Problem[Any], state: Any, losses: Any, grads: list[Any]) -> None:
    _Launcher(problem, grads, state, losses).write_grad()


def log_softmax(x: Any, device: Device) -> Any:
    with device.activate():
        batch = describe(x.reshape(-1, x.shape[-1]), False, device)
        out = device.empty(batch.arrays[0].shape, batch.dtype)
        packer = Packer(device)
        packer.matrices(batch, batch.arrays)
        packer.matrices(batch, [out])
        for _ in range(4):
            packer.numbers(None)
        for _ in range(3):
            packer.starts(0)
        call = packer.finish(Settings(max_frames=out.shape[0], classes=batch.classes), Addresses())
        _launch_by_row(device, batch, "log_softmax", out.shape[0], call)
        return out.reshape(x.shape)


def _launch_by_row(device: Device, batch: Batch, kernel: str, rows: int, call: Any) -> None:
    if rows and batch.classes <= MOST_CLASSES_FOR_A_WARP:
        device.launch(batch.dtype, f"{kernel}_by_warp", _ceil_div(rows, THREADS // WARP), THREADS, call)
    elif rows:
        device.launch(batch.dtype, f"{kernel}_by_block", rows, THREADS, call)


def carve(device: Device, in_bytes: Addresses) -> tuple[Any, Addresses]:
    """One allocation that holds buffers of these sizes, and their addresses; 0 for an empty one."""
    *offsets, total = accumulate(((size + 255) & -256 for size in in_bytes), initial=0)
    workspace = device.empty((total,), "uint8")
    start = device.address(workspace)
    return workspace, Addresses(*(start + at if size else 0 for at, size in zip(offsets, in_bytes, strict=True)))


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


class _Launcher:
    def __init__(
        self, problem: Problem[Any], grads: Any, state: Any = None, losses: Any = None, with_softmax: bool = True
    ) -> None:
        batch, labels, reduction = problem.batch, problem.labels, problem.reduction
        self.batch, self.state, self.losses = batch, state, losses
        self.device = cast(Device, batch.device)
        frames = max((array.shape[batch.layout == "batch_first"] for array in batch.arrays), default=0)

        packer = self.packer = Packer(self.device)
        packer.matrices(batch, batch.arrays)
        packer.matrices(batch, grads)
        if isinstance(labels, Labels):
            arrays = labels.values.astype(np.int64), batch.frames, labels.lengths
            max_length = int(labels.lengths.max(initial=0))
            positions = np.minimum(labels.lengths, batch.frames) + 1  # a longer target has no lattice
            cells = batch.frames * positions
            sizes: tuple[Any, ...] = labels.lengths, cells, batch.frames * np.minimum(positions, batch.classes)
            self.cells = int(cells.sum())
        else:  # only shapes are known
            arrays = labels.targets, labels.input_lengths, labels.target_lengths
            max_length = labels.targets.shape[-1]
            widest = min(max_length, frames) + 1
            sizes = 0, frames * widest, frames * min(widest, batch.classes)
            self.cells = batch.size * frames * widest
        packer.numbers(arrays[0], by_position=True)
        for array in (*arrays[1:], reduction.weights):
            packer.numbers(array)
        for size in sizes:
            packer.starts(size)

        warps = min(max_length, frames) // WARP + 1
        self.scan_threads = min(warps * WARP, SCAN_THREADS)
        self.settings = Settings(
            items=batch.size,
            max_frames=frames,
            max_length=max_length,
            classes=batch.classes,
            blank=labels.blank,
            use_softmax=problem.use_softmax,
            softmax_in_grad=problem.use_softmax and with_softmax,
            writes_grad=grads is not None,
            summed=reduction.summed,
            per_label=reduction.per_label,
            zero_infinity=reduction.zero_infinity,
            divisor=DIVISORS.index(reduction.divisor),
            frame_limit=MAX_FRAMES,
            loss_limit=int(LOSS_LIMIT),
            edge_pitch=frames + STEP if warps * WARP > SCAN_THREADS else 0,
        )

    def forward(self) -> Any:
        device, batch, settings = self.device, self.batch, self.settings
        rows, both_ways = batch.size * settings.max_frames, settings.writes_grad or self.state is not None
        sweeps = batch.size * (1 + both_ways)
        with device.activate():
            workspace, addresses = self._allocate(rows, sweeps, self.cells if both_ways else 0)
            scalar = settings.summed or batch.layout == "single"
            result = device.empty(() if scalar else (batch.size,), batch.loss_dtype.__name__)
            call = self.packer.finish(settings, self._with_saved(addresses)._replace(result=device.address(result)))

            # An empty batch still has a sum, and the first kernel starts the count that leads to it.
            device.launch(batch.dtype, "find_shifts", max(_ceil_div(rows, THREADS // WARP), 1), THREADS, call)
            if sweeps:
                device.launch(batch.dtype, "scan", sweeps, self.scan_threads, call)
            if both_ways or settings.use_softmax:
                _launch_by_row(device, batch, "finish_row", rows, call)
            device.launch(batch.dtype, "reduce", max(batch.size, 1), THREADS, call)
            device.retain(workspace, result)
        return result

    def write_grad(self) -> None:
        with self.device.activate():
            call = self.packer.finish(self.settings, self._with_saved(Addresses()))
            _launch_by_row(self.device, self.batch, "write_grad", self.batch.size * self.settings.max_frames, call)

    def _with_saved(self, addresses: Addresses) -> Addresses:
        if self.state is None:
            return addresses
        return addresses._replace(state=self.device.address(self.state), losses=self.device.address(self.losses))

    def _allocate(self, rows: int, sweeps: int, cells: int) -> tuple[Any, Addresses]:
        real, items = 8 if self.batch.dtype == "float64" else 4, self.batch.size
        in_bytes = Addresses(
            shifts=rows * real,
            denominators=rows * 16 * self.settings.use_softmax,
            totals=items * 16,
            alpha=cells * 4 * real,
            beta=cells * 4 * real,
            edges=sweeps * self.settings.edge_pitch * 16,
            finished=4,
            terms=items * 8,
            losses=items * 8,
        )
        try:
            return carve(self.device, in_bytes)
        except MemoryError as error:
            raise MemoryError(
                f"no GPU memory for a workspace of {sum(in_bytes):,} bytes ({items} items of up to "
                f"{self.settings.max_frames} frames and {self.settings.max_length} labels): "
                "use fewer items, or the CPU, whose memory is bounded"
            ) from error
