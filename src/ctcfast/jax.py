"""A replacement for `optax.ctc_loss`. It runs on the CPU, as a callback, wherever the arrays are."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from . import _loss
from ._arguments.arrays import Array, Integers
from ._arguments.integers import read_integer
from ._extras import needs_extra

with needs_extra("jax", __name__):
    import jax
    import jax.numpy as jnp

__all__ = ["ctc_loss"]


def ctc_loss(
    logits: ArrayLike,
    logit_paddings: ArrayLike,
    labels: ArrayLike,
    label_paddings: ArrayLike,
    *,
    blank_id: int = 0,
    log_epsilon: float | None = None,
    zero_infinity: bool = False,
) -> jax.Array:
    """Each item's CTC loss, with shape (B,).

    Parameters
    ----------
    logits
        (B, T, V).
    logit_paddings, label_paddings
        (B, T) and (B, L): 0 for what counts, then 1 for padding.
    labels
        (B, L).
    blank_id
        The blank's class.
    log_epsilon
        Ignored: an item with no alignment has an infinite loss, not a large one, and a gradient of 0.
    zero_infinity
        Count an infinite loss as 0.

    Examples
    --------
    >>> import jax.numpy as jnp, ctcfast.jax
    >>> logits, labels = jnp.zeros((1, 3, 2)), jnp.array([[1, 0]])
    >>> losses = ctcfast.jax.ctc_loss(logits, jnp.array([[0, 0, 1]]), labels, jnp.array([[0, 1]]))
    >>> print(jnp.exp(-losses).round(2))
    [0.75]
    """
    logits, logit_paddings, labels, label_paddings = map(jnp.asarray, (logits, logit_paddings, labels, label_paddings))
    if logits.ndim != 3 or logit_paddings.shape != logits.shape[:2]:
        raise ValueError(
            f"logits and logit_paddings must be (B, T, V) and (B, T), got {logits.shape} and {logit_paddings.shape}"
        )
    if labels.ndim != 2 or len(labels) != len(logits) or label_paddings.shape != labels.shape:
        raise ValueError(
            f"labels and label_paddings must both be ({len(logits)}, L), got {labels.shape} and {label_paddings.shape}"
        )
    if jnp.iscomplexobj(logits):
        raise TypeError(f"logits must be real, got {logits.dtype}")
    # Half precision is widened here, so that its gradient is rounded after the upstream gradient is applied.
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    masks = map(jax.lax.stop_gradient, (logit_paddings, label_paddings))
    losses = _losses(read_integer(blank_id, "blank_id"), logits, labels, *masks)
    return jnp.where(losses == jnp.inf, 0, losses) if zero_infinity else losses


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _losses(blank: int, *arrays: jax.Array) -> jax.Array:
    return _call_host(blank, False, *arrays)[0]


@_losses.defjvp
def _losses_and_tangents(
    blank: int, arrays: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    losses, grad = _call_host(blank, True, *arrays)
    return losses, (grad * tangents[0]).sum((1, 2))


def _call_host(blank: int, with_grad: bool, logits: jax.Array, *rest: jax.Array) -> list[jax.Array]:
    compute = partial(_compute, blank, with_grad)
    if not any(isinstance(array, jax.core.Tracer) for array in (logits, *rest)):
        return [jnp.asarray(result) for result in compute(logits, *rest)]  # and an error keeps its type
    loss_type, grad_type = (jax.ShapeDtypeStruct(shape, logits.dtype) for shape in (logits.shape[:1], logits.shape))
    shapes = [loss_type, grad_type] if with_grad else [loss_type]
    results = jax.pure_callback(compute, shapes, logits, *rest, vmap_method="broadcast_all")
    # Inside shard_map a callback's results count as the same on all shards. This zero varies wherever an input does.
    zero = sum(jnp.zeros_like(array, logits.dtype, shape=()) for array in (logits, *rest))
    return [result + zero for result in results]


def _compute(blank: int, with_grad: bool, *arrays: jax.Array) -> list[Array]:
    """The axes that `vmap` adds in front are folded into the batch."""
    shape, items = arrays[0].shape, arrays[0].shape[:-2]
    logits, labels, *masks = (np.asarray(a).reshape(math.prod(items), *a.shape[len(items) :]) for a in arrays)
    batch = logits, labels, _lengths(masks[0], "logit_paddings"), _lengths(masks[1], "label_paddings")
    if not with_grad:
        return [_loss.ctc_loss(*batch, blank=blank, batch_first=True).reshape(items)]
    losses, grad = _loss.ctc_loss_and_grad(*batch, blank=blank, batch_first=True)
    return [losses.reshape(items), np.reshape(grad, shape)]


def _lengths(paddings: Array, name: str) -> Integers:
    lengths: Integers = (paddings == 0).sum(1)
    wrong = np.argwhere(paddings != (np.arange(paddings.shape[1]) >= lengths[:, None]))
    if len(wrong):
        item, at = wrong[0]
        raise ValueError(f"{name} must be 0s and then 1s, but item {item} has {paddings[item, at]} at position {at}")
    return lengths
