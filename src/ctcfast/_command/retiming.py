"""Subtitles as they were written, with new times."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from .._transcripts.cues import LEAD, LINGER, SHORTEST, milliseconds
from .._transcripts.files import time_stamp
from .._transcripts.records import Segment
from .._transcripts.speaker_labels import is_remark
from .subtitles import OldCue, Stamp, Subtitles

BRIEFEST = 10  # milliseconds, since players drop a cue of no length


class _Times(NamedTuple):
    start: int
    end: int


def retime(subtitles: Subtitles, segments: list[Segment | None], duration: float, drops_unspoken: bool) -> str:
    """`segments` has what was found for each cue, or None if the cue says nothing new."""
    source, suffix, cues = subtitles
    old = [_old_times(cue, following) for cue, following in zip(cues, [*cues[1:], None], strict=True)]
    speech = {at: _speech(each) for at, each in enumerate(segments) if each and each.end > each.start}
    new = _spoken_times(old, speech, milliseconds(duration))
    shift, twins = _Shift([(old[at], times) for at, times in new.items()]), {old[at]: new[at] for at in new}
    # A player of LRC takes this from each time.
    offset = re.search(r"(?i)\[offset: *([-+]?\d{1,9}) *\]", source) if suffix == ".lrc" else None

    edits: list[tuple[int, int, str]] = []
    for at, (cue, segment) in enumerate(zip(cues, segments, strict=True)):
        if drops_unspoken and segment and at not in speech and not is_remark(segment.text):
            edits.append((*cue.span, ""))
            continue
        times = new.get(at) or twins.get(old[at]) or shift.move(old[at], stretches=bool(cue.text) and not segment)
        for stamp, time in _stamps(cue, old[at], times):
            edits.append((stamp.begin, stamp.end, time_stamp(max(time + int(offset[1] if offset else 0), 0), suffix)))
    text = _edited(source, edits)
    if all(edit[2] for edit in edits):
        return text
    if suffix == ".lrc":  # a line goes with the last of its times
        lines = zip(source.splitlines(), text.splitlines(keepends=True), strict=False)
        return "".join(new for old, new in lines if not old.startswith("[") or new.startswith("["))
    return _renumbered(text) if suffix == ".srt" else text


def _old_times(cue: OldCue, following: OldCue | None) -> _Times:
    end = cue.end or (following or cue).start
    return _Times(cue.start.time, max(end.time, cue.start.time))


def _speech(segment: Segment) -> _Times:
    return _Times(milliseconds(segment.words[0].start), milliseconds(segment.words[-1].end))


def _spoken_times(old: list[_Times], speech: dict[int, _Times], duration: int) -> dict[int, _Times]:
    """A cue comes a little before its words. It stays after them, but no longer than it did if a silent cue follows."""
    starts, now = [], None
    for start, end in speech.values():
        starts.append(start - min(LEAD, start if now is None else (start - now) // 2))
        now = end
    new = {}
    for (at, (_, end)), start, limit in zip(speech.items(), starts, [*starts[1:], duration], strict=False):
        following = next((each for each in range(at + 1, len(old)) if old[each].start >= old[at].end), None)
        if following is not None and following not in speech:
            limit = min(limit, start + old[at].end - old[at].start)
        new[at] = _Times(start, max(min(max(end + LINGER, start + SHORTEST), limit), end, start + BRIEFEST))
    return new


class _Shift:
    """Moves a time as the spoken cues around it moved."""

    def __init__(self, spoken: list[tuple[_Times, _Times]]) -> None:
        self._knots: list[tuple[int, int]] = []  # old and new times, both in order
        for old, new in spoken:
            while self._knots and self._knots[-1][0] > old.start:  # the cues overlapped
                self._knots.pop()
            self._knots += [(old.start, new.start), (old.end, new.end)]

    def move(self, old: _Times, stretches: bool) -> _Times:
        start = max(self._move(old.start, old, stretches), 0)
        return _Times(start, max(self._move(old.end, old, stretches), start + BRIEFEST))

    def _move(self, time: int, cue: _Times, stretches: bool) -> int:
        after = bisect_right(self._knots, time - (cue.start < time), key=lambda knot: knot[0])
        around = self._knots[max(after - 1, 0) : after + 1]
        if len(around) == 2:
            (old_low, new_low), (old_high, new_high) = around
            if stretches or new_high - new_low < old_high - old_low:  # a scene may have been cut
                return new_low + (time - old_low) * (new_high - new_low) // (old_high - old_low)
        old, new = min(around, key=lambda knot: max(cue.start - knot[0], knot[0] - cue.end), default=(0, 0))
        return time + new - old


def _stamps(cue: OldCue, old: _Times, new: _Times) -> Iterator[tuple[Stamp, int]]:
    yield cue.start, new.start
    if cue.end:
        yield cue.end, new.end
    scale = (new.end - new.start) / (old.end - old.start) if cue.end and old.end > old.start else 1
    for stamp in cue.inner:
        yield stamp, new.start + round((stamp.time - old.start) * scale)


def _edited(source: str, edits: list[tuple[int, int, str]]) -> str:
    parts: list[str] = []
    at = 0
    for begin, end, text in sorted(edits):
        parts += source[at:begin], text
        at = end
    return "".join(parts) + source[at:]


def _renumbered(text: str) -> str:
    numbers = count(1)
    return re.sub(r"(?m)^\d+(?=\s*\n[\d:,]+ *-+>)", lambda _: str(next(numbers)), text)
