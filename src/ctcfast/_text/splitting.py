"""Splitting a string into tokens: by the longest match, or failing that, by a search of every split."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from .pieces import utf8
from .tokens import nfd

# A longer run of accents is matched only in its canonical order, since each accent can double the search.
MOST_REORDERED = 8


class Split(NamedTuple):
    """`reach` is how many characters could be spelt. `labels` is None unless that is all of them."""

    labels: list[int] | None
    reach: int


class Place(NamedTuple):
    """A place in a text in NFD: what remains is the accents in `owed`, and then the text from `at` on.

    Accents above and below a letter may come in either order, so a token can take one and leave an earlier one.
    """

    at: int
    owed: str = ""

    @property
    def offset(self) -> int:
        return self.at - len(self.owed)


class Step(NamedTuple):
    labels: list[int]
    end: Place
    in_bytes: bool = False


class Splitter:
    def __init__(self, labels: dict[str, int], byte_labels: dict[int, int]) -> None:
        """`labels` has the label of each string in NFC, and `byte_labels` that of each byte with a token."""
        self.labels, self.byte_labels = labels, byte_labels
        sizes: dict[str, set[int]] = {}
        for string in labels:
            sizes.setdefault(string[0], set()).add(len(string))
        self._sizes_by_initial = {initial: sorted(found, reverse=True) for initial, found in sizes.items()}

    @cached_property
    def decomposed(self) -> dict[str, int | None]:
        """The label of each string in NFD, and None for whatever only starts one."""
        whole = {nfd(string): label for string, label in self.labels.items()}
        starts: dict[str, int | None] = {string[:end]: None for string in whole for end in range(1, len(string))}
        return starts | whole

    def split(self, text: str) -> Split:
        """`text` is in NFC. Takes time in proportion to its length."""
        labels: list[int] = []
        at = self._take_longest(text, 0, labels)
        while at < len(text):
            # Some vocabularies hold accents, or the parts of Hangul syllables, as tokens of their own.
            parts = nfd(text[at])
            if self._take_longest(parts, 0, labels) < len(parts):
                return Search(self, text).best_split()
            at = self._take_longest(text, at + 1, labels)
        return Split(labels, at)

    def _take_longest(self, text: str, at: int, labels: list[int]) -> int:
        """Appends the longest match to `labels` for as long as there is one, and gives where that ends."""
        while at < len(text):
            for size in self._sizes_by_initial.get(text[at], ()):
                if at + size <= len(text) and (label := self.labels.get(text[at : at + size])) is not None:
                    labels.append(label)
                    at += size
                    break
            else:
                break
        return at


class Search:
    """Every split of one text, as a graph of places and the steps between them."""

    def __init__(self, splitter: Splitter, text: str) -> None:
        self._labels, self._byte_labels = splitter.decomposed, splitter.byte_labels
        self._text = nfd(text)
        self._offsets = list(accumulate((len(nfd(character)) for character in text), initial=0))
        self._character_at = dict(zip(self._offsets, [*text, ""], strict=True))

    def best_split(self) -> Split:
        """The one with the fewest characters in bytes, then the fewest cut in parts, then the longest tokens first."""
        steps = self._explore()
        end = Place(len(self._text))
        if end not in steps:
            furthest = max(place.offset for place in steps)
            return Split(None, bisect_right(self._offsets, furthest) - 1)

        costs, best = {end: (0, 0)}, {}
        for place in sorted(steps, key=lambda place: place.offset, reverse=True):
            for step in steps[place]:
                if step.end in costs:
                    in_bytes, cuts = costs[step.end]
                    cost = in_bytes + step.in_bytes, cuts + (step.end.offset not in self._character_at)
                    if place not in costs or cost < costs[place]:
                        costs[place], best[place] = cost, step

        labels, place = [], Place(0)
        while place != end:
            labels += best[place].labels
            place = best[place].end
        return Split(labels, len(self._offsets) - 1)

    def _explore(self) -> dict[Place, list[Step]]:
        """The steps from each place that can be reached, the longest token first."""
        steps: dict[Place, list[Step]] = {}
        waiting = [Place(0)]
        while waiting:
            place = waiting.pop()
            if place not in steps:
                steps[place] = self._token_steps(place) + self._byte_steps(place)
                waiting += [step.end for step in steps[place]]
        return steps

    def _token_steps(self, start: Place) -> list[Step]:
        steps, matches = [], [("", start)]
        for matched, place in matches:  # which grows, by ever longer matches
            for character, end in self._next_characters(place):
                longer = matched + character
                if longer in self._labels:
                    matches.append((longer, end))
                    if (label := self._labels[longer]) is not None:
                        steps.append(Step([label], end))
        return sorted(steps, key=lambda step: step.end.offset, reverse=True)

    def _byte_steps(self, start: Place) -> list[Step]:
        """Bytes can spell the whole of the next character, or its next part."""
        if not self._byte_labels:
            return []
        choices = list(self._next_characters(start))
        whole = self._character_at.get(start.offset, "")
        if len(nfd(whole)) > 1:
            places = [start]
            for part in nfd(whole):
                places = [end for place in places for found, end in self._next_characters(place) if found == part]
            choices += [(whole, end) for end in places]
        steps = []
        for character, end in choices:
            if all(byte in self._byte_labels for byte in utf8(character)):
                steps.append(Step([self._byte_labels[byte] for byte in utf8(character)], end, in_bytes=True))
        return steps

    def _next_characters(self, place: Place) -> Iterator[tuple[str, Place]]:
        """Each character that can come next, and the place after it."""
        at, owed = place
        if not owed:
            owed = self._accents_from(at)
            at += len(owed)
        if not owed and at < len(self._text):
            yield self._text[at], Place(at + 1)
        for index, accent in enumerate(owed):
            # Accents of one combining class, such as two above the letter, keep their order.
            if index == 0 or unicodedata.combining(accent) != unicodedata.combining(owed[index - 1]):
                yield accent, Place(at, owed[:index] + owed[index + 1 :])

    def _accents_from(self, at: int) -> str:
        """The run of accents that starts there, unless it is too long to reorder."""
        end = at
        while end < len(self._text) and unicodedata.combining(self._text[end]):
            end += 1
            if end - at > MOST_REORDERED:
                return ""
        return self._text[at:end]
