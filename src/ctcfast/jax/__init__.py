"""A replacement for `optax.ctc_loss`. It runs on the CPU or an NVIDIA GPU."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.integers import read_blank
from .._arguments.options import Options
from .._extras import needs_extra
from . import _host

with needs_extra("jax", __name__):
    import jax
    import jax.numpy as jnp

    from . import _curvature, _gpu, _xla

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
    """Compute each item's CTC loss, as a replacement for `optax.ctc_loss`.

    It works under `jit`, `grad`, `jvp` and `vmap`. The guide :doc:`/jax` lists the differences from optax.

    Parameters
    ----------
    logits : array-like
        Raw logits of shape (B, T, V).
    logit_paddings : array-like
        A mask of shape (B, T). Each row has 0 for the frames that count, followed by 1 for the padding.
    labels : array-like of int
        Padded labels of shape (B, L). None of those that count may be the blank.
    label_paddings : array-like
        A mask of shape (B, L). Each row has 0 for the labels that count, followed by 1 for the padding.
    blank_id : int
        The blank's class. A negative one counts from the end.
    log_epsilon : float, optional
        This is accepted for optax's sake, and ignored. An item with no alignment has an infinite loss, not a large one,
        and a gradient of 0.
    zero_infinity : bool
        Whether to count an infinite loss as 0.

    Returns
    -------
    jax.Array
        The losses, of shape (B,). They are float64 for float64 logits, and otherwise float32.

    Raises
    ------
    ValueError
        If the shapes disagree, if a label is out of range or is the blank, or if a mask isn't zeros followed by ones.
        Under `jit`, `grad` or another transformation, a bad label or mask raises nothing: that item's loss is NaN, and
        its gradient is 0.
    TypeError
        If the logits are complex, or a label isn't a whole number.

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
    if jnp.iscomplexobj(logits) or jnp.iscomplexobj(labels):
        raise TypeError(f"logits and labels must be real, got {logits.dtype} and {labels.dtype}")
    options = Options(read_blank(blank_id, logits.shape[2], "blank_id"))
    # Half precision is widened here, so that its gradient is rounded after the upstream gradient is applied.
    logits = logits.astype(jnp.promote_types(logits.dtype, jnp.float32))
    labels, *masks = map(jax.lax.stop_gradient, (labels, logit_paddings, label_paddings))
    losses = _losses(options, _any_is_traced(logits, labels, *masks), logits, labels, *masks)
    # Unlike the reduction's own option, `where` also stops an upstream gradient that isn't finite.
    return jnp.where(losses == jnp.inf, 0, losses) if zero_infinity else losses


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _losses(options: Options, is_traced: bool, *arrays: jax.Array) -> jax.Array:
    return _compute(options, is_traced, False, *arrays)[0]


@_losses.defjvp
def _losses_and_tangents(
    options: Options, is_traced: bool, arrays: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    losses, grad = _losses_and_grad(options, is_traced, *arrays)
    return losses, _tangent_of(losses, grad, tangents[0])


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _losses_and_grad(options: Options, is_traced: bool, *arrays: jax.Array) -> _xla.Results:
    return _compute(options, is_traced, True, *arrays)


@_losses_and_grad.defjvp
def _second_derivative(
    options: Options, is_traced: bool, arrays: Sequence[jax.Array], tangents: Sequence[jax.Array]
) -> tuple[_xla.Results, _xla.Results]:
    losses, grad = _losses_and_grad(options, is_traced, *arrays)
    of_grad = _curvature.tangent_of_grad(options.blank, losses, tangents[0], *arrays)
    return (losses, grad), (_tangent_of(losses, grad, tangents[0]), of_grad)


def _tangent_of(losses: jax.Array, grad: jax.Array, of_logits: jax.Array) -> jax.Array:
    """A function of a loss that isn't finite may pass back NaN, which a gradient of 0 wouldn't stop.

    A mask on the tangent would, but it costs a pass over the gradient even if that factor is the constant 1. So this
    solves the identity, which is JAX's public way to give a linear step a transpose of its own.
    """
    is_finite = jnp.isfinite(losses)

    def stop_nan(identity: object, upstream: jax.Array) -> jax.Array:
        return jnp.where(jnp.isfinite(upstream) | is_finite, upstream, 0)

    tangent = (grad * of_logits).sum((1, 2))
    result: jax.Array = jax.lax.custom_linear_solve(lambda x: x, tangent, lambda identity, x: x, stop_nan)
    return result


def _any_is_traced(*arrays: jax.Array) -> bool:
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def _compute(options: Options, is_traced: bool, with_grad: bool, *arrays: jax.Array) -> _xla.Results:
    """`is_traced` is of the user's call. Under `grad` alone, the arrays are concrete by now."""
    if _any_is_traced(*arrays):
        return _xla.call(options, with_grad, *arrays)
    if _gpu.holds(*arrays) and _gpu.is_ready(arrays[0].dtype.name):
        if not is_traced:
            _host.check(options, arrays[0].shape, *jax.device_get(arrays[1:]))
        on_gpu: _xla.Results = _xla.compiled_call(options, with_grad, *arrays)
        return on_gpu
    compute = _host.compute_traced if is_traced else _host.compute
    results = tuple(map(jnp.asarray, compute(options, with_grad, *map(np.asarray, arrays))))
    return _xla.placed_like(results, arrays[0])
