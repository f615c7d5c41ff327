"""Time the loss and alignment on a trained model's logits, and rewrite those tables of docs/benchmarks.md."""

from functools import partial

import numpy as np
import prompts
from contenders import through_autograd
from shapes import describe_machine, publish, side_by_side, significant, table

import ctcfast
from ctcfast import _cpu

ITEMS = 16
CALLS = ctcfast.ctc_loss, ctcfast.ctc_loss_and_grad, ctcfast.forced_align


def whole(call):
    """The same call, with no cell left out."""

    def run():
        _cpu.prunes = False
        call()
        _cpu.prunes = True

    return run


def cut_batch(logits, labels, seconds):
    """Items of so many seconds from a recording, each with the labels that start in it."""
    frames, starts = round(seconds / prompts.FRAME_SECONDS), ctcfast.forced_align(logits, labels).tokens.start
    targets = np.split(labels, starts.searchsorted(frames * np.arange(1, ITEMS + 1)))[:ITEMS]
    return logits[: ITEMS * frames].reshape(ITEMS, frames, -1).swapaxes(0, 1).copy(), targets


def training(recordings):
    rows = []
    for kind, recording in recordings.items():
        for seconds in 5, 15, 30:
            logits, targets = cut_batch(*recording(20), seconds)
            lengths = np.array(list(map(len, targets)))
            batch = logits, np.concatenate(targets), np.full(ITEMS, len(logits)), lengths
            call = partial(ctcfast.ctc_loss_and_grad, *batch, reduction="sum", num_threads=1)
            times = side_by_side(through_autograd(batch, 1) | {"NumPy": call, "whole": whole(call)})
            rows.append({
                "Speech": kind,
                "T, mean L": f"{len(logits)}, {lengths.mean():.0f}",
                "NumPy call (ms)": significant(1e3 * times["NumPy"]),
                "Its time as a share of a whole sweep's": f"{times['NumPy'] / times['whole']:.2f}",
                "ctcfast.torch, import alone (times as fast as PyTorch)":
                    significant(times["PyTorch"] / times["import alone"]),
                "ctcfast.torch, raw logits (times as fast as PyTorch)": significant(times["PyTorch"] / times["bridge"]),
            })  # fmt: skip
    publish("trained", f"{describe_machine()}\n\n{table(rows)}")


def spoilt(logits, targets):
    """Batches with little or nothing to leave out."""
    noise = np.random.default_rng(0).standard_normal(logits.shape, np.float32)
    blank = np.float32(np.arange(logits.shape[-1]) == 0)

    def reversed_between(start, end):
        parts = (np.split(row, [int(start * len(row)), int(end * len(row))]) for row in targets)
        return logits, [np.r_[before, between[::-1], after] for before, between, after in parts]

    return {
        "Random logits": (noise, targets),
        "A model that gives only blanks": (noise + 5 * blank, targets),
        "A wrong text": reversed_between(0, 1),
        "The text's second half is wrong": reversed_between(0.5, 1),
        "The text's middle half is wrong": reversed_between(0.25, 0.75),
    }


def attempts(recording):
    rows = []
    for seconds in 15, 60:
        for case, batch in spoilt(*cut_batch(*recording(20), seconds)).items():
            rows.append({"Seconds in an item": seconds, "Case": case})
            for function in CALLS:
                call = partial(function, *batch, num_threads=1)
                times = side_by_side({"pruned": call, "whole": whole(call)})
                rows[-1][f"`{function.__name__}`"] = f"{times['pruned'] / times['whole']:.2f}"
    publish("attempts", table(rows))


def long(recordings):
    rows = []
    for kind, recording in recordings.items():
        for minutes in 20, 200, 600:
            logits, labels = recording(minutes)
            calls = {"greedy_align": partial(ctcfast.greedy_align, logits)}
            calls |= {function.__name__: partial(function, logits, labels, num_threads=1) for function in CALLS}
            times = {f"`{name}` (ms)": significant(1e3 * time) for name, time in side_by_side(calls, 2).items()}
            rows.append({"Speech": kind, "Minutes": minutes} | times)
    publish("long speech", table(rows))


def main():
    vocabulary, texts, speech = prompts.from_command_line(__doc__)

    def recording(kind, minutes):
        logits, written = prompts.recording(minutes, False, speech[kind], texts, list(vocabulary))
        return logits, np.array(vocabulary.encode(" ".join(written)))

    recordings = {kind: partial(recording, kind) for kind in ("clean", "noisy")}
    training(recordings)
    attempts(recordings["clean"])
    long(recordings)


if __name__ == "__main__":
    main()
