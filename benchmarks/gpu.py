"""Time ctcfast on a GPU beside PyTorch's own kernel, cuDNN and a copy, from raw logits to their gradient."""

import argparse
import collections
import contextlib
import functools
import sys
import traceback

import floors
import heads
import numpy as np
import torch
from shapes import SHAPES, Shape, seconds, side_by_side, significant, table

import ctcfast
import ctcfast.torch

GPU_SHAPES = SHAPES | {
    "30 seconds": Shape(1500, 16, 32, 400),
    "chars, B = 256": SHAPES["chars"]._replace(items=256),
    "vocab, B = 1": SHAPES["vocab"]._replace(items=1),
    "32,000 tokens": Shape(100, 16, 32000, 20),
    "vocab, odd V": SHAPES["vocab"]._replace(classes=5001),
}
GPU_HEADS = heads.HEADS | {
    "long subwords": heads.Head(Shape((800, 400), 64, 5000, (160, 80)), 512),
    "32,000 tokens": heads.Head(Shape((400, 200), 32, 32000, (80, 40)), 512),
}
SMALL_SHAPES = "single", "captcha", "words", "chars"
CALLS = (
    "CuPy, unchecked labels",
    "CuPy, host labels",
    "ctcfast.torch, unchecked labels",
    "ctcfast.torch, host labels",
    "ctcfast.torch, checked labels",
    "ctcfast.torch, import alone",
)


class Gpu:
    """CuPy and PyTorch share the default stream."""

    name = "cuda"
    wait = staticmethod(torch.cuda.synchronize)

    def __init__(self):
        import cupy

        self.array, self.host = cupy.asarray, cupy.asnumpy
        self.title = f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}"

    @staticmethod
    def rise_in_peak(function):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function()
        return f"{(torch.cuda.max_memory_allocated() - before) / 2**20:.0f}"


class Rehearsal:
    """The same steps on the CPU. Its times mean nothing."""

    name, title = "cpu", "a rehearsal on the CPU"
    array = host = staticmethod(np.asarray)
    wait = staticmethod(torch.cpu.synchronize)
    rise_in_peak = staticmethod(lambda function: "-")


def kernel_times(function, device, calls=10):
    """The seconds of each of a call's kernels and copies. It is empty where the profiler can't record them."""
    found = collections.Counter()
    with torch.profiler.profile() as profile:
        for _ in range(calls):
            function()
        device.wait()
    for event in profile.events():
        if event.device_type.name == "CUDA":
            found[event.name] += event.time_range.elapsed_us() / calls / 1e6
    return found


def operator_of(loss, x):
    node = loss(x.detach().requires_grad_()).grad_fn
    while "Ctc" not in node.name():
        node = node.next_functions[0][0]
    return node.name()


def pytorch_losses(batch, x):
    """Its own kernel, and cuDNN in each form of the arguments for which PyTorch picks that."""
    _, targets, frames, labels = batch
    flat = torch.from_numpy(targets[np.arange(targets.shape[1]) < labels[:, None]]).int()
    listed = frames.tolist(), labels.tolist()

    def loss(*rest):
        return lambda leaf: torch.nn.functional.ctc_loss(leaf.log_softmax(2), *rest, reduction="sum")

    losses = {"PyTorch": loss(torch.from_numpy(targets).to(x.device), *listed)}
    assert "Cudnn" not in operator_of(losses["PyTorch"], x)
    # PyTorch falls back to its own kernel in silence, by rules that differ between these two forms.
    tensors = [torch.as_tensor(array).int().to(x.device) for array in (flat, frames, labels)]
    for name, form in {"cuDNN from tensors": loss(*tensors), "cuDNN from lists": loss(flat, *listed)}.items():
        with contextlib.suppress(RuntimeError):
            if "Cudnn" in operator_of(form, x):
                losses[name] = form
    return losses


def contenders(batch, device):
    """Functions that give the gradient."""
    arrays = list(map(device.array, batch))
    x, *on_gpu = (torch.from_numpy(array).to(device.name) for array in batch)
    on_host = list(map(torch.from_numpy, batch[1:]))
    listed = batch[2].tolist(), batch[3].tolist()
    bridge = functools.partial(ctcfast.torch.ctc_loss, reduction="sum")

    def step(loss, x=x):
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(loss(leaf), leaf)[0]

    losses = pytorch_losses(batch, x) | {
        "ctcfast.torch, unchecked labels": lambda leaf: bridge(leaf, *on_gpu, use_softmax=True, check_labels=False),
        "ctcfast.torch, host labels": lambda leaf: bridge(leaf, *on_host, use_softmax=True),
        "ctcfast.torch, checked labels": lambda leaf: bridge(leaf, *on_gpu, use_softmax=True),
        # Called as PyTorch's is.
        "ctcfast.torch, import alone": lambda leaf: bridge(leaf.log_softmax(2), on_gpu[0], *listed),
    }
    return {name: functools.partial(step, loss) for name, loss in losses.items()} | {
        "CuPy, unchecked labels": lambda: ctcfast.ctc_loss_and_grad(*arrays, reduction="sum", check_labels=False)[1],
        "CuPy, host labels": lambda: ctcfast.ctc_loss_and_grad(arrays[0], *batch[1:], reduction="sum")[1],
        "Empty step": functools.partial(step, torch.sum, x.new_ones(1)),  # what autograd costs any loss
        "Copy": x.clone,
    }


