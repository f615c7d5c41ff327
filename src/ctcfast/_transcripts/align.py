"""Aligning a text as it was typed."""

import unicodedata
from collections.abc import Iterable
from itertools import pairwise

from numpy.typing import ArrayLike

from .._alignment import read_frame_seconds
from .._arguments.batch import on_host, read_batch
from .._arguments.integers import read_threads
from .._arguments.warn import warn
from .._text.letters import Letters
from .._text.words import find_typed_words
from .._vocabulary import Vocabulary, check_vocabulary, without_lacking_gap
from .abbreviations import find_abbreviations
from .full_stops import goes_on, is_title, shortest_pause
from .greedy_path import GreedyPath
from .path import check_fit, find_path, restore_misheard
from .records import DOUBTFUL_BELOW, Transcript
from .script import Script, write_script
from .segments import find_untranscribed, in_seconds, make_segments
from .sentences import Typed, cut_text, join_sentences, read_texts
from .spaceless import find_letters, regroup
from .speaker_labels import find_labels, find_ornaments, find_unspoken_words
from .spoken import Reader, Reading, Spell
from .syllables import has_spaceless
from .timing import Timing, time_words


def align_text(
    logits: ArrayLike,
    text: str | Iterable[str],
    vocabulary: Vocabulary,
    *,
    frame_seconds: float,
    spell: Spell | None = None,
    skip_unspoken: bool | None = None,
    use_softmax: bool = True,
    num_threads: int | None = None,
) -> Transcript:
    """Find when each word and each sentence of a text is spoken.

    The text needs no preparing, and it may leave speech out. The guide :doc:`/transcripts` says what becomes of digits,
    remarks and the like.

    Parameters
    ----------
    logits : array-like
        One (T, V) item. It is aligned on the CPU, wherever it is.
    text : str or iterable of str
        A string, which is cut into segments at the ends of sentences and at blank lines, or a list of segments. Case,
        accents and punctuation are adapted to the vocabulary. A word that the vocabulary can't spell, such as "1995",
        takes the speech between its neighbours.
    vocabulary : :class:`Vocabulary`
        The tokens that the classes of the logits stand for.
    frame_seconds : float
        The time from one frame to the next, which is 0.02 for wav2vec2.
    spell : callable, optional
        A function that is called with each typed word. It returns the spoken words, or "" for a word that is silent, or
        None to leave the word alone.
    skip_unspoken : bool, optional
        By default, a segment that nobody said is marked and takes no time. But if speech of about its length stands in
        its place, it takes that and gets a low score. True marks it even then, and False gives every segment a time.
    use_softmax, num_threads
        As in :func:`ctc_loss`.

    Returns
    -------
    :class:`Transcript`
        The text's segments and words, with their times in seconds.

    Raises
    ------
    ValueError
        If `logits` is a batch, doesn't have the vocabulary's classes, or holds NaN or +inf. Unless `skip_unspoken` is
        True, it is also raised if there is more text than the frames can hold.

    Warns
    -----
    UserWarning
        If the vocabulary can't spell most of the words, as happens with a model for another language.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> vocabulary = ctcfast.Vocabulary("_|ABCDEFGHIJKLMNOPQRSTUVWXYZ", word_gap="|")
    >>> logits = 20 * np.eye(len(vocabulary))[vocabulary.encode("OKAY DIAL TWO NOW")]
    >>> transcript = ctcfast.align_text(logits, "Dial 2 now!", vocabulary, frame_seconds=0.25)
    >>> [word[:3] for word in transcript.words]
    [('Dial', 1.25, 2.25), ('2', 2.5, 3.25), ('now!', 3.5, 4.25)]
    >>> transcript.untranscribed
    [(0.0, 1.0)]
    """
    check_vocabulary(vocabulary, optional=False)
    if frame_seconds is None:
        raise ValueError("frame_seconds must be a positive number, got None")
    frame_seconds, num_threads = read_frame_seconds(frame_seconds), read_threads(num_threads)
    batch = read_batch(logits, batch_first=False)
    if not batch.layout.single:
        raise ValueError("logits must be one (T, V) item, not a batch: for a model's output, pass logits[0]")
    letters = Letters(without_lacking_gap(vocabulary, batch.classes))
    letters.check_classes(batch)
    skip_unspoken = None if skip_unspoken is None else bool(skip_unspoken)
    text = read_texts(text)

    greedy = GreedyPath(on_host(batch).arrays[0], letters, frame_seconds, use_softmax)
    reader = Reader(letters, greedy.text, spell)
    writes_spaceless = letters.has_bytes or has_spaceless("".join(letters.written))
    by_letter = spell is None and has_spaceless("".join(text)) and writes_spaceless
    sentences = cut_text(
        text,
        find_letters if by_letter else lambda text: (word.span() for word in find_typed_words(text, letters.unspaced)),
    )
    words = [word for sentence in sentences for word in sentence.words]
    typed = join_sentences(sentences, lambda word: is_title(words[word - 1]))

    def follow(changes: dict[int, Reading]) -> Timing:
        changed = [changes.get(word, reading) for word, reading in enumerate(readings)]
        script = write_script(typed, changed, reader, letters.unspaced or by_letter)
        return _time(script, greedy, skip_unspoken, num_threads)

    readings, labels = list(map(reader.read, words)), list(find_labels(typed))
    for word in find_ornaments(typed):
        readings[word] = readings[word] if readings[word].is_given else Reading([])
    timing = follow({word: readings[word].as_wildcard() for label in labels for word in label.words})
    unspoken = find_unspoken_words(labels, readings, timing, greedy) if labels else set()
    abbreviations = find_abbreviations(typed, readings, timing, greedy)
    if labels or abbreviations:
        timing = follow(
            {word: readings[word].as_wildcard() for word in abbreviations} | dict.fromkeys(unspoken, Reading([]))
        )

    typed = _sentences_as_heard(sentences, words, timing, abbreviations, frame_seconds)
    left_out = find_untranscribed(timing, greedy)
    segments = make_segments(
        typed, timing, left_out, _find_foreign_words(readings, unspoken), frame_seconds, skip_unspoken
    )
    if by_letter:
        segments = [regroup(each, own.offsets, letters.unspaced) for each, own in zip(segments, typed, strict=True)]
    return Transcript(segments, in_seconds(left_out, frame_seconds), greedy.frames * frame_seconds)


