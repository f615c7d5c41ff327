"""Where segments can be cut, how well they agree with the audio, and what speech they leave out."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._alignment import Word
from .greedy_path import GreedyPath
from .records import MARGIN, Segment, add_margins
from .script import Script
from .sentences import Typed
from .timing import Timing
from .wildcards import PAUSE

WINDOWS = 0.2, 0.6, 3.0  # seconds over which a score's worst means are taken: a syllable, a word and a phrase
EMPTY_WILDCARD_COST = 3.0  # in nats, for a wildcard that found no speech


class Span(NamedTuple):
    start: float
    end: float


def find_untranscribed(timing: Timing, greedy: GreedyPath) -> list[Span]:
    """In frames, the stretches of greedy words that no typed word touches."""
    starts, ends = greedy.tokens.start, greedy.tokens.end
    word_starts, word_ends = np.append(timing.starts[timing.is_timed], np.inf), timing.ends[timing.is_timed]
    following = word_ends.searchsorted(starts, "right")  # the first typed word that ends after each token starts
    silences = (starts[1:] - ends[:-1]) * greedy.frame_seconds
    after_pause = np.r_[True, silences >= PAUSE]
    greedy_word = np.cumsum(greedy.starts_word | after_pause)
    is_touched = word_starts[following] < ends
    loose = np.flatnonzero(~np.isin(greedy_word, greedy_word[is_touched]))  # the tokens of the untouched greedy words
    if not len(loose):
        return []

    # A stretch goes on until a pause or a typed word comes between two of those.
    goes_on = (np.diff(loose) == 1) & (np.diff(following[loose]) == 0) & ~after_pause[loose[1:]]
    firsts = np.flatnonzero(np.r_[True, ~goes_on])
    lasts = np.r_[firsts[1:], len(loose)] - 1
    sizes = np.array([len(piece.strip()) or 2 for piece in greedy.letters.pieces])[greedy.tokens.label[loose]]
    is_speech = np.add.reduceat(sizes, firsts) > 1  # a model hears a lone letter in many a breath
    return list(map(Span, starts[loose[firsts[is_speech]]].tolist(), ends[loose[lasts[is_speech]]].tolist()))


def make_segments(
    typed: list[Typed], script: Script, timing: Timing, untranscribed: list[Span], frame_seconds: float, may_skip: bool
) -> list[Segment]:
    word_ranges = [slice(*edges) for edges in pairwise(script.first_words)]
    is_timed = timing.is_timed
    spans = {
        index: Span(float(timing.starts[words].min()), float(timing.ends[words].max()))
        for index, words in enumerate(word_ranges)
        if is_timed[words].any()
    }
    worst_means = dict(zip(spans, _worst_means(list(spans.values()), timing.scores, frame_seconds), strict=True))
    for index in worst_means.keys() & timing.with_empty_wildcards:
        worst_means[index] -= EMPTY_WILDCARD_COST
    cuts = _cuts(list(spans.values()), untranscribed, len(timing.scores), frame_seconds)

    segments: list[Segment] = []
    for index, (text, texts) in enumerate(typed):
        if index in spans:
            words = _words(texts, timing, word_ranges[index], spans[index].start, frame_seconds)
            score = float(np.exp(min(worst_means[index], 10)))
            segments.append(Segment(text, *cuts[spans[index]], score, True, words))
        else:
            now = segments[-1].end if segments else 0.0
            segments.append(Segment(text, now, now, 0.0, not may_skip, [Word(each, now, now, 0.0) for each in texts]))
    return segments


def _words(texts: list[str], timing: Timing, own: slice, now: float, frame_seconds: float) -> list[Word]:
    """A word that takes no time stands at the end of the one before it."""
    words = []
    columns = timing.starts[own].tolist(), timing.ends[own].tolist(), timing.confidences[own].tolist()
    for text, start, end, confidence in zip(texts, *columns, strict=True):
        start, now = (start, end) if start < end else (now, now)
        words.append(Word(text, start * frame_seconds, now * frame_seconds, confidence))
    return words


def _cuts(
    spans: list[Span], untranscribed: list[Span], frames: int, frame_seconds: float
) -> dict[Span, tuple[float, float]]:
    """Each span in seconds, with margins that stay clear of its neighbours and of untranscribed speech."""
    speech: list[Span] = []
    for span in sorted([*spans, *untranscribed]):
        if not speech or span.start >= speech[-1].end:  # else it is speech that a segment lacks in its middle
            speech.append(span)
    in_seconds = [(start * frame_seconds, end * frame_seconds) for start, end in speech]
    return dict(zip(speech, add_margins(in_seconds, frames * frame_seconds), strict=True))


def _worst_means(spans: list[Span], scores: NDArray[np.float64], frame_seconds: float) -> list[float]:
    """A mean over the whole segment would hide one bad word among many good ones."""
    windows = [max(round(window / frame_seconds), 1) for window in WINDOWS]
    around = round(MARGIN / frame_seconds)  # speech this near to a segment counts as a word that it lacks
    sums = np.r_[0, np.clip(scores, -1000, 1000).cumsum()]
    lowest = [0, *(span.end for span in spans)]
    highest = [*(span.start for span in spans), len(scores)][1:]
    means = []
    for span, low, high in zip(spans, lowest, highest, strict=False):
        own = sums[int(max(span.start - around, low)) : int(np.ceil(min(span.end + around, high))) + 1]
        sizes = [min(window, len(own) - 1) for window in windows]
        means.append(sum(float((own[size:] - own[:-size]).min()) / size for size in sizes) / len(sizes))
    return means
