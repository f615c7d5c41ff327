"""A typed text as segments of words."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from .._text.files import is_plain
from .._text.tokens import BYTE_ORDER_MARK, read_strings
from .full_stops import are_initials

FindWords: TypeAlias = Callable[[str], Iterable[tuple[int, int]]]  # where each starts and ends

FOOTNOTE = r"\[[\d:.,-]+\]|(?<=[^\w\s])[\u00b9\u00b2\u00b3\u2070\u2074-\u2079]+"  # or a time stamp

# Python's tables lack Unicode's property Sentence_Terminal, but the marks' names say as much.
_STOP_NAMES = re.compile("FULL STOP|QUESTION|EXCLAMATION|INTERROBANG|ELLIPSIS|DANDA|SIGN SECTION|SIGN KHAN|MARK SHAD")
_QUOTES = "\"'*_"  # they both open and close, as do the quotation marks that Unicode calls initial or final
_NOTES = "\u266a\u266b"  # they open a line of a song


class Typed(NamedTuple):
    """A segment before it has times."""

    text: str
    words: list[str]
    offsets: list[int]  # of the words in the text
    space: str | None = None  # before it, if only a full stop parts it from the last, which it may then continue


def read_texts(text: str | Iterable[str]) -> str | list[str]:
    if isinstance(text, str):
        return _checked(text)
    if isinstance(text, bytes) or not isinstance(text, Iterable):
        hint = ": decode the bytes first" if isinstance(text, bytes) else ""
        raise TypeError(f"text must be a string or a list of strings, got a {type(text).__name__}{hint}")
    return list(map(_checked, read_strings(text, "the segments of text")))


def _checked(text: str) -> str:
    if not is_plain(text):
        raise ValueError("the text is not plain: it looks like UTF-16 or rich text that was read as UTF-8")
    return text.removeprefix(BYTE_ORDER_MARK)


def cut_text(text: str | list[str], find_words: FindWords) -> list[Typed]:
    """The entries of a list, or a string cut wherever a sentence may end."""
    if isinstance(text, str):
        return list(_sentences(text, list(find_words(text))))
    return [_typed(entry, 0, len(entry), list(find_words(entry))) for entry in text]


def join_sentences(sentences: list[Typed], goes_on: Callable[[int], bool]) -> list[Typed]:
    """`goes_on` says whether the word with this index in the whole text continues a sentence, after a full stop."""
    groups: list[list[Typed]] = []
    word = 0
    for sentence in sentences:
        if sentence.space is not None and goes_on(word):
            groups[-1].append(sentence)
        else:
            groups.append([sentence])
        word += len(sentence.words)
    return [_joined(group) if len(group) > 1 else group[0] for group in groups]


def _joined(group: list[Typed]) -> Typed:
    text, offsets = group[0].text, list(group[0].offsets)
    for sentence in group[1:]:
        text += sentence.space or ""
        offsets += [len(text) + offset for offset in sentence.offsets]
        text += sentence.text
    return Typed(text, [word for sentence in group for word in sentence.words], offsets)


def _typed(text: str, begin: int, end: int, spans: list[tuple[int, int]], space: str | None = None) -> Typed:
    return Typed(text[begin:end], [text[slice(*span)] for span in spans], [start - begin for start, _ in spans], space)


def _sentences(text: str, spans: list[tuple[int, int]]) -> Iterator[Typed]:
    words = [text[start:end] for start, end in spans]
    cuts: list[int] = [0]
    spaces: list[str | None] = [None]
    for index, ((_, end), (start, _)) in enumerate(pairwise(spans)):
        is_paragraph = _has_blank_line(text[end:start])
        if is_paragraph or ends_sentence(words, index, cuts[-1]):
            cuts.append(index + 1)
            is_sure = is_paragraph or not re.search(r"[^.]\.$", words[index])
            spaces.append(None if is_sure else text[end:start])
    for (first, end), space in zip(pairwise([*cuts, len(words)] if words else []), spaces, strict=False):
        yield _typed(text, spans[first][0], spans[end - 1][1], spans[first:end], space)


def _has_blank_line(space: str) -> bool:
    """A paragraph separator or a page break is as good."""
    return space != " " and (len(f"{space}.".splitlines()) > 2 or "\u2029" in space or "\f" in space)


def ends_sentence(words: list[str], index: int, first: int) -> bool:
    """Whether the sentence that starts at word `first` may end with word `index`, which isn't the last."""
    following = words[index + 1]
    if words[index][-1].isalpha() or all(map(_trails, following)) or are_initials(words[index], following):
        return False
    start = index
    while start > first and all(map(_trails, words[start])):  # French sets its marks apart
        start -= 1
    word = re.sub(FOOTNOTE, "", "".join(words[start : index + 1]))
    word = re.sub("(?<=[\u0386-\u03ce]);", "?", word)  # the Greek question mark
    bare = word.rstrip("".join(each for each in word if not is_stop(each) and (_trails(each) or _is_quote(each))))
    if not bare or not is_stop(bare[-1]):
        return False

    if bare != word or bare.endswith(("..", "\u2026")):
        return not _initial(following).islower()  # "Why?" he asked
    if not bare.endswith("."):
        return True
    if _initial(words[first]).isupper() and following.islower() and following[0].islower():
        return False  # 5 ft. tall
    return not (start == first and bare[:-1].lstrip("([").isdigit())  # it numbers a list


@cache
def is_stop(character: str) -> bool:
    name = unicodedata.name(character, "")
    return unicodedata.category(character) == "Po" and bool(_STOP_NAMES.search(name)) and "INVERTED" not in name


def _initial(word: str) -> str:
    return next(filter(str.isalnum, word), "")


def _is_quote(character: str) -> bool:
    return character in _QUOTES or unicodedata.category(character) == "Pi"


def _trails(character: str) -> bool:
    """Whether it belongs to what comes before: a stop, a closing mark, or a part of an emoji."""
    is_pictorial = unicodedata.category(character) in ("So", "Sk") or character in "\u200d\ufe0f"
    is_closing = unicodedata.category(character) in ("Pe", "Pf")
    return is_stop(character) or is_closing or (is_pictorial and character not in _NOTES)