def _time(script: Script, greedy: GreedyPath, skip_unspoken: bool | None, num_threads: int | None) -> Timing:
    if not skip_unspoken:
        check_fit(script, greedy)
    path = find_path(script, greedy, skip_unspoken is not False, num_threads)
    timing = time_words(script, path, greedy)
    if skip_unspoken is None and (path.starts == path.ends).any():
        restored = restore_misheard(path, script, greedy, find_untranscribed(timing, greedy))
        return time_words(script, restored, greedy) if restored else timing
    return timing


def _sentences_as_heard(
    sentences: list[Typed], words: list[str], timing: Timing, abbreviations: set[int], frame_seconds: float
) -> list[Typed]:
    is_timed = timing.is_timed
    spans = zip(timing.starts[is_timed].tolist(), timing.ends[is_timed].tolist(), strict=True)
    pause = shortest_pause([(start - end) * frame_seconds for (_, end), (start, _) in pairwise(spans)]) / frame_seconds

    def continues(word: int) -> bool:
        is_heard = is_timed[word - 1] and is_timed[word]
        if is_title(words[word - 1]):  # a name that was misheard may have been put anywhere
            is_heard &= timing.confidences[word] >= DOUBTFUL_BELOW
        pauses = (timing.starts[word] - timing.ends[word - 1]) / pause if is_heard else None
        return goes_on(words[word - 1], words[word], pauses, word - 1 in abbreviations)

    return join_sentences(sentences, continues)


def _find_foreign_words(readings: list[Reading], unspoken: set[int]) -> set[int]:
    """Those in letters that the vocabulary lacks. It warns if they are the most."""
    parts = [(word, part) for word, reading in enumerate(readings) for part in reading.parts if word not in unspoken]
    unspelt = [(word, part.text) for word, part in parts if not part.labels]
    foreign = {word: text for word, text in unspelt if all(unicodedata.category(each)[0] in "LM" for each in text)}
    if len(foreign) > len(parts) - len(unspelt):
        warn(
            f"the vocabulary can't spell most of the words, such as {foreign[min(foreign)]!r}, so their times are "
            "guesses: use a model for the text's language"
        )
    return set(foreign)
