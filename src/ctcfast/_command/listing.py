"""One file that holds the texts of a folder's recordings, each on a line after the recording's name."""

import gzip
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from .._text.files import decode_text
from .._text.tokens import nfc
from .corpus import Source
from .texts import ADVICE


class _Line(NamedTuple):
    recordings: list[int]
    separator: str
    rest: str


def add_listed_texts(sources: list[Source], folder: Path, listing: Path, encoding: str | None) -> list[Source]:
    """A line that names none of the recordings is for another."""
    keys = [source.audio.relative_to(folder) for source in sources]
    places = _places_by_name(keys)
    lines = [found for line in _read(listing, encoding).splitlines() if (found := _split(line, places))]
    if not lines:
        example = keys[0].with_suffix("")
        raise ValueError(f"no line of {listing} starts with a recording's name, as in '{example}: Its text.'")
    texts: list[set[str]] = [set() for _ in sources]
    for line, text in zip(lines, _text_column(lines), strict=True):
        for at in line.recordings:
            texts[at].add(text.strip())
    return [source._replace(text=_only(own, listing)) for source, own in zip(sources, texts, strict=True)]


def _read(path: Path, encoding: str | None) -> str:
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} can't be unpacked: {error}") from None
    return decode_text(data, path, ADVICE, encoding)


def _places_by_name(keys: list[Path]) -> dict[str, list[int]]:
    """A name may lack its suffix, and its folders too if no other recording has it."""
    places: dict[str, list[int]] = {}
    for at, key in enumerate(keys):
        for name in key.as_posix(), key.with_suffix("").as_posix():
            places.setdefault(nfc(name), []).append(at)
    counts = Counter(key.stem for key in keys)
    short = {nfc(name): [at] for at, key in enumerate(keys) if counts[key.stem] == 1 for name in (key.stem, key.name)}
    return short | places


def _split(line: str, places: dict[str, list[int]]) -> _Line | None:
    for separator in "\t|: ":
        name, _, rest = line.lstrip().partition(separator)
        if found := places.get(nfc(name.strip())):
            return _Line(found, separator, rest)
    return None


def _text_column(lines: list[_Line]) -> list[str]:
    """A table may also have speakers and durations, or numbers in digits and in words. The text has the most words."""
    count = min(line.rest.count(line.separator) if line.separator in "\t|" else 0 for line in lines)
    columns = zip(*(line.rest.split(line.separator, count) for line in lines), strict=True)

    def variety(column: tuple[str, ...]) -> tuple[int, int]:
        words = [word for text in set(column) for word in text.split() if not any(map(str.isdigit, word))]
        return len(words), sum(map(len, words))

    return list(max(columns, key=variety))


def _only(texts: set[str], listing: Path) -> str | ValueError:
    if len(texts) == 1:
        return texts.pop()
    return ValueError(f"it has {'several texts' if texts else 'no text'} in {listing}")
