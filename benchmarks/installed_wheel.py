"""Time the wheel beside a build from source, with PyTorch imported before and after it, and write the table.

Run it with the Python of the source build, and give it that of an environment with the wheel. Both need PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
from shapes import SHAPES, busy_cores, publish, side_by_side, significant, table

ROUNDS = 25
FEATURES = 128


def steps():
    """A training step starts PyTorch's threads and ours in turn, which is where two sets of them would fight."""
    import torch

    import ctcfast.torch

    def training_step(shape):
        logits, *labels = map(torch.from_numpy, shape.batch())
        hidden, head = torch.randn(*logits.shape[:2], FEATURES), torch.nn.Linear(FEATURES, shape.classes)
        return lambda: ctcfast.torch.ctc_loss(head(hidden), *labels, use_softmax=True).backward()

    single = SHAPES["single"].batch()
    found = {f"A training step, {name}": training_step(SHAPES[name]) for name in ("captcha", "chars", "asr")}
    return found | {"The NumPy call, single": lambda: ctcfast.ctc_loss_and_grad(*single)}


def serve():
    """Times each step once for each line that comes in."""
    functions = steps()
    for _ in sys.stdin:
        print(json.dumps(side_by_side(functions, rounds=1)), flush=True)


def start(python, imports):
    command = [python, "-c", f"import {imports}, installed_wheel; installed_wheel.serve()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=os.path.dirname(__file__), text=True, **pipes)


def take_turn(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def compare(wheel_python):
    """For each step: the seconds from source, and the wheel's in each order of imports."""
    ways = [(sys.executable, "torch, ctcfast"), (wheel_python, "torch, ctcfast"), (wheel_python, "ctcfast, torch")]
    with ExitStack() as stack:
        processes = [stack.enter_context(start(*way)) for way in ways]
        rounds = [list(map(take_turn, processes)) for _ in range(ROUNDS)]
    return {step: np.median([[times[step] for times in each] for each in rounds], axis=0) for step in rounds[0][0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel_python", type=os.path.abspath)
    wheel_python = parser.parse_args().wheel_python
    rows = []
    for machine, others in [("Idle", 0), ("Busy", len(os.sched_getaffinity(0)) - 1)]:
        with busy_cores(others):
            times = compare(wheel_python)
        for step, (source, torch_first, ctcfast_first) in times.items():
            rows.append(
                {
                    "Machine": machine,
                    "What is timed": step,
                    "Built from source": f"{significant(1e3 * source)} ms",
                    "The wheel's time as a multiple of that, PyTorch imported first": f"{torch_first / source:.2f}",
                    "The same, ctcfast imported first": f"{ctcfast_first / source:.2f}",
                }
            )
    publish("wheel", table(rows))


if __name__ == "__main__":
    main()
