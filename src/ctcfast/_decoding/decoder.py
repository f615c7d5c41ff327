"""Beam search, with a language model, hotwords and constraints."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypedDict, TypeVar, cast, overload

from numpy.typing import ArrayLike

from .._arguments.arrays import Array
from .._arguments.faults import wrong_count
from .._arguments.integers import read_integer, read_threads
from .._arguments.views import Batch
from .._extras import needs_extra
from .._text.letters import Letters
from .._text.tokens import BYTE_ORDER_MARK, read_strings
from .._text.words import split_words
from .._vocabulary import Vocabulary, check_vocabulary
from . import _parts, builders
from .engine import Engine
from .greedy import read_frames
from .hypothesis import Hypothesis
from .language_model import NGramModel
from .numbers import MAX_WIDTH, Numbers, read_numbers
from .pattern import read_pattern
from .stream import Stream
from .tuning import Weights, best_weights

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    language_model: NGramModel | None
    lm_weight: float
    word_bonus: float
    beam_width: int | None
    margin: float | None
    hotwords: Iterable[str] | None
    hotword_weight: float
    lexicon: Iterable[str] | None
    pattern: str | re.Pattern[str] | None


class _CallOptions(TypedDict, total=False):
    use_softmax: bool
    num_threads: int | None
    progress: bool


class _AnyArray(Protocol):
    def __array__(self) -> Array: ...


# For the overloads that tell one item from a batch, here and in `__init__.pyi`.
_Ragged = TypeVar("_Ragged", bound=Sequence[_AnyArray])
_Logits = TypeVar("_Logits", bound=ArrayLike)
_Lengths: TypeAlias = ArrayLike | None


class Decoder:
    """A beam search for the text with the highest score, which a language model and constraints can guide.

    A decoder never changes, serves many threads at once, and can be pickled. Scores, weights and margins are in natural
    logs. The guide :doc:`/decoding` has the rules for each kind of guidance.

    Parameters
    ----------
    vocabulary : :class:`Vocabulary`
        The tokens that the classes of the logits stand for. If its letters are all of one case, then the language
        model, hotwords, lexicon and pattern match in any case.
    language_model : :class:`NGramModel`, optional
        A model of which texts are likely.
    lm_weight : float
        The factor on the language model's score. :meth:`tune` finds a good one.
    word_bonus : float
        What each word adds to the score. Like `lm_weight`, it applies only if there is a language model.
    beam_width : int, optional
        The most hypotheses to keep after each frame. The default is 32, or 100 with a lexicon or a pattern.
    margin : float, optional
        How far a hypothesis may score below the best one and still be kept. The default is 10, or 25 with a lexicon or
        a pattern. With `math.inf` and a wide enough beam, the search is exact.
    hotwords : iterable of str, optional
        Words or phrases to favour, whether or not the language model knows them.
    hotword_weight : float
        What each occurrence of a hotword adds to the score.
    lexicon : iterable of str, optional
        The only words or phrases that a text may consist of.
    pattern : str or re.Pattern, optional
        A regular expression that the whole text has to match.

    Raises
    ------
    ValueError
        If the vocabulary can't spell a hotword, enough of the language model's words, or any text that meets the
        constraints. It is also raised for a pattern that is unsupported or too large, and for a number that is out of
        range.

    Warns
    -----
    UserWarning
        If the vocabulary can't spell some of the lexicon's words, which are then left out.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_0O"))
    >>> logits = np.log([[0.1, 0.4, 0.5]])
    >>> decoder.decode(logits).text, decoder.replace(pattern="[0-9]").decode(logits).text
    ('O', '0')
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        language_model: NGramModel | None = None,
        *,
        lm_weight: float = 0.9,
        word_bonus: float = -1.0,
        beam_width: int | None = None,
        margin: float | None = None,
        hotwords: Iterable[str] | None = (),
        hotword_weight: float = 4.0,
        lexicon: Iterable[str] | None = None,
        pattern: str | re.Pattern[str] | None = None,
    ) -> None:
        check_vocabulary(vocabulary, optional=False)
        self._letters = Letters(vocabulary)
        self._alphabet = builders.build_alphabet(self._letters)
        self._numbers = read_numbers(lm_weight, word_bonus, beam_width, margin, hotword_weight)
        self._set_hotwords(hotwords)
        self._set_constraint(lexicon, pattern)
        self._set_model(language_model)
        self._assemble()

    @overload
    def decode(
        self, logits: _Ragged, input_lengths: _Lengths = None, **options: "Unpack[_CallOptions]"
    ) -> list[Hypothesis]: ...
    @overload
    def decode(
        self, logits: _Logits, input_lengths: int | None = None, **options: "Unpack[_CallOptions]"
    ) -> Hypothesis: ...
    @overload
    def decode(
        self, logits: _Logits, input_lengths: _Lengths = None, *, batch_first: bool | None = None,
        **options: "Unpack[_CallOptions]",
    ) -> list[Hypothesis]: ...  # fmt: skip
    def decode(
        self,
        logits: ArrayLike,
        input_lengths: ArrayLike | None = None,
        *,
        use_softmax: bool = True,
        batch_first: bool | None = None,
        num_threads: int | None = None,
        progress: bool = False,
    ) -> Hypothesis | list[Hypothesis]:
        """Find the best text of each item.

        Parameters
        ----------
        logits, input_lengths, batch_first
            As in :func:`greedy_decode`. The logits need the vocabulary's classes.
        use_softmax, num_threads
            As in :func:`ctc_loss`.
        progress : bool
            Whether to show a progress bar, which needs the extra `decoding`.

        Returns
        -------
        :class:`Hypothesis` or list of :class:`Hypothesis`
            The best hypothesis of one (T, V) item, or a list with that of each item of a batch.

        Raises
        ------
        ValueError
            If the number of classes isn't the vocabulary's, or if a frame that counts holds NaN or +inf. It is also
            raised if an item can't match the pattern, because it has too few frames or because scores of -inf block the
            way.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_ab"))
        >>> [best.text for best in decoder.decode([9 * np.eye(3)[[1, 0, 1]], 9 * np.eye(3)[[2]]])]
        ['aa', 'b']
        """
        batch = self._read(logits, input_lengths, batch_first)
        found = self._engine.search(batch, 1, bool(use_softmax), read_threads(num_threads), progress)
        return found[0][0] if batch.layout.single else [hypotheses[0] for hypotheses in found]

    @overload
    def n_best(
        self, logits: _Ragged, n: int, input_lengths: _Lengths = None, **options: "Unpack[_CallOptions]"
    ) -> list[list[Hypothesis]]: ...
    @overload
    def n_best(
        self, logits: _Logits, n: int, input_lengths: int | None = None, **options: "Unpack[_CallOptions]"
    ) -> list[Hypothesis]: ...
    @overload
    def n_best(
        self, logits: _Logits, n: int, input_lengths: _Lengths = None, *, batch_first: bool | None = None,
        **options: "Unpack[_CallOptions]",
    ) -> list[list[Hypothesis]]: ...  # fmt: skip
    def n_best(
        self,
        logits: ArrayLike,
        n: int,
        input_lengths: ArrayLike | None = None,
        *,
        use_softmax: bool = True,
        batch_first: bool | None = None,
        num_threads: int | None = None,
        progress: bool = False,
    ) -> list[Hypothesis] | list[list[Hypothesis]]:
        """Find several different texts for each item, with the best first.

        The first is the text of :meth:`decode`, which also describes the errors.

        Parameters
        ----------
        logits, input_lengths, use_softmax, batch_first, num_threads, progress
            As in :meth:`decode`.
        n : int
            The most texts to give for each item, which has to be at least 1. You get at most `beam_width`, and only
            those within `margin` of the first.

        Returns
        -------
        list of :class:`Hypothesis`, or list of such lists
            The hypotheses of one (T, V) item, or a list of them for each item of a batch.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> ctcfast.Decoder(ctcfast.Vocabulary("_ab")).n_best(np.log([[0.1, 0.5, 0.4]]), 2)
        [Hypothesis('a', score=-0.693), Hypothesis('b', score=-0.916)]
        """
        if read_integer(n, "n") < 1:
            raise ValueError(f"n must be at least 1, got {n}")
        batch = self._read(logits, input_lengths, batch_first)
        found = self._engine.search(batch, min(n, MAX_WIDTH), bool(use_softmax), read_threads(num_threads), progress)
        return found[0] if batch.layout.single else found

    def stream(self, *, use_softmax: bool = True) -> Stream:
        """Start decoding one item whose frames will arrive in chunks.

        Parameters
        ----------
        use_softmax : bool
            As in :func:`ctc_loss`.

        Returns
        -------
        :class:`Stream`
            A new stream. Pass each chunk to :meth:`Stream.feed`, and then call :meth:`Stream.finish`.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> stream = ctcfast.Decoder(ctcfast.Vocabulary("_ab")).stream()
        >>> for chunk in [1, 1], [1, 0, 2]:
        ...     so_far = stream.feed(9 * np.eye(3)[chunk])
        >>> stream.finish().text
        'ab'
        """
        return Stream(self._engine, bool(use_softmax))

    def replace(self, **options: "Unpack[Options]") -> "Decoder":
        """Make a decoder like this one, with some options changed.

        The two share all that the changes don't touch, so this costs less than building a decoder anew.

        Parameters
        ----------
        **options
            New values for any arguments of :class:`Decoder` except `vocabulary`. They are checked in the same way.

        Returns
        -------
        :class:`Decoder`
            The new decoder. This one stays as it is.

        Raises
        ------
        TypeError
            If there is no option of that name.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_ab"))
        >>> decoder.replace(hotwords=["b"]).decode(np.log([[0.1, 0.5, 0.4]])).text
        'b'
        """
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"replace has no option {min(unknown)!r}; it has {', '.join(Options.__annotations__)}")
        other, given = copy(self), self._options() | options
        other._numbers = read_numbers(
            given["lm_weight"], given["word_bonus"], given["beam_width"], given["margin"], given["hotword_weight"]
        )
        if "hotwords" in options:
            other._set_hotwords(given["hotwords"])
        if "lexicon" in options or "pattern" in options:
            other._set_constraint(given["lexicon"], given["pattern"])
        if given["language_model"] is not self._model:
            other._set_model(given["language_model"])
        other._assemble()
        return other

    def tune(
        self,
        logits: ArrayLike,
        texts: Iterable[str],
        input_lengths: ArrayLike | None = None,
        *,
        use_softmax: bool = True,
        batch_first: bool | None = None,
        num_threads: int | None = None,
        progress: bool = False,
    ) -> "Decoder":
        r"""Find the `lm_weight` and `word_bonus` that make the fewest word errors on these items.

        It decodes the items about 50 times, and needs the extra `decoding`.

        Parameters
        ----------
        logits, input_lengths, use_softmax, batch_first, num_threads, progress
            As in :meth:`decode`. Use items that the model wasn't trained on.
        texts : iterable of str
            The true text of each item.

        Returns
        -------
        :class:`Decoder`
            A new decoder with the best weights that were found. Print it to see them.

        Raises
        ------
        ValueError
            If this decoder has no language model, if there are no items, or if there isn't one text for each item.

        Examples
        --------
        >>> import pathlib, numpy as np, ctcfast
        >>> _ = pathlib.Path("ab.arpa").write_text("\\data\\\nngram 1=2\n\\1-grams:\n-1 a\n-0.1 b\n\\end\\")
        >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_ab"), ctcfast.NGramModel("ab.arpa"))
        >>> logits = np.log([[0.01, 0.6, 0.39]])
        >>> decoder.decode(logits).text, decoder.tune([logits], ["a"]).decode(logits).text
        ('b', 'a')
        """
        with needs_extra("decoding", "Decoder.tune"):
            from rapidfuzz.distance import Levenshtein
            from tqdm.auto import tqdm
        if self._model is None:
            raise ValueError("tune finds the weights of a language model, and this decoder has none")
        batch, threads = self._read(logits, input_lengths, batch_first), read_threads(num_threads)
        truth = [self._words(text) for text in read_strings(texts, "texts")]
        if len(truth) != batch.size:
            raise wrong_count("texts", len(truth), batch)
        if not truth:
            raise ValueError("tune needs at least one item")

        with tqdm(desc="tuning", unit="setting", disable=not progress) as bar:

            def count_errors(weights: Weights) -> int:
                engine = self.replace(lm_weight=weights.lm_weight, word_bonus=weights.word_bonus)._engine
                found = [self._words(best.text) for [best] in engine.search(batch, 1, bool(use_softmax), threads)]
                bar.update()
                return sum(Levenshtein.distance(a, b, score_hint=32) for a, b in zip(truth, found, strict=True))

            best = best_weights(Weights(self._numbers.lm_weight, self._numbers.word_bonus), count_errors)
        return self.replace(lm_weight=best.lm_weight, word_bonus=best.word_bonus)

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in asdict(self._numbers_in_use()).items()}
        for name, words in ("hotwords", self._hotwords), ("lexicon", self._lexicon):
            if words:
                shown[name] = f"<{len(words)} entries>"
        if self._pattern is not None:
            shown["pattern"] = repr(self._pattern.pattern)
        listed = ", ".join(f"{name}={value}" for name, value in shown.items())
        return f"Decoder(<{len(self._letters.vocabulary)} classes>, {self._model}, {listed})"

    def __reduce__(self) -> tuple[Callable[[Vocabulary], "Decoder"], tuple[Vocabulary]]:
        return partial(type(self), **self._options()), (self._letters.vocabulary,)

    def __copy__(self) -> "Decoder":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __deepcopy__(self, memo: object) -> "Decoder":
        return self

    def _options(self) -> Options:
        texts = Options(hotwords=self._hotwords, lexicon=self._lexicon, pattern=self._pattern)
        return Options(language_model=self._model) | texts | cast(Options, asdict(self._numbers))

    def _numbers_in_use(self) -> Numbers:
        return self._numbers.with_defaults(is_constrained=self._constraint is not None)

    def _set_model(self, model: NGramModel | None) -> None:
        if model is not None and not isinstance(model, NGramModel):
            raise TypeError(f"language_model must be a ctcfast.NGramModel, such as NGramModel(path), got {model!r}")
        self._model = model
        self._reader = None if model is None else builders.build_model_reader(model, self._letters)

    def _set_hotwords(self, hotwords: Iterable[str] | None) -> None:
        if isinstance(hotwords, Mapping):
            raise TypeError("hotwords must be a list: they all have one weight, hotword_weight")
        self._hotwords = () if hotwords is None else builders.read_phrases(hotwords, "hotwords")
        self._matcher = builders.build_hotwords(self._hotwords, self._letters)

    def _set_constraint(self, lexicon: Iterable[str] | None, pattern: str | re.Pattern[str] | None) -> None:
        self._lexicon = None if lexicon is None else builders.read_phrases(lexicon, "lexicon")
        self._pattern = None if pattern is None else read_pattern(pattern)
        self._constraint = builders.build_constraint(self._lexicon, self._pattern, self._letters, self._alphabet)

    def _assemble(self) -> None:
        model = None if self._model is None else self._model._native
        alphabet, constraint = self._alphabet, self._constraint
        settings = _parts.Settings(alphabet, model, self._reader, self._matcher, constraint, self._numbers_in_use())
        self._engine = Engine(self._letters, settings, (constraint and constraint.min_frames) or 0)

    def _read(self, logits: ArrayLike, input_lengths: ArrayLike | None, batch_first: bool | None) -> Batch:
        batch = self._engine.admit(read_frames(logits, input_lengths, batch_first))
        batch.warn_of_probabilities()
        return batch

    def _words(self, text: str) -> list[str]:
        return split_words(self._letters.fold(text.removeprefix(BYTE_ORDER_MARK)), self._letters.unspaced)
