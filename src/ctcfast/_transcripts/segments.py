"""Where segments can be cut, how well they agree with the audio, and what speech they leave out."""

from collections.abc import Iterable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from .._alignment import Word
from .greedy_path import GreedyPath, Span
from .records import MARGIN, Segment, cut_around
from .sentences import Typed
from .speaker_labels import is_remark
from .timing import Timing
from .wildcards import PAUSE

WINDOWS = 0.2, 0.6, 3.0  # seconds over which a score's worst means are taken: a syllable, a word and a phrase
NO_EVIDENCE_COST = 3.0  # in nats, for a wildcard that found no speech, or for words in another script


def find_untranscribed(timing: Timing, greedy: GreedyPath) -> list[Span]:
    """In frames, the stretches of greedy words that no typed word touches."""
    starts, ends = greedy.token_starts, greedy.token_ends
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
    sizes = np.array([len(piece.strip()) or 2 for piece in greedy.letters.pieces])[greedy.token_labels[loose]]
    is_speech = np.add.reduceat(sizes, firsts) > 1  # a model hears a lone letter in many a breath
    return list(map(Span, starts[loose[firsts[is_speech]]].tolist(), ends[loose[lasts[is_speech]]].tolist()))


def in_seconds(spans: Iterable[Span], frame_seconds: float) -> list[tuple[float, float]]:
    return [(start * frame_seconds, end * frame_seconds) for start, end in spans]


def make_segments(
    typed: list[Typed],
    timing: Timing,
    untranscribed: list[Span],
    foreign: set[int],
    frame_seconds: float,
    skip_unspoken: bool | None,
) -> list[Segment]:
    """`foreign` are the words that the vocabulary has no letters for."""
    word_ranges = [slice(*edges) for edges in pairwise([0, *accumulate(len(each.words) for each in typed)])]
    is_timed = timing.is_timed
    spans = {
        index: Span(float(timing.starts[words].min()), float(timing.ends[words].max()))
        for index, words in enumerate(word_ranges)
        if is_timed[words].any()
    }
    worst_means = dict(zip(spans, _worst_means(list(spans.values()), timing.scores, frame_seconds), strict=True))
    empty_wildcards = set(timing.empty_wildcards)
    for index in worst_means:
        own = range(len(is_timed))[word_ranges[index]]
        if not empty_wildcards.isdisjoint(own) or (
            foreign and len(foreign.intersection(own)) > is_timed[own].sum() / 2
        ):
            worst_means[index] -= NO_EVIDENCE_COST
    own_seconds, other_seconds = (in_seconds(each, frame_seconds) for each in (spans.values(), untranscribed))
    cuts = dict(zip(spans, cut_around(own_seconds, other_seconds, len(timing.scores) * frame_seconds), strict=True))

    segments: list[Segment] = []
    for index, (text, texts, *_) in enumerate(typed):
        if index in spans:
            words = _words(texts, timing, word_ranges[index], spans[index].start, frame_seconds)
            score = float(np.exp(min(worst_means[index], 10)))
            segments.append(Segment(text, *cuts[index], score, True, words))
        else:
            now = segments[-1].end if segments else 0.0
            is_kept = is_remark(text) if skip_unspoken is None else not skip_unspoken
            segments.append(Segment(text, now, now, 0.0, is_kept, [Word(each, now, now, 0.0) for each in texts]))
    return segments


def _words(texts: list[str], timing: Timing, own: slice, now: float, frame_seconds: float) -> list[Word]:
    """A word that takes no time stands at the end of the one before it."""
    words = []
    columns = timing.starts[own].tolist(), timing.ends[own].tolist(), timing.confidences[own].tolist()
    for text, start, end, confidence in zip(texts, *columns, strict=True):
        start, now = (start, end) if start < end else (now, now)
        words.append(Word(text, start * frame_seconds, now * frame_seconds, confidence))
    return words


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
