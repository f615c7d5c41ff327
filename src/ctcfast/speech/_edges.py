"""Moving the edges of words from a model's spikes out to their sounds.

A CTC model marks each letter with a short spike, somewhat after its sound begins. Between two words that run together,
the edge is where the spectrum changes most near the middle of the gap. At a pause, it is where the sound dies away.
The constants were chosen on the speakers that `benchmarks/word_edges.py` leaves out.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .._transcripts.records import Segment, Transcript, cut_around
from ._chunks import Floats

STEP = 0.01  # seconds from one spectrum to the next
BANDS = 8

MIDDLE, LAG, LAG_FRAMES = 0.55, 0.012, 0.4  # where an edge lies in a gap, less so many seconds and frames
SPREAD = 0.02  # seconds by which it strays from there, or half a frame if that is more
SHORTEST_PAUSE = 0.16  # seconds of quiet. A shorter one is the closure of a consonant.
LEAD, TAIL = 0.15, 0.2  # the most seconds by which a word runs before its first spike, and after its last
LOUD = 0.25  # the share of a word's loudness above the background, in decibels, at which its sound begins and ends
RANGE = 45.0  # decibels below a word's loudness, beneath which all is background


class Spectrum:
    """The decibels in a few bands of a sound that passes by in blocks. An hour's take 12 MB."""

    def __init__(self, rate: int) -> None:
        self._size = round(STEP * rate)
        self._waiting: list[Floats] = []
        self._count, self._parts = 0, [np.zeros((0, BANDS), np.float32)]
        self.step = self._size / rate
        on_mel_scale = 700 * np.expm1(np.linspace(0.1, np.log1p(min(rate, 16000) * 0.475 / 700), BANDS + 1))
        self._edges = np.fft.rfftfreq(self._size, 1 / rate).searchsorted(on_mel_scale)

    def add(self, block: Floats) -> None:
        self._waiting.append(block)
        self._count += len(block)
        if self._count >= 1000 * self._size:
            self._measure()

    def decibels(self) -> Floats:
        self._measure()
        return np.concatenate(self._parts)

    def _measure(self) -> None:
        samples = np.concatenate([np.zeros(0, np.float32), *self._waiting])
        whole = len(samples) - len(samples) % self._size
        powers = abs(np.fft.rfft(samples[:whole].reshape(-1, self._size) * np.hamming(self._size))) ** 2
        bands = np.add.reduceat(powers, self._edges, axis=1)[:, :-1]
        self._parts.append(10 * np.log10(bands + 1e-9).astype(np.float32))
        self._waiting, self._count = [samples[whole:]], len(samples) - whole


def fit_to_sound(transcript: Transcript, spectrum: Spectrum, frame_seconds: float) -> Transcript:
    timed = [word[1:3] for word in transcript.words if word.end > word.start]
    spikes = sorted([*timed, *transcript.untranscribed])
    if not spikes:
        return transcript
    sounds = dict(zip(spikes, _Sound(spectrum, frame_seconds).widen(spikes, transcript.duration), strict=True))
    untranscribed = [sounds[span] for span in transcript.untranscribed]

    spans = [[sounds[word[1:3]] for word in each.words if word.end > word.start] for each in transcript.segments]
    cuts = iter(cut_around([(own[0][0], own[-1][1]) for own in spans if own], untranscribed, transcript.duration))
    segments: list[Segment] = []
    for segment, own in zip(transcript.segments, spans, strict=True):
        start, end = next(cuts) if own else (segments[-1].end if segments else 0.0,) * 2
        words, now = [], own[0][0] if own else start
        for word in segment.words:
            begin, now = sounds[word[1:3]] if word.end > word.start else (now, now)
            words.append(word._replace(start=begin, end=now))
        segments.append(replace(segment, start=start, end=end, words=words))
    return Transcript(segments, untranscribed, transcript.duration)


class _Sound:
    def __init__(self, spectrum: Spectrum, frame_seconds: float) -> None:
        self._decibels, self._step, self._frame = spectrum.decibels(), spectrum.step, frame_seconds
        padded = np.pad(self._decibels, [(2, 2), (0, 0)], "edge")
        rise = padded[2:-1] + padded[3:] - padded[:-3] - padded[1:-2]  # from the 20 ms before each step to those after
        self._change = (rise**2).mean(1) + 1e-3

    def widen(self, spikes: list[tuple[float, float]], duration: float) -> Iterator[tuple[float, float]]:
        """Each keeps the end of its first frame, or its middle, so that none is empty and their order holds."""
        cores = [min(start + self._frame, (start + end) / 2) for start, end in spikes]
        edges = [self._start(0.0, *spikes[0])]
        for before, after in pairwise(spikes):
            edges += self._edges_between(before, after)
        edges.append(self._end(*spikes[-1], duration))

        now = 0.0
        for start, end, core, limit in zip(edges[::2], edges[1::2], cores, [*cores[1:], np.inf], strict=True):
            start = min(max(start, now), core)
            now = min(max(end, start + self._step), (core + limit) / 2 if end >= limit else limit, duration)
            yield start, now

    def _edges_between(self, before: tuple[float, float], after: tuple[float, float]) -> tuple[float, float]:
        gap = after[0] - before[1]
        if gap > SHORTEST_PAUSE:
            end, start = self._end(*before, after[0]), self._start(before[1], *after)
            if start - end >= SHORTEST_PAUSE:
                return end, start
        edge = self._greatest_change(before[1] + MIDDLE * gap - LAG - LAG_FRAMES * self._frame)
        return edge, edge

    def _greatest_change(self, expected: float) -> float:
        """The median of a bell curve that is weighted by the change."""
        spread = max(SPREAD, self._frame / 2)
        steps = np.arange(self._at(expected - 3 * spread), self._at(expected + 3 * spread) + 1)
        weights = np.exp(-0.5 * ((steps * self._step - expected) / spread) ** 2) * self._change[steps]
        total = np.r_[0, weights.cumsum()]
        return float(np.interp(total[-1] / 2, total, np.r_[steps[0] - 0.5, steps + 0.5])) * self._step

    def _start(self, quiet_from: float, start: float, end: float) -> float:
        first, last = self._at(max(start - LEAD, quiet_from)), self._at(start)
        loud = self._loudness(slice(first, last), (quiet_from, start), (start, end))
        return (last - int(np.r_[0, loud[::-1].cumsum()].argmax())) * self._step

    def _end(self, start: float, end: float, quiet_until: float) -> float:
        first, last = self._at(max(end - self._frame, start)), self._at(min(end + TAIL, quiet_until))
        loud = self._loudness(slice(first, last), (end, quiet_until), (start, end))
        return (first + int(np.r_[0, loud.cumsum()].argmax())) * self._step

    def _loudness(self, steps: slice, pause: tuple[float, float], word: tuple[float, float]) -> NDArray[np.float64]:
        """Positive where the word sounds, and negative where only the background does."""
        around = self._decibels[self._at(max(pause[0], word[0] - 1) - 0.1) : self._at(min(pause[1], word[1] + 1) + 0.1)]
        own = self._decibels[self._at(word[0] - self._step) : self._at(word[1] + self._step)]
        floor = np.maximum(np.sort(around, axis=0)[len(around) // 5], own.max(0) - RANGE)
        level = np.maximum(own - floor, 0).mean(1).max()
        above = np.maximum(self._decibels[steps] - floor, 0).mean(1, np.float64)
        return np.asarray(np.minimum(above - LOUD * level, LOUD * level))

    def _at(self, seconds: float) -> int:
        return min(max(round(seconds / self._step), 0), len(self._decibels))
