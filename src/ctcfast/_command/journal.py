"""What has been written into an output folder, and from what, so that a second run does only what is missing."""

import json
from pathlib import Path
from typing import NamedTuple

from .._transcripts.writing import DRAFT, write_whole

NAME, METADATA = ".ctcfast-journal", "metadata.jsonl"


def holds_clips(folder: Path) -> bool:
    return (folder / NAME).exists() and (folder / METADATA).exists()


class Entry(NamedTuple):
    name: str
    source: str  # the recording's whole path
    made_from: str | None  # a digest of the inputs and the options, or None while the files are being written
    files: list[str]
    notes: str = ""  # for whoever writes the files
    fingerprint: str = ""  # by which the recording is known after a move


class Journal:
    """A line is added before a recording's files are written and another after. The last for each name counts."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / NAME
        self.entries: dict[str, Entry] = {}
        if self._path.exists():
            with self._path.open("rb") as lines:
                for line in lines:
                    self._read(line)

    def is_done(self, name: str, made_from: str) -> bool:
        entry = self.entries.get(name)
        return bool(
            entry and entry.made_from == made_from and all((self.folder / each).is_file() for each in entry.files)
        )

    def files_of(self, name: str) -> list[str]:
        return self.entries[name].files if name in self.entries else []

    def add(self, entry: Entry) -> None:
        self.entries[entry.name] = entry
        with self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")

    def write(self, name: str, data: bytes) -> None:
        """Its draft is at the top of the folder, where `tidy` finds it after a kill."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(self.folder / name, data, drafts=self.folder)

    def tidy(self) -> None:
        """Clears away what a killed run left, and keeps one line for each recording."""
        for draft in self.folder.glob(f"{DRAFT}*"):
            draft.unlink(missing_ok=True)
        self.write(NAME, "".join(json.dumps(self.entries[name]) + "\n" for name in sorted(self.entries)).encode())

    def _read(self, line: bytes) -> None:
        try:
            entry = Entry(*json.loads(line))
        except (TypeError, ValueError):  # a kill cut it short
            return
        self.entries[entry.name] = entry
