"""Second and higher derivatives. The kernels give only the first, so these come from the recursion written in JAX."""

from functools import partial

import jax
import jax.numpy as jnp

IMPOSSIBLE = -1e20  # the derivatives of -inf would be NaN


def tangent_of_grad(blank: int, losses: jax.Array, tangent: jax.Array, *arrays: jax.Array) -> jax.Array:
    """The Hessian of each item's loss times `tangent`. It is 0 for an item whose loss isn't finite."""
    logits, labels, frame_mask, label_mask = arrays
    is_counted = (frame_mask == 0) & jnp.isfinite(losses)[:, None]
    lengths = (label_mask == 0).sum(1)
    grad = jax.grad(partial(_total_loss, blank, labels.astype(int), is_counted, lengths))
    result: jax.Array = jax.jvp(grad, [logits], [tangent])[1]
    return result


def _total_loss(
    blank: int, labels: jax.Array, is_counted: jax.Array, lengths: jax.Array, logits: jax.Array
) -> jax.Array:
    """State 2i is the blank before label i, and state 2i + 1 is that label."""
    items, width = labels.shape
    states = jnp.arange(2 * width + 1)
    pairs = jnp.stack([jnp.full_like(labels, blank), labels.clip(0, logits.shape[2] - 1)], 2)
    classes = jnp.pad(pairs.reshape(items, 2 * width), [(0, 0), (0, 1)], constant_values=blank)
    may_skip = classes != jnp.roll(classes, 2, 1)
    log_probs = jax.nn.log_softmax(jnp.where(is_counted[:, :, None], logits, 0))
    emissions = jnp.maximum(jnp.take_along_axis(log_probs, classes[:, None], 2), IMPOSSIBLE)  # (B, T, states)

    def advance(alpha: jax.Array, frame: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        emission, counts = frame
        padded = jnp.pad(alpha, [(0, 0), (2, 0)], constant_values=IMPOSSIBLE)
        ways_in = jnp.stack([alpha, padded[:, 1:-1], jnp.where(may_skip, padded[:, :-2], IMPOSSIBLE)])
        return jnp.where(counts[:, None], jax.nn.logsumexp(ways_in, 0) + emission, alpha), None

    start = jnp.where(states == 0, 0 * emissions[:, :0].sum(1), IMPOSSIBLE)  # sharded as the emissions are
    alpha, _ = jax.lax.scan(advance, start, (emissions.swapaxes(0, 1), is_counted.T))
    is_final = (states == 2 * lengths[:, None]) | (states == 2 * lengths[:, None] - 1)
    return -jax.nn.logsumexp(jnp.where(is_final, alpha, IMPOSSIBLE), 1).sum()
