"""From logits to a transcript of what the model is sure enough of."""

from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from .._alignment import Word
from .._decoding.decoder import Decoder
from .._loss import log_softmax
from .._transcripts.align import align_text
from .._transcripts.records import Segment, Transcript, transcript_of
from .._transcripts.syllables import has_spaceless
from .._vocabulary import Vocabulary, table_of
from ._chunks import Floats

LONGEST_WORD = 1.0  # seconds, beyond which a word of a script without spaces may hold a pause

# In music a model's doubt is spread over many classes, and in noisy speech over few. These are the mean probabilities
# of a token's best class and of its best two, below both of which a segment is a guess.
LEAST_OF_BEST, LEAST_OF_BEST_TWO = 0.62, 0.9
CONTEXT = 3.0  # seconds on either side of a segment. With them it makes half the evidence, and alone the other half.
LONGEST_STRAY = 4  # letters of a doubtful word, which among guesses is one too


def transcribe(logits: Floats, decoder: Decoder, vocabulary: Vocabulary, frame_seconds: float) -> Transcript:
    words: list[Word] = []
    unspaced: set[int] = set()
    for word in decoder.decode(logits).words(frame_seconds):
        first = len(words)
        words += _phrases(word, logits, vocabulary, frame_seconds)
        unspaced.update(range(first + 1, len(words)))
    transcript = transcript_of(words, len(logits) * frame_seconds, unspaced)

    is_silent = np.array([not piece.strip() for piece in table_of(vocabulary).pieces()])
    is_silent[vocabulary.blank] = True
    are_guesses = [_is_a_guess(segment, logits, is_silent, frame_seconds) for segment in transcript.segments]
    kept: list[Segment] = []
    guessed: list[tuple[float, float]] = []
    for is_a_guess, pairs in groupby(zip(are_guesses, transcript.segments, strict=True), itemgetter(0)):
        run = [segment for _, segment in pairs]
        is_among_guesses = len(run) < len(are_guesses)
        if is_a_guess or (is_among_guesses and all(map(_is_a_stray_word, run))):
            guessed += [(segment.words[0].start, segment.words[-1].end) for segment in run]
        else:
            kept += run
    return Transcript(kept, guessed, transcript.duration)


def _is_a_stray_word(segment: Segment) -> bool:
    return len(segment.words) == 1 and len(segment.text) <= LONGEST_STRAY and segment.score < LEAST_OF_BEST_TWO


def _is_a_guess(segment: Segment, logits: Floats, is_silent: NDArray[np.bool_], frame_seconds: float) -> bool:
    if segment.score >= LEAST_OF_BEST_TWO:
        return False
    means = []
    for around in 0, CONTEXT:
        frames = logits[
            max(int((segment.start - around) / frame_seconds), 0) : round((segment.end + around) / frame_seconds)
        ]
        spikes = frames[~is_silent[frames.argmax(1)]]
        if not len(spikes):  # the words are a language model's or a hotword's
            return False
        second, best = np.exp(np.partition(log_softmax(spikes), -2)[:, -2:]).mean(0)
        means.append((best, best + second))
    return bool((np.mean(means, 0) < (LEAST_OF_BEST, LEAST_OF_BEST_TWO)).all())


def _phrases(word: Word, logits: Floats, vocabulary: Vocabulary, frame_seconds: float) -> list[Word]:
    """A model of Thai may write a whole speech as one word. Aligning that cuts it at its pauses."""
    if word.end - word.start <= LONGEST_WORD or not has_spaceless(word.text):
        return [word]
    own = logits[round(word.start / frame_seconds) : round(word.end / frame_seconds)]
    parts = align_text(own, [word.text], vocabulary, frame_seconds=frame_seconds, skip_unspoken=True).words
    if not parts[0].end:
        return [word]
    return [part._replace(start=word.start + part.start, end=min(word.start + part.end, word.end)) for part in parts]
