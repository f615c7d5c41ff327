"""Aligning a text as it was typed."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from .._alignment import read_frame_seconds
from .._arguments.batch import on_host, read_batch
from .._arguments.integers import read_threads
from .._arguments.warn import warn
from .._text.letters import Letters
from .._vocabulary import Vocabulary, check_vocabulary, without_lacking_gap
from .greedy_path import GreedyPath
from .path import find_path
from .records import Transcript
from .script import Script, write_script
from .segments import find_untranscribed, make_segments
from .sentences import read_segments
from .speaker_labels import find_unspoken_words
from .spoken import Reader, Reading, Spell
from .timing import Timing, time_words


def align_text(
    logits: ArrayLike,
    text: str | Iterable[str],
    vocabulary: Vocabulary,
    *,
    frame_seconds: float,
    spell: Spell | None = None,
    skip_unspoken: bool = False,
    use_softmax: bool = True,
    num_threads: int | None = None,
) -> Transcript:
    """Find when each word and each sentence of a text is spoken.

    The text needs no preparing, and it may leave speech out. The guide :doc:`/alignment` says what becomes of digits,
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
    skip_unspoken : bool
        Whether to look for segments that nobody said, and mark them. In heavy noise, it mistakes some real segments for
        those.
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
        on, it is also raised if there is more text than the frames can hold.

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
    batch = on_host(batch)

    typed = read_segments(text, letters.unspaced)
    greedy = GreedyPath(batch.arrays[0], letters, frame_seconds, use_softmax)
    reader = Reader(letters, greedy.text, spell)
    readings = [reader.read(word) for segment in typed for word in segment.words]

    def follow(readings: list[Reading]) -> tuple[Script, Timing]:
        script = write_script(typed, readings, letters, reader)
        path = find_path(batch, script, greedy, skip_unspoken, num_threads)
        return script, time_words(script, path, greedy)

    script, timing = follow(readings)
    if unspoken := find_unspoken_words(typed, script, timing, letters.unspaced):
        script, timing = follow([Reading([]) if word in unspoken else each for word, each in enumerate(readings)])
    _warn_of_another_script(script)

    left_out = find_untranscribed(timing, greedy)
    segments = make_segments(typed, script, timing, left_out, frame_seconds, skip_unspoken)
    untranscribed = [(start * frame_seconds, end * frame_seconds) for start, end in left_out]
    return Transcript(segments, untranscribed, greedy.frames * frame_seconds)


def _warn_of_another_script(script: Script) -> None:
    foreign = [wildcard.text for wildcard in script.wildcards if wildcard.text.isalpha()]
    if len(foreign) > len(script.places):
        warn(
            f"the vocabulary can't spell most of the words, such as {foreign[0]!r}, so their times are guesses: "
            "use a model for the text's language"
        )
