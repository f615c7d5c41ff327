"""Forced alignment and posteriors."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from . import _cpu
from ._alignment import Alignment
from ._backends import backend_for
from ._batch import read_batch
from ._labels import explain_failure
from ._problem import read_problem
from .cuda._device import to_host


def forced_align(
    logits: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    batch_first: bool = False,
    skip_infeasible: bool = False,
    num_threads: int | None = None,
) -> Any:
    """The most probable path that spells each target: a list of `Alignment`, or one for one (T, V) item.

    The arguments are those of `ctc_loss`. The search is exact, and runs on the CPU wherever the logits are.

    An item with no path raises a `ValueError`, or with `skip_infeasible` gives None. One whose loss would be NaN
    always raises.
    """
    batch = read_batch(logits, batch_first)
    if batch.device:
        batch = replace(batch, arrays=to_host(batch.arrays), device=None)
    problem = read_problem(
        batch, targets, input_lengths, target_lengths, blank=blank, use_softmax=use_softmax, num_threads=num_threads
    )
    alignments: list[Alignment | None] = []
    for item, (loss, path, frame_scores, tokens) in enumerate(_cpu.align(problem)):
        if math.isnan(loss) or (loss == math.inf and not skip_infeasible):
            raise ValueError(explain_failure(item, loss, batch, problem.labels))
        found = Alignment(path, frame_scores, 0 - loss, tokens, problem.labels.blank)
        alignments.append(None if loss == math.inf else found)
    return alignments[0] if batch.layout == "single" else alignments


def posteriors(
    logits: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    *,
    blank: int = 0,
    use_softmax: bool = True,
    batch_first: bool = False,
    num_threads: int | None = None,
) -> Any:
    """The probability that each frame emits each class, given the target, in the form and float dtype of `logits`.

    The arguments are those of `ctc_loss`. Counted frames sum to 1. Padded frames and impossible items are 0, and an
    item whose loss would be NaN holds NaN.
    """
    batch = read_batch(logits, batch_first)
    # Without the softmax's term, the gradient is minus the posteriors.
    problem = read_problem(
        batch, targets, input_lengths, target_lengths, blank=blank, use_softmax=use_softmax, num_threads=num_threads,
        weights=np.full(batch.size, -1.0),
    )  # fmt: skip
    backend = backend_for(batch)
    arrays = backend.empty_like(batch)
    backend.loss(problem, arrays, with_softmax=False)
    return batch.in_given_form(arrays)
