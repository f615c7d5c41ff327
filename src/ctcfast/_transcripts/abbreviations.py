"""Words that are spoken at more length than they are typed, such as "Mr." and "km"."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from .full_stops import are_initials, letters_in, looks_abbreviated
from .greedy_path import GreedyPath
from .sentences import Typed
from .spoken import Reading
from .timing import Timing
from .wildcards import PAUSE

LONGEST_ACRONYM, LONGEST_TITLE, LONGEST_UNIT = 5, 4, 2  # in letters
MOST_TOKENS, LONGEST_WORD = 40, 12  # the tokens that one is spoken as, and those of one spoken word
MOST_KEPT, LEAST_KEPT = 0.6, 0.1  # the share of the spoken letters that a shortened word keeps

_ROMAN = re.compile(r"\W*(?:[IVX]{2,5}\W*|[IVX]\.)")


def find_abbreviations(typed: list[Typed], readings: list[Reading], timing: Timing, greedy: GreedyPath) -> set[int]:
    """A word counts only if the model heard something else, and so a wrong word of the usual shape is still wrong."""
    after, before = timing.holes()
    found = set()
    for word, fits in _candidates(typed):
        parts = readings[word].parts
        if readings[word].is_given or not parts or not all(part.labels for part in parts):
            continue
        spelt = letters_in("".join(part.text for part in parts)).lower()
        tokens = _own_tokens(greedy.tokens_between(after[word], before[word]), timing.starts[word], greedy)
        heard = [letters_in(each).lower() for each in greedy.words_of(tokens)]
        if spelt and spelt not in accumulate(heard) and fits(spelt, heard):
            found.add(word)
    return found


def _candidates(typed: list[Typed]) -> Iterator[tuple[int, Callable[[str, list[str]], bool]]]:
    """The words that may be abbreviations, each with a test of its letters and the heard ones that suits its shape."""
    words = [word for segment in typed for word in segment.words]
    among_small = [small for segment in typed for small in [not segment.text.isupper()] * len(segment.words)]
    shapes = {word: (len(letters_in(word)), looks_abbreviated(word), _ROMAN.fullmatch(word)) for word in set(words)}
    for index, (before, word, after) in enumerate(zip([" ", *words], words, [*words[1:], " "], strict=False)):
        length, is_abbreviated, is_roman = shapes[word]
        follows_number = before[-1].isdigit()
        precedes_number = word.endswith(".") and after[0].isdigit()
        is_acronym = word[1:] != word[1:].lower() and among_small[index] and not word.istitle()
        is_initial = are_initials(before, word) or are_initials(word, after)
        if is_roman or is_initial or (is_abbreviated and ("." in word[:-1] or follows_number)):
            yield index, lambda *_: True  # "II", "lb" and "e.g." are spoken as other words
        elif (follows_number or precedes_number) and length <= LONGEST_UNIT:
            yield index, _starts_alike
        elif ((is_abbreviated or is_acronym) and length <= LONGEST_ACRONYM) or (length == 1 and word.endswith(".")):
            yield index, _resembles
        elif follows_number or "." in word or (length <= LONGEST_TITLE and word.istitle() and after.istitle()):
            yield index, _shortens


def _own_tokens(hole: range, start: float, greedy: GreedyPath) -> range:
    """From the greedy word at the frame `start`, if there is one, to the next pause."""
    first = bisect_right(greedy.token_ends, start, hole.start, max(hole.start, hole.stop))
    first = first if first < hole.stop else hole.start
    if first >= (end := min(hole.stop, first + MOST_TOKENS)):
        return range(0)
    # A wildcard on either side may have taken a part of the word.
    while first > max(hole.start - LONGEST_WORD, 0) and not greedy.starts_word[first]:
        first -= 1
    while end < min(hole.stop + LONGEST_WORD, len(greedy.starts_word)) and not greedy.starts_word[end]:
        end += 1
    tokens = range(first, end)[:MOST_TOKENS]
    pause = PAUSE / greedy.frame_seconds
    ends = (at for at in tokens[1:] if greedy.token_starts[at] - greedy.token_ends[at - 1] >= pause)
    return range(first, next(ends, tokens.stop))


def _starts_alike(spelt: str, heard: list[str]) -> bool:
    """Whether a much longer word with its initial was heard, as for "oz" and "No."."""
    return any(word.startswith(spelt[0]) and len(word) >= 2 * len(spelt) for word in heard[:1])


def _resembles(spelt: str, heard: list[str]) -> bool:
    """Whether half of its letters were heard, as those of "Mrs." and "FBI" are."""
    return 2 * sum(letter in "".join(heard) for letter in spelt) >= len(spelt)


def _shortens(spelt: str, heard: list[str]) -> bool:
    """Whether it is the first words that were heard, less many letters but none of their initials, as "etc." is."""
    initials = accumulate(word[:1] for word in heard)
    return any(
        LEAST_KEPT * len(whole) <= len(spelt) <= MOST_KEPT * len(whole)
        and spelt[0] == whole[0]
        and _is_within(spelt, whole)
        and _is_within(own, spelt)
        for whole, own in zip(accumulate(heard), initials, strict=True)
    )


def _is_within(letters: str, text: str) -> bool:
    remaining = iter(text)
    return all(letter in remaining for letter in letters)
