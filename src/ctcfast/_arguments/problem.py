"""A call's arguments, checked: what a back end is given."""

from dataclasses import dataclass

from .batch import Batch, count_frames
from .integers import read_threads
from .labels import Labels, read_labels
from .reduction import Reduction, read_reduction, read_weights
from .unchecked import UncheckedLabels, read_unchecked


@dataclass(slots=True)
class Options:
    """The options of `ctc_loss` as they were given, in its order. `batch_first` has gone into the batch."""

    blank: int = 0
    reduction: str = "none"
    zero_infinity: bool = False
    use_softmax: bool = True
    weights: object = None
    check_labels: bool = True
    num_threads: int | None = None


@dataclass(slots=True)
class Problem:
    batch: Batch
    labels: Labels | UncheckedLabels
    reduction: Reduction
    use_softmax: bool
    num_threads: int | None = None


def read_problem(
    batch: Batch, targets: object, input_lengths: object, target_lengths: object, options: Options
) -> Problem:
    labels: Labels | UncheckedLabels | None = None
    if not options.check_labels and batch.device:
        labels = read_unchecked(targets, input_lengths, target_lengths, batch, options.blank)
    if labels is None:
        batch = count_frames(batch, input_lengths)
        labels = read_labels(targets, target_lengths, batch, options.blank)
    batch.warn_of_probabilities()
    weights = None if options.weights is None else read_weights(options.weights, batch.size, batch.device)
    threads = read_threads(options.num_threads)
    reduction = read_reduction(options.reduction, options.zero_infinity, weights, batch.layout.single)
    return Problem(batch, labels, reduction, bool(options.use_softmax), threads)
