"""A picture of a transcript, in rows that read like lines of text."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from .._transcripts.records import DOUBTFUL_BELOW, Segment, Transcript
from ._alignment import DOUBTFUL_COLOUR

_ROW_SECONDS = 10  # at which words can be read
_MOST_ROWS = 40  # a longer stretch gets longer rows, without the words' text
_SEGMENT, _DOUBTFUL, _UNTRANSCRIBED, _UNSPOKEN = "#9ecae1", "#fcae91", "#d9d9d9", "#7b3294"


@dataclass
class _Rows:
    """Time runs along x, and goes on a row lower. A row takes y from its number to the next."""

    start: float
    end: float
    seconds: float

    @property
    def count(self) -> int:
        return math.ceil((self.end - self.start) / self.seconds)

    def place(self, time: float) -> tuple[float, int]:
        row = min(int((time - self.start) // self.seconds), self.count - 1)
        return time - self.start - row * self.seconds, row

    def shows(self, time: float) -> bool:
        return self.start <= time <= self.end

    def boxes(self, spans: Iterable[tuple[float, float]], top: float, bottom: float) -> list[list[tuple[float, float]]]:
        return [
            [(left, row + top), (right, row + top), (right, row + bottom), (left, row + bottom)]
            for start, end in spans
            for left, right, row in self._pieces(max(start, self.start), min(end, self.end))
        ]

    def _pieces(self, start: float, end: float) -> Iterator[tuple[float, float, int]]:
        if start < end:
            (left, first), (right, last) = self.place(start), self.place(end)
            for row in range(first, last + 1):
                yield left if row == first else 0, right if row == last else self.seconds, row


def plot_transcript(
    transcript: Transcript, *, start: float = 0.0, end: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a transcript: its segments with their scores, its words, untranscribed speech and unspoken text.

    Up to 400 s are drawn in rows of 10 s, with the words written out. A longer stretch is drawn as an overview of at
    most 40 rows, without the words.

    Parameters
    ----------
    transcript : :class:`~ctcfast.Transcript`
        The transcript to draw.
    start, end : float, optional
        The stretch to show, in seconds. By default it is the whole recording.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If `start` is negative, or if none of the recording lies between `start` and `end`.

    Examples
    --------
    >>> import ctcfast.plot
    >>> transcript = ctcfast.Transcript.from_words([("Good", 1, 1.3, 1), ("day.", 1.4, 2, 1)])
    >>> ctcfast.plot.plot_transcript(transcript).figure.savefig("day.png")
    """
    if not isinstance(transcript, Transcript):
        raise TypeError(f"transcript must be a Transcript, got a {type(transcript).__name__}")
    end = transcript.duration if end is None else min(end, transcript.duration)
    if not 0 <= start < end:
        raise ValueError(f"there is nothing to draw from {start} to {end} s of a transcript of {transcript.duration} s")
    row_seconds = _ROW_SECONDS * math.ceil((end - start) / (_ROW_SECONDS * _MOST_ROWS))
    rows, is_readable = _Rows(start, end, min(row_seconds, end - start)), row_seconds == _ROW_SECONDS
    if ax is None:
        ax = pyplot.subplots(figsize=(14, 0.9 + rows.count * (0.9 if is_readable else 0.3)), layout="constrained")[1]

    legend = _draw_bands(ax, transcript, rows, top=0.45 if is_readable else 0.25)
    _mark_unspoken(ax, transcript.segments, rows, is_readable)
    if is_readable:
        _write_words(ax, transcript.segments, rows)
    ax.set_yticks([row + 0.58 for row in range(rows.count)], [_clock(rows, row) for row in range(rows.count)])
    ax.set(xlim=(0, rows.seconds), ylim=(rows.count, 0), xlabel="seconds from the start of the row")
    handles = [*legend, *ax.get_legend_handles_labels()[0]]
    ax.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(handles), frameon=False, fontsize=8)
    return ax


def _clock(rows: _Rows, row: int) -> str:
    minutes, seconds = divmod(round(rows.start + row * rows.seconds, 1), 60)
    return f"{minutes:.0f}:{seconds:04.1f}".removesuffix(".0")


def _draw_bands(ax: Axes, transcript: Transcript, rows: _Rows, top: float) -> list[Patch]:
    good = [(each.start, each.end) for each in transcript.segments if each.score >= DOUBTFUL_BELOW]
    doubtful = [(each.start, each.end) for each in transcript.segments if each.score < DOUBTFUL_BELOW]
    legend = []
    for label, spans, colour, hatch in [
        ("segment", good, _SEGMENT, None),
        (f"score below {DOUBTFUL_BELOW}", doubtful, _DOUBTFUL, None),
        ("untranscribed", transcript.untranscribed, _UNTRANSCRIBED, "////"),
    ]:
        ax.add_collection(PolyCollection(rows.boxes(spans, top, 0.72), fc=colour, ec="white", hatch=hatch, gid=label))
        legend.append(Patch(fc=colour, ec="white", hatch=hatch, label=label))
    return legend


def _mark_unspoken(ax: Axes, segments: list[Segment], rows: _Rows, is_readable: bool) -> None:
    """Unspoken segments that follow each other have one time, and get one mark."""
    unspoken = (each for each in segments if not each.spoken and rows.shows(each.start))
    xs, ys = [], []
    for time, group in groupby(unspoken, lambda each: each.start):
        x, row = rows.place(time)
        xs.append(x)
        ys.append(row + 0.84)
        if is_readable:
            text = textwrap.shorten(" ".join(each.text for each in group), 60, placeholder="\u2026")
            side = "left" if x < rows.seconds / 2 else "right"
            ax.text(x, ys[-1], f"   {text}   ", ha=side, va="center", size=8, color=_UNSPOKEN, parse_math=False)
    ax.plot(xs, ys, "^", color=_UNSPOKEN, label="not spoken", clip_on=False, in_layout=False)


def _write_words(ax: Axes, segments: list[Segment], rows: _Rows) -> None:
    words = [word for each in segments for word in each.words if word.end > word.start]
    ax.add_collection(PolyCollection(rows.boxes([word[1:3] for word in words], 0.45, 0.5), fc="0.2"))
    for index, word in enumerate(words):
        if rows.shows(middle := (word.start + word.end) / 2):
            x, row = rows.place(middle)
            colour = DOUBTFUL_COLOUR if word.confidence < DOUBTFUL_BELOW else "black"
            y = row + 0.4 - 0.16 * (index % 2)  # neighbours take turns, so that long words don't collide
            text = word.text if len(word.text) <= 30 else word.text[:29] + "\u2026"
            ax.text(x, y, text, ha="center", size=9, color=colour, parse_math=False, in_layout=False)
    for segment in segments:
        if segment.end > segment.start and rows.shows(segment.start):
            x, row = rows.place(segment.start)
            ax.text(x, row + 0.62, f" {segment.score:.2f}", va="center", size=7, in_layout=False)
