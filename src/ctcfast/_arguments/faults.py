"""The words for what the reader finds wrong."""

import sys

from .arrays import TIME_MAJOR
from .graph import ANY
from .views import Batch

_MESSAGES = {
    "too many frames": "item {item} of logits has {value} frames; the limit is {limit} (2^24)",
    "input length": "input_lengths[{item}] = {value} is more than the {limit} frames given for that item",
    "target length": "target_lengths[{item}] = {value} is more than the {limit} labels given for that item",
    "concatenated length": "target_lengths[{item}] = {value} is more than the {limit} labels in all",
    "sum of lengths": "concatenated targets has {limit} labels, but target_lengths sums to {value}",
    "count of rows": "target_lengths has {value} items, but targets has {limit}",
}


def explain(code: str, item: int, value: int, limit: int, batch: Batch | None) -> Exception:
    """Any fault but a bad label. Those that compare with the logits come with a batch."""
    if code == "no memory":
        return MemoryError("no memory for the labels")
    if code.endswith(" length") and value < 0:
        return ValueError(f"{'input' if code == 'input length' else 'target'}_lengths[{item}] = {value} is negative")
    if code in _MESSAGES or batch is None:
        return ValueError(_MESSAGES[code].format(item=item, value=value, limit=limit))
    if code == "one sequence":
        return ValueError(
            f"targets is one sequence, but logits has {limit} items: "
            "pass target_lengths to split it, or one sequence for each item" + _layout_hint(batch, 1)
        )
    return wrong_count(code.removeprefix("count of "), value, batch)


def wrong_count(name: str, count: int, batch: Batch) -> ValueError:
    message = f"{name} has {count} items, but logits has {batch.size}"
    if not batch.layout.ragged:
        message += f" (shape {tuple(batch.arrays[0].shape)})"
    return ValueError(message + _layout_hint(batch, count))


def _layout_hint(batch: Batch, count: int) -> str:
    """If swapping the first two axes would give `count` items."""
    if batch.layout.item_axis is None or batch.arrays[0].shape[batch.layout.frame_axis] != count:
        return ""
    shape, batch_first = ("(B, T, V)", True) if batch.layout is TIME_MAJOR else ("(T, B, V)", False)
    return f"; if logits is {shape}, pass batch_first={batch_first}"


def bad_label(name: str, item: int, position: int, label: int, classes: int, blank: int) -> ValueError:
    takes_lengths = name == "targets"  # a metric doesn't
    if label < 0:
        fault = "is negative: padding may only follow the labels" + (", past target_lengths" if takes_lengths else "")
    elif label == blank:
        remedy = "pass target_lengths or pad" if takes_lengths else "pad"
        fault = (
            f"is the blank: if it is padding, {remedy} with a negative value. If it is a tokenizer's unknown token, "
            "which in SpeechBrain has the blank's id by default, give that token an id of its own or drop it"
        )
    elif label == ANY:
        fault = "is TargetGraph.ANY, which only a graph's arcs may have"
    else:
        fault = "is too large" if classes == sys.maxsize else f"is out of range for logits with {classes} classes"
    where = {"prefixes": f" of prefix {item}", "target": ""}.get(name, f" of item {item}")
    return ValueError(f"{name}: label {label} at position {position}{where} {fault}")


def bad_arc(item: int, arcs: list[tuple[int, int, int, float]], label: int, classes: int) -> ValueError:
    number, (source, destination, *_) = next((number, arc) for number, arc in enumerate(arcs) if arc[2] == label)
    if label == ANY:
        fault = "is ANY, but logits has no class beside the blank"
    elif label < classes:
        fault = "is the blank, which no arc may have"
    else:
        fault = f"is out of range for logits with {classes} classes"
    return ValueError(
        f"targets: in the graph of item {item}, label {label} of arc {number} (state {source} to {destination}) {fault}"
    )


def bad_candidate(code: str, where: tuple[int, int], position: int, value: int, limit: int, blank: int) -> Exception:
    """`where` is the item and its candidate."""
    if code == "no memory":
        return MemoryError("no memory for the candidates")
    if code == "target length":
        return ValueError(f"candidate_lengths{list(where)} = {value} must be from 0 to the {limit} labels given")
    fault = "is the blank" if value == blank else f"is out of range for logits with {limit} classes"
    return ValueError(f"candidates: label {value} at position {position} of candidate {list(where)} {fault}")
