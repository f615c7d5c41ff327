"""Decoding an item as its frames arrive."""

import threading
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .. import _cpu
from .._arguments.batch import read_batch
from .._arguments.problem import count_frames
from .._arguments.views import Batch
from . import _search
from .engine import Engine
from .hypothesis import Hypothesis, Stretch


class Stream:
    """The search through one item whose frames arrive in chunks, as :meth:`Decoder.stream` starts it.

    However the frames are cut, the final result is that of :meth:`Decoder.decode`. A stream can't be pickled or copied.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> stream = ctcfast.Decoder(ctcfast.Vocabulary("_ab")).stream()
    >>> [stream.feed(9 * np.eye(3)[chunk]).text for chunk in ([1, 1], [1, 0, 2])]
    ['a', 'ab']
    """

    def __init__(self, engine: Engine, use_softmax: bool) -> None:
        self._use_softmax = use_softmax
        self._start(engine)
        self._frames = 0
        self._store = np.empty(0, _cpu.TOKEN)  # the settled tokens, with room for more
        self._settled: Stretch = self._store, b""
        self._result: Hypothesis | None = None
        self._lock = threading.Lock()

    def feed(self, logits: ArrayLike) -> Hypothesis:
        """Take the next frames, and give the best text so far.

        Parameters
        ----------
        logits : array-like
            The next chunk, of shape (frames, V). It may have any number of frames.

        Returns
        -------
        :class:`Hypothesis`
            The best hypothesis for all the frames so far. Later frames may change it, and it may not match the lexicon
            or the pattern yet.

        Raises
        ------
        ValueError
            If the stream is finished, or if the chunk has the wrong shape or holds NaN or +inf. A chunk that is refused
            for those reasons leaves the stream as it was.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> ctcfast.Decoder(ctcfast.Vocabulary("_ab")).stream().feed(9 * np.eye(3)[[1, 0]]).text
        'a'
        """
        if getattr(logits, "ndim", 2) == 1 and getattr(logits, "dtype", None) != np.dtype(object):
            raise ValueError("a stream takes (t, V) chunks: pass one frame as frame[None]")
        batch = read_batch(logits, False)
        if not batch.layout.single:
            raise ValueError("a stream takes (t, V) chunks of one item, not a batch: start a stream for each item")
        with self._lock:
            if self._result is not None:
                raise ValueError("the stream is finished: start another with Decoder.stream")
            if not self._frames and (engine := self._engine.for_classes(batch.classes)) is not self._engine:
                self._start(engine)
            batch = self._engine.admit(count_frames(batch, None))
            is_sound = batch.arrays[0].max(axis=1) < np.inf
            if not is_sound.all():
                frame = self._frames + is_sound.argmin()
                raise ValueError(f"frame {frame} of the stream holds NaN or +inf")
            if not self._frames:
                batch.warn_of_probabilities()
            return self._advance(batch, unfinished=True)

    def finish(self) -> Hypothesis:
        """End the item, and give its result. Calling this again gives the same result.

        Returns
        -------
        :class:`Hypothesis`
            The best hypothesis for the whole item.

        Raises
        ------
        ValueError
            If the stream has had too few frames to match the pattern, or if scores of -inf block every match.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> stream = ctcfast.Decoder(ctcfast.Vocabulary("_ab"), pattern="ab").stream()
        >>> stream.feed(9 * np.eye(3)[[1, 0]]).text, stream.finish().text
        ('a', 'ab')
        """
        with self._lock:
            if self._result is None:
                self._engine.check_length(self._frames, "the stream")
                no_frames = read_batch(np.empty((0, len(self._engine.letters.vocabulary))), False)
                self._result = self._advance(no_frames, unfinished=False)
            return self._result

    def __reduce__(self) -> NoReturn:
        raise TypeError("a stream can't be pickled or copied: pickle its decoder or its results")

    def _start(self, engine: Engine) -> None:
        self._engine = engine
        self._beam: _search.Beam | None = _search.Beam(engine.settings, engine.wanted(1))

    def _advance(self, batch: Batch, unfinished: bool) -> Hypothesis:
        if self._beam is None:
            raise RuntimeError("the stream was interrupted in the middle of a chunk, and can't go on")
        search = _search.Search(self._engine.settings, batch, self._use_softmax)
        search.resume(self._beam, unfinished)
        beam, self._beam = self._beam, None
        [(newly_settled, results)] = search.run()
        self._settle(newly_settled)
        self._frames += len(batch.arrays[0])
        self._beam = beam
        return self._engine.hypotheses(self._settled, results, "the stream")[0]

    def _settle(self, stretch: Stretch) -> None:
        (old, old_written), (new, new_written) = self._settled, stretch
        size = len(old) + len(new)
        if size > len(self._store):
            self._store = np.concatenate([old, np.empty(size, _cpu.TOKEN)])
        self._store[len(old) : size] = new
        self._settled = self._store[:size], old_written + new_written
