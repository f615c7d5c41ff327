"""Cutting a transcript into subtitles that can be read."""

import math
import unicodedata
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from .sentences import is_stop
from .syllables import has_spaceless, may_cut, starts_syllable, width_of

if TYPE_CHECKING:  # the records import the writers, and not the other way round
    from .records import Segment, Transcript

LINE = 42  # columns, of which a wide character takes two
LONGEST = 7000  # milliseconds
LEAD, LINGER = 100, 400  # the most by which a cue comes before its first word, and stays after its last
SHORTEST = 1000  # a shorter cue stays on for this long, if there is room
LONG_PAUSE = 1500  # no cue spans one

_COMMAS = ",;:\u2013\u2014)\u3001\uff0c\uff1b\uff1a\u060c\u061b\u104a"
_DASHES = ("-", "\u2013", "\u2014")
_QUOTES = "\"'\u2019\u201d\u00bb\u300d\u300f"


class _Piece(NamedTuple):
    """What no break divides: a word or a syllable, or as much as fits a line. `text` starts with any space."""

    text: str
    start: int
    end: int
    leads: bool = False  # whether it is a mark that belongs to the next word
    turns: bool = False  # whether it is the dash that starts a speaker's line


class Cue(NamedTuple):
    start: int  # in milliseconds
    end: int
    pieces: list[list[_Piece]]  # by line

    @property
    def lines(self) -> list[str]:
        return ["".join(piece.text for piece in line).strip() for line in self.pieces]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def make_cues(transcript: "Transcript") -> list[Cue]:
    cues = [cue for pieces in _sentences(transcript) for cue in _cut(pieces)]
    return _paced(cues, milliseconds(transcript.duration))


def _sentences(transcript: "Transcript") -> list[list[_Piece]]:
    """The pieces of each spoken segment."""
    end = milliseconds(transcript.duration)
    sentences: list[list[_Piece]] = []
    waiting: list[_Piece] = []  # of segments that take no time, such as "[music]"
    for segment in transcript.segments:
        pieces = list(_pieces(segment)) if segment.spoken else []
        if segment.end > segment.start and pieces:
            _add_timeless(sentences, waiting, pieces, pieces[0].start)
            sentences.append(pieces)
            waiting = []
        else:
            waiting += pieces
    _add_timeless(sentences, waiting, [], end)
    return sentences


def _add_timeless(sentences: list[list[_Piece]], pieces: list[_Piece], following: list[_Piece], limit: int) -> None:
    """They have the pause to themselves if that is long enough to read them, and else join a neighbour."""
    if not pieces:
        return
    if limit - pieces[0].start >= SHORTEST or not (sentences or following):
        sentences.append(pieces)
    elif following:
        following[:0] = [_Piece(piece.text, limit, limit, leads=True) for piece in pieces]
    else:
        now = sentences[-1][-1].end
        sentences[-1] += [_Piece(piece.text, now, now) for piece in pieces]


def _pieces(segment: "Segment") -> Iterator[_Piece]:
    at = 0
    for word in segment.words:
        found = max(segment.text.find(word.text, at), at)
        space, at = segment.text[at:found] if at else "\n", found + len(word.text)
        opens = "\n" in space or unicodedata.category(word.text[-1]) in ("Ps", "Pi")
        turns = "\n" in space and word.text.startswith(_DASHES)
        parts = [part for syllable in _syllables(" ".join(word.text.split())) for part in _fitted(syllable)]
        *lengths, length = 0, *accumulate(map(len, parts))
        edges = [milliseconds(word.start + (word.end - word.start) * each / length) for each in lengths]
        parts[0] = " " + parts[0] if space else parts[0]
        for part, (start, end) in zip(parts, pairwise([*edges, milliseconds(word.end)]), strict=True):
            yield _Piece(part, start, end, leads=opens and start == end, turns=turns and part is parts[0])


def _syllables(word: str) -> list[str]:
    cuts = [at for at in range(1, len(word)) if starts_syllable(word, at)] if has_spaceless(word) else []
    return [word[begin:end] for begin, end in pairwise([0, *cuts, len(word)])]


