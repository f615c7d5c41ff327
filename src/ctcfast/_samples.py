"""The arguments of a metric, in scikit-learn's forms: lists, arrays and pandas Series with one entry for each item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._batch import MAX_CLASSES, Batch, count_frames, read_batch
from ._integers import Integers, split
from ._labels import Labels, pack, read_targets, split_rows
from ._reduction import host_weights
from ._vocabulary import Vocabulary, check_vocabulary, nfc
from .cuda._device import to_host


def read_samples(y: Any, name: str) -> Any:
    """A list of strings, or whatever else there is one of for each item. A lone string is one item."""
    if isinstance(y, str):
        return [y]
    y = to_host(y)
    if not isinstance(y, list | tuple):
        y = np.asarray(y)
        if not y.ndim:
            raise TypeError(f"{name} must have one entry for each item, got {y!r}")
        if y.shape[1:] == (1,) and len(y) and isinstance(y[0, 0], str):
            y = y[:, 0]  # a column of texts
    if not len(y):
        raise ValueError(f"{name} has no items")
    if getattr(y, "ndim", 1) == 1 and any(isinstance(entry, str) for entry in y):
        for item, entry in enumerate(y):
            if not isinstance(entry, str):
                raise TypeError(f"{name} holds strings, but item {item} is {entry!r}")
        return list(map(str, y))
    for item, entry in enumerate(y):
        if not isinstance(entry, list | tuple | np.ndarray) and not np.ndim(entry):
            raise ValueError(f"{name} must have a sequence or a string for each item, but item {item} is {entry}")
    return y


def is_text(samples: Any) -> bool:
    return isinstance(samples[0], str)


def read_sequences(samples: Any, name: str) -> list[Sequence[Any]]:
    """Each item's strings in NFC, or its labels without their padding."""
    if any(isinstance(next(iter(row), None), str) for row in samples):
        for item, row in enumerate(samples):
            if not all(isinstance(token, str) for token in row):
                raise TypeError(f"{name} holds sequences of strings, but item {item} is {row!r}")
        return [list(map(nfc, row)) for row in samples]
    labels = _read_labels(samples, name, MAX_CLASSES)
    return split(labels.values.tolist(), labels.lengths)


def read_truth(
    samples: Any, weights: NDArray[np.float64], batch: Batch, blank: int | None, vocabulary: Vocabulary | None
) -> Labels:
    """The checked labels of the items that count; the others have none."""
    blank = _read_blank(blank, vocabulary, batch)
    if is_text(samples):
        if vocabulary is None:
            raise TypeError("y_true holds strings: pass a vocabulary to turn them into labels")
        samples = [_encode(text if weights[item] else "", item, vocabulary) for item, text in enumerate(samples)]
    elif not weights.all():
        samples = [row if weight else [] for row, weight in zip(samples, weights, strict=True)]
    return _read_labels(samples, "y_true", batch.classes, blank)


def _read_labels(samples: Any, name: str, classes: int, blank: int = -1) -> Labels:
    """A metric's labels come as one row for each item, with no lengths."""
    return pack(split_rows(read_targets(samples, name), None, False), None, classes - 1, blank, name)


def quote(text: str) -> str:
    """For an error: in a search an item's number is its place in a fold, and its text is easier to find."""
    return f"; its text is {text[:80]!r}" + "..." * (len(text) > 80)


def _encode(text: str, item: int, vocabulary: Vocabulary) -> Integers:
    try:
        return vocabulary.encode(text)
    except ValueError as error:
        raise ValueError(f"item {item} of y_true: {error}{quote(text)}") from None


def read_predictions(y_pred: Any, input_lengths: Any, items: int) -> Batch:
    if isinstance(y_pred, list | tuple) and len(y_pred) and isinstance(y_pred[0], list | tuple):
        y_pred = [np.asarray(item) for item in y_pred]  # batch first, so a nested list has one meaning
    batch = read_batch(y_pred, True)
    if batch.layout == "single":
        raise ValueError(
            f"y_pred must be (B, T, V) or have a (T, V) array for each item, got shape {batch.arrays[0].shape}"
        )
    if batch.size != items:
        time_major = batch.layout != "ragged" and batch.arrays[0].shape[1] == items
        hint = "; if it is (T, B, V), swap its first two axes" * time_major
        raise ValueError(f"y_true has {items} items, but y_pred has {batch.size}{hint}")
    count_frames(batch, input_lengths)
    return batch


def _read_blank(blank: int | None, vocabulary: Vocabulary | None, batch: Batch) -> int:
    check_vocabulary(vocabulary)
    if vocabulary is None:
        return batch.read_blank(0 if blank is None else blank)
    if blank is not None and batch.read_blank(blank) != vocabulary.blank:
        raise ValueError(f"blank = {blank}, but the vocabulary's blank is class {vocabulary.blank}")
    return batch.read_blank(vocabulary.blank)


def read_sample_weight(sample_weight: Any, items: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(items)
    weights = host_weights(sample_weight, items, "sample_weight")
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(f"sample_weight[{bad[0]}] = {weights[bad[0]]} is not a finite number of at least 0")
    if not weights.any():
        raise ValueError("sample_weight is 0 for every item")
    return weights
