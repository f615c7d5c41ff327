"""The text or the subtitles that the command aligns."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from .._text.files import read_text
from .._transcripts.records import Segment, Transcript
from .._transcripts.sentences import is_stop
from .repeats import new_texts
from .subtitles import READERS, Subtitles, has_times, read_subtitles

SUFFIXES = ".txt", ".lab", *READERS  # of a recording's text in a folder. The first that is there counts.
ADVICE = "save it as plain text in UTF-8, or name its --encoding"

_OTHER_FORMATS = frozenset(
    [".json", ".jsonl", ".csv", ".tsv", ".xml", ".html", ".htm", ".yaml", ".yml", ".tex", ".pdf", ".doc", ".docx",
     ".odt", ".rtf", ".epub", ".xls", ".xlsx", ".ttml", ".dfxp", ".itt", ".smi", ".sami", ".sub", ".sbv", ".scc",
     ".mcc", ".stl", ".mpl", ".usf", ".sup", ".idx", ".srv3", ".json3", ".textgrid", ".eaf", ".trs", ".cha", ".ctm",
     ".stm", ".rttm"]
)  # fmt: skip
# How some of those start, whatever their names.
_OTHER_STARTS = {
    "JSON": r'(?:\[\s*)*\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]]',
    "XML or HTML": r"(?i:<\?xml|<!doctype|<html|<tt[ >]|<sami>)",
    "a TextGrid": r'File type = "ooTextFile',
    "subtitles": r"\{\d+\}\{\d+\}|[\d:.]{9,},[\d:.]{9,}\s*\n|Scenarist_SCC",
    "lyrics in LRC": r"(?:\[[a-z]+:.*\]\s*)+\[\d+:\d|\[\d+:\d\d\.\d+\]\S",
}
_MOST_LINES = 8  # for each end of a sentence, in prose whose lines are only wrapped


@dataclass
class Text:
    to_align: str | list[str]  # a text to be cut into sentences, or its segments
    subtitles: Subtitles | None = None
    is_aligned: list[bool] = field(default_factory=list)  # by cue

    def segments_by_cue(self, transcript: Transcript) -> list[Segment | None]:
        segments = iter(transcript.segments)
        return [next(segments) if is_aligned else None for is_aligned in self.is_aligned]


def read_transcript(path: Path, encoding: str | None, by_line: bool) -> Text:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{path} can't be aligned: a {suffix} file is neither plain text nor {_subtitle_suffixes()}")
    source = read_text(path, ADVICE, encoding)
    if suffix not in READERS:
        _refuse_other_formats(source, path)
        return as_prose(source, str(path), by_line)
    subtitles = read_subtitles(source, path)
    texts = new_texts(subtitles.cues)
    _check_words("".join(texts), str(path))
    return Text([text for text in texts if text], subtitles, list(map(bool, texts)))


def as_prose(source: str, name: str, by_line: bool) -> Text:
    """Its lines are the segments if it has hardly any sentences."""
    _check_words(source, name)
    text = re.sub(r"\r\n?", "\n", source)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    marks = re.escape("".join(filter(is_stop, {".", *text})))
    stops = len(re.findall(rf"[{marks}](?![\d{marks}])", text))
    has_turns = "\n\n" in text and any(re.search(r"\d:\d\d", line) for line in lines)  # each line is no segment then
    return Text(lines if by_line or (len(lines) > _MOST_LINES * stops and not has_turns) else text)


def _refuse_other_formats(source: str, path: Path) -> None:
    if any(map(has_times, source.splitlines())):
        raise ValueError(
            f"{path} holds the times of subtitles: to retime those, give it the suffix {_subtitle_suffixes()}"
        )
    for name, start in _OTHER_STARTS.items():
        if re.match(start, source.lstrip()):
            raise ValueError(f"{path} is not plain text, but {name}")


def _check_words(text: str, name: str) -> None:
    if not any(map(str.isalnum, text)):
        raise ValueError(f"{name} has no words")


def _subtitle_suffixes() -> str:
    *others, last = READERS
    return f"{', '.join(others)} or {last}"