def _fitted(text: str) -> Iterator[str]:
    """In parts that fit a line, and that divide no letter."""
    first = 0
    while width_of(text[first : first + 4 * LINE]) > LINE:
        ends = range(min(first + 4 * LINE, len(text) - 1), first, -1)
        fitting = [end for end in ends if width_of(text[first:end]) <= LINE]
        end = next((end for end in fitting if may_cut(text, end)), fitting[0])
        yield text[first:end]
        first = end
    yield text[first:]


def _cut(pieces: list[_Piece]) -> list[Cue]:
    """The cheapest cues for one sentence: few, of even length, and broken where a speaker would breathe."""
    offsets = [0, *accumulate(max(width_of(piece.text), 1) for piece in pieces)]
    awkwardness = [0.0, *(_awkwardness(*pair) for pair in pairwise(pieces)), 0.0]  # of a break before each piece
    turns = [0, *accumulate(piece.turns for piece in pieces)]

    def width(first: int, end: int) -> int:
        """Two speakers never fit one line."""
        characters = offsets[end] - offsets[first] - pieces[first].text.startswith(" ")
        return characters if turns[end] == turns[first + 1] else max(characters, LINE + 1)

    costs, firsts = [0.0], [0]
    for end in range(1, len(pieces) + 1):
        best, second_line = (math.inf, end - 1), end - 1
        for first in range(end - 1, -1, -1):
            if width(first, end) <= LINE:
                second_line = first
            elif width(first, second_line) > LINE:
                break
            if first < end - 1 and not _may_share_a_cue(pieces[first], pieces[first + 1], pieces[end - 1]):
                break
            unused = 1 - width(first, end) / (2 * LINE)
            best = min(best, (costs[first] + 1 + awkwardness[first] + 2 * unused**2, first))
        costs.append(best[0])
        firsts.append(best[1])

    cues, end = [], len(pieces)
    while end:
        first = firsts[end]
        edges = [first, end]
        if width(first, end) > LINE:
            line_breaks = [at for at in range(first + 1, end) if max(width(first, at), width(at, end)) <= LINE]
            uneven = {at: abs(width(first, at) - width(at, end)) / LINE for at in line_breaks}
            edges.insert(1, min(uneven, key=lambda at: 4 * uneven[at] ** 2 + awkwardness[at]))
        lines = [pieces[slice(*span)] for span in pairwise(edges)]
        cues.append(Cue(pieces[first].start, pieces[end - 1].end, lines))
        end = first
    return cues[::-1]


def _may_share_a_cue(first: _Piece, second: _Piece, last: _Piece) -> bool:
    return last.end - first.start <= LONGEST and second.start - first.end < LONG_PAUSE


def _awkwardness(before: _Piece, after: _Piece) -> float:
    """Of a break between two pieces. Punctuation stays with the word that it belongs to."""
    if after.turns:
        return 0.0
    if before.leads or (after.start == after.end and not after.leads):
        return 10.0
    if (last := before.text.rstrip(_QUOTES)[-1:]) and (last in _COMMAS or is_stop(last)):
        return 0.0
    if has_spaceless(after.text[0]):
        if not may_cut(before.text + after.text, len(before.text)):
            return 10.0
        if _script(after.text[0]) == "HIRAGANA" or _script(before.text[-1]) == _script(after.text[0]) == "KATAKANA":
            return 4 * max(1 - (after.start - before.end) / 400, 0.1)  # an ending, or the middle of a loanword
    # In many languages a short word is an article or a preposition, which belongs with what follows.
    is_short = after.text.startswith(" ") and len(before.text.strip()) <= 3 and before.text[-1].isalpha()
    return (3 if is_short else 2) * max(1 - (after.start - before.end) / 400, 0.1)


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def _paced(cues: list[Cue], duration: int) -> list[Cue]:
    """Cues that come a little before their words and stay after them, without overlapping."""
    starts, paced = [], []
    for index, cue in enumerate(cues):
        pause = cue.start - cues[index - 1].end if index else 2 * cue.start
        starts.append(cue.start - max(min(LEAD, pause // 2, LONGEST - (cue.end - cue.start)), 0))
    now = 0
    for cue, start, limit in zip(cues, starts, [*starts[1:], duration], strict=False):
        start = max(start, now)
        wanted = max(cue.end + LINGER, start + SHORTEST)
        now = max(min(wanted, limit, start + LONGEST), start + 1)  # players drop a cue of no length
        paced.append(cue._replace(start=start, end=now))
    return paced
