"""The best path through a script."""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.arrays import Integers
from .._loss import min_frames
from .greedy_path import GreedyPath, Span
from .lattice import Lattice, States
from .script import BETWEEN_WORDS, FILLER, WILDCARD, Script
from .windows import best_states

FEWEST_HEARD, MOST_HEARD = 0.5, 3.0  # tokens for each label, in speech that can stand for a segment


class Path(NamedTuple):
    """Each label's frames, of which a skipped one has none, and how well each frame agrees with the text."""

    starts: Integers
    ends: Integers
    scores: NDArray[np.float64]
    states: States


def check_fit(script: Script, greedy: GreedyPath) -> None:
    needed = min_frames(np.array(script.labels, np.int32)) + len(script.wildcards)
    if needed > greedy.frames:
        raise ValueError(
            f"the text needs at least {needed} frames, but the audio has {greedy.frames} "
            f"({greedy.frames * greedy.frame_seconds:.1f} s): it is too long to have been spoken in them"
        )


def find_path(script: Script, greedy: GreedyPath, may_skip: bool, num_threads: int | None) -> Path:
    states = np.zeros(greedy.frames, np.int32)
    if script.labels and greedy.frames:
        states = best_states(Lattice(script, greedy, greedy.pause_scores(script.spells_gaps), may_skip, num_threads))
    return _path_of(states, script, greedy)


def restore_misheard(path: Path, script: Script, greedy: GreedyPath, untranscribed: list[Span]) -> Path | None:
    """Spreads skipped segments over untranscribed speech of about their length, if that lies just where they should."""
    states, lattice = path.states.copy(), None
    speech = np.array(untranscribed, np.int64).reshape(-1, 2)
    for run in _skipped_runs(path, script):
        # A plain int would have NumPy convert all the states, once for each run.
        low, high = path.starts[run[0].start], path.states.searchsorted(np.int32(2 * run[-1].stop), "right")
        there = speech[speech[:, 0].searchsorted(low) : speech[:, 1].searchsorted(high, "right")]
        heard = sum(len(greedy.tokens_between(*span)) for span in there)
        labels = _likeliest([*run, range(run[0].start, run[-1].stop)], heard, script, greedy)
        if labels is None:
            continue
        start, end = there[0, 0], there[-1, 1]
        lacking = max(min_frames(script.labels[labels.start : labels.stop]) - (end - start), 0)
        if lacking > high - low - (end - start):
            continue
        start, end = max(start - lacking, low), min(end + lacking, high)
        if lattice is None:  # here speech is cheap inside a segment, and dear outside
            kinds = [BETWEEN_WORDS if pause == FILLER else WILDCARD for pause in range(FILLER + 1)]
            lattice = Lattice(script, greedy, greedy.pause_scores(spells_gaps=False)[kinds], False, 1)
        states[low:start] = 2 * labels.start
        states[start:end] = lattice.search(labels, range(start, end))
    return None if lattice is None else _path_of(states, script, greedy)


def _skipped_runs(path: Path, script: Script) -> Iterator[list[range]]:
    """The labels of each segment, for each run of skipped ones."""
    segments = [range(first, end) for first, end in pairwise(script.first_labels) if first < end]
    for is_skipped, run in groupby(segments, lambda labels: path.starts[labels.start] == path.ends[labels.start]):
        if is_skipped:
            yield list(run)


def _likeliest(choices: list[range], heard: int, script: Script, greedy: GreedyPath) -> range | None:
    """The one whose length is nearest to that of the speech, if any is near."""
    if not heard:
        return None
    pieces = greedy.letters.pieces
    ratios = {each: heard / sum(not pieces[script.labels[at]].isspace() for at in each) for each in choices}
    nearest = min(choices, key=lambda each: abs(math.log(ratios[each])))
    return nearest if FEWEST_HEARD <= ratios[nearest] <= MOST_HEARD else None


def _path_of(states: States, script: Script, greedy: GreedyPath) -> Path:
    label_states = np.arange(1, 2 * len(script.labels), 2, dtype=np.int32)
    positions, on_label = np.divmod(states, 2)
    scores = np.where(np.array(script.pauses)[positions] == WILDCARD, greedy.best_scores, greedy.silent_scores())
    classes = np.array([*script.labels, greedy.letters.vocabulary.blank], np.int64)
    scores = np.where(on_label, greedy.scores_of(classes[positions]), scores)
    return Path(states.searchsorted(label_states), states.searchsorted(label_states, "right"), scores, states)
