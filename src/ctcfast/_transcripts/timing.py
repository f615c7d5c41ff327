"""The frames and the confidence of each typed word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .greedy_path import GreedyPath
from .path import Path
from .script import Script
from .wildcards import PAUSE, share_speech


@dataclass
class Timing:
    """By word, in frames. One that takes no time starts at infinity, and ends at minus infinity."""

    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    confidences: NDArray[np.float64]
    scores: NDArray[np.float64]  # by frame, as the path's, but a wildcard agrees with whatever it takes
    empty_wildcards: list[int]  # the words in which a wildcard found no speech

    @property
    def is_timed(self) -> NDArray[np.bool_]:
        return self.starts < self.ends

    def holes(self, ignoring: Sequence[int] = ()) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """For each word, where the words before it end and where those after it start."""
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[list(ignoring)], ends[list(ignoring)] = np.inf, -np.inf
        after = np.maximum.accumulate(np.r_[0, ends])[:-1]
        return after, np.minimum.accumulate(np.r_[starts, len(self.scores)][::-1])[::-1][1:]


def time_words(script: Script, path: Path, greedy: GreedyPath) -> Timing:
    count = len(script.readings)
    is_silent = np.array([not reading.parts for reading in script.readings], np.float64)
    timing = Timing(np.full(count, np.inf), np.full(count, -np.inf), is_silent, path.scores.copy(), [])
    frames = np.zeros(count)  # by word. Until it is divided by these, a confidence is the sum of their probabilities.
    _take_labels(timing, frames, script, path)
    for wildcard, share in share_speech(script, path, greedy):
        if share:
            _take_tokens(timing, frames, wildcard.word, share, greedy)
        elif any(map(str.isalnum, wildcard.text)):  # a symbol may well be silent
            timing.empty_wildcards.append(wildcard.word)
    np.divide(timing.confidences, frames, out=timing.confidences, where=frames > 0)
    _take_marks(timing, script, greedy, PAUSE / greedy.frame_seconds)
    return timing


def _take_labels(timing: Timing, frames: NDArray[np.float64], script: Script, path: Path) -> None:
    """Gives each word the frames of its labels, unless those were skipped."""
    lengths = path.ends - path.starts
    places = np.array(script.places, np.float64).reshape(-1, 3)
    places = places[lengths[places[:, 1].astype(int)] > 0]
    words, begin, end = places[:, 0].astype(int), places[:, 1], places[:, 2]
    first, last = np.floor(begin).astype(int), np.ceil(end).astype(int) - 1
    np.minimum.at(timing.starts, words, path.starts[first] + (begin - first) * lengths[first])
    np.maximum.at(timing.ends, words, path.starts[last] + (end - last) * lengths[last])

    probabilities = np.exp(np.minimum(path.scores, 10))  # raw scores may be too high for a running sum
    before_frame = np.r_[0, probabilities.cumsum()]
    by_label = before_frame[path.ends] - before_frame[path.starts]
    for by_word, values in (timing.confidences, by_label), (frames, lengths):
        before_label = np.r_[0, values.cumsum()]
        np.add.at(by_word, words, before_label[last + 1] - before_label[first])


def _take_tokens(timing: Timing, frames: NDArray[np.float64], word: int, share: range, greedy: GreedyPath) -> None:
    """Gives a word the greedy tokens that one of its wildcards takes."""
    tokens = greedy.tokens.view(np.ndarray)[share.start : share.stop]
    start, end, lengths = tokens["start"][0], tokens["end"][-1], tokens["end"] - tokens["start"]
    timing.starts[word], timing.ends[word] = min(timing.starts[word], start), max(timing.ends[word], end)
    timing.scores[start:end] = greedy.best_scores[start:end]
    timing.confidences[word] += tokens["confidence"] @ lengths
    frames[word] += lengths.sum()


def _take_marks(timing: Timing, script: Script, greedy: GreedyPath, reach: float) -> None:
    """Extends words over the punctuation that they were typed with, where the model wrote it too."""
    texts = {label: greedy.letters.pieces[label].decode().strip() for label in np.unique(greedy.marks.label).tolist()}
    marks = greedy.marks[np.isin(greedy.marks.label, [label for label, text in texts.items() if text])]
    timed = np.flatnonzero(timing.is_timed).tolist()
    followers = timing.starts[timed].searchsorted(marks.end).tolist()
    for (label, start, end, _), follower in zip(marks.tolist(), followers, strict=True):
        before = timed[follower - 1] if follower else None
        after = timed[follower] if follower < len(timed) else None
        if before is not None and start < timing.ends[before]:
            continue  # it lies within a word
        if before is not None and texts[label] in script.readings[before].marks_after:
            if start - timing.ends[before] <= reach:
                timing.ends[before] = end
            continue
        opens_the_next = after is not None and texts[label] in script.readings[after].marks_before
        if opens_the_next and 0 <= timing.starts[after] - end <= reach:
            timing.starts[after] = start
