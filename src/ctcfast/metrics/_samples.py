"""The arguments of a metric, in scikit-learn's forms: lists, arrays and pandas Series with one entry for each item."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arguments.arrays import MAX_CLASSES, Array, Floats, Integers, as_numpy, to_host, type_of
from .._arguments.batch import read_batch
from .._arguments.integers import split
from .._arguments.problem import Problem, count_frames, read_rows
from .._arguments.views import Batch
from .._arguments.weights import read_weights
from .._text.tokens import BYTE_ORDER_MARK, nfc
from .._vocabulary import Vocabulary, check_vocabulary, table_of

Samples = Sequence[Any] | Array  # a string, or a sequence of strings or labels, for each item


def read_samples(y: object, name: str) -> Samples:
    """A list of strings, or whatever else there is one of for each item. A lone string is one item."""
    if isinstance(y, str):
        return [y]
    _refuse_bytes(y, name)
    y = to_host(y)
    if not isinstance(y, list | tuple):
        y = as_numpy(y, name)
        if not y.ndim:
            raise TypeError(f"{name} must have one entry for each item, got {type_of(y.item())}")
        if y.shape[1:] == (1,) and len(y) and isinstance(y[0, 0], str):
            y = y[:, 0]  # a column of texts
    if not len(y):
        raise ValueError(f"{name} has no items")
    for entry in y:
        _refuse_bytes(entry, name)
    if getattr(y, "ndim", 1) == 1 and any(isinstance(entry, str) for entry in y):
        for item, entry in enumerate(y):
            if not isinstance(entry, str):
                raise TypeError(f"{name} holds strings, but item {item} is {entry!r}")
        return list(map(str, y))
    for item, entry in enumerate(y):
        if not isinstance(entry, list | tuple | np.ndarray) and not np.ndim(entry):
            raise ValueError(f"{name} must have a sequence or a string for each item, but item {item} is {entry}")
    return y


def _refuse_bytes(value: object, name: str) -> None:
    """`value` is a text, or a sequence that may be one of words."""
    if isinstance(value, np.ndarray) and value.size:
        value = value.flat[0]
    elif isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, bytes | bytearray):
        raise TypeError(f"{name} holds bytes, which need decoding to strings first: call .decode() on each")


def is_text(samples: Samples) -> bool:
    return isinstance(samples[0], str)


def read_sequences(samples: Samples, name: str, units: Callable[[str], Sequence[str]]) -> Sequence[Sequence[object]]:
    """The units of each item's text or its strings, in NFC, or else its labels without their padding."""
    if is_text(samples):
        return [units(_normalise(text)) for text in samples]
    if any(isinstance(next(iter(row), None), str) for row in samples):
        for item, row in enumerate(samples):
            if not all(isinstance(token, str) for token in row):
                raise TypeError(f"{name} holds sequences of strings, but item {item} is {row!r}")
        return [list(map(_normalise, row)) for row in samples]
    read = read_rows(samples, MAX_CLASSES, -1, name)
    return split(read.labels.tolist(), read.lengths)


def _normalise(text: str) -> str:
    """Texts that were joined from several files can hold a byte order mark anywhere."""
    return nfc(text.replace(BYTE_ORDER_MARK, ""))


def read_truth(
    samples: Samples, weights: Floats, batch: Batch, blank: int | None, vocabulary: Vocabulary | None
) -> Problem:
    """The checked labels of the items that count; the others have none."""
    blank = _read_blank(blank, vocabulary, batch)
    if is_text(samples):
        if vocabulary is None:
            raise TypeError("y_true holds strings: pass a vocabulary to turn them into labels")
        samples = [_encode(text if weights[item] else "", item, vocabulary) for item, text in enumerate(samples)]
    elif not weights.all():
        samples = [row if weight else [] for row, weight in zip(samples, weights, strict=True)]
    return read_rows(samples, batch.classes, blank, "y_true")


def quote(text: str) -> str:
    """For an error: in a search an item's number is its place in a fold, and its text is easier to find."""
    return f"; its text is {text[:80]!r}" + ("..." if len(text) > 80 else "")


def _encode(text: str, item: int, vocabulary: Vocabulary) -> Integers:
    try:
        return vocabulary.encode(text.removeprefix(BYTE_ORDER_MARK))
    except ValueError as error:
        raise ValueError(f"item {item} of y_true: {error}{quote(text)}") from None


def read_predictions(y_pred: object, input_lengths: object, items: int) -> Batch:
    if isinstance(y_pred, list | tuple) and len(y_pred) and isinstance(y_pred[0], list | tuple):
        y_pred = [as_numpy(item, "y_pred") for item in y_pred]  # batch first, so a nested list has one meaning
    batch = read_batch(y_pred, True)
    if batch.layout.single:
        raise ValueError(
            f"y_pred must be (B, T, V) or have a (T, V) array for each item, got shape {batch.arrays[0].shape}"
        )
    if batch.size != items:
        time_major = not batch.layout.ragged and batch.arrays[0].shape[1] == items
        hint = "; if it is (T, B, V), swap its first two axes" if time_major else ""
        raise ValueError(f"y_true has {items} items, but y_pred has {batch.size}{hint}")
    return count_frames(batch, input_lengths)


def _read_blank(blank: int | None, vocabulary: Vocabulary | None, batch: Batch) -> int:
    check_vocabulary(vocabulary)
    if vocabulary is None:
        return batch.read_blank(0 if blank is None else blank)
    table_of(vocabulary).check_classes(batch.classes)
    if blank is not None and batch.read_blank(blank) != vocabulary.blank:
        raise ValueError(f"blank = {blank}, but the vocabulary's blank is class {vocabulary.blank}")
    return batch.read_blank(vocabulary.blank)


def read_sample_weight(sample_weight: object, items: int) -> Floats:
    if sample_weight is None:
        return np.ones(items)
    weights = read_weights(sample_weight, items, name="sample_weight")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(f"sample_weight[{bad[0]}] = {weights[bad[0]]} is not a finite number of at least 0")
    if not weights.any():
        raise ValueError("sample_weight is 0 for every item")
    return weights
