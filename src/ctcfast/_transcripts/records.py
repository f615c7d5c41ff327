"""A transcript with its times."""

import math
import os
import unicodedata
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from .._alignment import Word
from .full_stops import goes_on, letters_in, shortest_pause
from .sentences import ends_sentence

MARGIN = 0.4  # seconds, the most by which a segment goes beyond its words
# A sound goes on for longer after its last spike than it runs before its first, so a short pause isn't halved.
EARLIER_SHARE = 0.6
DOUBTFUL_BELOW = 0.5  # a score or a confidence that is worth a look
SEGMENT_PAUSE = 0.7  # seconds, at which `from_words` starts a new segment
LONGEST_SEGMENT = 15.0  # seconds, beyond which it takes a shorter pause


@dataclass(frozen=True)
class Segment:
    """A sentence of a :class:`Transcript`, or an entry of the list that was aligned.

    Attributes
    ----------
    text : str
        The segment as it was typed.
    start, end : float
        Where to cut it out, in seconds. They lie in the pauses around its words, up to 0.4 s beyond them.
    score : float
        How well the text and the audio agree where they agree least, from 0 to 1. A wrong or a missing word lowers it.
        Raw scores that aren't log-probabilities can take it above 1.
    spoken : bool
        This is false if nobody said the segment. It then ends where it starts.
    words : list of :class:`Word`
        Its words, with their times in seconds.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> logits, vocabulary = 20 * np.eye(3)[[0, 0, 1, 2, 0, 0, 0]], ctcfast.Vocabulary("_hi")
    >>> (segment,) = ctcfast.align_text(logits, "Hi!", vocabulary, frame_seconds=0.5).segments
    >>> segment.text, segment.start, segment.end, round(segment.score, 2)
    ('Hi!', 0.6, 2.4, 1.0)
    """

    text: str
    start: float
    end: float
    score: float
    spoken: bool
    words: list[Word] = field(repr=False)


