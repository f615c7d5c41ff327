"""The files that a transcript is saved as."""

import html
import json
import os
import re
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from .._extras import needs_extra
from .cues import Cue, make_cues, milliseconds
from .writing import check_place, write_whole

if TYPE_CHECKING:
    from .records import Transcript

Writer: TypeAlias = Callable[["Transcript", str], str]  # it is also given the recording's name

# What some player would take for a tag, an override, a line break, an entity or a time. These formats have no escapes,
# so such characters get their full-width forms, which look alike.
_ASS_MARKUP = r"[{}]|\\(?=[nNh]|$)"
_SRT_MARKUP = rf"(?s)<(?=[^\s\d]|.*>)|&(?=#?\w+;)|(?<=--)>|{_ASS_MARKUP}"
_LRC_MARKUP = r"[\[<](?=\d+:\d)"
_TO_FULL_WIDTH = 0xFEE0


def save(transcript: "Transcript", path: str | os.PathLike[str]) -> None:
    path = Path(path)
    write = writer_for(path)
    check_place(path)
    write_whole(path, write(transcript, path.stem).encode())


def writer_for(path: Path) -> Writer:
    writers = {suffix.lower(): writer for suffix, writer in WRITERS.items()}
    if path.suffix.lower() not in writers:
        *others, last = WRITERS
        raise ValueError(f"{path} must end in {', '.join(others)} or {last}")
    return writers[path.suffix.lower()]


def time_stamp(time: int, suffix: str) -> str:
    """Milliseconds, as subtitles with this suffix have them."""
    if suffix in (".srt", ".vtt"):
        mark = "," if suffix == ".srt" else "."
        return f"{time // 3600000:02}:{time // 60000 % 60:02}:{time // 1000 % 60:02}{mark}{time % 1000:03}"
    minutes, hundredths = divmod((time + 5) // 10, 6000)
    whole = f"{minutes:02}" if suffix == ".lrc" else f"{minutes // 60}:{minutes % 60:02}"
    return f"{whole}:{hundredths // 100:02}.{hundredths % 100:02}"


def _rounded(seconds: float) -> float:
    return milliseconds(seconds) / 1000


def _as_text(text: str, markup: str) -> str:
    return re.sub(markup, lambda match: chr(ord(match[0]) + _TO_FULL_WIDTH), text)


def _block(cue: Cue, text: str, suffix: str) -> str:
    return f"{time_stamp(cue.start, suffix)} --> {time_stamp(cue.end, suffix)}\n{text}\n"


def _srt(transcript: "Transcript", _: str) -> str:
    blocks = (_block(cue, _as_text("\n".join(cue.lines), _SRT_MARKUP), ".srt") for cue in make_cues(transcript))
    return "".join(f"{number}\n{block}\n" for number, block in enumerate(blocks, 1))


def _vtt(transcript: "Transcript", _: str) -> str:
    blocks = (_block(cue, html.escape("\n".join(cue.lines), quote=False), ".vtt") for cue in make_cues(transcript))
    return "\n".join(["WEBVTT\n", *blocks])


def _lrc(transcript: "Transcript", _: str) -> str:
    cues = make_cues(transcript)
    return "".join(f"[{time_stamp(cue.start, '.lrc')}]{_as_text(' '.join(cue.lines), _LRC_MARKUP)}\n" for cue in cues)


def _ass(transcript: "Transcript", _: str) -> str:
    with needs_extra("subtitles", "writing ASS"):
        import pysubs2
    subtitles = pysubs2.SSAFile()
    subtitles.events = [pysubs2.SSAEvent(cue.start, cue.end, _karaoke(cue)) for cue in make_cues(transcript)]
    return subtitles.to_string("ass")


def _karaoke(cue: Cue) -> str:
    """Each word lights up at its start. A tag gives the hundredths of a second until the next one does."""
    starts = [min(max(piece.start, cue.start), cue.end) for line in cue.pieces for piece in line]
    end = min(max(cue.pieces[-1][-1].end, starts[-1]), cue.end)
    edges = [(time + 5) // 10 for time in (cue.start, *starts, end)]
    tags = (rf"{{\k{later - earlier}}}" for earlier, later in pairwise(edges))
    lead, lines = next(tags), []
    for line in cue.pieces:
        words = (
            " " * piece.text.startswith(" ") + next(tags) + _as_text(piece.text.strip(), _ASS_MARKUP) for piece in line
        )
        lines.append("".join(words).strip())
    return lead + r"\N".join(lines)


def _txt(transcript: "Transcript", _: str) -> str:
    return "".join(" ".join(segment.text.split()) + "\n" for segment in transcript.segments if segment.spoken)


def _textgrid(transcript: "Transcript", _: str) -> str:
    """Praat has no interval without a length, so a word that takes no time is only in its segment's text."""
    with needs_extra("subtitles", "writing TextGrid"):
        from praatio import textgrid
        from praatio.utilities.constants import Interval
    tiers = {
        "segments": [(segment.start, segment.end, segment.text) for segment in transcript.segments],
        "words": [(word.start, word.end, word.text) for word in transcript.words],
        "untranscribed": [(start, end, "speech") for start, end in transcript.untranscribed],
    }
    duration = max(_rounded(transcript.duration), 0.001)
    grid = textgrid.Textgrid(0, duration)
    for name, entries in tiers.items():
        intervals = [Interval(_rounded(start), _rounded(end), " ".join(text.split())) for start, end, text in entries]
        grid.addTier(textgrid.IntervalTier(name, [each for each in intervals if each.start < each.end], 0, duration))
    with tempfile.TemporaryDirectory() as folder:  # the library writes only to a file
        grid.save(str(path := Path(folder, "grid")), "long_textgrid", includeBlankSpaces=True)
        return path.read_text("utf-8")


def _ctm(transcript: "Transcript", name: str) -> str:
    """A line for each word that takes time. The recording is on channel 1."""
    recording = re.sub(r"[\s;\ud800-\udfff]", "_", name)
    lines = []
    for text, start, end, confidence in transcript.words:
        if (length := milliseconds(end) - milliseconds(start)) > 0:
            word = "_".join(text.split())
            lines.append(f"{recording} 1 {_rounded(start):.3f} {length / 1000:.3f} {word} {confidence:.3f}\n")
    return "".join(lines)


def _json(transcript: "Transcript", _: str) -> str:
    def timed(text: str, start: float, end: float) -> dict[str, object]:
        return {"text": text, "start": _rounded(start), "end": _rounded(end)}

    segments = []
    for segment in transcript.segments:
        words = [timed(*word[:3]) | {"confidence": word.confidence} for word in segment.words]
        rest = {"score": segment.score, "spoken": segment.spoken, "words": words}
        segments.append(timed(segment.text, segment.start, segment.end) | rest)
    untranscribed = [{"start": _rounded(start), "end": _rounded(end)} for start, end in transcript.untranscribed]
    contents = {"duration": _rounded(transcript.duration), "segments": segments, "untranscribed": untranscribed}
    return json.dumps(contents, ensure_ascii=False, indent=1) + "\n"


WRITERS: dict[str, Writer] = {
    ".srt": _srt, ".vtt": _vtt, ".ass": _ass, ".lrc": _lrc, ".txt": _txt, ".TextGrid": _textgrid, ".ctm": _ctm,
    ".json": _json,
}  # fmt: skip
