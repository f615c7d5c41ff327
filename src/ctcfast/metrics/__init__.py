"""Metrics and scorers for scikit-learn: truth first, batch first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._alignment import on_host
from .._arguments.arrays import Array, Floats, activated, to_host
from .._arguments.batch import Batch
from .._arguments.integers import read_integer, split
from .._arguments.labels import Labels, explain_failure
from .._arguments.problem import Problem
from .._arguments.reduction import Aggregate, check_choice, read_reduction
from .._decoding.decoder import Decoder
from .._decoding.greedy import decode_batch
from .._dispatch import backend_for
from .._extras import needs_extra
from .._text.vocabulary import Vocabulary, check_vocabulary
from .._text.words import split_words
from . import _samples
from ._samples import Samples

with needs_extra("sklearn", __name__):
    import sklearn
    from rapidfuzz.distance import Levenshtein
    from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

__all__ = ["ctc_log_loss", "ctc_scorer", "label_error_rate", "word_error_rate"]

_Metric = Literal["log_loss", "label_error_rate", "word_error_rate"]
_Method = Literal["decision_function", "predict_log_proba", "predict_proba"]
_Request = bool | str | None


def ctc_log_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    input_lengths: ArrayLike | None = None,
    blank: int | None = None,
    vocabulary: Vocabulary | None = None,
    use_softmax: bool = True,
    reduction: Aggregate = "mean",
    sample_weight: ArrayLike | None = None,
) -> float:
    """The CTC loss of a data set; by default, the mean of each item's loss per label.

    Parameters
    ----------
    y_true
        A label sequence for each item, a matrix padded with negative values, or strings.
    y_pred
        Logits or log-probabilities: (B, T, V), or a (T_i, V) array for each item.
    input_lengths, use_softmax
        As for `ctcfast.ctc_loss`.
    blank
        By default the vocabulary's, or else 0.
    vocabulary
        Encodes strings.
    reduction
        Any of `ctcfast.ctc_loss` but "none".
    sample_weight
        How many times each item counts.

    Raises
    ------
    ValueError
        If an item that counts has an infinite or NaN loss, which would make all models look alike.

    Examples
    --------
    >>> import numpy as np
    >>> from ctcfast.metrics import ctc_log_loss
    >>> round(ctc_log_loss([[1], [1]], [np.zeros((1, 2)), np.zeros((2, 2))]), 2)
    0.49
    """
    truth = _samples.read_samples(y_true, "y_true")
    batch = _samples.read_predictions(y_pred, input_lengths, len(truth))
    _check_aggregate(reduction)
    weights = _samples.read_sample_weight(sample_weight, batch.size)
    labels = _samples.read_truth(truth, weights, batch, blank, vocabulary)
    return _log_loss(truth, batch, labels, weights, reduction, bool(use_softmax))


def label_error_rate(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The sum of the edit distances over the sum of the lengths of `y_true`, whose items are sequences or strings.

    Over strings it is the character error rate, in NFC and without a byte order mark or whitespace at the ends.

    Examples
    --------
    >>> from ctcfast.metrics import label_error_rate
    >>> label_error_rate(["hello", "world"], ["helo", "world"])
    0.1
    """
    return _error_rate(y_true, y_pred, sample_weight, str.strip)


