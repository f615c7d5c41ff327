"""Targets in any form, as checked labels laid end to end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import scan
from .arrays import Array, Integers, as_numpy, to_host
from .batch import Batch
from .integers import as_int64, check_lengths, read_integers, read_lengths


@dataclass(slots=True)
class Labels:
    values: NDArray[np.int32]  # every item's, end to end
    lengths: Integers
    min_frames: Integers  # the length plus one for each adjacent repeat, which needs a blank between
    blank: int

    def __getitem__(self, items: slice) -> "Labels":
        start, lengths = self.lengths[: items.start].sum(), self.lengths[items]
        return Labels(self.values[start : start + lengths.sum()], lengths, self.min_frames[items], self.blank)


@dataclass(slots=True)
class Rows:
    """Targets as they were given: one row for each item, padding included."""

    values: Integers  # the rows end to end
    sizes: Integers
    given: Callable[[int, int], int]  # the value at (item, position), before any conversion


def read_labels(targets: object, target_lengths: object, batch: Batch, blank: int) -> Labels:
    blank = batch.read_blank(blank)
    if plain := scan.pack_plain(targets, target_lengths, batch.size, batch.classes - 1, blank):
        values, lengths, needed = plain
        return Labels(values, lengths, needed, blank)
    given_lengths = None if target_lengths is None else read_lengths(target_lengths, "target_lengths")
    array = read_targets(targets)
    flat = _is_flat(array)
    if flat and given_lengths is None and batch.size != 1 and len(array):
        raise ValueError(
            f"targets is one sequence, but logits has {batch.size} items: "
            "pass target_lengths to split it, or one sequence for each item" + batch.layout_hint(1)
        )
    one_row = batch.layout.single or (batch.size == 1 and given_lengths is None)
    rows = split_rows(array, given_lengths, one_row)
    batch.check_count(len(rows.sizes), "target_lengths" if flat and len(rows.sizes) else "targets")
    return pack(rows, given_lengths, batch.classes - 1, blank)


def explain_failure(item: int, loss: float, batch: Batch, labels: Labels) -> str:
    """Why an item's loss isn't finite."""
    if batch.frames[item] < labels.min_frames[item]:
        return (
            f"item {item} has no alignment: its {labels.lengths[item]} labels need {labels.min_frames[item]} frames, "
            f"but it has {batch.frames[item]}"
        )
    if np.isnan(loss):
        return f"item {item} has a NaN loss: a counted frame holds NaN or +inf, or nothing but -inf"
    return f"item {item} has no alignment: every path crosses a masked class, or scores below -1e8"


def min_frames(targets: ArrayLike, target_lengths: ArrayLike | None = None) -> Integers | np.int64:
    """Count the fewest frames that each target can be aligned to.

    A target needs a frame for each label, and one more for a blank wherever a label follows itself. An item that has
    fewer frames has an infinite loss, so this finds such items before training does.

    Parameters
    ----------
    targets, target_lengths
        As in :func:`ctc_loss`.

    Returns
    -------
    array of int, or int
        The counts, with shape (B,), or one count for one 1-D target.

    Raises
    ------
    ValueError
        If a label that counts is negative, or if `target_lengths` doesn't fit `targets`.

    Examples
    --------
    >>> import ctcfast
    >>> ctcfast.min_frames([[1, 2, 3], [1, 1, 1]])
    array([3, 5])
    """
    given_lengths = None if target_lengths is None else read_lengths(target_lengths, "target_lengths")
    array = read_targets(targets)
    one_row = _is_flat(array) and (target_lengths is None or np.ndim(target_lengths) == 0)
    needed = pack(split_rows(array, given_lengths, one_row), given_lengths).min_frames
    return needed[0] if one_row else needed


def read_targets(targets: object, name: str = "targets") -> Array | list[Array]:
    """A 1-D or 2-D array of integers, or a list of 1-D ones."""
    targets = to_host(targets)
    if not isinstance(targets, (list, tuple)):
        targets = as_numpy(targets, name)
    maybe_nested = not isinstance(targets, np.ndarray) or (targets.dtype.kind == "O" and targets.ndim == 1)
    if maybe_nested and len(targets) and (isinstance(targets[0], (list, tuple)) or np.ndim(targets[0])):
        return _read_rows(list(targets), name)
    array = read_integers(targets, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be (B, L), 1-D or one sequence for each item, got shape {array.shape}")
    return array


def _read_rows(rows: list[Array], name: str) -> list[Array]:
    if scan.alike(rows) and rows[0].ndim == 1 and rows[0].dtype.kind in "iu":
        return rows
    rows = [read_integers(to_host(row), f"{name}[{item}]") for item, row in enumerate(rows)]
    for item, row in enumerate(rows):
        if row.ndim != 1:
            raise ValueError(f"{name}[{item}] must be a sequence of labels, got shape {row.shape}")
    return rows


def _is_flat(array: Array | list[Array]) -> bool:
    return not isinstance(array, list) and array.ndim == 1


def split_rows(array: Array | list[Array], given_lengths: Array | None, one_row: bool) -> Rows:
    """A 1-D array is one row if `one_row`, and otherwise the items' labels concatenated."""
    if isinstance(array, list):
        of_one_dtype = array if scan.alike(array) else [as_int64(row) for row in array]
        sizes = np.array([len(row) for row in array], np.int64)
        return Rows(as_int64(np.concatenate(of_one_dtype)), sizes, lambda item, at: array[item][at])
    values = as_int64(array)
    if array.ndim == 2:
        sizes = scan.filled(*array.shape)
    elif one_row:
        sizes = scan.filled(1, len(array))
    elif given_lengths is None:
        sizes = scan.filled(0, 0)
    else:
        limits = scan.filled(len(given_lengths), len(array))
        sizes = check_lengths(given_lengths, limits, "target_lengths", "labels in all")
        if sizes.sum() != len(array):
            raise ValueError(f"concatenated targets has {len(array)} labels, but target_lengths sums to {sizes.sum()}")
    return Rows(values, sizes, lambda item, at: array.flat[int(sizes[:item].sum()) + at])


def pack(
    rows: Rows, given_lengths: Array | None, last_class: int = 2**63 - 1, blank: int = -1, name: str = "targets"
) -> Labels:
    if given_lengths is not None:
        if len(given_lengths) != len(rows.sizes):
            raise ValueError(f"target_lengths has {len(given_lengths)} items, but targets has {len(rows.sizes)}")
        given_lengths = check_lengths(given_lengths, rows.sizes, "target_lengths", "labels given for that item")
    values, lengths, needed, bad = scan.pack(rows.values, rows.sizes, given_lengths, last_class, blank)
    if bad is None:
        return Labels(values, lengths, needed, blank)
    label = rows.given(*bad)
    takes_lengths = name == "targets"  # a metric doesn't
    if label < 0:
        fault = "is negative: padding may only follow the labels" + (", past target_lengths" if takes_lengths else "")
    elif label == blank:
        remedy = "pass target_lengths or pad" if takes_lengths else "pad"
        fault = f"is the blank: if it is padding, {remedy} with a negative value"
    else:
        fault = f"is out of range for logits with {last_class + 1} classes"
    raise ValueError(f"{name}: label {label} at position {bad[1]} of item {bad[0]} {fault}")
