"""A call's arguments, checked: what a back end is given."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ._batch import Batch, count_frames
from ._integers import read_integer
from ._labels import Labels, read_labels
from ._reduction import Reduction, read_reduction, read_weights
from .cuda._device import device_of
from .cuda._unchecked import UncheckedLabels, read_unchecked

AnyLabels = TypeVar("AnyLabels", bound=Labels | UncheckedLabels)


@dataclass(slots=True)
class Problem(Generic[AnyLabels]):
    batch: Batch
    labels: AnyLabels
    use_softmax: bool
    reduction: Reduction
    num_threads: int | None


def read_problem(
    batch: Batch,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    *,
    blank: int,
    use_softmax: bool,
    reduction: str = "none",
    zero_infinity: bool = False,
    weights: Any = None,
    check_labels: bool = True,
    num_threads: int | None = None,
) -> Problem[Any]:
    labels: Labels | UncheckedLabels
    if not check_labels and batch.device and any(map(device_of, (targets, input_lengths, target_lengths))):
        labels = read_unchecked(targets, input_lengths, target_lengths, batch, blank)
    else:
        count_frames(batch, input_lengths)
        labels = read_labels(targets, target_lengths, batch, blank)
    if weights is not None:
        weights = read_weights(weights, batch)
    if num_threads is not None and read_integer(num_threads, "num_threads", ValueError) < 1:
        raise ValueError(f"num_threads must be positive, or None for the default, got {num_threads}")
    return Problem(batch, labels, bool(use_softmax), read_reduction(reduction, zero_infinity, weights), num_threads)
