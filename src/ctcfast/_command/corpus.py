"""Finding a folder's recordings, and the text of each."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .journal import holds_clips
from .texts import SUFFIXES

_SOUND = frozenset(
    [".wav", ".w64", ".rf64", ".bwf", ".flac", ".mp3", ".mp2", ".mpa", ".m4a", ".m4b", ".aac", ".ac3", ".eac3", ".dts",
     ".ogg", ".oga", ".opus", ".spx", ".aif", ".aiff", ".aifc", ".au", ".caf", ".wma", ".amr", ".ape", ".wv", ".tta",
     ".sph", ".gsm", ".g722", ".mka", ".weba", ".mkv", ".webm", ".mp4", ".m4v", ".mov", ".avi", ".wmv", ".asf", ".flv",
     ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".mxf"]
)  # fmt: skip
_LANGUAGE = re.compile(r"(?i)\.[a-z]{2,3}(?:[-_]\w+)*")


class Source(NamedTuple):
    name: str  # its path in the folder, without the suffix unless only that tells it from another
    audio: Path
    text: Path | str | ValueError | None = None  # a file, a line of a listing, or why it has neither

    @property
    def place(self) -> str:
        """The recording's whole path. A link to a file is a recording of its own."""
        return str(self.audio.parent.resolve() / self.audio.name)


def find_sources(folder: Path, ignoring: list[Path]) -> list[Source]:
    paths = [path for path in _walk(folder, ignoring) if path.suffix.lower() in _SOUND]
    if not paths:
        raise ValueError(f"{folder} has no audio or video files")
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    names = (path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths)
    return [Source(name.relative_to(folder).as_posix(), path) for name, path in zip(names, paths, strict=True)]


def add_text_files(
    sources: list[Source], folder: Path, texts: Path, ignoring: list[Path], written: list[Path]
) -> list[Source]:
    """`texts` is laid out as `folder` is. A file that the command has `written` is a last resort."""
    keys = [source.audio.relative_to(folder) for source in sources]
    paths = [path for path in _walk(texts, ignoring) if path.suffix.lower() in SUFFIXES]
    ours, taken = {path.resolve() for path in written}, {key.with_suffix("") for key in keys}
    theirs = [path for path in paths if path.resolve() not in ours]
    files = _by_name(paths, texts, taken) | _by_name(theirs, texts, taken)
    return [source._replace(text=_file_for(key, files)) for source, key in zip(sources, keys, strict=True)]


def _walk(folder: Path, ignoring: list[Path]) -> Iterator[Path]:
    """Hidden files and folders of clips are left out, and a folder that links lead to is entered once."""
    seen = {path.resolve() for path in ignoring} | {folder.resolve()}

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        names, folders[:] = sorted(folders), []
        for name in names:
            place = Path(parent, name).resolve()
            if not (name.startswith(".") or place in seen or holds_clips(place)):
                seen.add(place)
                folders.append(name)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _by_name(paths: list[Path], folder: Path, taken: set[Path]) -> dict[Path, list[Path]]:
    """By their paths without the suffix. talk.en.srt is also listed under talk, unless a recording is named talk.en."""
    files: dict[Path, list[Path]] = {}
    for path in sorted(paths, key=lambda path: SUFFIXES.index(path.suffix.lower())):
        files.setdefault(path.relative_to(folder).with_suffix(""), [path])
    tagged: dict[Path, list[Path]] = {}
    for key, [path] in files.items():
        if _LANGUAGE.fullmatch(key.suffix) and key.suffix.lower() not in _SOUND and key not in taken:
            tagged.setdefault(key.with_suffix(""), []).append(path)
    return tagged | files


def _file_for(key: Path, files: dict[Path, list[Path]]) -> Path | ValueError:
    paths = files.get(key) or files.get(key.with_suffix("")) or []
    if len(paths) > 1:
        return ValueError(f"it has several texts, {' and '.join(path.name for path in paths)}")
    return paths[0] if paths else ValueError(f"it has no text, such as {key.stem}.txt or {key.stem}.srt")
