"""Reading subtitles and lyrics. A cue remembers where its times stand in the file, so that retiming changes only those.

No library does that: each drops the tags, settings or blocks that it doesn't know, and cues whose times are misspelt.
"""

import html
import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from .._arguments.warn import warn
from .._extras import needs_extra

with needs_extra("speech", "the command"):
    import pysubs2

_TIME = r"-?\d{1,9}(?: ?[:\uff1a] ?\d{1,9}){1,2}(?: ?[.,:;\uff0c] ?\d{1,9})?"
_UNSEEN = r"[\ufeff\u200e\u200f\u202a-\u202e \t]*"  # editors for Arabic and Hebrew start lines with marks of direction
_TIMES = re.compile(rf"{_UNSEEN}({_TIME})[ \t]*(?:[-\u2013\u2014= ]{{0,5}}(?:>|&gt;|\u2192))[ \t]*({_TIME})(?!\S)")
_BROKEN_TIMES = re.compile(r"[^a-z]{0,40}\d:\d[^a-z]{0,20}(?:-->|\d:\d+:\d)|\s*\S{0,20}\s*-->.{0,9}\d[:.,]\d")
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_NUMBER = re.compile(rf"{_UNSEEN}\d+\s*")
_INNER_TIME = re.compile(rf"<({_TIME})>")
_LRC_TIME = re.compile(rf"[\ufeff \t]*\[({_TIME})\]")
_LRC_TAG = re.compile(r"[\ufeff\s]*(?:\[[\w#]+:.*\]\s*)?")
_ASS_EVENT = re.compile(rf"(?i)[\ufeff \t]*Dialogue:[^,]*, *({_TIME}) *, *({_TIME}) *,")
_DRAWING = re.compile(r"\{(?=[^{}]*\\p[1-9])[^{}]*\}.*?(?=\{[^{}]*\\p0|$)")
_ASS_FIELDS = 6  # from the end time to the text

# The readings of ruby aren't spoken a second time. In SRT, which has no escapes, only what a player knows is a tag.
_READINGS = r"<r[tp](?:[. ][^<>]*)?>[^<]*"
_MARKUP = {
    ".vtt": re.compile(rf"(?i){_READINGS}|</?[a-z\d][^<>]*>|\{{\\[^{{}}]*\}}"),
    ".srt": re.compile(
        rf"(?i){_READINGS}|</?(?:[biusc]|r[btp]|ruby|em|strong)(?:\.[\w.-]+)? ?>|</?(?:font|span|v|lang)(?: [^<>]*)?>"
        rf"|<{_TIME}>|\{{(?:\\|[ycp]:)[^{{}}]*\}}|\{{/?[biu]\}}"
    ),
}


class Stamp(NamedTuple):
    """A time in milliseconds, and where it is written."""

    time: int
    begin: int
    end: int


class OldCue(NamedTuple):
    start: Stamp
    end: Stamp | None  # lyrics have none
    inner: list[Stamp]  # of its words
    text: str  # as it is shown
    span: tuple[int, int]  # all that is written for it


class Subtitles(NamedTuple):
    source: str
    suffix: str
    cues: list[OldCue]  # in the order of their times


class _Line(NamedTuple):
    text: str
    begin: int
    number: int


def read_subtitles(source: str, path: Path) -> Subtitles:
    suffix = path.suffix.lower()
    lines = [_Line(line[1], line.start(), number) for number, line in enumerate(_LINE.finditer(source), 1)]
    cues = list(READERS[suffix](lines, path))
    if not cues:
        raise ValueError(f"{path} is not a valid {suffix} file: it has no cue with its times")
    return Subtitles(source, suffix, sorted(cues, key=lambda cue: cue.start.time))


def has_times(line: str) -> bool:
    return bool(_TIMES.match(line) or _ASS_EVENT.match(line))


def _stamp(match: re.Match[str], group: int, line: _Line, has_hours: bool = True) -> Stamp:
    """Its fields may lack digits, and have any mark between them."""
    numbers = re.findall(r"\d+", match[group])
    has_fraction = len(numbers) > 2 + has_hours or re.search(r"[.,;\uff0c]", match[group])
    seconds = float("0." + numbers.pop()) if has_fraction else 0.0
    seconds += sum(int(number) * 60**power for power, number in enumerate(reversed(numbers)))
    sign = -1 if match[group].startswith("-") else 1
    return Stamp(sign * round(1000 * seconds), line.begin + match.start(group), line.begin + match.end(group))


def _inner_stamps(lines: list[_Line], has_hours: bool = True) -> list[Stamp]:
    return [_stamp(match, 1, line, has_hours) for line in lines for match in _INNER_TIME.finditer(line.text)]


