"""Many label sequences scored against one item."""

import tracemalloc
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from emulator import Emulator
from numpy.testing import assert_allclose, assert_equal
from reference import by_recursion

from ctcfast import ctc_loss, score_candidates

X = np.random.default_rng(0).standard_normal((6, 4))


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(("frames", "classes"), [(1, 3), (40, 300), (150, 7)])
def test_each_score_is_minus_the_loss(cpu, frames, classes, dtype, use_softmax):
    rng = np.random.default_rng(frames)
    x = (100 + 5 * rng.standard_normal((frames, classes))).astype(dtype)
    candidates = [rng.integers(0, classes - 1, length) for length in (0, 1, 5, 15, 16, 30, 151)]
    got = cpu.score_candidates(x, candidates, blank=-1, use_softmax=use_softmax)
    want = -ctc_loss([x.astype(float)] * 7, candidates, blank=-1, use_softmax=use_softmax)
    assert got.dtype == (np.float64 if dtype is np.float64 else np.float32) and got[-1] == -np.inf
    assert_allclose(got, want, 1e-12 if dtype is np.float64 else 1e-6)


def test_all_candidates_together_are_certain():
    candidates = [labels for length in range(7) for labels in product([1, 2, 3], repeat=length)]
    scores = score_candidates(X, candidates)
    assert np.exp(scores).sum() == pytest.approx(1, 1e-12)
    assert scores[17] == pytest.approx(-by_recursion(X, list(candidates[17]), blank=0)[0], 1e-12)
    assert_equal(score_candidates(X, candidates, num_threads=1), scores)


def test_every_form_gives_the_same():
    rows = [[1, 2], [], [3, 3, 1]]
    want, padded = score_candidates(X, rows), np.array([[1, 2, -1], [-100] * 3, [3, 3, 1]], np.int8)
    for candidates in (padded, padded.tolist(), tuple(map(tuple, rows)), np.array(rows, object)):
        assert_equal(score_candidates(X, candidates), want)
    for logits in (X.tolist(), np.asfortranarray(X), X.astype(">f8"), Emulator().put(X)):
        assert_equal(score_candidates(logits, rows), want)
    assert_equal(score_candidates(X, rows[:1]), want[:1])
    assert score_candidates(X, []).shape == score_candidates(X, padded[:0]).shape == (0,)
    assert score_candidates(X[:0], rows).tolist() == [-np.inf, 0, -np.inf]


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("value", [-np.inf, -1e30, np.nan, np.inf])
def test_masks_and_nan_are_as_in_the_loss(value, use_softmax):
    x, candidates = X.astype(np.float32), [[1], [2], [2] * 4]
    x[:, 2] = value
    want = -ctc_loss([x] * 3, candidates, use_softmax=use_softmax)
    assert_allclose(score_candidates(x, candidates, use_softmax=use_softmax), want, 1e-6)


def test_memory_is_that_of_one_item():
    x = np.zeros((40, 3000), np.float32)
    tracemalloc.start()
    try:
        score_candidates(x, np.ones((500, 3), int))
        assert tracemalloc.get_traced_memory()[1] < 3 * x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": X[None]}, ValueError, r"one \(T, V\) item, got shape \(1, 6, 4\)"),
        ({"logits": [X, X]}, ValueError, "a list of 2 items"),
        ({"candidates": [1, 2]}, ValueError, "put a single one in a list"),
        ({"candidates": [3]}, ValueError, "put a single one in a list"),
        ({"candidates": [[1], [2, 0]]}, ValueError, "candidates: label 0 at position 1 of item 1 is the blank"),
        ({"candidates": [[1], [4]]}, ValueError, "label 4 at position 0 of item 1 is out of range"),
        ({"candidates": ["ab", "c"]}, TypeError, r"Vocabulary\.encode"),
        ({"candidates": [[1.5], [1]]}, TypeError, r"candidates\[0\] must hold integers"),
        ({"blank": 4}, ValueError, "blank = 4"),
        ({"num_threads": 0}, ValueError, "num_threads"),
    ],
)
def test_errors_name_their_cause(change, error, message):
    with pytest.raises(error, match=message):
        score_candidates(**{"logits": X, "candidates": [[1]]} | change)
