"""A script's states in a recording's frames, and the exact search of any part of them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .. import _cpu
from .._arguments.batch import read_batch
from .greedy_path import GreedyPath
from .script import FILLER, Script

SKIP_COST = 4.0  # for each label of a segment that is left out, in nats
HIGHEST_COST = 1000.0  # of one frame, as in `on_grid` in text_sweep.hpp

States = NDArray[np.int32]  # by frame: twice the position, and one more on a label


@dataclass
class Lattice:
    script: Script
    greedy: GreedyPath
    pause_scores: NDArray[np.float64]
    may_skip: bool
    num_threads: int | None

    def __post_init__(self) -> None:
        self.labels, self.pauses = np.array(self.script.labels, np.int32), np.array(self.script.pauses, np.uint8)

    def search(self, positions: range, frames: range) -> States:
        """The best path through some labels in some frames, as if a segment began and ended with them."""
        labels = self.labels[positions.start : positions.stop]
        pauses = self.pauses[positions.start : positions.stop + 1].copy()
        pauses[[0, -1]] = FILLER
        batch = read_batch(self.greedy.logits[frames.start : frames.stop], batch_first=False)
        scores = self.pause_scores[:, frames.start : frames.stop]
        blank, skip_cost = self.greedy.letters.vocabulary.blank, SKIP_COST if self.may_skip else math.inf
        states = _cpu.text_path(batch, blank, labels, pauses, scores, skip_cost, self.num_threads)
        return states + np.int32(2 * positions.start)

    def costs(self, states: States) -> NDArray[np.float64]:
        """How far a whole path falls short of the filler in each frame."""
        positions, on_label = np.divmod(states, 2)
        of_labels = self.greedy.logits_of(self.labels.take(positions, mode="clip").astype(np.int64))
        of_pauses = self.pause_scores[self.pauses[positions], np.arange(len(states))]
        costs: NDArray[np.float64] = self.pause_scores[FILLER] - np.where(on_label, of_labels, of_pauses)
        return costs.clip(0, HIGHEST_COST)