@dataclass(frozen=True)
class Transcript:
    """A text with its times in seconds, as :func:`align_text` gives it.

    It is a frozen dataclass, so use `dataclasses.replace` to make a changed copy.

    Attributes
    ----------
    segments : list of :class:`Segment`
        The text's segments, in order.
    untranscribed : list of (float, float)
        The start and end of each stretch of speech that the text leaves out.
    duration : float
        The length of the audio.

    Examples
    --------
    >>> import dataclasses, ctcfast
    >>> transcript = ctcfast.Transcript.from_words([("Yes.", 0, 1, 0.9), ("No.", 2, 3, 0.1)])
    >>> good = dataclasses.replace(transcript, segments=[each for each in transcript.segments if each.score > 0.5])
    >>> [word.text for word in good.words]
    ['Yes.']
    """

    segments: list[Segment]
    untranscribed: list[tuple[float, float]]
    duration: float

    @cached_property
    def words(self) -> list[Word]:
        """A list with a :class:`Word` for every word of the text, in order and as it was typed.

        Examples
        --------
        >>> import ctcfast
        >>> ctcfast.Transcript.from_words([("Yes.", 0, 1, 0.9)]).words
        [Word(text='Yes.', start=0.0, end=1.0, confidence=0.9)]
        """
        return [word for segment in self.segments for word in segment.words]

    @classmethod
    def from_words(cls, words: Iterable[Word | tuple[str, float, float, float]]) -> "Transcript":
        """Make a transcript from words that already have their times, such as a decoder's.

        A segment ends with a sentence, or at a pause of 0.7 s. One that would last more than 15 s is cut at its longest
        pause. A segment's score is the lowest confidence among its words.

        Parameters
        ----------
        words : iterable of :class:`Word`
            The words in order, with their times in seconds. Plain (text, start, end, confidence) tuples work too.

        Returns
        -------
        :class:`Transcript`
            A transcript that lasts until the end of the last word.

        Raises
        ------
        ValueError
            If the words are out of order, or if one has no text, starts before 0 or ends before it starts.
        TypeError
            If an entry isn't a (text, start, end, confidence) tuple.

        Examples
        --------
        >>> import ctcfast
        >>> words = [ctcfast.Word("good", 0, 0.3, 1), ctcfast.Word("day", 0.4, 1, 1), ctcfast.Word("bye", 3, 4, 1)]
        >>> [segment.text for segment in ctcfast.Transcript.from_words(words).segments]
        ['good day', 'bye']
        """
        return transcript_of(words, duration=0.0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the transcript to a file, in the format that the file's suffix names.

        If the writing fails, a file that was already there stays as it was. The guide :doc:`/transcripts` says what
        each format holds.

        Parameters
        ----------
        path : str or path-like
            A file name that ends in .srt, .vtt, .ass, .lrc, .txt, .TextGrid, .ctm or .json, in any letter case. ASS and
            TextGrid need the extra `subtitles`.

        Raises
        ------
        ValueError
            If the suffix is none of those.
        OSError
            If the folder doesn't exist, or the file can't be written.

        Examples
        --------
        >>> import ctcfast
        >>> ctcfast.Transcript.from_words([("Good", 1, 1.3, 1), ("day.", 1.4, 2, 1)]).save("day.srt")
        >>> print(open("day.srt").read().strip())
        1
        00:00:00,900 --> 00:00:02,000
        Good day.
        """
        from .files import save  # here, since its own imports would slow that of ctcfast

        save(self, path)

    def __repr__(self) -> str:
        counts = f"{len(self.words)} words, {len(self.segments)} segments, {len(self.untranscribed)} untranscribed"
        return f"Transcript(<{counts}, {self.duration:.1f} s>)"


def cut_around(
    spans: list[tuple[float, float]], untranscribed: list[tuple[float, float]], duration: float
) -> list[tuple[float, float]]:
    """Each span with margins that stay clear of its neighbours and of untranscribed speech."""
    speech: list[tuple[float, float]] = []
    for start, end in sorted([*spans, *untranscribed]):
        if not speech or start >= speech[-1][1]:  # else it is speech that a segment lacks in its middle
            speech.append((start, end))
    cuts = dict(zip(speech, _add_margins(speech, duration), strict=True))
    return [cuts[span] for span in spans]


def _add_margins(speech: list[tuple[float, float]], duration: float) -> list[tuple[float, float]]:
    """Widens stretches of speech into the pauses between them, until they meet."""
    meetings = [0.0]
    for (_, end), (start, _) in pairwise(speech):
        pause = start - end
        meetings.append(min(end + max(min(EARLIER_SHARE * pause, MARGIN), pause - MARGIN), start))
    limits = pairwise([*meetings, duration])
    return [
        (max(start - MARGIN, low), min(end + MARGIN, high))
        for (start, end), (low, high) in zip(speech, limits, strict=False)
    ]


def transcript_of(
    given: Iterable[Word | tuple[str, float, float, float]], duration: float, unspaced: Container[int] = ()
) -> Transcript:
    """As `Transcript.from_words`, for audio that lasts at least `duration`. No space comes before `unspaced` words."""
    words = _without_overlaps([_read_word(index, word) for index, word in enumerate(given)])
    if not words:
        return Transcript([], [], duration)
    edges = list(pairwise([*_segment_starts(words), len(words)]))
    groups = [words[first:end] for first, end in edges]
    texts = [word.text if at in unspaced else _spaced(words, at) for at, word in enumerate(words)]
    duration = max(duration, words[-1].end)
    spans = _add_margins([(group[0].start, group[-1].end) for group in groups], duration)
    segments = [
        Segment("".join(texts[slice(*own)]).lstrip(), *span, min(word.confidence for word in group), True, group)
        for own, group, span in zip(edges, groups, spans, strict=True)
    ]
    return Transcript(segments, [], duration)


def _segment_starts(words: list[Word]) -> list[int]:
    texts, starts = [word.text for word in words], [0]
    pauses = [0.0, *(following.start - word.end for word, following in pairwise(words))]  # before each word
    shortest = shortest_pause(pauses[1:])

    def starts_sentence(index: int) -> bool:
        if not ends_sentence(texts, index - 1, starts[-1]):
            return False
        word = texts[index - 1]
        may_be_a_title = word.istitle() and len(letters_in(word)) <= 4
        return not (word.endswith(".") and goes_on(word, texts[index], pauses[index] / shortest, may_be_a_title))

    for index in range(1, len(words)):
        if pauses[index] >= SEGMENT_PAUSE or starts_sentence(index):
            starts.append(index)
        elif words[index].end - words[starts[-1]].start > LONGEST_SEGMENT:  # many models write no punctuation
            starts.append(max(range(index, starts[-1], -1), key=pauses.__getitem__))
    return starts


def _read_word(index: int, given: Word | tuple[str, float, float, float]) -> Word:
    try:
        text, start, end, confidence = given
        word = Word(text.strip(), float(start), float(end), float(confidence))
    except (AttributeError, TypeError, ValueError):
        raise TypeError(f"word {index} must be a (text, start, end, confidence), got {given!r}") from None
    if not isinstance(text, str) or not word.text:
        raise ValueError(f"word {index} has no text: {given!r}")
    if not 0 <= word.start <= word.end < math.inf or not math.isfinite(word.confidence):
        raise ValueError(f"word {index} must have 0 <= start <= end, and finite numbers, got {given!r}")
    return word


def _without_overlaps(words: list[Word]) -> list[Word]:
    """Words that share a token come with the same frames. Each gets a part of those."""
    for index, (word, following) in enumerate(pairwise(words), 1):
        if following.start < word.start:
            raise ValueError(f"the words must be in order, but word {index}, {following!r}, starts before {word!r}")
    parted: list[Word] = []
    first = 0
    while first < len(words):
        start, end, last = words[first].start, words[first].end, first + 1
        while last < len(words) and words[last].start == start < end:
            end, last = max(end, words[last].end), last + 1
        end = min(end, words[last].start) if last < len(words) else end
        edges = [start + (end - start) * n / (last - first) for n in range(last - first)]
        for word, span in zip(words[first:last], pairwise([*edges, end]), strict=True):
            parted.append(Word(word.text, *span, word.confidence))
        first = last
    return parted


def _spaced(words: list[Word], at: int) -> str:
    """A word's text after a space, except between the wide characters of Chinese and Japanese."""

    def is_wide(character: str) -> bool:
        is_hangul = "\uac00" <= character <= "\ud7a3"
        return unicodedata.east_asian_width(character) in "WF" and not is_hangul

    text = words[at].text
    return text if is_wide(words[at - 1].text[-1]) and is_wide(text[0]) else f" {text}"
