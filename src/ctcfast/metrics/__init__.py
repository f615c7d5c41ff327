"""Metrics and scorers for scikit-learn: truth first, batch first."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.arrays import Array, Floats, activated, to_host
from .._arguments.batch import on_host
from .._arguments.integers import read_integer, split
from .._arguments.options import REDUCTIONS, Aggregate, Options, check_choice
from .._arguments.problem import Problem, read_problem
from .._arguments.views import Batch
from .._decoding.decoder import Decoder
from .._decoding.greedy import decode_batch
from .._dispatch import backend_for
from .._extras import needs_extra
from .._text.words import split_words
from .._vocabulary import Vocabulary, check_vocabulary, table_of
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
    """Compute the CTC loss of a whole data set, as one number. Lower is better.

    By default, it is the mean over the items of each one's loss per label.

    Parameters
    ----------
    y_true : array-like
        The truth: a sequence of labels for each item, a matrix of labels that is padded with negative values, or a
        string for each item.
    y_pred : array-like
        The model's logits or log-probabilities, with the items first: one (B, T, V) array, or a (T, V) array for each
        item.
    input_lengths, use_softmax
        As in :func:`ctcfast.ctc_loss`.
    blank : int, optional
        The blank's class. By default it is the vocabulary's, or 0 if there is no vocabulary.
    vocabulary : :class:`~ctcfast.Vocabulary`, optional
        The vocabulary that turns the strings of `y_true` into labels. Strings can't be scored without one.
    reduction : str
        How the items' losses become one number. It may be any reduction of :func:`ctcfast.ctc_loss` except "none".
    sample_weight : array-like, optional
        How many times each item counts. A weight of 2 is the same as listing the item twice, and 0 leaves it out.

    Returns
    -------
    float
        The loss.

    Raises
    ------
    ValueError
        If an item that counts has an infinite or NaN loss, which would make all models look alike. The message names
        the item. It is also raised for bad labels, lengths or weights, and for a `blank` that isn't the vocabulary's.
    TypeError
        If `y_true` holds bytes, or holds strings and there is no vocabulary.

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
    """Compute the rate of wrong labels, which for strings is the character error rate.

    An item's errors are the fewest substitutions, insertions and deletions that turn its prediction into its truth.
    Strings are compared in Unicode's normal form NFC, without byte order marks or whitespace at their ends.

    Parameters
    ----------
    y_true : array-like
        The truth for each item: a string, a sequence of strings or a sequence of labels. Labels may also come as a
        matrix that is padded with negative values.
    y_pred : array-like
        The decoded prediction for each item, of the same kind as `y_true`.
    sample_weight : array-like, optional
        As in :func:`ctc_log_loss`.

    Returns
    -------
    float
        The errors of all items, divided by the total length of `y_true`, or by 1 if that is 0. Insertions can take it
        above 1.

    Raises
    ------
    ValueError
        If there are no items, or if `y_true` and `y_pred` have different numbers of them.
    TypeError
        If `y_true` and `y_pred` are of different kinds, or hold bytes.

    Examples
    --------
    >>> from ctcfast.metrics import label_error_rate
    >>> label_error_rate(["hello", "world"], ["helo", "world"])
    0.1
    """
    return _error_rate(y_true, y_pred, sample_weight, str.strip)