def check(functions, batch, device):
    want = ctcfast.ctc_loss_and_grad(batch[0].astype(float), *batch[1:])[1]
    for name in CALLS:
        grad = functions[name]()
        error = abs((grad.cpu().numpy() if torch.is_tensor(grad) else device.host(grad)) - want).max()
        assert error < 2e-5, f"{name}: the gradient is {error} from the exact one"


def microseconds(time):
    return significant(1e6 * time) if time else "-"


def time_each(functions, device, rounds):
    return side_by_side(functions, rounds, 0.02, lambda function: seconds(lambda: (function(), device.wait())))


def whole_calls(shape, device, rounds, speed_ups):
    batch = shape.batch()
    functions = contenders(batch, device)
    check(functions, batch, device)
    times = time_each(functions, device, rounds)
    cudnn = min((time for name, time in times.items() if name.startswith("cuDNN")), default=None)
    speed_ups["cupy"].append(times["PyTorch"] / times["CuPy, host labels"])
    if cudnn:
        speed_ups["import"].append(cudnn / times["ctcfast.torch, import alone"])
    if shape in [SHAPES[name] for name in SMALL_SHAPES]:
        speed_ups["small step"].append(times["PyTorch"] / times["ctcfast.torch, host labels"])
    row = {"T, B, V, L": shape, "PyTorch, µs": microseconds(times["PyTorch"]), "cuDNN, µs": microseconds(cudnn)}
    for call in CALLS:
        row[f"{call}, µs (speed-up)"] = f"{microseconds(times[call])} (**{times['PyTorch'] / times[call]:.1f}**)"
    row |= {f"{floor}, µs": microseconds(times[floor]) for floor in ("Empty step", "Copy")}
    peaks = {"PyTorch": "PyTorch", "ctcfast.torch, import alone": "Import alone"}
    return row | {f"{heading}, MiB": device.rise_in_peak(functions[name]) for name, heading in peaks.items()}


def with_head(head, device, rounds):
    row = {"T, B, V, L, D": head}
    for dtype, tolerance in {"float32": 1e-4, "bfloat16": 0.02}.items():
        functions = heads.steps(head, device.name, autocast=dtype == "bfloat16")
        heads.check(functions, tolerance)
        for way, time in time_each(functions, device, rounds).items():
            heading = f"{heads.WAYS[way]}, {dtype}, µs (MiB)"
            row[heading] = f"{microseconds(time)} ({device.rise_in_peak(functions[way])})"
    return row


def kernels_alone(shape, device):
    functions, row = contenders(shape.batch(), device), {}
    by_kernel = kernel_times(functions["CuPy, unchecked labels"], device)
    for kernel in ("emit", "scan", "replay", "finish_rows", "reduce", "small_loss", "write_grad"):
        total = sum(time for name, time in by_kernel.items() if name.startswith(kernel))
        row[f"`{kernel}`, µs"] = microseconds(total)
    row["CuPy in total, µs"] = microseconds(sum(by_kernel.values()))
    if shape == GPU_SHAPES["30 seconds"]:
        floors.judge("kernels", [1e6 * sum(by_kernel.values())] if by_kernel else [])
    others = {
        "ctcfast.torch, unchecked labels": "ctcfast.torch in total",
        "PyTorch": "PyTorch in total",
        "Copy": "Copy",
    }
    for name, heading in others.items():
        row[f"{heading}, µs"] = microseconds(sum(kernel_times(functions[name], device).values()))
    return row


def report(title, shapes, measure):
    """Prints a table with a row for each shape, and gives whether none failed."""
    rows = []
    for name, shape in shapes.items():
        try:
            rows.append({"Shape": name} | measure(shape))
            print(rows[-1], flush=True)  # in case there is no time for the rest
        except Exception:
            traceback.print_exc()
    if rows:
        print(f"\n{title}:\n\n{table(rows)}\n", flush=True)
    return len(rows) == len(shapes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run two small shapes on the CPU")
    rehearse = parser.parse_args().rehearse
    device = Rehearsal() if rehearse else Gpu()
    shapes = {name: SHAPES[name] for name in ("single", "captcha")} if rehearse else GPU_SHAPES
    sizes = {name: heads.Head(shape, 8) for name, shape in shapes.items()} if rehearse else GPU_HEADS
    rounds, figures = 1 if rehearse else 5, collections.defaultdict(list)
    print(f"{device.title}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    title = "Whole calls in µs; in brackets, times as fast as PyTorch"
    timed = report(title, shapes, lambda shape: whole_calls(shape, device, rounds, figures))
    for name in ("import", "small step", "cupy"):  # now, in case there is no time for the rest
        floors.judge(name, figures[name])
    title = "A step through a linear head, in µs; in brackets, the rise in peak memory in MiB"
    timed &= report(title, sizes, lambda head: with_head(head, device, rounds))
    # Only now, as the profiler slows later launches down.
    profiled = report("Kernels and copies alone, in µs", shapes, lambda shape: kernels_alone(shape, device))
    sys.exit(not (timed and profiled))


if __name__ == "__main__":
    main()
