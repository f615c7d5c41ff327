"""Speaker labels such as "JOHN:", and remarks in brackets, which a text may hold although nobody says them."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from .._text.words import find_typed_words
from .script import Script
from .sentences import Typed
from .timing import Timing

UNSPOKEN_BELOW = 0.4  # the mean confidence of the words of a speaker label or a remark

_REMARK = r"[\[(\uff08\u3010][^\[\]()\uff09\u3011]{1,40}[\])\uff09\u3011]"
# Up to three words and a colon, at the start of a line or after a remark. Only the first may be in lower case.
_SPEAKER = r"(?:^|(?<=[\])] ))[^\s\[(]{1,30}?(?: [^\sa-z\[(]\S{0,30}?){0,2}(?::(?!\S)|\uff1a)"
_SPEAKER_OR_REMARK = re.compile(f"{_REMARK}|{_SPEAKER}", re.MULTILINE)


def find_unspoken_words(typed: list[Typed], script: Script, timing: Timing, unspaced: bool) -> set[int]:
    """The words of those that nobody said. Wildcards are no evidence, since they take any speech."""
    unspoken: set[int] = set()
    for segment, first_word in zip(typed, script.first_words, strict=False):
        for first, end in _speakers_and_remarks(segment.text, unspaced):
            words = range(first_word + first, first_word + end)
            spelt = [word for word in words if any(part.labels for part in script.readings[word].parts)]
            if spelt and timing.confidences[spelt].mean() < UNSPOKEN_BELOW:
                unspoken.update(words)
    return unspoken


def _speakers_and_remarks(text: str, unspaced: bool) -> Iterator[tuple[int, int]]:
    """As ranges of the words that start in them."""
    matches = list(_SPEAKER_OR_REMARK.finditer(text))
    starts = [word.start() for word in find_typed_words(text, unspaced)] if matches else []
    for match in matches:
        yield bisect_left(starts, match.start()), bisect_left(starts, match.end())