def _shown(text: str) -> str:
    return "\n".join(line.strip() for line in text.replace("\ufeff", "").splitlines() if line.strip())


def _blocks(lines: list[_Line], path: Path) -> Iterator[OldCue]:
    """Of SRT or WebVTT. A cue runs from its times to the next cue's number or name."""
    suffix = path.suffix.lower()
    found = {at: times for at, line in enumerate(lines) if (times := _TIMES.match(line.text))}
    for at, line in enumerate(lines):
        opens_a_block = at == 0 or not lines[at - 1].text.strip() or _NUMBER.fullmatch(lines[at - 1].text)
        if at not in found and opens_a_block and _BROKEN_TIMES.match(line.text):
            raise ValueError(f"the times in line {line.number} of {path} can't be read: {line.text.strip()[:80]}")
    firsts = [at - _is_named(lines, at, suffix) for at in found]
    if firsts and (above := _without_blocks(lines[: firsts[0]], 0)):
        warn(f"line {above[0].number} of {path} is above the first cue, and isn't aligned: {above[0].text[:80]}")

    for (at, times), (first, end) in zip(found.items(), pairwise([*firsts, len(lines)]), strict=True):
        body = _without_blocks(lines[at:end], 1)[1:] if suffix == ".vtt" else lines[at + 1 : end]
        text = _MARKUP[suffix].sub("", re.sub(r"(?i:<br ?/?>)|\\N", "\n", "\n".join(line.text for line in body)))
        text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text.replace(r"\h", " "))
        span = lines[first].begin, lines[min(end, len(lines) - 1)].begin
        yield OldCue(_stamp(times, 1, lines[at]), _stamp(times, 2, lines[at]), _inner_stamps(body), _shown(text), span)


def _is_named(lines: list[_Line], at: int, suffix: str) -> bool:
    """Whether the line above these times is their cue's number, or in WebVTT its name."""
    if at == 0 or not lines[at - 1].text.strip() or _TIMES.match(lines[at - 1].text):
        return False
    is_alone = at > 1 and not lines[at - 2].text
    return bool(_NUMBER.fullmatch(lines[at - 1].text)) or (suffix == ".vtt" and is_alone)


def _without_blocks(lines: list[_Line], first: int) -> list[_Line]:
    """Those with text, less WebVTT's headers, comments and styles, which start at line `first` or later."""
    kept, is_hidden = [], False
    for at, line in enumerate(lines):
        if at >= first and (at == 0 or not lines[at - 1].text.strip()):
            is_hidden = bool(re.match(r"\ufeff?(?:WEBVTT|NOTE|STYLE|REGION)(?!\S)", line.text))
        if line.text.strip("\ufeff \t") and not is_hidden:
            kept.append(line)
    return kept


def _events(lines: list[_Line], path: Path) -> Iterator[OldCue]:
    """Of ASS or SSA."""
    fields = _ASS_FIELDS
    for line, following in pairwise(lines):
        if names := re.match(r"(?i)Format:.*\bEnd *,(.*)", line.text):
            fields = names[1].count(",")
        elif times := _ASS_EVENT.match(line.text):
            written = _DRAWING.sub("", line.text[times.end() :].split(",", fields)[-1])
            text = _shown(pysubs2.SSAEvent(text=written).plaintext)
            yield OldCue(_stamp(times, 1, line), _stamp(times, 2, line), [], text, (line.begin, following.begin))
        elif line.text.lstrip().lower().startswith("dialogue:"):
            raise ValueError(f"the times in line {line.number} of {path} can't be read: {line.text.strip()[:80]}")


def _lyrics(lines: list[_Line], path: Path) -> Iterator[OldCue]:
    """Of LRC. A line that is sung several times has a time for each."""
    for line in lines:
        times, at = [], 0
        while match := _LRC_TIME.match(line.text, at):
            times.append(match)
            at = match.end()
        if not times and not _LRC_TAG.fullmatch(line.text):
            warn(f"line {line.number} of {path} has no time, and isn't aligned: {line.text[:80]}")
        text = _shown(_INNER_TIME.sub("", line.text[at:]))
        for match in times:
            inner = _inner_stamps([line], has_hours=False) if match is times[0] else []
            begin, end = match.span() if len(times) > 1 else (0, len(line.text))
            yield OldCue(
                _stamp(match, 1, line, has_hours=False), None, inner, text, (line.begin + begin, line.begin + end)
            )


READERS: dict[str, Callable[[list[_Line], Path], Iterator[OldCue]]] = {
    ".srt": _blocks, ".vtt": _blocks, ".ass": _events, ".ssa": _events, ".lrc": _lyrics,
}  # fmt: skip
