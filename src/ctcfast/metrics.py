"""Metrics and scorers for scikit-learn: truth first, batch first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _samples
from ._backends import backend_for
from ._batch import Batch
from ._decode import decode_batch
from ._extras import needs_extra
from ._integers import read_integer, split
from ._labels import explain_failure
from ._problem import Problem
from ._reduction import Reduction, read_reduction
from ._vocabulary import Vocabulary, check_vocabulary, nfc
from .cuda._device import to_host

with needs_extra("sklearn", __name__):
    import sklearn
    from rapidfuzz.distance import Levenshtein
    from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

__all__ = ["ctc_log_loss", "ctc_scorer", "label_error_rate", "word_error_rate"]

_METRICS = ("log_loss", "label_error_rate", "word_error_rate")
_RESPONSE_METHODS = ("decision_function", "predict_log_proba", "predict_proba")


def ctc_log_loss(
    y_true: Any,
    y_pred: Any,
    *,
    input_lengths: Any = None,
    blank: int | None = None,
    vocabulary: Vocabulary | None = None,
    use_softmax: bool = True,
    reduction: str = "mean",
    sample_weight: Any = None,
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
    """
    truth = _samples.read_samples(y_true, "y_true")
    batch = _samples.read_predictions(y_pred, input_lengths, len(truth))
    return _log_loss(truth, batch, blank, vocabulary, use_softmax, _read_average(reduction), sample_weight)


