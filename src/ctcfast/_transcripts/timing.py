"""The frames and the confidence of each typed word."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._decoding.letters import Letters
from .hearing import Hearing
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
    unheard: list[int]  # the segments in which a wildcard found no speech

    @property
    def is_timed(self) -> NDArray[np.bool_]:
        return self.starts < self.ends


def time_words(script: Script, path: Path, hearing: Hearing, letters: Letters, frame_seconds: float) -> Timing:
    count = len(script.readings)
    starts, ends = np.full(count, np.inf), np.full(count, -np.inf)
    frames, totals = np.zeros(count), np.zeros(count)

    places = np.array(script.places, np.float64).reshape(-1, 3)
    lengths = path.ends - path.starts
    places = places[lengths[places[:, 1].astype(int)] > 0]
    words, begin, end = places[:, 0].astype(int), places[:, 1], places[:, 2]
    first, last = np.floor(begin).astype(int), np.ceil(end).astype(int) - 1
    np.minimum.at(starts, words, path.starts[first] + (begin - first) * lengths[first])
    np.maximum.at(ends, words, path.starts[last] + (end - last) * lengths[last])
    # Sums over the frames of all the labels before each. Raw scores may be too high for that, hence the cap.
    by_frame = np.r_[0, np.exp(np.minimum(path.scores, 10)).cumsum()]
    total_before = np.r_[0, (by_frame[path.ends] - by_frame[path.starts]).cumsum()]
    frames_before = np.r_[0, lengths.cumsum()]
    np.add.at(totals, words, total_before[last + 1] - total_before[first])
    np.add.at(frames, words, frames_before[last + 1] - frames_before[first])

    scores, unheard = path.scores.copy(), []
    for wildcard, share in share_speech(script, path, hearing, frame_seconds):
        if not share:
            unheard += [wildcard.segment] * any(map(str.isalnum, wildcard.text))
            continue
        tokens = hearing.tokens.view(np.ndarray)[share.start : share.stop]
        opening, closing, word = tokens["start"][0], tokens["end"][-1], wildcard.word
        starts[word], ends[word] = min(starts[word], opening), max(ends[word], closing)
        scores[opening:closing] = hearing.best_scores[opening:closing]
        totals[word] += tokens["confidence"] @ (tokens["end"] - tokens["start"])
        frames[word] += (tokens["end"] - tokens["start"]).sum()

    is_silent = np.array([not reading.parts for reading in script.readings], np.float64)
    timing = Timing(starts, ends, np.divide(totals, frames, out=is_silent, where=frames > 0), scores, unheard)
    _take_marks(timing, script, hearing, letters, PAUSE / frame_seconds)
    return timing


def _take_marks(timing: Timing, script: Script, hearing: Hearing, letters: Letters, reach: float) -> None:
    """Extends words over the punctuation that they were typed with, where the model wrote it too."""
    texts = {label: letters.pieces[label].decode().strip() for label in np.unique(hearing.marks.label).tolist()}
    marks = hearing.marks[np.isin(hearing.marks.label, [label for label, text in texts.items() if text])]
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