def word_error_rate(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """Compute the rate of wrong words.

    This is :func:`label_error_rate` with each string split into words at whitespace. It raises the same errors.

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in :func:`label_error_rate`. An item that is a sequence is taken to be split into words already.

    Returns
    -------
    float
        The word errors of all items, divided by the number of words in `y_true`, or by 1 if that is 0.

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
    """Make a scorer for scikit-learn's searches and cross-validation.

    Pass `error_score="raise"` to a search that uses it. Otherwise an item that no candidate can align turns every score
    into NaN, and the search picks the first candidate. The guide :doc:`/scoring` says what the estimator has to
    provide.

    Parameters
    ----------
    metric : {"log_loss", "label_error_rate", "word_error_rate"}
        Whether to measure :func:`ctc_log_loss`, or to decode and measure :func:`label_error_rate` or
        :func:`word_error_rate`.
    blank, vocabulary, reduction
        As in :func:`ctc_log_loss`. Only "log_loss" uses the reduction.
    decoder : :class:`~ctcfast.Decoder`, optional
        The decoder for the error rates. Without one, decoding is greedy. It brings its own vocabulary, so you can leave
        `vocabulary` out.
    response_method : {"auto", "decision_function", "predict_log_proba", "predict_proba"}
        The estimator's method that gives the scores of each frame. "auto" takes the first of the three that the
        estimator has.

    Returns
    -------
    scorer
        A callable to pass as `scoring`. It gives the metric negated, because scikit-learn takes higher scores as
        better. It can be pickled.

    Raises
    ------
    ValueError
        If "word_error_rate" has neither a vocabulary nor a decoder, or if the vocabulary isn't the decoder's.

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
    if given is not None and (given.blank, table_of(given).pieces()) != (own.blank, table_of(own).pieces()):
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
        """Score an estimator on a data set. A search calls this as `scorer(estimator, X, y)`.

        Parameters
        ----------
        estimator : object
            A fitted estimator.
        X : object
            The data, which is passed as it is to the estimator's response method.
        y : array-like
            The truth, like `y_true` in :func:`ctc_log_loss`.
        sample_weight, input_lengths
            As in :func:`ctc_log_loss`. The lengths count the frames of the estimator's output.

        Returns
        -------
        float
            The metric, negated.

        Raises
        ------
        AttributeError
            If the estimator lacks the response method.
        ValueError
            If the loss is the metric and an item's is infinite or NaN, or for bad input as in :func:`ctc_log_loss`.
        """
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
        """Ask scikit-learn's metadata routing to pass weights or lengths to this scorer.

        Parameters
        ----------
        sample_weight, input_lengths : bool, str or None
            True asks for that metadata, False declines it, and a string asks for what is passed under that name. With
            None, which a new scorer has, passing it is an error. A request that you leave out stays as it is.

        Returns
        -------
        scorer
            This scorer, changed in place.

        Raises
        ------
        RuntimeError
            If routing hasn't been turned on with `sklearn.set_config(enable_metadata_routing=True)`.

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

    def _score_decoding(self, truth: Samples, batch: Batch, labels: Problem, weights: Floats) -> float:
        vocabulary = self._vocabulary
        batch = batch.with_frames(batch.frames * (weights > 0))  # an item that doesn't count may hold NaN
        references = split(labels.labels, labels.lengths)
        if self._decoder is None:
            hypotheses = decode_batch(batch, labels.blank)
        else:
            hypotheses = [best.labels for best in self._decoder.decode(_searchable(batch, weights, self._decoder))]
        by_word = self._metric == "word_error_rate"
        if vocabulary is None or not (_samples.is_text(truth) or by_word):
            return label_error_rate(references, hypotheses, sample_weight=weights)
        # An output layer can be wider than the vocabulary. A class without a token is one wrong character.
        table = table_of(vocabulary)
        heard = [table.text_of(sequence.tolist(), unknown="\ufffd") for sequence in hypotheses]
        said = [vocabulary.decode(sequence) for sequence in references]
        units = partial(split_words, unspaced=table.style.unspaced) if by_word else str.strip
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
    return batch.with_arrays(arrays, batch.device)


def _check_aggregate(reduction: str) -> None:
    if check_choice(reduction, "reduction", REDUCTIONS) == "none":
        raise ValueError("reduction can't be 'none': a metric is one number. ctcfast.ctc_loss gives each item's loss")


def _log_loss(truth: Samples, batch: Batch, labels: Problem, weights: Floats, reduction: str, softmax: bool) -> float:
    options = Options(labels.blank, use_softmax=softmax)
    problem = read_problem(batch, labels.labels, batch.frames, labels.lengths, options)
    losses = np.array(to_host(backend_for(batch.device).loss(problem, batch)), np.float64)
    losses[weights == 0] = 0
    if not np.isfinite(losses).all():
        item = int(np.isfinite(losses).argmin())
        text = _samples.quote(truth[item]) if _samples.is_text(truth) else ""
        raise ValueError(problem.explain_loss(item, losses[item]) + text)
    return problem.pool(losses, reduction, weights)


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
