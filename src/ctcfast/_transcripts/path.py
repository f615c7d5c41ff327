"""The best path through a script."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _cpu
from .._arguments.arrays import Integers
from .._arguments.views import Batch
from .._loss import min_frames
from .greedy_path import GreedyPath
from .script import WILDCARD, Script

SKIP_COST = 4.0  # for each label of a segment that is left out, in nats


class Path(NamedTuple):
    """Each label's frames, of which a skipped one has none, and how well each frame agrees with the text."""

    starts: Integers
    ends: Integers
    scores: NDArray[np.float64]


def find_path(batch: Batch, script: Script, greedy: GreedyPath, may_skip: bool, num_threads: int | None) -> Path:
    blank = greedy.letters.vocabulary.blank
    labels, pauses = np.array(script.labels, np.int32), np.array(script.pauses, np.uint8)
    needed = min_frames(labels) + len(script.wildcards)
    if needed > greedy.frames and not may_skip:
        raise ValueError(
            f"the text needs at least {needed} frames, but the audio has {greedy.frames} "
            f"({greedy.frames * greedy.frame_seconds:.1f} s): it is too long to have been spoken in them"
        )
    states = np.zeros(greedy.frames, np.int32)
    if len(labels) and greedy.frames:
        skip_cost = SKIP_COST if may_skip else math.inf
        pause_scores = greedy.pause_scores(script.spells_gaps)
        states = _cpu.text_path(batch, blank, labels, pauses, pause_scores, skip_cost, num_threads)

    label_states = np.arange(1, 2 * len(labels), 2, dtype=np.int32)
    positions, on_label = np.divmod(states, 2)
    scores = np.where(pauses[positions] == WILDCARD, greedy.best_scores, greedy.silent_scores())
    classes = np.array([*script.labels, blank], np.int64)
    scores = np.where(on_label, greedy.scores_of(classes[positions]), scores)
    return Path(states.searchsorted(label_states), states.searchsorted(label_states, "right"), scores)
