"""Text without spaces is aligned a letter at a time, so that its pauses show, and then put back into words."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from .._alignment import Word
from .._text.words import find_typed_words
from .full_stops import PAUSE
from .records import Segment
from .syllables import SYLLABIC, may_cut, starts_syllable


def find_letters(text: str) -> Iterator[tuple[int, int]]:
    """Where each word starts and ends. In a script without spaces, a letter with its vowels is a word."""
    for word in find_typed_words(text, unspaced=True):
        start, end = word.span()
        inside = range(start + 1, end) if SYLLABIC.search(word[0]) else ()
        cuts = (at for at in inside if SYLLABIC.search(text, at - 1, at + 1) and may_cut(text, at))
        yield from pairwise([start, *cuts, end])


def regroup(segment: Segment, offsets: list[int], unspaced: bool) -> Segment:
    """With words as they were typed, except that a pause ends one."""
    text, starts = segment.text, {word.start() for word in find_typed_words(segment.text, unspaced)}
    groups: list[list[Word]] = []
    for word, offset in zip(segment.words, offsets, strict=True):
        is_new = not groups or offset in starts
        if not is_new:
            pause = word.start - groups[-1][-1].end
            is_new = pause >= (PAUSE if starts_syllable(text, offset) else 2 * PAUSE) and may_cut(text, offset)
        if is_new:
            groups.append([])
        groups[-1].append(word)
    return replace(segment, words=list(map(_as_one, groups)))


def _as_one(parts: list[Word]) -> Word:
    timed = [part for part in parts if part.end > part.start] or parts
    confidence = sum(part.confidence for part in timed) / len(timed)
    return Word("".join(part.text for part in parts), timed[0].start, timed[-1].end, confidence)
