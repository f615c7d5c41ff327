"""Time the host's part of a GPU call, with no GPU: CuPy runs on the tests' stand-in driver, which skips the kernels."""

import ctypes
import sys
from pathlib import Path

import torch
from shapes import SHAPES, side_by_side, significant, table

import ctcfast
import ctcfast.torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import stand_in
from host_tensors import StandInTorchDevice

LIMITS = {
    "CuPy, labels on the GPU": 0.4,
    "CuPy, labels on the host": 0.5,
    "ctcfast.torch, labels on the GPU": 0.7,
    "ctcfast.torch, labels on the host": 0.7,
    "ctcfast.torch, import alone": 1.0,
}
UNIT = "PyTorch's CPU step on one frame"


def step(loss, logits):
    def run():
        loss(logits.detach().requires_grad_()).backward()

    return run


def calls():
    import cupy

    batch = SHAPES["chars"].batch()
    x, *on_gpu = map(cupy.asarray, batch)
    logits, *on_host = map(torch.from_numpy, batch)
    # All other CPU tensors stand for CUDA tensors.
    on_device = [tensor.clone() for tensor in on_host]
    device, on_cpu = StandInTorchDevice(), set(map(id, on_host))
    ctcfast.torch._tensors.device_for = lambda tensor: None if id(tensor) in on_cpu else device
    one = torch.ones(1, dtype=torch.int64)
    functions = [
        lambda: ctcfast.ctc_loss_and_grad(x, *on_gpu, reduction="mean", check_labels=False),
        lambda: ctcfast.ctc_loss_and_grad(x, *batch[1:], reduction="mean"),
        step(lambda leaf: ctcfast.torch.ctc_loss(leaf, *on_device, use_softmax=True, check_labels=False), logits),
        step(lambda leaf: ctcfast.torch.ctc_loss(leaf, *on_host, use_softmax=True), logits),
        step(lambda leaf: ctcfast.torch.ctc_loss(leaf, *on_device), logits.log_softmax(2)),
        step(lambda leaf: torch.nn.functional.ctc_loss(leaf.log_softmax(2), one[None], one, one), torch.ones(1, 1, 2)),
    ]
    return dict(zip([*LIMITS, UNIT], functions, strict=True))


def keep_freed_memory():
    """As PyTorch's allocator does on a GPU. Otherwise the C library may map each stand-in for its memory anew."""
    trim_threshold, mmap_threshold = -1, -3
    for option in (trim_threshold, mmap_threshold):
        ctypes.CDLL(None).mallopt(option, 32 << 20)


def main():
    keep_freed_memory()
    torch.set_num_threads(1)
    stand_in.install()
    stand_in.skip_kernels()
    times = side_by_side(calls())
    ratios = {name: time / times[UNIT] for name, time in times.items()}
    rows = [
        {
            "Call": name,
            "Time, µs": significant(1e6 * time),
            "Ratio to the last row": f"{ratios[name]:.2f}",
            "Limit on that ratio": LIMITS.get(name, ""),
        }
        for name, time in times.items()
    ]
    print(table(rows))
    sys.exit(any(ratios[name] > limit for name, limit in LIMITS.items()))


if __name__ == "__main__":
    main()
