"""The text files that the command reads."""

import html
import re
from pathlib import Path

from .._extras import needs_extra
from .._text.files import read_text
from .._transcripts.sentences import STOPS

with needs_extra("speech", "the command"):
    import pysubs2
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

_ADVICE = "save it as plain text in UTF-8"
# In UTF-16, the letters of Greek, Russian and Arabic have these for their high byte. Word uses some of the others.
_CONTROLS = re.compile(r"[\x00-\x06\x0e-\x19]")


def read_transcript(path: Path) -> str | list[str]:
    """A text to be cut into sentences, or a list of segments: the cues, or the lines if there are no sentences."""
    text, suffix = _read(path), path.suffix.lower()
    found: str | list[str] = text
    if suffix == ".vtt":
        found = _webvtt_cues(text, path)
    elif suffix in (".srt", ".ass", ".ssa"):
        found = _other_cues(text, path)
    elif not any(stop in text for stop in STOPS):
        found = text.splitlines()
    if not any(character.isalnum() for character in "".join(found)):
        raise ValueError(f"{path} has no {'subtitles' if suffix in ('.vtt', '.srt', '.ass', '.ssa') else 'words'}")
    return found if isinstance(found, str) else [each.strip() for each in found if each.strip()]


def read_hotwords(path: Path) -> list[str]:
    return [line.strip() for line in _read(path).splitlines() if line.strip()]


def _read(path: Path) -> str:
    text = read_text(path, _ADVICE)
    if _CONTROLS.search(text):
        raise ValueError(f"{path} is not UTF-8 text, since it holds control characters: {_ADVICE}")
    if text.startswith(r"{\rtf"):
        raise ValueError(f"{path} is rich text: {_ADVICE}")
    return re.sub(r"\r\n?", "\n", text)


def _webvtt_cues(text: str, path: Path) -> list[str]:
    try:
        return [html.unescape(caption.text) for caption in webvtt.from_string(text).captions]
    except (MalformedCaptionError, MalformedFileError) as error:
        raise ValueError(f"{path} is not WebVTT: {error}") from None


def _other_cues(text: str, path: Path) -> list[str]:
    kind = path.suffix.lower()[1:]
    try:
        events = list(pysubs2.SSAFile.from_string(text, kind))
    except (pysubs2.Pysubs2Error, ValueError) as error:
        raise ValueError(f"{path} is not {kind.upper()}: {error}") from None
    if kind != "srt":  # they may be listed by speaker or by style
        events.sort(key=lambda event: event.start)
    return [event.plaintext for event in events if event.is_text]
