"""Inputs for Hypothesis that are small enough to try every path."""

import numpy as np
from hypothesis import strategies as st


@st.composite
def masked_items(draw):
    """(T, V) logits with masks and far outliers, their blank, and a strategy for texts."""
    frames, classes = draw(st.integers(0, 5)), draw(st.integers(1, 4))
    rng, blank = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(0, classes - 1))
    x = 3 * rng.standard_normal((frames, classes))
    is_masked = rng.random(x.shape) < draw(st.sampled_from([0, 0.2, 0.5]))
    is_masked[range(frames), rng.integers(0, classes, frames)] = False
    x[is_masked] = rng.choice([-np.inf, -1e9, -1e30, -650, -900], is_masked.sum())
    labels = [c for c in range(classes) if c != blank]
    return x, blank, st.lists(st.sampled_from(labels), max_size=4) if labels else st.just([])
