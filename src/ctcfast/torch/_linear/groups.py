"""The loss of a linear head, a group of items at a time, so that the batch's logits never exist at once.

A *row* is one frame of one item. A group's rows are gathered, item after item, and projected into a buffer. The loss
turns that into its gradient in place, which is multiplied back before the next group takes the buffer.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..._arguments.arrays import RAGGED, Integers
from ..._arguments.integers import split
from ..._arguments.problem import Problem
from ..._arguments.views import Batch
from ..._dispatch import backend_for
from .._views import as_batch, as_tensor, as_weights, empty, view
from .products import products_for, suits_onednn


class Budget(NamedTuple):
    """A group takes as many rows as fit in `size` bytes, but at least `rows`: each product reads the whole weight."""

    size: int
    rows: int


ON_CPU = Budget(24 << 20, 768)  # twice as much gains 2% in speed
WITH_ONEDNN = Budget(16 << 20, 768)  # less, as oneDNN needs 20 MiB of its own
ON_GPU = Budget(256 << 20, 2048)  # on an H100, twice as much gains at most 6% in speed


class Head(NamedTuple):
    hidden: Tensor  # (T * B, D), in the order of the batch's layout
    weight: Tensor  # (V, D), in the dtype of the products, as is the bias
    bias: Tensor | None


class Gradients(NamedTuple):
    """By the members of a `Head`; None where there is no need. The last two are sums, in at least float32."""

    hidden: Tensor | None
    weight: Tensor | None
    bias: Tensor | None


class Rows(NamedTuple):
    counts: Integers  # by item
    places: Tensor  # in `Head.hidden`
    is_padding: Tensor | None  # only if the lengths are on a GPU, where the host can't leave the padding out


class Group(NamedTuple):
    items: slice
    rows: slice


def sweep(head: Head, problem: Problem, weights: Tensor, wanted: Sequence[int]) -> tuple[Tensor, Gradients]:
    """Each item's term of the result, and the gradients of their sum. `weights` replace the reduction's denominator."""
    (classes, width), device = head.weight.shape, head.weight.device
    budget = ON_GPU if problem.device else WITH_ONEDNN if suits_onednn(head.weight) else ON_CPU
    rows = _find_rows(problem, device)
    groups = _plan(rows.counts, max(budget.rows, budget.size // ((classes + width) * head.weight.itemsize)))
    most_rows = max((group.rows.stop - group.rows.start for group in groups), default=0)
    products = products_for(head.weight, head.bias, most_rows, trains_bias_alone=bool(wanted[2] and not wanted[1]))
    hidden_buffer = empty((products.room_for(most_rows), width), head.hidden.dtype, device)
    hidden_grad = empty(tuple(head.hidden.shape), head.hidden.dtype, device) if wanted[0] else None
    if hidden_grad is not None and len(rows.places) < len(head.hidden):
        hidden_grad.zero_()
    terms = torch.empty(len(rows.counts), dtype=torch.float64, device=device)

    for group in groups:
        places = rows.places[group.rows]
        count, room = len(places), products.room_for(len(places))
        hidden = _gather(head.hidden, rows, group, hidden_buffer[:room]).to(head.weight.dtype)
        logits = products.project(hidden)
        logits[count:] = 0
        part = problem.part(group.items.start, group.items.stop)
        batch = _items_in(logits[:count], rows.counts[group.items])
        in_place, factors = batch if any(wanted) else None, as_weights(weights[group.items], batch)
        terms[group.items] = as_tensor(backend_for(batch.device).loss(part, batch, in_place, factors))
        if wanted[1]:
            products.add_to_weight_grad(logits, hidden)
        if wanted[2]:
            products.add_to_bias_grad(logits)
        if hidden_grad is not None:
            _scatter(products.hidden_grad(logits, hidden)[:count].to(hidden_grad.dtype), places, hidden_grad)

    weight_grad = products.weight_grad if wanted[1] else None
    return terms, Gradients(hidden_grad, weight_grad, products.bias_grad if wanted[2] else None)


def _find_rows(problem: Problem, device: torch.device) -> Rows:
    frames, items = problem.max_frames, problem.size
    frame_step, item_step = (1, frames) if problem.options.batch_first else (items, 1)
    unchecked = problem.unchecked[1] if problem.unchecked else None
    if unchecked is not None and unchecked.device:
        frame, item = torch.arange(frames, device=device), torch.arange(items, device=device)[:, None]
        is_padding = frame >= cast(Tensor, unchecked.array)[:, None]
        return Rows(np.full(items, frames), (frame * frame_step + item * item_step).flatten(), is_padding.view(-1, 1))

    counts = problem.frames if unchecked is None else np.asarray(unchecked.array).clip(0, frames)
    first_rows = counts.cumsum() - counts
    offsets = np.arange(items) * item_step - first_rows * frame_step
    places = torch.from_numpy(np.arange(counts.sum()) * frame_step + offsets.repeat(counts))
    if device.type == "cuda":  # a copy from memory that isn't pinned would wait for the GPU
        places = places.pin_memory().to(device, non_blocking=True)
    return Rows(counts, places, None)


def _plan(counts: Integers, most_rows: int) -> list[Group]:
    """Neighbours, for as long as they fit. An item that doesn't fit by itself is a group all the same."""
    ends = counts.cumsum()
    groups, item, row = [], 0, 0
    while item < len(counts):
        next_item = max(int(ends.searchsorted(row + most_rows, "right")), item + 1)
        next_row = int(ends[next_item - 1])
        groups.append(Group(slice(item, next_item), slice(row, next_row)))
        item, row = next_item, next_row
    return groups


def _gather(hidden: Tensor, rows: Rows, group: Group, buffer: Tensor) -> Tensor:
    places = rows.places[group.rows]
    gathered = torch.index_select(hidden, 0, places, out=buffer[: len(places)])
    if rows.is_padding is not None:
        gathered.masked_fill_(rows.is_padding[group.rows], 0)
    buffer[len(places) :] = 0
    return buffer


def _items_in(logits: Tensor, counts: Integers) -> Batch:
    """Of rows that lie item after item."""
    if (counts == counts[0]).all():  # which saves a view for each item
        return as_batch(logits.view(len(counts), int(counts[0]), logits.shape[1]), batch_first=True)
    rows = view(logits)
    return Batch(split(rows, counts), RAGGED, rows.device)


def _scatter(rows: Tensor, places: Tensor, destination: Tensor) -> None:
    """PyTorch copies element by element, so it is three times as fast with the widest elements."""
    row_size = rows.shape[1] * rows.itemsize
    if row_size and row_size % torch.complex128.itemsize == 0:
        rows, destination = rows.view(torch.complex128), destination.view(torch.complex128)
    destination.index_copy_(0, places, rows)
