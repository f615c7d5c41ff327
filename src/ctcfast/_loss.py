"""The loss, its gradient and the log-softmax."""

from typing import Any

from . import _cpu
from ._backends import backend_for
from ._batch import floats, read_batch
from ._out import check_out
from ._problem import read_problem
from .cuda import _backend as _gpu
from .cuda._device import device_of


def ctc_loss(
    logits: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    *,
    blank: int = 0,
    reduction: str = "none",
    zero_infinity: bool = False,
    use_softmax: bool = True,
    batch_first: bool = False,
    weights: Any = None,
    check_labels: bool = True,
    num_threads: int | None = None,
) -> Any:
    """The CTC loss, -log p(target), of each item or reduced over the batch.

    Parameters
    ----------
    logits
        (T, B, V), one (T, V) item, or a sequence of (T_i, V) arrays; float16, bfloat16, float32 or float64.
        CuPy arrays run on their GPU and give CuPy results.
    targets
        Labels: padded (B, L), concatenated with `target_lengths`, or one sequence for each item.
    input_lengths
        The frames that count in each item. By default, all.
    target_lengths
        The labels that count in each item. By default, all but a trailing run of negative values.
    blank
        The blank's class; negative counts from the end.
    reduction
        "none", "sum", "mean" (of each loss over its target's length), or the sum divided by the number of items
        ("batch_mean"), frames ("frame_mean") or labels ("label_mean").
    zero_infinity
        Count an infinite loss as 0.
    use_softmax
        Whether to normalise each frame. If false, `logits` are log-scores and are used as they are.
    batch_first
        Whether 3-D logits are (B, T, V).
    weights
        A factor on each item's loss. An item of weight 0 gives 0 whatever it holds.
    check_labels
        Whether to copy targets and lengths that live on a GPU to the host and check them. If false the call never
        waits for the GPU, and a bad item gets a NaN loss.
    num_threads
        The most CPU threads to use. By default OpenMP's count, within the container's CPU quota.

    Returns
    -------
    loss
        (B,) for a batch with reduction "none", else a scalar; float64 for float64 logits, else float32.
        An item that has no alignment, or whose loss is above 1e8, has an infinite loss.
    """
    batch = read_batch(logits, batch_first)
    problem = read_problem(
        batch, targets, input_lengths, target_lengths, blank=blank, reduction=reduction, zero_infinity=zero_infinity,
        use_softmax=use_softmax, weights=weights, check_labels=check_labels, num_threads=num_threads,
    )  # fmt: skip
    return backend_for(batch).loss(problem)


def ctc_loss_and_grad(
    logits: Any,
    targets: Any,
    input_lengths: Any = None,
    target_lengths: Any = None,
    *,
    blank: int = 0,
    reduction: str = "none",
    zero_infinity: bool = False,
    use_softmax: bool = True,
    batch_first: bool = False,
    weights: Any = None,
    check_labels: bool = True,
    num_threads: int | None = None,
    out: Any = None,
) -> tuple[Any, Any]:
    """The loss of `ctc_loss`, which describes the arguments, and its derivative by `logits`.

    The gradient has the shape and float dtype of `logits`, and is a list for a ragged batch. For reduction "none"
    it is that of the sum. It is exactly 0 in padded frames and for an item whose loss is infinite.

    `out` is an array to write the gradient to. It may not overlap `logits`.
    """
    batch = read_batch(logits, batch_first)
    problem = read_problem(
        batch, targets, input_lengths, target_lengths, blank=blank, reduction=reduction, zero_infinity=zero_infinity,
        use_softmax=use_softmax, weights=weights, check_labels=check_labels, num_threads=num_threads,
    )  # fmt: skip
    backend = backend_for(batch)
    grads = backend.empty_like(batch) if out is None else [check_out(out, logits, batch)]
    return backend.loss(problem, grads), batch.in_given_form(grads)


def log_softmax(x: Any) -> Any:
    """Log-probabilities over the last axis, in the float dtype of `x`. A large common offset loses nothing."""
    device = device_of(x)
    array = floats(x, "x", device)
    if not array.ndim or not array.shape[-1]:
        raise ValueError(f"x must have at least one class on its last axis, got shape {array.shape}")
    return _gpu.log_softmax(array, device) if device else _cpu.log_softmax(array)
