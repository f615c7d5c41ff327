"""The batches that the benchmarks share, and how they time and report."""

import datetime
import multiprocessing
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctcfast import _cpu

DOCS = Path(__file__).resolve().parents[1] / "docs"
CORES = sorted(os.sched_getaffinity(0))


class Shape(NamedTuple):
    """Frames and labels are the same for every item, or fall evenly from the first of a pair to the second."""

    frames: int | tuple[int, int]
    items: int
    classes: int
    labels: int | tuple[int, int]

    def __str__(self):
        return ", ".join(f"{size[1]}-{size[0]}" if isinstance(size, tuple) else str(size) for size in self)

    def targets(self, rng):
        """Padded targets, and both lengths."""
        frames, labels = (
            np.linspace(*np.resize(size, 2), self.items, dtype=int) for size in (self.frames, self.labels)
        )
        return rng.integers(1, self.classes, (self.items, labels.max())), frames, labels

    def batch(self):
        """Standard normal (T, B, V) logits, and their `targets`."""
        rng = np.random.default_rng(0)
        logits = rng.standard_normal((np.max(self.frames), self.items, self.classes), np.float32)
        return logits, *self.targets(rng)


SHAPES = {
    "single": Shape(150, 1, 28, 40),
    "captcha": Shape(50, 16, 21, 5),
    "words": Shape(26, 256, 37, 9),
    "chars": Shape(150, 64, 28, 40),
    "phones": Shape((1183, 749), 32, 214, (88, 57)),
    "asr": Shape(750, 16, 32, 230),
    "bpe": Shape(400, 32, 1024, 80),
    "vocab": Shape(150, 64, 5000, 20),
    "hanzi": Shape(80, 64, 6625, 25),
}


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def side_by_side(functions, rounds=7, turn=0.08, measure=seconds):
    """The median time of each. They take short turns, so that a change in the machine's speed falls on all alike.

    A turn's first call finds the caches and the allocator as another left them, so all but slow calls get three.
    """
    medians = {name: [] for name in functions}
    for function in functions.values():
        function()
    for _ in range(rounds):
        for name, function in functions.items():
            start, times = time.perf_counter(), []
            while not times or time.perf_counter() - start < (turn if len(times) >= 3 else 10 * turn):
                times.append(measure(function))
            medians[name].append(np.median(times))
    return {name: float(np.median(values)) for name, values in medians.items()}


def rise_in_peak(function):
    """In MiB, the result included."""

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak()
    function()
    return peak() - before


def in_new_process(cores, function, *args):
    """Pinning a process is the one way to limit every library's threads."""
    os.sched_setaffinity(0, CORES[:cores])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        os.sched_setaffinity(0, CORES)
        return pool.apply(function, args)


@contextmanager
def busy_cores(count):
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def describe_machine():
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "jax", "optax") if find_spec(name))
    processor = names[0] if names else os.uname().machine
    cores = len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores, {_cpu.instruction_set()}; {packages}; {datetime.date.today()}."


def table(rows):
    """Markdown, from dicts with the same keys."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(section, text, page=DOCS / "benchmarks.md"):
    """Prints the text, and puts it between the page's two comments that name the section."""
    print(f"\n{text}\n", flush=True)
    marker = f"<!-- {section} -->"
    page.write_text(re.sub(f"(?s){marker}.*{marker}", lambda _: f"{marker}\n{text}\n{marker}", page.read_text()))


def significant(number):
    return np.format_float_positional(number, 3, fractional=False, trim="-")
