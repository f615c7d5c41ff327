"""The text or the subtitles that the command aligns."""

import html
import re
import textwrap
from pathlib import Path

from .._extras import needs_extra
from .._text.files import read_text
from .._transcripts.sentences import STOPS

with needs_extra("speech", "the command"):
    import pysubs2
    import srt
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

_SRT_TAGS = re.compile(r"</?[bius]>|</?font\b[^<>]*>|\{\\[^{}]*\}", re.IGNORECASE)
_MOST_LINES = 8  # for each end of a sentence, in prose whose lines are only wrapped


def read_transcript(path: Path) -> str | list[str]:
    """A text to be cut into sentences, or a list of segments: the cues, or the lines if there are no sentences."""
    text, suffix = re.sub(r"\r\n?", "\n", read_text(path)), path.suffix.lower()
    readers = {".srt": _srt_cues, ".vtt": _webvtt_cues, ".ass": _ass_cues, ".ssa": _ass_cues}
    try:
        found = readers[suffix](text) if suffix in readers else _prose(text, path)
    except (srt.SRTParseError, MalformedCaptionError, MalformedFileError, pysubs2.Pysubs2Error) as error:
        raise ValueError(f"{path} is not a valid {suffix} file: {textwrap.shorten(str(error), 200)}") from None
    if not any(character.isalnum() for character in "".join(found)):
        raise ValueError(f"{path} has no words")
    return found if isinstance(found, str) else [each.strip() for each in found if each.strip()]


def _prose(text: str, path: Path) -> str | list[str]:
    if re.search(r"(?m)^[\d:.,]+ --> [\d:.,]+", text):
        raise ValueError(f"{path} holds the times of subtitles: to retime those, give it the suffix .srt or .vtt")
    lines = [line for line in text.splitlines() if line.strip()]
    stops = len(re.findall(rf"[{STOPS}](?![\d{STOPS}])", text))
    return lines if len(lines) > _MOST_LINES * stops else text


def _srt_cues(text: str) -> list[str]:
    return [_SRT_TAGS.sub("", cue.content) for cue in srt.parse(text)]


def _webvtt_cues(text: str) -> list[str]:
    return [html.unescape(caption.text) for caption in webvtt.from_string(text).captions]


def _ass_cues(text: str) -> list[str]:
    events = sorted(pysubs2.SSAFile.from_string(text, "ass"), key=lambda event: event.start)  # they may go by style
    return [event.plaintext for event in events if event.is_text]
