"""Time ctcfast on the CPU, and write the tables and the plot of docs/benchmarks.md. Takes minutes; Linux."""

import argparse
from functools import partial
from importlib.util import find_spec

import numpy as np
from contenders import contenders
from matplotlib.figure import Figure
from shapes import (
    CORES,
    DOCS,
    SHAPES,
    busy_cores,
    describe_machine,
    in_new_process,
    publish,
    rise_in_peak,
    side_by_side,
    significant,
    table,
)

import ctcfast
from ctcfast import _cpu

COLUMNS = {
    "PyTorch": "PyTorch's loss",
    "import alone": "ctcfast.torch, import alone",
    "bridge": "ctcfast.torch, raw logits",
    "ctcfast": "ctcfast, NumPy call",
    "optax": "optax's loss",
    "JAX bridge": "ctcfast.jax",
}


def time_contenders():
    return {name: side_by_side(contenders(shape.batch(), 1)) for name, shape in SHAPES.items()}


def speed():
    by_shape, rows = in_new_process(1, time_contenders), []
    for name, times in by_shape.items():
        row = {"Shape": name, "T, B, V, L": SHAPES[name]}
        for key in filter(times.__contains__, COLUMNS):
            heading, cell = COLUMNS[key], f"{significant(1e3 * times[key])} ms"
            rival = "optax" if key == "JAX bridge" else "PyTorch"
            if "ctcfast" in heading and rival in times:
                heading += f" (times as fast as {rival})"
                cell += f" (**{significant(times[rival] / times[key])}**)"
            row[heading] = cell
        rows.append(row | {"One copy of the logits": f"{significant(1e3 * times['copy'])} ms"})
    publish("speed", f"{describe_machine()}\n\n{table(rows)}")
    plot(by_shape)


def plot(by_shape):
    figure = Figure((11, 3.8), layout="constrained")
    ax = figure.subplots()
    names = [name for name in COLUMNS if name in by_shape["single"]]
    for index, name in enumerate(names):
        heights = [1e3 * times[name] for times in by_shape.values()]
        ax.bar(np.arange(len(heights)) + (index - (len(names) - 1) / 2) * 0.14, heights, 0.13, label=COLUMNS[name])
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
        libraries = [n for n in ("ctcfast", "import alone", "PyTorch", "optax") if n in functions]
        errors = {f"Error of {n}": f"{abs(functions[n]() - exact).max():.0e}" for n in libraries}
        rows.append({"Shape": name} | errors)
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
        "On 2 threads": call(num_threads=2),
        "Without the gradient": call(function=ctcfast.ctc_loss),
        "`forced_align` instead": call(function=ctcfast.forced_align),
        "With one more class": call(wider[0], wider[1:]),
        "Batch first": call(logits.swapaxes(0, 1).copy(), batch_first=True),
        "As a ragged batch": call([logits[:count, item].copy() for item, count in enumerate(frames)]),
        "In float16": call(logits.astype(np.float16)),
        "In float64": call(logits.astype(np.float64)),
    } | {f"On {name}": forced(name) for name in reversed(_cpu.instruction_sets()) if name != best}


def variants():
    rows = []
    for name, shape in (SHAPES | {f"asr, V = {v}": SHAPES["asr"]._replace(classes=v) for v in (80, 257)}).items():
        times = side_by_side(variants_of(shape), turn=0.04)
        base = times.pop("base")
        multiples = {heading: f"{time / base:.2f}" for heading, time in times.items()}
        rows.append({"Shape": name, "Usual call (ms)": significant(1e3 * base)} | multiples)
    publish("variants", table(rows))


def on_a_busy_machine(batch):
    """Totals and not medians, since it is the stalls that cost."""

    def many_calls(threads):
        for _ in range(200):
            ctcfast.ctc_loss_and_grad(*batch, num_threads=threads)

    with busy_cores(len(CORES) - 1):
        times = side_by_side({n: partial(many_calls, n) for n in (None, 1)}, rounds=5)
    return times[None] / times[1]