def label_error_rate(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """The sum of the edit distances over the sum of the lengths of `y_true`, whose items are sequences or strings.

    Over strings it is the character error rate, in NFC and without whitespace at the ends.
    """
    return _error_rate(y_true, y_pred, sample_weight, str.strip)


def word_error_rate(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """As `label_error_rate`, with strings split into words at whitespace. A sequence is one of words already."""
    return _error_rate(y_true, y_pred, sample_weight, str.split)


def ctc_scorer(
    metric: str = "log_loss",
    *,
    blank: int | None = None,
    vocabulary: Vocabulary | None = None,
    reduction: str = "mean",
    response_method: str = "auto",
) -> "_Scorer":
    """A `scorer(estimator, X, y, *, sample_weight=None, input_lengths=None)` that gives a metric, negated.

    Pass `error_score="raise"` to a search that uses it. Otherwise an item that no candidate can align turns every
    score into NaN, and the search picks the first candidate.

    Parameters
    ----------
    metric
        "log_loss", or the greedy decoding's "label_error_rate" or "word_error_rate".
    blank, vocabulary, reduction
        As for `ctc_log_loss`.
    response_method
        The estimator's method that gives per-frame scores. "auto" takes the first that it has of
        "decision_function", "predict_log_proba" and "predict_proba".
    """
    if metric not in _METRICS:
        raise ValueError(f"metric must be one of {', '.join(map(repr, _METRICS))}, got {metric!r}")
    if response_method not in (methods := ("auto", *_RESPONSE_METHODS)):
        raise ValueError(f"response_method must be one of {', '.join(map(repr, methods))}, got {response_method!r}")
    if metric == "word_error_rate" and vocabulary is None:
        raise ValueError("word_error_rate needs a vocabulary to tell where words end")
    if blank is not None:
        read_integer(blank, "blank")
    check_vocabulary(vocabulary)
    _read_average(reduction)
    return _Scorer(metric, blank, vocabulary, reduction, response_method)


class _Scorer:
    """Not one of `make_scorer`'s, which take an estimator's output for class probabilities and reshape it."""

    def __init__(self, metric: str, blank: int | None, vocabulary: Vocabulary | None, reduction: str, method: str):
        self._metric, self._blank, self._vocabulary = metric, blank, vocabulary
        self._reduction, self._method = reduction, method
        self._requests: dict[str, Any] = {"sample_weight": None, "input_lengths": None}

    def __call__(
        self, estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, input_lengths: Any = None
    ) -> float:
        candidates = _RESPONSE_METHODS if self._method == "auto" else (self._method,)
        method = next((name for name in candidates if hasattr(estimator, name)), None)
        if method is None:
            raise AttributeError(f"{type(estimator).__name__} has no {' or '.join(candidates)} to give scores by frame")
        truth = _samples.read_samples(y, "y")
        batch = _samples.read_predictions(getattr(estimator, method)(X), input_lengths, len(truth))
        if self._metric != "log_loss":
            return -self._score_decoding(truth, batch, sample_weight)
        if method == "predict_proba":
            batch = _logarithm(batch)
        return -_log_loss(
            truth, batch, self._blank, self._vocabulary, True, _read_average(self._reduction), sample_weight
        )

    def set_score_request(self, *, sample_weight: Any = UNCHANGED, input_lengths: Any = UNCHANGED) -> "_Scorer":
        """Ask for metadata to be routed here: True, False, None, or the name under which it is passed."""
        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError("set_score_request needs sklearn.set_config(enable_metadata_routing=True)")
        changes = {"sample_weight": sample_weight, "input_lengths": input_lengths}
        for name, alias in changes.items():
            if alias != UNCHANGED:
                self.get_metadata_routing().score.add_request(param=name, alias=alias)  # checks the alias
                self._requests[name] = alias
        return self

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, scikit-learn calls this on each member of a `scoring` dict."""
        return True

    def __repr__(self) -> str:
        return f"ctc_scorer({self._metric!r})"

    def _score_decoding(self, truth: Any, batch: Batch, sample_weight: Any) -> float:
        weights, vocabulary = _samples.read_sample_weight(sample_weight, batch.size), self._vocabulary
        batch.frames = batch.frames * (weights > 0)  # an item that doesn't count may hold NaN
        labels = _samples.read_truth(truth, weights, batch, self._blank, vocabulary)
        references, hypotheses = split(labels.values, labels.lengths), decode_batch(batch, labels.blank)
        rate = word_error_rate if self._metric == "word_error_rate" else label_error_rate
        if vocabulary is None or not (_samples.is_text(truth) or rate is word_error_rate):
            return rate(references, hypotheses, sample_weight=weights)
        # An output layer can be wider than the vocabulary. A class without a token is one wrong character.
        heard = [vocabulary._spell(sequence.tolist(), unknown="\ufffd") for sequence in hypotheses]
        return rate(list(map(vocabulary.decode, references)), heard, sample_weight=weights)


def _logarithm(batch: Batch) -> Batch:
    ragged = batch.layout == "ragged"
    # Ragged items share one array: the pages of thousands of small ones take longer to get than to fill.
    joined = np.concatenate(batch.arrays, dtype=batch.loss_dtype) if ragged else batch.arrays[0]
    with np.errstate(divide="ignore", invalid="ignore"):  # 0 is a mask, and padding may hold anything
        logs = np.log(joined, out=joined if ragged else None, dtype=batch.loss_dtype)
    arrays = split(logs, np.array(list(map(len, batch.arrays)))) if ragged else [logs]
    return replace(batch, arrays=arrays, dtype=batch.loss_dtype.__name__)


def _read_average(name: str) -> Reduction:
    reduction = read_reduction(name, False)
    if not reduction.summed:
        raise ValueError("reduction can't be 'none': a metric is one number. ctcfast.ctc_loss gives each item's loss")
    return reduction


def _log_loss(
    truth: Any,
    batch: Batch,
    blank: int | None,
    vocabulary: Vocabulary | None,
    use_softmax: bool,
    reduction: Reduction,
    sample_weight: Any,
) -> float:
    weights = _samples.read_sample_weight(sample_weight, batch.size)
    labels = _samples.read_truth(truth, weights, batch, blank, vocabulary)
    problem = Problem(batch, labels, bool(use_softmax), read_reduction("none", False), None)
    losses = np.where(weights > 0, to_host(backend_for(batch).loss(problem)), 0).astype(np.float64)
    if not np.isfinite(losses).all():
        item = int(np.isfinite(losses).argmin())
        text = _samples.quote(truth[item]) if _samples.is_text(truth) else ""
        raise ValueError(explain_failure(item, losses[item], batch, labels) + text)
    if reduction.per_label:
        losses /= np.maximum(labels.lengths, 1)
    counts = {"items": np.ones(batch.size), "frames": batch.frames, "labels": labels.lengths}
    return _pool(losses, counts[reduction.divisor], weights) if reduction.divisor in counts else float(weights @ losses)


def _error_rate(y_true: Any, y_pred: Any, sample_weight: Any, units: Callable[[str], Sequence[str]]) -> float:
    truth, predicted = _samples.read_samples(y_true, "y_true"), _samples.read_samples(y_pred, "y_pred")
    if len(truth) != len(predicted):
        raise ValueError(f"y_true has {len(truth)} items, but y_pred has {len(predicted)}")
    references, hypotheses = (
        [units(nfc(text)) for text in samples] if _samples.is_text(samples) else _samples.read_sequences(samples, name)
        for samples, name in ((truth, "y_true"), (predicted, "y_pred"))
    )
    kinds = [{isinstance(row[0], str) for row in rows if len(row)} for rows in (references, hypotheses)]
    if _samples.is_text(truth) != _samples.is_text(predicted) or len(kinds[0] | kinds[1]) > 1:
        raise TypeError(
            "y_true and y_pred must hold the same one of strings, sequences of strings and sequences of labels: "
            "decode or encode one of them first"
        )
    distances = list(map(Levenshtein.distance, references, hypotheses))
    return _pool(distances, list(map(len, references)), _samples.read_sample_weight(sample_weight, len(truth)))


def _pool(amounts: Any, counts: Any, weights: Any) -> float:
    return float(weights @ amounts / (weights @ counts or 1))
