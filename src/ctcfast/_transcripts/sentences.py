"""A typed text as segments of words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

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
    if "\0" in text:
        raise ValueError("the text holds NUL characters, as UTF-16 does when it is read as UTF-8")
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
    word, following = words[index], words[index + 1]
    if word[-1].isalnum() or _only_closes(following):
        return False
    if _only_closes(word) and index > first:  # French sets its quotation marks apart
        word = words[index - 1] + word
    bare = word.rstrip(_CLOSERS)
    if not bare.endswith(tuple(STOPS)):
        return False
    initial = following.lstrip(_OPENERS)[:1]
    if bare != word or bare.endswith(("..", "\u2026")):
        return not initial.islower()  # "Why?" he asked
    if not bare.endswith("."):
        return True

    stem = bare.lstrip(_OPENERS).removesuffix(".")
    is_an_initial = len(stem) == 1 and stem.isupper() and stem != "I"
    numbers_a_list = stem.isdigit() and index == first
    if stem.lower() in _TITLES or is_an_initial or numbers_a_list:
        return False
    return initial.isupper() if stem.lower() in _ABBREVIATIONS or _DOTTED.fullmatch(stem) else True


def _only_closes(word: str) -> bool:
    return all(unicodedata.category(character) in ("Pe", "Pf") for character in word)
