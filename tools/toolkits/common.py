"""Edits an installed toolkit as the manual says, and compares its training with that of its own loss.

Each `check_*.py` beside this file starts itself in a new process for each state of the toolkit.
"""

import argparse
import os
import pickle
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import ctcfast.torch

HERE = Path(__file__).resolve().parent
PAGE = HERE.parents[1] / "docs/toolkits.md"
STEPS = 5
ITEMS, FRAMES, FEATURES, CLASSES, LABELS = 32, 400, 256, 5000, 80  # of the step that is timed

# The largest relative difference in a loss, and in the change of the weights.
TOLERANCES = {"float32": (1e-4, 1e-3), "float16": (2e-3, 1e-2), "bfloat16": (1e-2, 1e-1)}


class Run(NamedTuple):
    losses: list[float]
    update: NDArray[np.floating]  # how far each weight moved
    calls: set[str]  # which losses were called


Runs = dict[str, Run]  # by case, whose name starts with its dtype
Step = Callable[[], object]


def blocks(heading: str, language: str, page: Path = PAGE) -> list[str]:
    """The code blocks in one section of a page."""
    [section] = re.findall(rf"(?ms)^##+ {heading}\n(.*?)(?=^##|\Z)", page.read_text("utf-8"))
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)


def patched(text: str, diff: str) -> str:
    """The page's hunks have no line numbers, so the old lines of each have to occur exactly once."""
    for hunk in filter(None, re.split(r"(?m)^@@.*\n", diff)):
        old, new = (
            "\n" + "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] in signs)
            for signs in (" -", " +")
        )
        if text.count(old) != 1:
            raise ValueError(f"these lines occur {text.count(old)} times, and not once:{old}")
        text = text.replace(old, new)
    return text


@contextmanager
def edited(diff: str, script: Path) -> Iterator[None]:
    """Applies a diff to the installed files and the training script that it names, and undoes it afterwards."""
    with ExitStack() as undo:
        for name, hunks in re.findall(r"(?ms)^--- (\S+)\n(.*?)(?=^--- |\Z)", diff):
            path = script if name == script.name else Path(sysconfig.get_path("purelib"), name)
            text = path.read_text("utf-8")
            undo.callback(replace, path, text)
            replace(path, patched(text, hunks))
        yield


def replace(path: Path, text: str) -> None:
    path.write_text(text, "utf-8")
    for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):  # it records the time only to the second
        compiled.unlink()


def in_new_process(script: Path, folder: Path, *arguments: str, **variables: str) -> Any:
    """Runs a script in a folder, and returns what it passed to `hand_back`."""
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, str(script), *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return pickle.loads((folder / "result").read_bytes())


def hand_back(result: object) -> None:
    Path("result").write_bytes(pickle.dumps(result))


def weights(model: torch.nn.Module) -> NDArray[np.floating]:
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()


def record(model: torch.nn.Module, losses: Iterable[Tensor]) -> Run:
    """Trains a model by consuming `losses`, and notes each CTC loss that is called meanwhile."""
    calls = set()

    def spy(module: Any, function: str, name: str | None = None) -> Any:
        real = getattr(module, function)

        def call(scores: Tensor, *arguments: Any, **options: Any) -> Any:
            is_normalised = scores.detach().float().logsumexp(-1).abs().max() < 0.1
            calls.add(name or ("log-probabilities" if is_normalised else "logits"))
            return real(scores, *arguments, **options)

        return mock.patch.object(module, function, call)

    before = weights(model)
    with (
        spy(torch, "ctc_loss", "stock"),
        spy(ctcfast.torch, "ctc_loss"),
        spy(ctcfast.torch, "linear_ctc_loss", "linear head"),
    ):
        values = [loss.item() for loss in losses]
    return Run(values, weights(model) - before, calls)


def descend(model: torch.nn.Module, loss_of_batch: Callable[[], Tensor], dtype: str) -> Iterator[Tensor]:
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(STEPS):
        with torch.autocast("cpu", enabled=dtype == "bfloat16"):
            loss = loss_of_batch()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss


def compare(title: str, ours: Runs, stock: Runs, call: str) -> bool:
    """Prints how each case differs from the stock run, and tells whether all agree and called only `call`."""
    passes = []
    for case, want in stock.items():
        got, (loss_limit, update_limit) = ours[case], TOLERANCES[case.split(",")[0]]
        loss_error = np.abs(np.divide(got.losses, want.losses) - 1).max()
        update_error = np.linalg.norm(got.update - want.update) / np.linalg.norm(want.update)
        are_calls_right = got.calls == {call} and want.calls == {"stock"}
        passes.append(loss_error <= loss_limit and update_error <= update_limit and are_calls_right)
        print(
            f"{'ok' if passes[-1] else 'FAILED'}: {title} ({', '.join(sorted(got.calls))}), {case}: "
            f"losses differ by {loss_error:.0e}, updates by {update_error:.0e}",
            flush=True,
        )
    return all(passes)


def large_batch() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The head's input, its lengths, the labels and theirs. Every length is from half to all of its padded size."""
    torch.manual_seed(0)
    frames, lengths = (torch.linspace(size, size / 2, ITEMS).long() for size in (FRAMES, LABELS))
    hidden = torch.randn(ITEMS, FRAMES, FEATURES, requires_grad=True)
    return hidden, frames, torch.randint(1, CLASSES - 1, (ITEMS, LABELS)), lengths


def seconds(step: Step) -> float:
    return statistics.median(timeit.repeat(step, number=1, repeat=9)[2:])


def print_times(title: str, ours: float, stock: float) -> None:
    print(f"{title}: {ours * 1e3:.0f} ms against {stock * 1e3:.0f} ms, {stock / ours:.1f} times as fast", flush=True)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--time", action="store_true", help="time the head's step, and check nothing")
    parser.add_argument("--state", help=argparse.SUPPRESS)  # given to the new processes
    return parser.parse_args()


def main(toolkit: str, calls: Sequence[str], train: Callable[[bool], Runs], head_step: Callable[[], Step]) -> None:
    """`calls` has what each edit should call, and `train` is told whether the toolkit has been edited."""
    given = options()
    if given.state:
        return hand_back(seconds(head_step()) if given.time else train(given.state == "edited"))
    passes = []
    with tempfile.TemporaryDirectory() as name, ExitStack() as edits:
        folder = Path(name)
        script = shutil.copy(sys.argv[0], folder / "train.py")
        stock = in_new_process(script, folder, "--state=stock", *sys.argv[1:])
        for number, (diff, call) in enumerate(zip(blocks(toolkit, "diff"), calls, strict=True), 1):
            edits.enter_context(edited(diff, script))
            ours = in_new_process(script, folder, "--state=edited", *sys.argv[1:])
            if given.time:
                print_times(f"{toolkit}, edit {number} ({call})", ours, stock)
            else:
                passes.append(compare(f"{toolkit}, edit {number}", ours, stock, call))
    sys.exit(0 if all(passes) else 1)
