"""The files that a transcript is saved as."""

import html
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from .._extras import needs_extra
from .cues import make_cues, milliseconds

if TYPE_CHECKING:
    from .records import Transcript

# What some player of SRT would take for a tag, an override, a line break, an entity or a cue's times. The format has
# no escapes, so these get their full-width forms, which look alike.
_SRT_MARKUP = re.compile(r"<(?=[^\s\d]|.*>)|[{}]|\\(?=[nNh])|&(?=#?\w+;)|(?<=--)>", re.DOTALL)
_TO_FULL_WIDTH = 0xFEE0


def save(transcript: "Transcript", path: str | os.PathLike[str]) -> None:
    """The file is written beside its place and then moved there."""
    path = Path(path)
    write = writer_for(path)
    check_place(path)
    target = path.resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".ctcfast-") as folder:
        draft = Path(folder, path.name)
        write(transcript, draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def writer_for(path: Path) -> Callable[["Transcript", Path], None]:
    writers = {".srt": _srt, ".vtt": _vtt, ".textgrid": _textgrid, ".ctm": _ctm, ".json": _json}
    if path.suffix.lower() not in writers:
        raise ValueError(f"{path} must end in .srt, .vtt, .TextGrid, .ctm or .json")
    return writers[path.suffix.lower()]


def check_place(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent} for {path.name}")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"there is no permission to write {path}")


def _rounded(seconds: float) -> float:
    return milliseconds(seconds) / 1000


def _srt(transcript: "Transcript", path: Path) -> None:
    with needs_extra("subtitles", "writing SRT"):
        import srt
    subtitles = []
    for index, (start, end, lines) in enumerate(make_cues(transcript), 1):
        text = _SRT_MARKUP.sub(lambda match: chr(ord(match[0]) + _TO_FULL_WIDTH), "\n".join(lines))
        subtitles.append(srt.Subtitle(index, timedelta(milliseconds=start), timedelta(milliseconds=end), text))
    path.write_bytes(srt.compose(subtitles).encode())


def _vtt(transcript: "Transcript", path: Path) -> None:
    with needs_extra("subtitles", "writing WebVTT"):
        import webvtt
        from webvtt.models import Timestamp
    captions = []
    for start, end, lines in make_cues(transcript):
        times = str(Timestamp.from_seconds(start / 1000)), str(Timestamp.from_seconds(end / 1000))
        captions.append(webvtt.Caption(*times, [html.escape(line, quote=False) for line in lines]))
    path.write_bytes(webvtt.WebVTT(captions=captions).content.encode())


def _textgrid(transcript: "Transcript", path: Path) -> None:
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
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def _ctm(transcript: "Transcript", path: Path) -> None:
    """A line for each word that takes time. The recording has the file's name, and is on channel 1."""
    recording = re.sub(r"[\s;]", "_", path.stem)
    lines = []
    for text, start, end, confidence in transcript.words:
        if (length := milliseconds(end) - milliseconds(start)) > 0:
            word = "_".join(text.split())
            lines.append(f"{recording} 1 {_rounded(start):.3f} {length / 1000:.3f} {word} {confidence:.3f}\n")
    path.write_bytes("".join(lines).encode())


def _json(transcript: "Transcript", path: Path) -> None:
    def timed(text: str, start: float, end: float) -> dict[str, object]:
        return {"text": text, "start": _rounded(start), "end": _rounded(end)}

    segments = []
    for segment in transcript.segments:
        words = [timed(*word[:3]) | {"confidence": word.confidence} for word in segment.words]
        rest = {"score": segment.score, "spoken": segment.spoken, "words": words}
        segments.append(timed(segment.text, segment.start, segment.end) | rest)
    untranscribed = [{"start": _rounded(start), "end": _rounded(end)} for start, end in transcript.untranscribed]
    contents = {"duration": _rounded(transcript.duration), "segments": segments, "untranscribed": untranscribed}
    path.write_bytes((json.dumps(contents, ensure_ascii=False, indent=1) + "\n").encode())
