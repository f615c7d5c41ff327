"""Speaker labels such as "JOHN:", headings and remarks in brackets, which a text may hold although nobody says them."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from .greedy_path import GreedyPath
from .sentences import Typed
from .spoken import Reading
from .timing import Timing

LEAST_HEARD = 0.6  # the share of a label's letters that the model has to hear, in runs of three or more
DIGIT = 4  # letters that a digit is spoken as
NEAREST = 100  # tokens at either end of a long stretch of speech, among which they are looked for

_OPENERS, _CLOSERS = r"\[(<\uff08\u3010\u300a", r"\])>\uff09\u3011\u300b"
_REMARK = rf"[{_OPENERS}][^{_OPENERS}{_CLOSERS}]{{1,40}}[{_CLOSERS}]"
_TIME = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?"
_SMALL = "".join(filter(str.islower, map(chr, range(0x2000))))
_Kind = Literal["remark", "speaker", "timed line", "heading"]
_PATTERNS: dict[_Kind, str] = {
    "remark": rf"{_REMARK}|^{_TIME}(?!\S)",
    # Up to three words and a colon, at the start of a line or after a remark. Only the first may be in lower case.
    "speaker": rf"(?:^(?:{_TIME} +)?|(?<=[\])] ))[^\s\[(]{{1,30}}?(?: [^\s{_SMALL}\[(]\S{{0,30}}?){{0,2}}"
    r"(?::(?!\S)|\uff1a)",
    # As meeting tools write above each turn.
    "timed line": rf"^[^\r\n]{{0,60}}?(?<![\d:]){_TIME}(?:[^\w\r\n][^\r\n]{{0,40}})?(?<![?!])(?<!\d\.)(?=[\r\n])",
    "heading": rf"\A(?:\S{{1,30}}[ \t]+){{0,5}}\S{{1,30}}(?=[ \t]*[\r\n]\s*[^\s{_SMALL}])",
}
_LABELS = {kind: re.compile(pattern, re.MULTILINE) for kind, pattern in _PATTERNS.items()}
_ONLY_REMARKS = re.compile(rf"(?:{_REMARK}|[^\w{_OPENERS}])*")
_ANY_LABEL = re.compile(rf"[:\uff1a\r\n{_OPENERS}]")


class Label(NamedTuple):
    words: range
    kind: _Kind


def is_remark(text: str) -> bool:
    """Whether a segment has no words outside brackets, and so is there to be read and not heard."""
    return bool(_ONLY_REMARKS.fullmatch(text))


def find_labels(typed: list[Typed]) -> Iterator[Label]:
    first = 0
    for segment in typed:
        for kind, pattern in _LABELS.items() if _ANY_LABEL.search(segment.text) else ():
            for match in pattern.finditer(segment.text):
                start, end = (first + bisect_left(segment.offsets, at) for at in match.span())
                if start < end:
                    yield Label(range(start, end), kind)
        first += len(segment.words)


def find_ornaments(typed: list[Typed]) -> Iterator[int]:
    """The words of segments such as "* * *", whose symbols would be read out if they stood among words."""
    first = 0
    for segment in typed:
        if len(segment.text.strip()) > 2 and not any(map(str.isalnum, segment.text)):
            yield from range(first, first + len(segment.words))
        first += len(segment.words)


def find_unspoken_words(labels: list[Label], readings: list[Reading], timing: Timing, greedy: GreedyPath) -> set[int]:
    """`timing` has the labels as wildcards, since their own letters would take speech from their neighbours."""
    after, before = timing.holes(ignoring=[word for label in labels for word in label.words])
    unspoken: set[int] = set()
    for words, kind in labels:
        parts = [part for word in words for part in readings[word].parts]
        spelt = [part.text for part in parts if part.labels]
        tokens = greedy.tokens_between(after[words.start], before[words.stop - 1])
        heard = greedy.words_of(tokens[:NEAREST]) + greedy.words_of(tokens[NEAREST:][-NEAREST:])
        if kind == "remark" and len(spelt) < len(parts):  # a wildcard is whatever was said
            is_spoken = bool((timing.starts[words] < timing.ends[words]).any())
        else:
            is_spoken = _is_among(spelt, heard)
        if kind == "heading" or (kind == "speaker" and not spelt):  # it may be a misheard line of verse, or a number
            length = sum(DIGIT if each.isdigit() else 1 for part in parts for each in part.text)
            is_spoken |= 0.5 <= len("".join(heard)) / max(length, 1) <= 3
        if not is_spoken:
            unspoken.update(words)
    return unspoken


def _is_among(spelt: list[str], heard: list[str]) -> bool:
    for space in " ", "":  # a model may write no gaps, or not where the text has them
        wanted, found = (space + space.join(words).casefold() + space for words in (spelt, heard))
        runs = SequenceMatcher(None, wanted, found, autojunk=False).get_matching_blocks()
        matched = sum(run.size for run in runs if run.size >= min(3, len(wanted)))
        if spelt and matched >= LEAST_HEARD * (len(wanted) if space else max(len(wanted), len(found))):
            return True
    return False
