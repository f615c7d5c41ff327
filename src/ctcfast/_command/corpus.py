"""Finding a folder's recordings, and the text of each."""

import gzip
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._text.files import decode_text
from .texts import ADVICE, SUFFIXES

_SOUND = frozenset(
    [".wav", ".w64", ".rf64", ".bwf", ".flac", ".mp3", ".mp2", ".mpa", ".m4a", ".m4b", ".aac", ".ac3", ".eac3", ".dts",
     ".ogg", ".oga", ".opus", ".spx", ".aif", ".aiff", ".aifc", ".au", ".caf", ".wma", ".amr", ".ape", ".wv", ".tta",
     ".sph", ".gsm", ".g722", ".mka", ".weba", ".mkv", ".webm", ".mp4", ".m4v", ".mov", ".avi", ".wmv", ".asf", ".flv",
     ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".mxf"]
)  # fmt: skip


class Source(NamedTuple):
    name: str  # its path in the folder, without the suffix unless only that tells it from another
    audio: Path
    text: Path | str | ValueError | None = None  # a file, a line of a listing, or why it has neither


def find_sources(folder: Path, ignoring: list[Path]) -> list[Source]:
    paths = [path for path in _walk(folder, ignoring) if path.suffix.lower() in _SOUND]
    if not paths:
        raise ValueError(f"{folder} has no audio or video files")
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    names = (path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths)
    return [Source(name.relative_to(folder).as_posix(), path) for name, path in zip(names, paths, strict=True)]


def add_texts(
    sources: list[Source], folder: Path, texts: Path, encoding: str | None, ignoring: list[Path]
) -> list[Source]:
    """`texts` is a folder that is laid out as `folder` is, or a listing."""
    keys = [source.audio.relative_to(folder) for source in sources]
    if texts.is_dir():
        files = _text_files(texts, ignoring)
        found = [_file_for(key, files) for key in keys]
        return [source._replace(text=text) for source, text in zip(sources, found, strict=True)]
    lines = _read_listing(texts, keys, encoding)
    return [source._replace(text=_line_for(lines[at], texts)) for at, source in enumerate(sources)]


def _walk(folder: Path, ignoring: list[Path]) -> Iterator[Path]:
    """Hidden files are left out, and a folder that links lead to is entered once."""
    seen = {path.resolve() for path in ignoring} | {folder.resolve()}

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        names, folders[:] = sorted(folders), []
        for name in names:
            if not name.startswith(".") and (place := Path(parent, name).resolve()) not in seen:
                seen.add(place)
                folders.append(name)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _text_files(folder: Path, ignoring: list[Path]) -> dict[Path, list[Path]]:
    """By their paths without the suffix. talk.en.srt is also listed under talk."""
    paths = [path for path in _walk(folder, ignoring) if path.suffix.lower() in SUFFIXES]
    files: dict[Path, list[Path]] = {}
    for path in sorted(paths, key=lambda path: SUFFIXES.index(path.suffix.lower())):
        files.setdefault(path.relative_to(folder).with_suffix(""), [path])
    tagged: dict[Path, list[Path]] = {}
    for key, [path] in files.items():
        if key.suffix[1:].replace("-", "").isalpha():
            tagged.setdefault(key.with_suffix(""), []).append(path)
    return tagged | files


def _file_for(key: Path, files: dict[Path, list[Path]]) -> Path | ValueError:
    paths = files.get(key) or files.get(key.with_suffix("")) or []
    if len(paths) > 1:
        return ValueError(f"it has several texts, {' and '.join(path.name for path in paths)}")
    return paths[0] if paths else ValueError(f"it has no text, such as {key.stem}.txt or {key.stem}.srt")


def _read_listing(path: Path, keys: list[Path], encoding: str | None) -> list[list[str]]:
    """For each recording, the texts of the lines that start with its name. Other lines are for other recordings."""
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} can't be unpacked: {error}") from None
    places: dict[str, list[int]] = {}
    for at, key in enumerate(keys):
        for name in {key.as_posix(), key.with_suffix("").as_posix()}:
            places.setdefault(name, []).append(at)
    counts = Counter(key.stem for key in keys)
    places = {
        name: [at] for at, key in enumerate(keys) if counts[key.stem] == 1 for name in (key.stem, key.name)
    } | places

    lines: list[list[str]] = [[] for _ in keys]
    for line in decode_text(data, path, ADVICE, encoding).splitlines():
        for separator in "\t|: ":
            name, _, text = line.strip().partition(separator)
            if found := places.get(name.strip()):
                for at in found:  # of LJSpeech's two texts, the last has its numbers in words
                    lines[at].append((text.rpartition("|")[2] if separator == "|" else text).strip())
                break
    if not any(lines):
        raise ValueError(
            f"no line of {path} starts with a recording's name, as in '{keys[0].with_suffix('')}: Its text.'"
        )
    return lines


def _line_for(lines: list[str], listing: Path) -> str | ValueError:
    if len(set(lines)) == 1:
        return lines[0]
    return ValueError(f"it has {'several texts' if lines else 'no text'} in {listing}")
