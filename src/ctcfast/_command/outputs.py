"""The files that the command writes, and that none of them takes the place of something that would be missed."""

from argparse import Namespace
from pathlib import Path

from .._transcripts.files import writer_for
from .corpus import Source
from .journal import Entry, Journal


def check_format(path: Path, source: Source) -> None:
    is_retimed = isinstance(source.text, Path) and source.text.suffix.lower() == path.suffix.lower()
    if not is_retimed or path.suffix.lower() != ".ssa":
        writer_for(path)


def check_output(path: Path, source: Source, options: Namespace) -> None:
    """No spelling of its path, and no link, may lead to an input."""
    place, inputs = path.resolve(), [source.audio, source.text, options.text, options.lm, options.hotwords]
    if place.exists() and any(isinstance(each, Path) and each.exists() and place.samefile(each) for each in inputs):
        raise ValueError(f"{path} is also an input, which would be lost: choose another name")


class OutputFolder:
    """The user chose none of its files' names, so it takes more care than `-o` does."""

    def __init__(self, options: Namespace) -> None:
        self._options, self.journal = options, Journal(options.output_dir)

    def names_for(self, source: Source) -> list[str]:
        return [source.name + suffix for suffix in self._options.format]

    def check(self, name: str, source: Source) -> None:
        path, entry = self.journal.folder / name, self.journal.entries.get(name)
        check_format(path, source)
        check_output(path, source, self._options)
        if not path.exists():
            return
        homes = [each.parent.resolve() for each in (source.audio, source.text) if isinstance(each, Path)]
        if not entry and path.parent.resolve() in homes:
            raise ValueError(f"{path} is there already, and would be lost: choose another --output-dir")
        if entry and entry.source != source.place and Path(entry.source).exists():
            raise ValueError(f"{path} was made from {entry.source}, and would be lost: choose another --output-dir")

    def write(self, name: str, data: bytes, source: Source, made_from: str) -> None:
        entry = Entry(name, source.place, None, [name])
        self.journal.add(entry)
        self.journal.write(name, data)
        self.journal.add(entry._replace(made_from=made_from))
