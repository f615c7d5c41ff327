"""A text as the labels and pauses that the kernel follows, with each word's place among them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

import numpy as np

from .._text.pieces import utf8
from .sentences import Typed
from .spoken import Part, Reader, Reading
from .syllables import SYLLABIC, has_spaceless

IN_WORD, BETWEEN_WORDS, WILDCARD, FILLER = range(4)  # as `Pause` in kernels.hpp


class Place(NamedTuple):
    """Where a part of a word lies, counted in labels. Words that share a label each have a fraction of it."""

    word: int
    begin: float
    end: float


class Wildcard(NamedTuple):
    """It has no label, but stands in the pause at `position`."""

    word: int
    segment: int
    position: int
    text: str


@dataclass
class Script:
    readings: list[Reading]  # by word
    spells_gaps: bool  # whether a label stands between any two words
    labels: list[int] = field(default_factory=list)
    pauses: list[int] = field(default_factory=list)  # before each label, and after the last
    places: list[Place] = field(default_factory=list)
    wildcards: list[Wildcard] = field(default_factory=list)
    first_labels: list[int] = field(default_factory=lambda: [0])  # by segment, and for the end
    first_words: list[int] = field(default_factory=lambda: [0])


_Run = list[tuple[int, Part]]  # parts that are spelt together, each with the word that it belongs to


def write_script(segments: list[Typed], readings: list[Reading], reader: Reader, unspaced: bool) -> Script:
    """With `unspaced`, the words of a script without spaces have no gap between them."""
    writer = _Writer(readings, reader, unspaced)
    for index, segment in enumerate(segments):
        writer.add_segment(index, segment)
    writer.script.pauses.append(FILLER)
    return writer.script


class _Writer:
    def __init__(self, readings: list[Reading], reader: Reader, unspaced: bool) -> None:
        self._reader, self._unspaced = reader, unspaced
        self._pieces = pieces = reader.letters.pieces
        # Subwords hold their own spaces, but letters have a token between words.
        has_own_spaces = any(b" " in piece and piece.strip() for piece in pieces)
        self._gap = [] if has_own_spaces or b" " not in pieces else [pieces.index(b" ")]
        self.script = Script(readings, spells_gaps=bool(self._gap) and not self._unspaced)

    def add_segment(self, segment: int, typed: Typed) -> None:
        script = self.script
        first_word, end_word = script.first_words[-1], script.first_words[-1] + len(typed.words)
        pause, was_spaced = FILLER, False
        for run in self._runs(first_word, typed):
            word, part = run[0]
            is_spaced = not (self._unspaced and has_spaceless(part.text[0]))
            if pause == BETWEEN_WORDS and was_spaced and is_spaced:
                self._add(self._gap, IN_WORD)
            if part.labels:
                self._add_run(run, pause)
                pause = BETWEEN_WORDS
            else:
                script.wildcards.append(Wildcard(word, segment, len(script.labels), part.text))
                pause = FILLER if pause == FILLER else WILDCARD
            was_spaced = is_spaced
        if pause == BETWEEN_WORDS and was_spaced and self._reader.orthography.ends_with_gap:
            self._add(self._gap, IN_WORD)  # it keeps a misheard word from joining the next segment's speech
        script.first_labels.append(len(script.labels))
        script.first_words.append(end_word)

    def _runs(self, first_word: int, typed: Typed) -> Iterator[_Run]:
        """Each part by itself, except that one token may hold several unspaced characters."""
        readings = enumerate(self.script.readings[first_word : first_word + len(typed.words)], first_word)
        if not self._unspaced:
            yield from ([(word, part)] for word, reading in readings for part in reading.parts)
            return
        parts: _Run = []
        for (word, reading), offset in zip(readings, typed.offsets, strict=True):
            # Punctuation ends a run. So does a space in Thai, where it marks a phrase.
            if not reading.parts or (SYLLABIC.match(typed.text, offset) and typed.text[offset - 1].isspace()):
                parts.append((word, Part("", [])))
            parts += [(word, part) for part in reading.parts]
        for joins, group in groupby(parts, lambda each: bool(each[1].labels) and has_spaceless(each[1].text[0])):
            members = [(word, part) for word, part in group if part.text]
            if joins:
                yield members
            else:
                yield from ([member] for member in members)

    def _add(self, labels: list[int], pause: int) -> None:
        if labels:
            self.script.labels += labels
            self.script.pauses += [pause] + [IN_WORD] * (len(labels) - 1)

    def _add_run(self, run: _Run, pause: int) -> None:
        script, first = self.script, len(self.script.labels)
        if len(run) == 1:
            [(word, part)] = run
            self._add(part.labels if first else self._reader.encode(part.text, is_first=True), pause)
            script.places.append(Place(word, first, len(script.labels)))
            return
        labels = self._reader.encode("".join(part.text for _, part in run), is_first=not first)
        labels = labels or [label for _, part in run for label in part.labels]
        self._add(labels, pause)
        # Bytes say which labels a character has. A tokenizer may have changed their number, hence the scale.
        label_edges = np.cumsum([0, *(len(self._pieces[label].strip()) for label in labels)])
        part_edges = np.array([0, *accumulate(len(utf8(part.text)) for _, part in run)])
        edges = first + np.interp(part_edges * label_edges[-1] / part_edges[-1], label_edges, range(len(label_edges)))
        for (word, _), (begin, end) in zip(run, pairwise(edges.tolist()), strict=True):
            script.places.append(Place(word, begin, end))
            if begin > first and begin.is_integer():
                script.pauses[int(begin)] = BETWEEN_WORDS
