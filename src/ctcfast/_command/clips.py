"""A training set: a WAV file for each good segment, and the `metadata.jsonl` of Hugging Face's `audiofolder`."""

import hashlib
import io
import json
import wave
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np

from .._transcripts.records import Segment, Transcript
from ..speech._audio import Recording
from ..speech._chunks import Floats
from .corpus import Source
from .journal import METADATA, Entry, Journal

_SAMPLE = 2**16  # bytes from the middle of a file, by which it is known


class _Row(TypedDict):
    file_name: str
    text: str
    duration: float
    score: float
    source: str
    start: float
    end: float


class _Notes(TypedDict):
    rows: list[_Row]
    dropped: float  # seconds of segments and of untranscribed speech


class Clips:
    """Several commands may add to one folder of clips."""

    def __init__(self, folder: Path, min_score: float, track: int | None) -> None:
        self.journal, self._min_score, self._track = Journal(folder), min_score, track
        if (folder / METADATA).exists() and not self.journal.entries and (folder / METADATA).stat().st_size:
            raise ValueError(
                f"{folder / METADATA} belongs to another data set, and would be lost: choose another folder"
            )
        self._names = {entry.source: name for name, entry in self.journal.entries.items()}
        self._taken = set(self.journal.entries)
        self._gone: dict[str, list[str]] = {}  # by fingerprint, the names of the recordings that have moved
        for entry in self.journal.entries.values():
            if not Path(entry.source).exists():
                self._gone.setdefault(entry.fingerprint, []).append(entry.name)

    def name_of(self, source: Source) -> str:
        """A recording may have moved since it was cut, or have a namesake in another folder."""
        if (place := source.place) not in self._names:
            if moved := self._gone and self._gone.get(_fingerprint(source.audio)):
                self._names[place] = moved.pop(moved.index(source.name) if source.name in moved else 0)
            else:
                self._names[place] = place if source.name in self._taken else source.name
            self._taken.add(self._names[place])
        return self._names[place]

    def cut(self, source: Source, transcript: Transcript, made_from: str) -> None:
        name = self.name_of(source)
        entry = Entry(name, source.place, None, [], fingerprint=_fingerprint(source.audio))
        kept = list(filter(self._is_good, transcript.segments))
        # The library would take a word such as "test" or "dev" in a file's path for the name of a split.
        digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
        files = [f"{digest[:2]}/{digest[2:16]}-{number:04}.wav" for number in range(1, len(kept) + 1)]
        old_files = self.journal.files_of(name)
        self.journal.add(entry._replace(files=sorted({*old_files, *files})))

        rows: list[_Row] = []
        if kept:
            with Recording(source.audio, self._track, warns=False) as recording:
                rate = recording.rate
                spans = [(round(each.start * rate), round(each.end * rate)) for each in kept]
                for file, segment, samples in zip(files, kept, _cut(recording.samples(rate), spans), strict=True):
                    self.journal.write(file, _as_wav(samples, rate))
                    rows.append(_row(file, segment, len(samples) / rate, source))
        for file in set(old_files).difference(files):
            (self.journal.folder / file).unlink(missing_ok=True)

        dropped = sum(each.end - each.start for each in transcript.segments if not self._is_good(each))
        dropped += _outside_segments(transcript)
        notes = json.dumps(_Notes(rows=rows, dropped=round(dropped, 3)))
        self.journal.add(entry._replace(made_from=made_from, files=files, notes=notes))

    def _is_good(self, segment: Segment) -> bool:
        """A number alone, such as a page's, would match any speech."""
        timed = (word.text for word in segment.words if word.end > word.start)
        has_a_word = any(any(map(str.isalpha, word)) and not any(map(str.isdigit, word)) for word in timed)
        return has_a_word and segment.score >= self._min_score

    def write_metadata(self, without: Collection[str] = ()) -> None:
        entries = self.journal.entries
        rows = (row for name in sorted(entries.keys() - without) for row in _notes(entries[name])["rows"])
        lines = (json.dumps(row) + "\n" for row in rows if (self.journal.folder / row["file_name"]).exists())
        self.journal.write(METADATA, "".join(lines).encode())

    def tidy(self) -> None:
        self.write_metadata()
        self.journal.tidy()

    def summary(self) -> str:
        clips, kept, dropped = 0, 0.0, 0.0
        for notes in map(_notes, self.journal.entries.values()):
            clips, dropped = clips + len(notes["rows"]), dropped + notes["dropped"]
            kept += sum(row["duration"] for row in notes["rows"])
        return (
            f"{self.journal.folder} has {clips} clip{'s' * (clips != 1)}: kept {kept / 3600:.3f} hours, and dropped "
            f"{dropped / 3600:.3f} hours that score below {self._min_score:g} or have no text to check"
        )


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        size = file.seek(0, io.SEEK_END)
        file.seek(max(size - _SAMPLE, 0) // 2)
        return f"{size}-{hashlib.sha256(file.read(_SAMPLE)).hexdigest()[:16]}"


def _notes(entry: Entry) -> _Notes:
    notes: _Notes = json.loads(entry.notes) if entry.made_from else {"rows": [], "dropped": 0.0}
    return notes


def _outside_segments(transcript: Transcript) -> float:
    """The seconds of untranscribed speech that no segment holds."""
    edges = np.ravel([(each.start, each.end) for each in transcript.segments])
    return sum(end - start for start, end in transcript.untranscribed if edges.searchsorted((start + end) / 2) % 2 == 0)


def _row(file: str, segment: Segment, seconds: float, source: Source) -> _Row:
    return _Row(
        file_name=file, text=_as_spoken(segment), duration=round(seconds, 3), score=round(segment.score, 4),
        source=str(source.audio), start=round(segment.start, 3), end=round(segment.end, 3),
    )  # fmt: skip


def _as_spoken(segment: Segment) -> str:
    """Its text on one line, without the speakers' names and the remarks that take no time."""
    parts, at = [], 0
    for word in segment.words:
        end = segment.text.index(word.text, at) + len(word.text)
        is_silent = word.end == word.start and any(map(str.isalnum, word.text))
        parts.append(" " if is_silent else segment.text[at:end])
        at = end
    return " ".join("".join(parts).split())


def _cut(blocks: Iterable[Floats], spans: list[tuple[int, int]]) -> Iterator[Floats]:
    """The samples of each span, which are in order. Only one span's are held at a time."""
    remaining, block, at = iter(blocks), np.zeros(0, np.float32), 0  # `block` starts at the sample `at`
    for start, end in spans:
        parts = [block[max(start - at, 0) : end - at]]
        while at + len(block) < end and (following := next(remaining, None)) is not None:
            block, at = following, at + len(block)
            if at + len(block) > start:
                parts.append(block[max(start - at, 0) : end - at])
        yield np.concatenate(parts)


def _as_wav(samples: Floats, rate: int) -> bytes:
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16).tobytes())
    return data.getvalue()