def word_error_rate(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """As `label_error_rate`, with strings split into words at whitespace. A sequence is one of words already.

    Examples
    --------
    >>> from ctcfast.metrics import word_error_rate
    >>> word_error_rate(["the cat sat down"], ["the cap sat down"])
    0.25
    """
    return _error_rate(y_true, y_pred, sample_weight, str.split)


def ctc_scorer(
    metric: _Metric = "log_loss",
    *,
    blank: int | None = None,
    vocabulary: Vocabulary | None = None,
    decoder: Decoder | None = None,
    reduction: Aggregate = "mean",
    response_method: Literal["auto", _Method] = "auto",
) -> "_Scorer":
    """A `scorer(estimator, X, y, *, sample_weight=None, input_lengths=None)` that gives a metric, negated.

    Pass `error_score="raise"` to a search that uses it. Otherwise an item that no candidate can align turns every
    score into NaN, and the search picks the first candidate.

    Parameters
    ----------
    metric
        "log_loss", "label_error_rate" or "word_error_rate".
    blank, vocabulary, reduction
        As for `ctc_log_loss`.
    decoder
        The `ctcfast.Decoder` for the error rates, which are greedy without one. It brings its vocabulary.
    response_method
        The estimator's method that gives per-frame scores. "auto" takes the first that it has of
        "decision_function", "predict_log_proba" and "predict_proba".

    Examples
    --------
    >>> import numpy as np
    >>> from ctcfast.metrics import ctc_scorer
    >>> class Model:
    ...     def decision_function(self, X):
    ...         return [np.eye(3)[path] for path in X]
    >>> ctc_scorer("label_error_rate")(Model(), [[1, 1, 0, 2]], [[1, 1]])
    -0.5
    """
    check_choice(metric, "metric", get_args(_Metric))
    check_choice(response_method, "response_method", ("auto", *get_args(_Method)))
    check_vocabulary(vocabulary)
    if decoder is not None:
        vocabulary = _vocabulary_of(decoder, vocabulary)
    if metric == "word_error_rate" and vocabulary is None:
        raise ValueError("word_error_rate needs a vocabulary to tell where words end")
    if blank is not None:
        read_integer(blank, "blank")
    _check_aggregate(reduction)
    return _Scorer(metric, blank, vocabulary, reduction, response_method, decoder)


def _vocabulary_of(decoder: Decoder, given: Vocabulary | None) -> Vocabulary:
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a ctcfast.Decoder, got a {type(decoder).__name__}")
    own = decoder._letters.vocabulary
    if given is not None and (given.blank, given._pieces()) != (own.blank, own._pieces()):
        raise ValueError("vocabulary is not the decoder's: leave it out")
    return own if given is None else given


class _Scorer:
    """Not one of `make_scorer`'s, which take an estimator's output for class probabilities and reshape it.

    Pickles hold this class's name and those of its attributes.
    """

    _decoder: Decoder | None = None  # which older pickles lack

    def __init__(
        self, metric: str, blank: int | None, vocabulary: Vocabulary | None, reduction: str, method: str,
        decoder: Decoder | None,
    ) -> None:  # fmt: skip
        self._metric, self._blank, self._vocabulary = metric, blank, vocabulary
        self._reduction, self._method, self._decoder = reduction, method, decoder
        self._requests: dict[str, _Request] = {"sample_weight": None, "input_lengths": None}

    def __call__(
        self, estimator: object, X: object, y: ArrayLike, *,
        sample_weight: ArrayLike | None = None, input_lengths: ArrayLike | None = None,
    ) -> float:  # fmt: skip
        candidates = get_args(_Method) if self._method == "auto" else (self._method,)
        method = next((name for name in candidates if hasattr(estimator, name)), None)
        if method is None:
            raise AttributeError(f"{type(estimator).__name__} has no {' or '.join(candidates)} to give scores by frame")
        truth = _samples.read_samples(y, "y")
        batch = _samples.read_predictions(getattr(estimator, method)(X), input_lengths, len(truth))
        weights = _samples.read_sample_weight(sample_weight, batch.size)
        labels = _samples.read_truth(truth, weights, batch, self._blank, self._vocabulary)
        is_greedy = self._metric != "log_loss" and self._decoder is None
        if method == "predict_proba" and not is_greedy:
            batch = _logarithm(batch)
        if self._metric != "log_loss":
            return -self._score_decoding(truth, batch, labels, weights)
        return -_log_loss(truth, batch, labels, weights, self._reduction, softmax=True)

    def set_score_request(
        self, *, sample_weight: _Request = UNCHANGED, input_lengths: _Request = UNCHANGED
    ) -> "_Scorer":
        """Ask for metadata to be routed here: True, False, None, or the name under which it is passed.

        Examples
        --------
        >>> import sklearn
        >>> from ctcfast.metrics import ctc_scorer
        >>> with sklearn.config_context(enable_metadata_routing=True):
        ...     scorer = ctc_scorer().set_score_request(input_lengths=True)
        >>> scorer.get_metadata_routing().score.requests["input_lengths"]
        True
        """
        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError("set_score_request needs sklearn.set_config(enable_metadata_routing=True)")
        changes = {"sample_weight": sample_weight, "input_lengths": input_lengths}
        for name, alias in changes.items():
            if alias != UNCHANGED:
                self.get_metadata_routing().score.add_request(param=name, alias=alias)  # checks the alias
                self._requests[name] = alias
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, scikit-learn calls this on each member of a `scoring` dict."""
        return True

    def __repr__(self) -> str:
        return f"ctc_scorer({self._metric!r})"

    def _score_decoding(self, truth: Samples, batch: Batch, labels: Labels, weights: Floats) -> float:
        vocabulary = self._vocabulary
        batch = replace(batch, frames=batch.frames * (weights > 0))  # an item that doesn't count may hold NaN
        references = split(labels.values, labels.lengths)
        if self._decoder is None:
            hypotheses = decode_batch(batch, labels.blank)
        else:
            hypotheses = [best.labels for best in self._decoder.decode(_searchable(batch, weights, self._decoder))]
        rate = word_error_rate if self._metric == "word_error_rate" else label_error_rate
        if vocabulary is None or not (_samples.is_text(truth) or rate is word_error_rate):
            return rate(references, hypotheses, sample_weight=weights)
        # An output layer can be wider than the vocabulary. A class without a token is one wrong character.
        heard = [vocabulary._text_of(sequence.tolist(), unknown="\ufffd") for sequence in hypotheses]
        said = [vocabulary.decode(sequence) for sequence in references]
        units = partial(split_words, unspaced=vocabulary._unspaced) if rate is word_error_rate else str.strip
        return _error_rate(said, heard, weights, units)


def _searchable(batch: Batch, weights: Floats, decoder: Decoder) -> list[Array]:
    """Each item's frames. One that doesn't count becomes as much padding as the decoder's pattern takes to match."""
    batch = on_host(batch)
    items = batch.arrays if batch.layout.ragged else batch.arrays[0]
    padding = np.zeros((decoder._engine.min_frames, batch.classes), items[0].dtype)
    return [
        item[:frames] if weight else padding for item, frames, weight in zip(items, batch.frames, weights, strict=True)
    ]


def _logarithm(batch: Batch) -> Batch:
    with activated(batch.device), np.errstate(divide="ignore", invalid="ignore"):  # 0 is a mask; padding may be junk
        if batch.layout.ragged:
            # Its items share one array: the pages of thousands of small ones take longer to get than to fill.
            joined = np.concatenate(batch.arrays, dtype=batch.loss_dtype)
            arrays = split(np.log(joined, out=joined), np.array([array.shape[0] for array in batch.arrays]))
        else:
            arrays = [np.log(batch.arrays[0], dtype=batch.loss_dtype)]
    return replace(batch, arrays=arrays, dtype=batch.loss_dtype.__name__)


def _check_aggregate(reduction: str) -> None:
    if not read_reduction(reduction).summed:
        raise ValueError("reduction can't be 'none': a metric is one number. ctcfast.ctc_loss gives each item's loss")


def _log_loss(truth: Samples, batch: Batch, labels: Labels, weights: Floats, reduction: str, softmax: bool) -> float:
    batch.warn_of_probabilities()
    problem = Problem(batch, labels, read_reduction("none"), softmax)
    losses = np.array(to_host(backend_for(batch.device).loss(problem)), np.float64)
    losses[weights == 0] = 0
    if not np.isfinite(losses).all():
        item = int(np.isfinite(losses).argmin())
        text = _samples.quote(truth[item]) if _samples.is_text(truth) else ""
        raise ValueError(explain_failure(item, losses[item], batch, labels) + text)
    pooling = read_reduction(reduction, weights=weights)
    return float(pooling.apply(losses, pooling.factors(batch.frames, labels.lengths, counts=weights)))


def _error_rate(y_true: object, y_pred: object, sample_weight: object, units: Callable[[str], Sequence[str]]) -> float:
    truth, predicted = _samples.read_samples(y_true, "y_true"), _samples.read_samples(y_pred, "y_pred")
    if len(truth) != len(predicted):
        raise ValueError(f"y_true has {len(truth)} items, but y_pred has {len(predicted)}")
    references = _samples.read_sequences(truth, "y_true", units)
    hypotheses = _samples.read_sequences(predicted, "y_pred", units)
    holds_strings = {isinstance(row[0], str) for row in (*references, *hypotheses) if len(row)}
    if _samples.is_text(truth) != _samples.is_text(predicted) or len(holds_strings) > 1:
        raise TypeError(
            "y_true and y_pred must hold the same one of strings, sequences of strings and sequences of labels: "
            "decode or encode one of them first"
        )
    weights = _samples.read_sample_weight(sample_weight, len(truth))
    # With a hint, the search starts in a narrow band and widens it, so a long pair costs its length times its distance.
    distances = [Levenshtein.distance(a, b, score_hint=32) for a, b in zip(references, hypotheses, strict=True)]
    return float(weights @ distances / (weights @ list(map(len, references)) or 1))
