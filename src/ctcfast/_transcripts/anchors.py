"""Places where the model heard just what the text says, and where no other reading of the text comes close."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arguments.arrays import Integers
from .greedy_path import GreedyPath

SEED_BITS = 40  # what a seed's labels tell, by their frequencies: ten English letters, or five subwords
MOST_MATCHES = 32  # a seed that is heard more often is common, and says nothing about where it belongs
BY_CHANCE = 4  # matches that one chain may gain on another by chance
CLOSE, FAINT = 1 / 2, 1 / 16  # the matches of a rival chain, for each one of the longest that it passes by

_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Anchors(NamedTuple):
    """Labels of the text, in order, each with a frame in which it was heard."""

    positions: Integers
    frames: Integers
    has_rival: NDArray[np.bool_]  # a faint one
    is_common: NDArray[np.bool_]  # by position in the whole text


def find_anchors(labels: NDArray[np.int32], greedy: GreedyPath) -> Anchors:
    """The text is cut into seeds of a few labels, which are matched with the greedy tokens wherever those agree."""
    spoken = np.flatnonzero(greedy.is_speech(labels))
    length = _seed_length(labels[spoken])
    seeds, heard = _hashes(labels[spoken], length)[::length], _hashes(greedy.token_labels, length)
    order = np.argsort(heard, kind="stable")
    firsts, ends = (heard.searchsorted(seeds, side, order) for side in ("left", "right"))
    is_common = ends - firsts > MOST_MATCHES
    counts = np.where(is_common, 0, ends - firsts)

    # A seed's matches are listed from the last to the first, so that a rising chain takes only one of them.
    seed_of = np.repeat(np.arange(len(seeds)), counts)
    token_of = order[np.repeat(ends - 1 + counts.cumsum() - counts, counts) - np.arange(len(seed_of))]
    kept, has_rival = _unrivalled(seed_of, token_of)
    seeds_begun = spoken[::length][: len(seeds)].searchsorted(np.arange(len(labels)), "right")
    return Anchors(
        spoken[seed_of[kept] * length + length // 2],
        greedy.token_starts[token_of[kept] + length // 2],
        has_rival,
        np.r_[False, is_common][seeds_begun],
    )


def _seed_length(labels: NDArray[np.int32]) -> int:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return math.ceil(SEED_BITS / max(-(shares * np.log2(shares)).sum(), 1))


def _hashes(labels: NDArray[np.integer], length: int) -> NDArray[np.uint64]:
    """Of each run of `length` labels."""
    hashes = np.zeros(max(len(labels) - length + 1, 0), np.uint64)
    for offset in range(length):
        hashes = hashes * _MIXER + labels[offset : offset + len(hashes)].astype(np.uint64)
    return hashes


def _unrivalled(seeds: Integers, tokens: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """The matches of the longest chain that no close rival passes by, and whether a faint one does.

    A rival chain comes of a retake, a text with repeats, or chapters in another order. Even a faint one may be the
    better path, since noise costs a seed its match long before it costs a path much.
    """
    up_to, onwards = _chain_lengths(tokens), _chain_lengths(-tokens[::-1])[::-1]
    shortfalls = up_to.max(initial=0) - (up_to + onwards - 1)  # of the longest chain through each match
    on_longest = np.flatnonzero(shortfalls == 0)
    # Of the matches that end equally long chains, the first has the latest token, and those firsts are a chain.
    chain = on_longest[np.unique(up_to[on_longest], return_index=True)[1]]

    # A chain through any other match can't have those of this one that are before it in one sense but not the other.
    firsts = np.minimum(seeds[chain].searchsorted(seeds), tokens[chain].searchsorted(tokens))
    ends = np.maximum(seeds[chain].searchsorted(seeds, "right"), tokens[chain].searchsorted(tokens, "right"))
    lost = ends - firsts
    regained = lost - shortfalls

    def are_passed_by(is_rival: NDArray[np.bool_]) -> NDArray[np.bool_]:
        is_rival[chain] = False
        opened, closed = (np.bincount(edges[is_rival], minlength=len(chain) + 1) for edges in (firsts, ends))
        return (opened - closed).cumsum()[:-1].astype(bool)

    is_kept = ~are_passed_by(regained > CLOSE * lost - BY_CHANCE)
    return chain[is_kept], are_passed_by(regained > np.maximum(FAINT * lost, BY_CHANCE))[is_kept]


def _chain_lengths(values: Integers) -> Integers:
    """Of the longest rising subsequence that ends with each value."""
    lowest_ends: list[int] = []  # by length
    lengths = []
    for value in values.tolist():
        shorter = bisect_left(lowest_ends, value)
        lowest_ends[shorter : shorter + 1] = [value]
        lengths.append(shorter + 1)
    return np.array(lengths, np.int64)
