"""Time `ctcfast.torch.forced_align` beside torchaudio's, and `maximum_path` beside `monotonic_align`'s.

Either of those may be missing, and is then left out.
"""

import argparse
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec

import floors
import numpy as np
import torch
from shapes import Shape, seconds, side_by_side, significant, table

import ctcfast.torch

ALIGNMENTS = {
    "letters, 15 seconds": Shape((750, 400), 32, 32, (230, 120)),
    "subwords, 16 seconds": Shape((400, 200), 32, 1024, (80, 40)),
}
ONE_ITEM = {"one item, 30 seconds": Shape(1500, 1, 32, 400)}
SPEECHES = {  # the classes and the labels are both the tokens
    "short sentences": Shape((400, 200), 32, 80, (80, 40)),
    "long sentences": Shape((870, 400), 32, 380, (380, 170)),
}


def optional(name):
    return import_module(name) if find_spec(name.partition(".")[0]) else None


def aligners(shape, device):
    """torchaudio takes one item at a time, and each is cut to its size beforehand."""
    logits, targets, frames, lengths = shape.batch()
    log_probs = torch.from_numpy(logits).transpose(0, 1).contiguous().to(device).log_softmax(2)
    targets = torch.from_numpy(targets).to(device)
    sizes = torch.from_numpy(frames), torch.from_numpy(lengths)  # on the host, so that both raise for a bad item
    functions = {"ctcfast": lambda: ctcfast.torch.forced_align(log_probs, targets, *sizes)}
    if torchaudio := optional("torchaudio.functional"):
        items = [(log_probs[at, None, : frames[at]], targets[at, None, : lengths[at]]) for at in range(shape.items)]
        functions["other"] = lambda: [torchaudio.forced_align(*item) for item in items]
        theirs = [scores.double().sum().item() for _, scores in functions["other"]()]
        np.testing.assert_allclose(functions["ctcfast"]()[1].double().sum(1).cpu(), theirs, rtol=1e-6)
    return functions


def monotonic_aligners(shape, device):
    logits, _, frames, tokens = shape.batch()
    scores = torch.from_numpy(logits).transpose(0, 1).contiguous().to(device)
    in_time, in_text = (np.arange(sizes.max()) < sizes[:, None] for sizes in (frames, tokens))
    mask = torch.from_numpy(in_time[:, :, None] & in_text[:, None]).to(scores)
    functions = {"ctcfast": lambda: ctcfast.torch.maximum_path(scores, mask)}
    if other := optional("monotonic_align"):
        functions["other"] = lambda: other.maximum_path(scores, mask)
        ours, theirs = ((function() * scores).double().sum((1, 2)).cpu() for function in functions.values())
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)
    return functions


def compare(other, make, shapes, device, rounds):
    """Prints a table, and gives each shape's speed-up, and whether none failed."""
    wait, rows, ratios = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize, [], {}
    for name, shape in shapes.items():
        try:
            times = side_by_side(make(shape, device), rounds, measure=lambda run: seconds(lambda: (run(), wait())))
        except Exception:
            traceback.print_exc()
            continue
        row = {"Shape": name, "T, B, V, L": shape, "ctcfast, ms": significant(1e3 * times["ctcfast"])}
        if "other" in times:
            ratios[name] = times["other"] / times["ctcfast"]
            row |= {f"{other}, ms": significant(1e3 * times["other"]), "Times as fast": f"{ratios[name]:.1f}"}
        rows.append(row)
    if rows:
        print(f"\n{table(rows)}\n", flush=True)
    return ratios, len(rows) == len(shapes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    ratios, aligned = compare("torchaudio", aligners, ALIGNMENTS | ONE_ITEM, args.device, args.rounds)
    if args.device == "cuda":
        floors.judge("alignment", [ratio for name, ratio in ratios.items() if name in ALIGNMENTS])
    _, found = compare("monotonic_align", monotonic_aligners, SPEECHES, args.device, args.rounds)
    sys.exit(not (aligned and found))


if __name__ == "__main__":
    main()
