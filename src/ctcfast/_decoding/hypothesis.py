"""What a search gives."""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._alignment import Word, time_words
from .._arguments.arrays import Integers
from .._text.pieces import join
from .._text.words import Located, locate_words
from .._vocabulary import Vocabulary, table_of

# Some (label, start, end, confidence) records, and the UTF-8 that they write. With pronunciations that is a line for
# each record, with the word that it ends or nothing.
Stretch: TypeAlias = tuple[NDArray[np.void], bytes]
# The three scores, the confidence, and what follows the settled stretch, which all of a search's hypotheses start with.
Result: TypeAlias = tuple[float, float, float, float, Stretch]


class Hypothesis:
    """A text that a :class:`Decoder` found, with its scores and times. The scores are natural logs.

    Attributes
    ----------
    score : float
        What the search ranks texts by: `acoustic_score`, plus `lm_weight` times `lm_score`, plus the bonuses for words
        and hotwords.
    acoustic_score : float
        The log of the summed probability of the paths that spell the text, of those that the search kept.
    lm_score : float
        The language model's score of the text, before it is weighted. It is 0 if there is no language model.
    confidence : float
        The lowest probability of any frame on the text's most probable path, blanks included. So it is low if the
        model doubts a character, and also if a constraint has changed, added or deleted one.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> best = ctcfast.Decoder(ctcfast.Vocabulary("_a")).decode(np.log([[0.6, 0.4], [0.6, 0.4]]))
    >>> best, round(best.confidence, 3)
    (Hypothesis('a', score=-0.446), 0.4)
    """

    confidence = math.nan  # in pickles from before there was one

    def __init__(self, vocabulary: Vocabulary, settled: Stretch, result: Result) -> None:
        self.score, self.acoustic_score, self.lm_score, self.confidence, rest = result
        self._vocabulary = vocabulary
        # A stream's results share what is settled, so each costs only its own few tokens until it is read.
        self._tables, self._written = (settled[0], rest[0]), (settled[1], rest[1])

    @cached_property
    def text(self) -> str:
        """The text, which is what :meth:`Vocabulary.decode` makes of :attr:`labels`.

        If the lexicon has pronunciations, it is the lexicon's words instead, with a space between them.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> ctcfast.Decoder(ctcfast.Vocabulary("_ab")).decode(9 * np.eye(3)[[1, 1, 0, 2]]).text
        'ab'
        """
        return self._text()

    @cached_property
    def labels(self) -> Integers:
        """An array of the classes on the text's most probable path, with repeats merged and blanks dropped.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> ctcfast.Decoder(ctcfast.Vocabulary("_ab")).decode(9 * np.eye(3)[[1, 1, 0, 2]]).labels
        array([1, 2])
        """
        return np.array(self.tokens["label"])

    @cached_property
    def tokens(self) -> np.recarray[tuple[int], np.dtype[np.record]]:
        """A (label, start, end, confidence) record for each label, as in :attr:`Alignment.tokens`.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> tokens = ctcfast.Decoder(ctcfast.Vocabulary("_ab")).decode(9 * np.eye(3)[[1, 1, 0, 2]]).tokens
        >>> tokens.start, tokens.end
        (array([0, 3]), array([2, 4]))
        """
        return np.concatenate(self._tables).view(np.recarray)

    def words(self, frame_seconds: float | None = None) -> list[Word]:
        """Group the tokens into words, with their times and confidences.

        Parameters
        ----------
        frame_seconds : float, optional
            As in :meth:`Alignment.words`.

        Returns
        -------
        list of :class:`Word`
            One entry for each word of the text.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_|ab", word_gap="|"))
        >>> [word[:3] for word in decoder.decode(9 * np.eye(4)[[2, 3, 1, 0, 3]]).words(frame_seconds=0.5)]
        [('ab', 0.0, 1.0), ('b', 2.0, 2.5)]
        """
        tokens, table = np.asarray(self.tokens), table_of(self._vocabulary)
        pieces = table.pieces_of(tokens["label"].tolist())
        return time_words(tokens, pieces, self._locate_words(pieces), frame_seconds)

    def __repr__(self) -> str:
        return f"Hypothesis({self.text!r}, score={self.score:.3f})"

    def _text(self) -> str:
        return join(self._written, table_of(self._vocabulary).merges_gaps)

    def _locate_words(self, pieces: list[bytes]) -> Located:
        return locate_words(pieces, table_of(self._vocabulary).style.unspaced)


class Pronounced(Hypothesis):
    """One whose tokens are the pronunciations of its words. Pickles hold this class's name."""

    def _text(self) -> str:
        return " ".join(b"".join(self._written).decode().split())

    def _locate_words(self, pieces: list[bytes]) -> Located:
        lines = b"".join(self._written).decode().split("\n")
        words, first, last = [], [], []
        start = 0
        for at, (line, piece) in enumerate(zip(lines, pieces, strict=False)):
            if start == at and not piece.strip():
                start += 1
            for word in line.split():
                words.append(word)
                first.append(start)
                last.append(at)
            if line:
                start = at + 1
        return Located(words, np.array(first, np.int64), np.array(last, np.int64))
