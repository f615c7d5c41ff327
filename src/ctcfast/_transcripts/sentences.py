"""A typed text as segments of words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from .._text.files import is_plain
from .._text.tokens import BYTE_ORDER_MARK, read_strings
from .._text.words import find_typed_words

# A full stop after one of these ends no sentence.
_TITLES = frozenset(
    ["mr", "mrs", "ms", "messrs", "dr", "prof", "rev", "hon", "st", "mt", "gen", "col", "capt", "lt", "sgt", "gov",
     "sen", "rep", "vs", "cf", "e.g", "i.e", "mme", "mlle", "hr", "fr", "sra", "srta", "sig", "z.b", "bzw"]
)  # fmt: skip
# After one of these it ends a sentence only if a capital follows.
_ABBREVIATIONS = frozenset(
    ["etc", "jr", "sr", "inc", "ltd", "co", "corp", "no", "nr", "vol", "fig", "ch", "p", "pp", "approx", "ca", "al",
     "jan", "feb", "aug", "sep", "sept", "oct", "nov", "dec", "ave", "dept", "ext", "usw"]
)  # fmt: skip

STOPS = ".!?\u2026\u3002\uff01\uff1f\uff0e\uff61\u061f\u06d4\u0964\u0965\u0589\u1362"
_CLOSERS = "\"')]}*_\u2019\u201d\u201c\u00bb\u00ab\u203a\u300d\u300f\u300b\u3011\uff09"
_OPENERS = "\"'([{*_\u2018\u201c\u201e\u00ab\u00bb\u00bf\u00a1"
_NOTES = "\u266a\u266b"  # they open a line of a song
FOOTNOTE = r"\[[\d:.,-]+\]|(?<=[^\w\s])[\u00b9\u00b2\u00b3\u2070\u2074-\u2079]+"  # or a time stamp
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]")  # as U.S, a.m and Ph.D


class Typed(NamedTuple):
    """A segment before it has times."""

    text: str
    words: list[str]


def read_segments(text: str | Iterable[str], unspaced: bool) -> list[Typed]:
    """A string's sentences, or the entries of a list."""
    if isinstance(text, str):
        return list(_sentences(_checked(text), unspaced))
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        hint = ": decode the bytes first" if isinstance(text, bytes) else ""
        raise TypeError(f"text must be a string or a list of strings, got a {type(text).__name__}{hint}")
    entries = map(_checked, read_strings(text, "the segments of text"))
    return [Typed(entry, [word[0] for word in find_typed_words(entry, unspaced)]) for entry in entries]


def _checked(text: str) -> str:
    if not is_plain(text):
        raise ValueError("the text is not plain: it looks like UTF-16 or rich text that was read as UTF-8")
    return text.removeprefix(BYTE_ORDER_MARK)


def _sentences(text: str, unspaced: bool) -> Iterator[Typed]:
    matches = list(find_typed_words(text, unspaced))
    words = [match[0] for match in matches]
    cuts = [0]
    for index, (word, following) in enumerate(pairwise(matches)):
        if _has_blank_line(text[word.end() : following.start()]) or ends_sentence(words, index, cuts[-1]):
            cuts.append(index + 1)
    for first, end in pairwise([*cuts, len(words)] if words else []):
        yield Typed(text[matches[first].start() : matches[end - 1].end()], words[first:end])


def _has_blank_line(space: str) -> bool:
    """A paragraph separator or a page break is as good."""
    return space != " " and (len(f"{space}.".splitlines()) > 2 or "\u2029" in space or "\f" in space)


def ends_sentence(words: list[str], index: int, first: int) -> bool:
    """Whether the sentence that starts at word `first` ends with word `index`, which isn't the last."""
    following = words[index + 1]
    if words[index][-1].isalpha() or all(map(_trails, following)):
        return False
    start = index
    while start > first and all(map(_trails, words[start])):  # French sets its marks apart
        start -= 1
    word = re.sub(FOOTNOTE, "", "".join(words[start : index + 1]))
    bare = word.rstrip(_CLOSERS + "".join(each for each in set(word) - set(STOPS) if _trails(each)))
    if not bare.endswith(tuple(STOPS)):
        return False

    initial = following.lstrip(_OPENERS)[:1]
    uses_capitals = words[first].lstrip(_OPENERS)[:1].isupper()
    if bare != word or bare.endswith(("..", "\u2026")):
        return not initial.islower()  # "Why?" he asked
    if not bare.endswith("."):
        return True
    if uses_capitals and following.islower() and following[0].islower():
        return False  # 5 ft. tall

    stem = bare.lstrip(_OPENERS).removesuffix(".")
    is_dotted = bool(_DOTTED.fullmatch(stem))
    are_initials = stem.isupper() and (is_dotted or len(stem) == 1) and stem != "I"
    numbers_a_list = stem.isdigit() and start == first
    if stem.lower() in _TITLES or are_initials or numbers_a_list:
        return False
    return initial.isupper() if stem.lower() in _ABBREVIATIONS or is_dotted else True


def _trails(character: str) -> bool:
    """Whether it belongs to what comes before: a stop, a closing mark, or a part of an emoji."""
    is_pictorial = unicodedata.category(character) in ("So", "Sk") or character in "\u200d\ufe0f"
    is_closing = unicodedata.category(character) in ("Pe", "Pf")
    return character in STOPS or is_closing or (is_pictorial and character not in _NOTES)
