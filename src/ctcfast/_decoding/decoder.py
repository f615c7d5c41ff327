"""Beam search, with a language model, hotwords and constraints."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias, TypedDict, TypeVar, cast, overload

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
from . import _parts, builders, pretrained
from .characters import Characters
from .engine import Engine
from .greedy import read_frames
from .hypothesis import Hypothesis, Pronounced
from .language_model import NGramModel
from .lexicon import GivenLexicon, letters_of, read_lexicon
from .model_readers import build_reader
from .numbers import MAX_WIDTH, InUse, default_weights, read_numbers
from .pattern import read_pattern
from .phrases import GivenHotwords, build_hotwords, read_hotwords
from .stream import Stream
from .tuning import Weights, best_weights

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Options(TypedDict, total=False):
    language_model: NGramModel | None
    lm_weight: float | None
    word_bonus: float | None
    beam_width: int | None
    margin: float | None
    hotwords: GivenHotwords | None
    hotword_weight: float
    lexicon: GivenLexicon | None
    pattern: str | re.Pattern[str] | None


class _CallOptions(TypedDict, total=False):
    use_softmax: bool
    num_threads: int | None
    progress: bool


class Beam(NamedTuple):
    """A result in pyctcdecode's form."""

    text: str
    last_lm_state: None
    text_frames: list[tuple[str, tuple[int, int]]]
    logit_score: float
    lm_score: float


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
        The tokens that the classes of the logits stand for. Its case and punctuation needn't be those of the language
        model, hotwords or lexicon.
    language_model : :class:`NGramModel`, optional
        A model of which texts are likely.
    lm_weight : float, optional
        The factor on the language model's score. :meth:`tune` finds a good one. The default is 0.9, or 0.5 for a
        vocabulary of subwords, of Han characters, or of letters in both cases.
    word_bonus : float, optional
        What each word adds to the score. Like `lm_weight`, it applies only if there is a language model. The default
        is -1, or 0 for those vocabularies.
    beam_width : int, optional
        The most hypotheses to keep after each frame. The default is 32, or 100 with a lexicon or a pattern.
    margin : float, optional
        How far a hypothesis may score below the best one and still be kept. The default is 10, or 25 with a lexicon or
        a pattern. With `math.inf` and a wide enough beam, the search is exact.
    hotwords : iterable of str, or mapping, optional
        Words or phrases to favour, whether or not the language model knows them. A mapping gives each its own weight.
    hotword_weight : float
        What each occurrence of a hotword adds to the score, unless it has a weight of its own.
    lexicon : iterable of str, or mapping, optional
        The only words or phrases that a text may consist of. A mapping gives each word's pronunciations, as lists of
        tokens: `{"red": [["R", "EH", "D"]]}`.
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
        lm_weight: float | None = None,
        word_bonus: float | None = None,
        beam_width: int | None = None,
        margin: float | None = None,
        hotwords: GivenHotwords | None = (),
        hotword_weight: float = 4.0,
        lexicon: GivenLexicon | None = None,
        pattern: str | re.Pattern[str] | None = None,
    ) -> None:
        check_vocabulary(vocabulary, optional=False)
        self._letters = Letters(vocabulary)
        self._default_weights = default_weights(self._letters)
        self._numbers = read_numbers(lm_weight, word_bonus, beam_width, margin, hotword_weight)
        self._set_lexicon(lexicon)
        self._set_constraint(pattern)
        self._set_hotwords(hotwords)
        self._set_model(language_model)
        self._assemble()

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str], **options: "Unpack[Options]") -> "Decoder":
        """Make the decoder of a Hugging Face CTC model, with its language model if it has one.

        It needs the extra `transformers`, and for a language model in KenLM's binary format also `kenlm`. It doesn't
        fetch the model's weights.

        Parameters
        ----------
        name_or_folder : str or path-like
            A model on the Hugging Face Hub, or a folder that a model's processor was saved in.
        **options
            Any arguments of :class:`Decoder` except `vocabulary`. They replace what the model has. If
            `language_model` is among them, even as None, the model's own isn't fetched and its weights aren't used.

        Returns
        -------
        :class:`Decoder`
            A decoder for the model's logits.

        Raises
        ------
        ValueError
            If the model isn't a CTC model, or if its tokenizer or its language model can't be used.
        OSError
            If there is no such folder, and no such model can be fetched.

        Examples
        --------
        >>> import json, pathlib, numpy as np, transformers, ctcfast
        >>> _ = pathlib.Path("vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "a": 2}))
        >>> _ = transformers.Wav2Vec2CTCTokenizer("vocab.json").save_pretrained("model")
        >>> ctcfast.Decoder.from_pretrained("model").decode(9 * np.eye(3)[[2, 1, 2]]).text
        'a a'
        """
        _check_names(options, "from_pretrained")
        vocabulary = pretrained.load_vocabulary(name_or_folder)
        own = {} if "language_model" in options else pretrained.load_language_model(name_or_folder)
        return cls(vocabulary, **(cast(Options, own) | options))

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
        engine, batch = self._read(logits, input_lengths, batch_first)
        found = engine.search(batch, 1, bool(use_softmax), read_threads(num_threads), progress)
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
        engine, batch = self._read(logits, input_lengths, batch_first)
        found = engine.search(batch, min(n, MAX_WIDTH), bool(use_softmax), read_threads(num_threads), progress)
        return found[0] if batch.layout.single else found

    def decode_beams(self, logits: ArrayLike, **options: "Unpack[Options]") -> list[Beam]:
        """Give the best texts of one item in pyctcdecode's form, which is what transformers' pipeline asks for.

        Parameters
        ----------
        logits : array-like
            One item, of shape (T, V).
        **options
            Options for this call alone, as for :meth:`replace`. The pipeline passes its `decoder_kwargs` here.

        Returns
        -------
        list of tuple
            For each text, best first: the text, None, a `(word, (start, end))` for each word in frames, the
            `acoustic_score` and the `score`.

        Examples
        --------
        >>> import numpy as np, ctcfast
        >>> decoder = ctcfast.Decoder(ctcfast.Vocabulary("_|ab", word_gap="|"))
        >>> decoder.decode_beams(9 * np.eye(4)[[2, 3, 1, 3]])[0][:3]
        ('ab b', None, [('ab', (0, 2)), ('b', (3, 4))])
        """
        _check_names(options, "decode_beams")
        decoder = self.replace(**options) if options else self
        engine, batch = decoder._read(logits, None, False)
        if not batch.layout.single:
            raise ValueError("decode_beams takes one (T, V) item, not a batch: n_best takes either")
        beams = []
        for best in engine.search(batch, MAX_WIDTH, True, None)[0]:
            frames = [(word.text, (int(word.start), int(word.end))) for word in best.words()]
            beams.append(Beam(best.text, None, frames, best.acoustic_score, best.score))
        return beams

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
        _check_names(options, "replace")
        other, given = copy(self), self._options() | options
        other._numbers = read_numbers(
            given["lm_weight"], given["word_bonus"], given["beam_width"], given["margin"], given["hotword_weight"]
        )
        if "lexicon" in options:
            other._set_lexicon(given["lexicon"])
        if "lexicon" in options or "pattern" in options:
            other._set_constraint(given["pattern"])
        has_other_letters = other._text is not self._text
        if has_other_letters or "hotwords" in options or "hotword_weight" in options:
            other._set_hotwords(given["hotwords"])
        if has_other_letters or given["language_model"] is not self._model:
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
        (_, batch), threads = self._read(logits, input_lengths, batch_first), read_threads(num_threads)
        truth = [self._words(text) for text in read_strings(texts, "texts")]
        if len(truth) != batch.size:
            raise wrong_count("texts", len(truth), batch)
        if not truth:
            raise ValueError("tune needs at least one item")

        with tqdm(desc="tuning", unit="setting", disable=not progress) as bar:

            def count_errors(weights: Weights) -> int:
                other = self.replace(lm_weight=weights.lm_weight, word_bonus=weights.word_bonus)
                engine = other._engine.for_classes(batch.classes)
                found = [self._words(best.text) for [best] in engine.search(batch, 1, bool(use_softmax), threads)]
                bar.update()
                return sum(Levenshtein.distance(a, b, score_hint=32) for a, b in zip(truth, found, strict=True))

            start = self._numbers_in_use()
            best = best_weights(Weights(start.lm_weight, start.word_bonus), count_errors)
        return self.replace(lm_weight=best.lm_weight, word_bonus=best.word_bonus)

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self._numbers_in_use()._asdict().items()}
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

    def _numbers_in_use(self) -> InUse:
        return self._numbers.with_defaults(self._default_weights, is_constrained=self._constraint is not None)

    def _set_model(self, model: NGramModel | None) -> None:
        if model is not None and not isinstance(model, NGramModel):
            raise TypeError(f"language_model must be a ctcfast.NGramModel, such as NGramModel(path), got {model!r}")
        self._model = model
        self._reader = None if model is None else build_reader(model, self._letters, self._text, self._lexicon)

    def _set_hotwords(self, hotwords: GivenHotwords | None) -> None:
        self._hotwords = read_hotwords(hotwords)
        words = self._lexicon if isinstance(self._lexicon, dict) else None
        self._matcher = build_hotwords(
            self._hotwords, self._numbers.hotword_weight, self._text, self._characters, words
        )

    def _set_lexicon(self, lexicon: GivenLexicon | None) -> None:
        self._lexicon = None if lexicon is None else read_lexicon(lexicon)
        # The letters of the texts, which the language model, the hotwords and the pattern are about.
        self._text = letters_of(self._lexicon) if isinstance(self._lexicon, dict) else self._letters
        self._characters = Characters(self._text)
        self._alphabet = builders.build_alphabet(self._letters, self._text, self._characters, self._lexicon)

    def _set_constraint(self, pattern: str | re.Pattern[str] | None) -> None:
        self._pattern = None if pattern is None else read_pattern(pattern)
        self._constraint = builders.build_constraint(
            self._lexicon, self._pattern, self._letters, self._text, self._alphabet
        )

    def _assemble(self) -> None:
        model = None if self._model is None else self._model._native
        alphabet, constraint = self._alphabet, self._constraint
        settings = _parts.Settings(alphabet, model, self._reader, self._matcher, constraint, self._numbers_in_use())
        kind = Hypothesis if self._text is self._letters else Pronounced
        min_frames = (constraint and constraint.min_frames) or 0
        self._engine = Engine(self._letters, settings, min_frames, kind, partial(_build_engine, self._options()))

    def _read(self, logits: ArrayLike, input_lengths: _Lengths, batch_first: bool | None) -> tuple[Engine, Batch]:
        batch = read_frames(logits, input_lengths, batch_first)
        engine = self._engine.for_classes(batch.classes)
        batch = engine.admit(batch)
        batch.warn_of_probabilities()
        return engine, batch

    def _words(self, text: str) -> list[str]:
        return split_words(self._text.fold(text.removeprefix(BYTE_ORDER_MARK)), self._text.unspaced)


def _build_engine(options: Options, vocabulary: Vocabulary) -> Engine:
    return Decoder(vocabulary, **options)._engine


def _check_names(options: Options, function: str) -> None:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{function} has no option {min(unknown)!r}; it has {', '.join(Options.__annotations__)}")