def slowdown(slow, usual):
    calls = {"slow": slow, "usual": usual}
    times = side_by_side({k: lambda v=v: ctcfast.ctc_loss_and_grad(*v, num_threads=1) for k, v in calls.items()}, 3)
    return times["slow"] / times["usual"]


def cliffs():
    (confident, target), (half, half_target) = long_item(1), long_item(6)
    untrained = np.random.default_rng(0).standard_normal(confident.shape, np.float32)
    twice, once = (np.tile(half, (2, 1)), half_target), (np.repeat(half, 2, axis=0), half_target)
    busy = on_a_busy_machine(SHAPES["chars"].batch())
    unsure, repeated = slowdown((untrained, target), (confident, target)), slowdown(twice, once)
    rows = [
        ("The default threads, while other processes keep all cores but one busy", "One thread", busy),
        ("A minute of logits from an untrained model", "A trained model's logits", unsure),
        ("A text that is spoken twice in 12 minutes", "The text spoken once in that time", repeated),
    ]
    publish("cliffs", table([{"Case": a, "Compared with": b, "Times as long": f"{ratio:.1f}"} for a, b, ratio in rows]))


def long_item(minutes):
    """Confident logits for a target, at 50 frames and 13.5 labels a second, made in place to keep the peak low."""
    rng, frames, labels = np.random.default_rng(0), 3000 * minutes, 810 * minutes
    target, path = rng.integers(1, 32, labels), np.zeros(frames, int)
    path[2 * np.sort(rng.choice(frames // 2, labels, replace=False))] = target
    logits = rng.standard_normal((frames, 32), np.float32)
    logits[np.arange(frames), path] += 10
    return logits, target


def measure_long(function, minutes):
    item = long_item(minutes)
    memory = rise_in_peak(lambda: function(*item, num_threads=1))
    times = side_by_side({n: lambda n=n: function(*item, num_threads=n) for n in (1, 2)}, rounds=15)
    return f"{significant(1e3 * times[1])} ms, {memory:.0f} MiB", times[1] / times[2]


def long():
    rows = []
    for minutes in (1, 6, 60):
        row = {"Minutes of speech": minutes, "Frames": 3000 * minutes, "Labels": 810 * minutes}
        for function in (ctcfast.ctc_loss, ctcfast.forced_align, ctcfast.ctc_loss_and_grad):
            row[f"`{function.__name__}`"], gain = in_new_process(len(CORES), measure_long, function, minutes)
        rows.append(row | {"`ctc_loss_and_grad` on 2 threads, times as fast": f"{gain:.2f}"})
    publish("long", table(rows))


def time_head(name):
    import heads

    functions = heads.steps(heads.HEADS[name])
    heads.check(functions)
    return side_by_side(functions, rounds=9)


def memory_of_head(name, way):
    """Of three steps, so that memory which one keeps for the next counts too."""
    import heads

    heads.steps(heads.Head(SHAPES["captcha"], 8))[way]()  # loads the libraries
    step = heads.steps(heads.HEADS[name])[way]
    return rise_in_peak(lambda: [len(step()) for _ in range(3)])


def head():
    if not find_spec("torch"):
        return
    import heads

    rows = []
    for name, sizes in heads.HEADS.items():
        times, row = in_new_process(1, time_head, name), {"Shape": name, "T, B, V, L, D": sizes}
        memory = {way: in_new_process(1, memory_of_head, name, way) for way in heads.WAYS}
        row |= {
            title: f"{significant(1e3 * times[way])} ms, {memory[way]:.0f} MiB" for way, title in heads.WAYS.items()
        }
        row["Its time as a share of PyTorch's"] = f"{times['fused'] / times['PyTorch']:.2f}"
        row["Its memory as a share of PyTorch's"] = f"{memory['fused'] / memory['PyTorch']:.2f}"
        rows.append(row | {"Its time as a share of `ctc_loss`'s": f"{times['fused'] / times['bridge']:.2f}"})
    publish("head", f"{describe_machine()}\n\n{table(rows)}")


if __name__ == "__main__":
    sections = {function.__name__: function for function in (speed, head, error, variants, cliffs, long)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sections, nargs="+", default=list(sections))
    for section in parser.parse_args().only:
        sections[section]()
