"""Sharing out the speech between two spelt words among the wildcards that stand there."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .greedy_path import GreedyPath
from .path import Path
from .script import Script, Wildcard

PAUSE = 0.5  # seconds, at which a wildcard stops at its segment's edge
REACH = 2.0  # seconds from its neighbour within which it has to start there
LONGEST, LONGER_BY = 1.5, 0.5  # the seconds that it may take there, and how many more for each of its characters

_NOTHING = range(0)


class _Row(NamedTuple):
    """Neighbouring wildcards of one segment, and whether it has labels before and after them."""

    wildcards: list[Wildcard]
    follows: bool
    precedes: bool


def share_speech(script: Script, path: Path, greedy: GreedyPath) -> Iterator[tuple[Wildcard, range]]:
    """Each wildcard of a segment that wasn't skipped, with the tokens of `greedy` that it takes."""
    kept = np.flatnonzero(path.ends > path.starts)
    openings, closings = np.r_[0, path.ends[kept]], np.r_[path.starts[kept], greedy.frames]
    starts, ends = greedy.token_starts, greedy.token_ends

    def is_kept(wildcard: Wildcard) -> bool:
        first, end = script.first_labels[wildcard.segment : wildcard.segment + 2]
        return first == end or bool(path.ends[first] > path.starts[first])

    for hole, members in groupby(filter(is_kept, script.wildcards), lambda each: kept.searchsorted(each.position)):
        rows = [_row(list(row), script) for _, row in groupby(members, lambda each: each.segment)]
        tokens = greedy.tokens_between(openings[hole], closings[hole])
        # The frames of silence before each token, and after the last.
        silences = np.r_[starts[tokens], closings[hole]] - np.r_[openings[hole], ends[tokens]]
        shares = _shares_of_rows(rows, tokens, (silences * greedy.frame_seconds).round(6), hole == 0)
        for row, share in zip(rows, shares, strict=True):
            share = _shortened(share, row, greedy)
            yield from zip(row.wildcards, _divide(share, row.wildcards, greedy), strict=True)


def _row(wildcards: list[Wildcard], script: Script) -> _Row:
    _, segment, position, _ = wildcards[0]
    return _Row(wildcards, position > script.first_labels[segment], position < script.first_labels[segment + 1])


def _shares_of_rows(rows: list[_Row], tokens: range, silences: NDArray[np.float64], is_intro: bool) -> list[range]:
    """A row inside a segment takes all. Any other takes one burst of speech, and the rest is untranscribed."""
    if rows[0].follows and rows[0].precedes:
        return [tokens]
    if not tokens:
        return [_NOTHING] * len(rows)
    first = [_NOTHING] if rows[0].follows and silences[0] > REACH else []
    last = [_NOTHING] if rows[-1].precedes and silences[-1] > REACH else []
    takers = rows[len(first) : len(rows) - len(last)]
    if not takers:
        return first + last

    # A row takes the burst next to its segment's other words. Before the first word of all, that is the last bursts.
    bursts = _bursts(tokens, silences[1:-1], len(takers))
    from_the_end = len(takers) if is_intro else int(takers[-1].precedes)
    from_the_start = len(takers) - from_the_end
    return first + bursts[:from_the_start] + bursts[len(bursts) - from_the_end :] + last


def _bursts(tokens: range, silences: NDArray[np.float64], fewest: int) -> list[range]:
    """Cuts the tokens at each pause, and at the next longest silences if that gives too few."""
    cut_count = max(fewest - 1, int((silences >= PAUSE).sum()))
    longest_first = np.argsort(-silences, kind="stable")
    cuts = sorted((longest_first[:cut_count] + 1).tolist())
    bursts = [tokens[begin:end] for begin, end in pairwise([0, *cuts, len(tokens)])]
    return bursts + [_NOTHING] * (fewest - len(bursts))


def _shortened(tokens: range, row: _Row, greedy: GreedyPath) -> range:
    """Untranscribed speech may go on without a pause. The row then stops at the longest silence within its limit."""
    if len(tokens) < 2 or (row.follows and row.precedes):
        return tokens
    limit = sum(LONGEST + LONGER_BY * len(wildcard.text) for wildcard in row.wildcards) / greedy.frame_seconds
    starts, ends = greedy.token_starts[tokens], greedy.token_ends[tokens]
    if ends[-1] - starts[0] <= limit:
        return tokens
    taken = ends[-1] - starts[1:] if row.precedes else ends[:-1] - starts[0]  # by a cut after each token
    silences = starts[1:] - ends[:-1]
    cut = 1 + int(np.where(taken <= limit, silences, -taken).argmax())
    return tokens[cut:] if row.precedes else tokens[:cut]


def _divide(tokens: range, wildcards: list[Wildcard], greedy: GreedyPath) -> list[range]:
    """Each takes greedy words in proportion to its length, or tokens if there are too few of those."""
    count = len(wildcards)
    if count == 1:
        return [tokens]
    units = [token for token in tokens if token == tokens.start or greedy.starts_word[token]]
    if len(units) < count:
        units = list(tokens)
    lengths = np.cumsum([len(wildcard.text) for wildcard in wildcards])
    cuts = [0]
    for index, length in enumerate(lengths.tolist(), 1):
        in_proportion = round(len(units) * length / lengths[-1])
        leaves_one_each = len(units) - (count - index)
        cuts.append(min(max(cuts[-1] + 1, min(in_proportion, leaves_one_each)), len(units)))
    edges = [*units, tokens.stop]
    return [range(edges[begin], edges[end]) for begin, end in pairwise(cuts)]
