"""The loss, its gradient and the log-softmax."""

import sys

import numpy as np
from numpy.typing import ArrayLike

from ._arguments.arrays import Array, device_of, is_tensor
from ._arguments.batch import Batch, floats, read_batch
from ._arguments.out import check_out
from ._arguments.problem import Options, read_problem
from ._arguments.reduction import ReductionName
from ._dispatch import backend_for


def ctc_loss(
    logits: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    reduction: ReductionName = "none",
    zero_infinity: bool = False,
    use_softmax: bool = True,
    batch_first: bool = False,
    weights: ArrayLike | None = None,
    check_labels: bool = True,
    num_threads: int | None = None,
) -> Array:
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
        The most CPU threads to use. By default OpenMP's count, within the container's CPU quota. A busy machine
        gets fewer.

    Returns
    -------
    loss
        (B,) for a batch with reduction "none", else a scalar; float64 for float64 logits, else float32.
        An item that has no alignment, or whose loss is above 1e8, has an infinite loss.

    Examples
    --------
    Three of the four paths through two frames of two equally likely classes spell [1]:

    >>> import numpy as np, ctcfast
    >>> loss = ctcfast.ctc_loss(np.zeros((2, 2)), [1])
    >>> print(np.exp(-loss).round(2))
    0.75
    """
    options = Options(blank, reduction, zero_infinity, use_softmax, weights, check_labels, num_threads)
    problem = read_problem(_read_logits(logits, batch_first), targets, input_lengths, target_lengths, options)
    return backend_for(problem.batch.device).loss(problem)


def ctc_loss_and_grad(
    logits: ArrayLike,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    reduction: ReductionName = "none",
    zero_infinity: bool = False,
    use_softmax: bool = True,
    batch_first: bool = False,
    weights: ArrayLike | None = None,
    check_labels: bool = True,
    num_threads: int | None = None,
    out: Array | None = None,
) -> tuple[Array, Array | list[Array]]:
    """The loss of `ctc_loss`, which describes the arguments, and its derivative by `logits`.

    The gradient has the shape and float dtype of `logits`, and is a list for a ragged batch. For reduction "none"
    it is that of the sum. It is exactly 0 in padded frames and for an item whose loss is infinite.

    `out` is an array to write the gradient to. It may be `logits` itself, but may not overlap it otherwise.

    Examples
    --------
    >>> import numpy as np, ctcfast
    >>> logits = np.zeros((3, 1, 2), np.float32)  # (frames, items, classes)
    >>> loss, grad = ctcfast.ctc_loss_and_grad(logits, [[1]], input_lengths=[1])
    >>> grad[:, 0].tolist()
    [[0.5, -0.5], [0.0, 0.0], [0.0, 0.0]]
    """
    batch = _read_logits(logits, batch_first)
    options = Options(blank, reduction, zero_infinity, use_softmax, weights, check_labels, num_threads)
    problem = read_problem(batch, targets, input_lengths, target_lengths, options)
    backend = backend_for(batch.device)
    grads = backend.empty_like(batch) if out is None else [check_out(out, logits, batch)]
    return backend.loss(problem, grads), batch.in_given_form(grads)


def _read_logits(logits: ArrayLike, batch_first: bool) -> Batch:
    """A loss that left its tensor's graph or GPU behind would look fine, and train nothing or train slowly."""
    if type(logits) is not np.ndarray or logits.dtype.kind == "O":
        is_sequence = isinstance(logits, (list, tuple)) or getattr(getattr(logits, "dtype", None), "kind", "") == "O"
        for tensor in filter(is_tensor, logits if is_sequence and np.iterable(logits) else [logits]):
            if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
                raise TypeError("logits requires a gradient: use ctcfast.torch.ctc_loss to train, or detach it")
            if not tensor.is_cpu:
                raise TypeError(f"logits is on {tensor.device}: use ctcfast.torch.ctc_loss, or move it to the CPU")
    return read_batch(logits, batch_first)


def log_softmax(x: ArrayLike) -> Array:
    """Log-probabilities over the last axis, in the float dtype of `x`. A large common offset loses nothing.

    Examples
    --------
    >>> import ctcfast
    >>> ctcfast.log_softmax([1e16, 1e16]).round(3)
    array([-0.693, -0.693])
    """
    device = device_of(x)
    array = floats(x, "x", device)
    if not array.ndim or not array.shape[-1]:
        raise ValueError(f"x must have at least one class on its last axis, got shape {array.shape}")
    return backend_for(device).log_softmax(array)
