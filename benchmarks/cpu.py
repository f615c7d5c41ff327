"""Time ctcfast on the CPU, and write the tables and the plot of docs/benchmarks.md. Takes about five minutes; Linux."""

import argparse
import datetime
import multiprocessing
import os
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from contenders import contenders
from matplotlib.figure import Figure
from shapes import DOCS, SHAPES, publish, side_by_side, significant, table

import ctcfast
from ctcfast import _cpu

CORES = sorted(os.sched_getaffinity(0))


def in_new_process(cores, function, *args):
    """Pinning a process is the one way to limit every library's threads."""
    os.sched_setaffinity(0, CORES[:cores])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        os.sched_setaffinity(0, CORES)
        return pool.apply(function, args)


def time_contenders(threads):
    return {name: side_by_side(contenders(shape.batch(), threads)) for name, shape in SHAPES.items()}


def speed():
    results = {threads: in_new_process(threads, time_contenders, threads) for threads in sorted({1, len(CORES)})}
    parts = [describe_machine()]
    for threads, by_shape in results.items():
        rows = [
            {"shape": name, "T, B, V, L": SHAPES[name], "ctcfast, ms": significant(1e3 * times["ctcfast"])}
            | {other: f"{significant(times[other] / times['ctcfast'])}x" for other in list(times)[1:]}
            for name, times in by_shape.items()
        ]
        parts += [f"{threads} thread{'s' * (threads > 1)}:", table(rows)]
    publish("speed", "\n\n".join(parts))
    plot(results[1])


def describe_machine():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "jax", "optax") if find_spec(name))
    processor = names[0] if names else os.uname().machine
    return f"{processor}, {len(CORES)} cores, {_cpu.instruction_set()}; {packages}; {datetime.date.today()}."


def plot(by_shape):
    figure = Figure((9, 3.6), layout="constrained")
    ax = figure.subplots()
    names = [name for name in ("PyTorch", "optax", "bridge", "ctcfast", "copy") if name in by_shape["single"]]
    for index, name in enumerate(names):
        heights = [1e3 * times[name] for times in by_shape.values()]
        ax.bar(np.arange(len(heights)) + (index - (len(names) - 1) / 2) * 0.17, heights, 0.16, label=name)
    ax.set_xticks(range(len(by_shape)), by_shape)
    ax.set(yscale="log", ylabel="milliseconds (lower is better)", title="Loss and gradient from raw logits, one thread")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=100)


def error():
    rows = []
    for name, shape in SHAPES.items():
        logits, *rest = shape.batch()
        in_float64 = contenders((logits.astype(float), *rest), 1)
        exact = in_float64.get("PyTorch", in_float64["ctcfast"])()
        functions = contenders((logits, *rest), 1)
        errors = {
            n: f"{abs(functions[n]() - exact).max():.0e}" for n in ("ctcfast", "PyTorch", "optax") if n in functions
        }
        rows.append({"shape": name} | errors)
    publish("error", table(rows))


def variants_of(shape):
    logits, targets, frames, labels = shape.batch()

    def call(x=logits, rest=(targets, frames, labels), function=ctcfast.ctc_loss_and_grad, num_threads=1, **options):
        return lambda: function(x, *rest, num_threads=num_threads, **options)

    def forced(name):
        def run():
            _cpu.use_instruction_set(name)
            call()()
            _cpu.use_instruction_set(best)

        return run

    best, wider = _cpu.instruction_set(), shape._replace(classes=shape.classes + 1).batch()
    return {
        "base": call(),
        "2 threads": call(num_threads=2),
        "loss only": call(function=ctcfast.ctc_loss),
        "align": call(function=ctcfast.forced_align),
        "V + 1": call(wider[0], wider[1:]),
        "batch first": call(logits.swapaxes(0, 1).copy(), batch_first=True),
        "ragged": call([logits[:count, item].copy() for item, count in enumerate(frames)]),
        "float16": call(logits.astype(np.float16)),
        "float64": call(logits.astype(np.float64)),
    } | {name: forced(name) for name in reversed(_cpu.instruction_sets()) if name != best}


def variants():
    rows = []
    for name, shape in (SHAPES | {f"asr, V = {v}": SHAPES["asr"]._replace(classes=v) for v in (80, 257)}).items():
        times = side_by_side(variants_of(shape), turn=0.04)
        base = times.pop("base")
        rows.append({"shape": name, "ms": significant(1e3 * base)} | {k: f"{t / base:.2f}" for k, t in times.items()})
    publish("variants", table(rows))


def long_item(minutes):
    """Confident logits for a target, at 50 frames and 13.5 labels a second, made in place to keep the peak low."""
    rng, frames, labels = np.random.default_rng(0), 3000 * minutes, 810 * minutes
    target, path = rng.integers(1, 32, labels), np.zeros(frames, int)
    path[2 * np.sort(rng.choice(frames // 2, labels, replace=False))] = target
    logits = rng.standard_normal((frames, 32), np.float32)
    logits[np.arange(frames), path] += 10
    return logits, target


def measure_long(function, minutes):
    item, status = long_item(minutes), Path("/proc/self/status")
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024

    before = peak()
    function(*item, num_threads=1)
    memory = peak() - before
    times = side_by_side({n: lambda n=n: function(*item, num_threads=n) for n in (1, 2)}, rounds=3)
    return f"{significant(1e3 * times[1])} ms, {memory:.0f} MiB", times[1] / times[2]


def long():
    rows = []
    for minutes in (1, 6, 60):
        row = {"minutes": minutes, "T": 3000 * minutes, "L": 810 * minutes}
        for function in (ctcfast.ctc_loss, ctcfast.forced_align, ctcfast.ctc_loss_and_grad):
            row[f"`{function.__name__}`"], gain = in_new_process(len(CORES), measure_long, function, minutes)
        rows.append(row | {"its gain on 2 threads": f"{gain:.2f}x"})
    publish("long", table(rows))


if __name__ == "__main__":
    sections = {function.__name__: function for function in (speed, error, variants, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sections, nargs="+", default=list(sections))
    for section in parser.parse_args().only:
        sections[section]()
