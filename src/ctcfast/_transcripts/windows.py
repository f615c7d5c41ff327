"""The best path through a long text, found a window at a time.

The windows meet at cuts, which are anchors. If the best path of the whole lattice passes through every cut, the result
is that path, ties included. Nothing short of the whole search proves that it does, so a cut has to pass three tests:
no close rival passes it by, the windows on both sides lead through it although they needn't, and no detour looks as if
it could pay. Where one fails, its two windows become one.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.arrays import Integers
from .._loss import min_frames
from .anchors import Anchors, find_anchors
from .lattice import SKIP_COST, Lattice, States
from .script import WILDCARD

FEWEST_LABELS = 4000  # a shorter text is searched whole about as quickly
SPACING = 600  # labels from one cut to the next
OVERLAP = 8  # anchors by which a window reaches beyond its cuts
MOST_WORK = 0.5  # the share of the lattice that the windows may add up to, before it is searched whole instead
CAUTION = 2.0  # how many times over a cut has to outweigh what a detour could gain


class _Window(NamedTuple):
    positions: range
    frames: range

    @property
    def cells(self) -> int:
        return len(self.positions) * len(self.frames)


def best_states(lattice: Lattice) -> States:
    whole = _Window(range(len(lattice.labels)), range(lattice.greedy.frames))
    states = _in_windows(lattice, whole) if len(whole.positions) >= FEWEST_LABELS else None
    return lattice.search(*whole) if states is None else states


def _in_windows(lattice: Lattice, whole: _Window) -> States | None:
    anchors = find_anchors(lattice.labels, lattice.greedy)
    cuts = OVERLAP + np.unique(anchors.positions[OVERLAP:-OVERLAP] // SPACING, return_index=True)[1]
    paths: dict[_Window, States] = {}
    work = 0
    for attempt in count():
        windows = _windows(cuts, anchors, whole)
        work += sum(window.cells for window in windows if window not in paths)
        if not len(cuts) or work > MOST_WORK * whole.cells:
            break
        paths = {window: paths[window] if window in paths else _search(lattice, window) for window in windows}
        holds = _are_passed_through(cuts, anchors, paths)
        if holds.all():
            states = _joined(paths, anchors.frames[cuts], len(whole.frames))
            holds = _outweigh_detours(cuts, anchors, states, lattice)
            if holds.all():
                return states
        # Trouble that lasts takes ever more neighbours with it, so that there are few attempts.
        cuts = cuts[_far_from(~holds, 2**attempt // 4)]
    return None


def _windows(cuts: Integers, anchors: Anchors, whole: _Window) -> list[_Window]:
    def spans(of_anchors: Integers, end: int) -> Iterator[range]:
        return map(range, [0, *of_anchors[cuts - OVERLAP]], [*of_anchors[cuts + OVERLAP] + 1, end])

    return list(map(_Window, spans(anchors.positions, whole.positions.stop), spans(anchors.frames, whole.frames.stop)))


def _search(lattice: Lattice, window: _Window) -> States:
    """Where the frames can't hold the labels, it gives states that pass through no cut."""
    if lattice.may_skip or min_frames(lattice.labels[window.positions]) <= len(window.frames):
        return lattice.search(*window)
    return np.zeros(len(window.frames), np.int32)


def _are_passed_through(cuts: Integers, anchors: Anchors, paths: dict[_Window, States]) -> NDArray[np.bool_]:
    """Whether the paths on both sides of each cut are on its label at its frame."""

    def states_at_cuts(windows: list[_Window]) -> Integers:
        pairs = zip(windows, anchors.frames[cuts], strict=True)
        return np.array([paths[window][frame - window.frames.start] for window, frame in pairs])

    windows, on_label = list(paths), 2 * anchors.positions[cuts] + 1
    holds: NDArray[np.bool_] = (states_at_cuts(windows[:-1]) == on_label) & (states_at_cuts(windows[1:]) == on_label)
    return holds


def _joined(paths: dict[_Window, States], cut_frames: Integers, frames: int) -> States:
    """Each window's path from the cut before it to the cut after it."""
    states = np.empty(frames, np.int32)
    for (window, path), first in zip(paths.items(), [0, *cut_frames], strict=True):
        states[first : window.frames.stop] = path[first - window.frames.start :]
    return states


def _outweigh_detours(cuts: Integers, anchors: Anchors, states: States, lattice: Lattice) -> NDArray[np.bool_]:
    """Whether each cut is worth more than a path could gain by straying further from it than the windows reach.

    Such a path loses about the cost of a skip for each label that this one has placed. It may win back what this one
    pays, and may find text in speech that this one leaves untranscribed. So a cut has to outweigh that speech. Next to
    a long omission it can't, but if no rival hints at a second take, it is enough to outweigh the text that is skipped.
    """
    positions, is_label = states // 2, states % 2 == 1
    is_placed = is_label & (np.diff(states, prepend=0) > 0)
    is_telling = is_placed & ~anchors.is_common.take(positions, mode="clip")
    worth = np.r_[SKIP_COST * is_telling - CAUTION * lattice.costs(states), 0]  # by frame, and for the end

    def outweigh(missed: NDArray[np.integer] | NDArray[np.bool_]) -> NDArray[np.bool_]:
        total = np.r_[0, (worth - CAUTION * SKIP_COST * missed).cumsum()]
        before = np.maximum.accumulate(total)[anchors.frames[cuts - OVERLAP]]
        after = np.minimum.accumulate(total[::-1])[::-1][anchors.frames[cuts + OVERLAP]]
        at_cut = total[anchors.frames[cuts]]
        holds: NDArray[np.bool_] = (before < at_cut) & (at_cut < after)
        return holds

    starts, is_untranscribed = lattice.greedy.token_starts, np.zeros(len(worth), bool)
    is_untranscribed[starts] = ~is_label[starts] & (lattice.pauses[positions[starts]] >= WILDCARD)
    labels_passed = positions + is_label
    skipped = np.diff(labels_passed, prepend=0, append=len(lattice.labels)) - np.r_[is_placed, False]
    return outweigh(is_untranscribed) | (outweigh(skipped) & ~anchors.has_rival[cuts])


def _far_from(is_marked: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    marked, places = np.flatnonzero(is_marked), np.arange(len(is_marked))
    is_far: NDArray[np.bool_] = marked.searchsorted(places - reach) == marked.searchsorted(places + reach, "right")
    return is_far
