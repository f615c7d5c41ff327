"""Time ctcfast on a GPU beside PyTorch's own kernel, cuDNN and a copy, from raw logits to their gradient."""

import argparse
import contextlib
import functools
import sys
import traceback

import numpy as np
import torch
from shapes import SHAPES, Shape, seconds, side_by_side, significant, table

import ctcfast
import ctcfast.torch

GRID = {
    f"V={classes} B={items}": Shape(150, items, classes, labels)
    for classes, labels in [(28, 40), (5000, 20)]
    for items in (1, 16, 32, 128, 256)
} | {f"{name}, odd V": SHAPES[name]._replace(classes=SHAPES[name].classes + 1) for name in ("bpe", "vocab")}


class Gpu:
    """CuPy and PyTorch share the default stream."""

    name, activity = "cuda", "CUDA"
    wait = staticmethod(torch.cuda.synchronize)

    def __init__(self):
        import cupy

        self.array, self.host, self.title = cupy.asarray, cupy.asnumpy, torch.cuda.get_device_name()


class Rehearsal:
    """The same steps on the CPU. Its times mean nothing."""

    name, activity, title = "cpu", "CPU", "a rehearsal on the CPU"
    array = host = staticmethod(np.asarray)
    wait = staticmethod(torch.cpu.synchronize)


def device_time(function, device, calls=10):
    """The sum of a call's kernels and copies, whichever library launched them, without the gaps between."""
    with torch.profiler.profile(activities=[getattr(torch.profiler.ProfilerActivity, device.activity)]) as profile:
        for _ in range(calls):
            with torch.profiler.record_function("call") if device.name == "cpu" else contextlib.nullcontext():
                function()
        device.wait()
    events = [event for event in profile.events() if event.device_type.name == device.activity]
    return sum(event.time_range.elapsed_us() for event in events) / calls / 1e6


def contenders(batch, device):
    """Functions that give the gradient, and the operators that PyTorch picked."""
    _, targets, frames, labels = batch
    on_device = list(map(device.array, batch))
    x, *rest = (torch.from_numpy(array).to(device.name) for array in batch)
    flat = torch.from_numpy(targets[np.arange(targets.shape[1]) < labels[:, None]]).int()
    for_cudnn = [flat.to(device.name), *(tensor.int() for tensor in rest[1:])]

    def pytorch(*rest):
        return lambda leaf: torch.nn.functional.ctc_loss(leaf.log_softmax(2), *rest, reduction="sum")

    def step(loss):
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(loss(leaf), leaf)[0]

    losses = {
        "bridge": lambda leaf: ctcfast.torch.ctc_loss(leaf, *rest, 0, "sum", use_softmax=True, check_labels=False),
        "native": pytorch(rest[0], frames.tolist(), labels.tolist()),
    }
    # PyTorch falls back to its own kernel in silence, by rules that differ between these two forms.
    forms = {"cuDNN": pytorch(*for_cudnn), "cuDNN from lists": pytorch(flat, frames.tolist(), labels.tolist())}
    for name, loss in forms.items():
        with contextlib.suppress(RuntimeError):
            if "Cudnn" in operator_of(loss, x):
                losses[name] = loss
    operators = {operator_of(loss, x) for name, loss in losses.items() if name != "bridge"}
    functions = {
        "ctcfast": lambda: ctcfast.ctc_loss_and_grad(*on_device, reduction="sum", check_labels=False)[1],
        "host labels": lambda: ctcfast.ctc_loss_and_grad(on_device[0], *batch[1:], reduction="sum")[1],
    }
    return functions | {name: functools.partial(step, loss) for name, loss in losses.items()} | {
        "copy": x.clone
    }, operators


def operator_of(loss, x):
    node = loss(x.detach().requires_grad_()).grad_fn
    while "Ctc" not in node.name():
        node = node.next_functions[0][0]
    return node.name()


def compare(name, shape, device, rounds):
    """A row for the device's times, and one for whole calls."""
    batch = shape.batch()
    functions, operators = contenders(batch, device)
    error = abs(device.host(functions["ctcfast"]()) - ctcfast.ctc_loss_and_grad(*batch)[1]).max()
    assert error < 4e-5, f"{name}: the gradient is {error} from the CPU's"
    whole = side_by_side(functions, rounds, 0.02, lambda function: seconds(lambda: (function(), device.wait())))
    for times in ({key: device_time(function, device) for key, function in functions.items()}, whole):
        if cudnn := [time for key, time in times.items() if key.startswith("cuDNN")]:
            times["cuDNN"] = min(cudnn)
        row = {"shape": name, "T, B, V, L": shape, "ctcfast, us": significant(1e6 * times["ctcfast"])}
        for other in ("host labels", "bridge", "native", "cuDNN", "copy"):
            row[other] = f"{significant(times[other] / times['ctcfast'])}x" if other in times else "doesn't run"
        yield row | {"PyTorch ran": ", ".join(sorted(operators))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run two small shapes on the CPU")
    rehearse = parser.parse_args().rehearse
    device = Rehearsal() if rehearse else Gpu()
    shapes = {name: (SHAPES | GRID)[name] for name in ("single", "V=5000 B=1")} if rehearse else SHAPES | GRID
    print(f"{device.title}, torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    rows = []
    for name, shape in shapes.items():
        try:
            rows.append(list(compare(name, shape, device, 1 if rehearse else 5)))
            print(*rows[-1], sep="\n", flush=True)  # in case there is no time for the rest
        except Exception:
            traceback.print_exc()
    for title, column in zip(("Device time", "Whole call"), zip(*rows, strict=True), strict=False):
        print(f"\n{title}; the others as multiples of ctcfast's:\n\n{table(column)}")
    sys.exit(len(rows) < len(shapes))


if __name__ == "__main__":
    main()
