import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from reference import all_paths, log_softmax, random_item
from strategies import masked_items

import ctcfast
from ctcfast import _cpu, edit_scores


def edited_texts(target, classes, blank=0):
    """The substitutions and then the insertions, row after row."""
    target, put_in = list(target), [[] if c == blank else [c] for c in range(classes)]
    ends = [(i, i + 1) for i in range(len(target))] + [(i, i) for i in range(len(target) + 1)]
    return [target[:before] + label + target[after:] for before, after in ends for label in put_in]


def assert_scores(edits, want):
    want = np.reshape(want, (2 * len(edits.target) + 1, -1))
    np.testing.assert_allclose(np.r_[edits.substitutions, edits.insertions], want, rtol=1e-9, atol=1e-9)
    score = want[-1, edits.blank]
    assert edits.score == pytest.approx(score, rel=1e-9, abs=1e-9)
    shares = np.exp(score - np.logaddexp.reduce(want, axis=1)) if score > -np.inf else 0
    np.testing.assert_allclose(np.r_[edits.confidence, edits.gap_confidence], shares, atol=1e-9)


@settings(max_examples=40)
@given(masked_items(), st.booleans(), st.data())
def test_scores_are_those_of_all_paths(cpu, item, use_softmax, data):
    x, blank, texts = item
    target, scores = data.draw(texts), log_softmax(x) if use_softmax else x
    texts = edited_texts(target, x.shape[1], blank)
    want = np.array([np.logaddexp.reduce(all_paths(scores, text, blank)[1]) for text in texts])
    edits = cpu.edit_scores(x, target, blank=blank, use_softmax=use_softmax)
    assert_scores(edits, np.where(want < -1e8, -np.inf, want))


@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize("shape", [(15, 3, 9), (16, 9, 16), (17, 17, 7), (32, 40, 33), (300, 4, 60), (40, 300, 10)])
def test_scores_are_minus_the_edited_texts_losses(cpu, shape, scale):
    x, y = random_item(*shape, scale=scale, dtype=np.float64)
    assert_scores(cpu.edit_scores(x, y), cpu.score_candidates(x, edited_texts(y, x.shape[1])))


@pytest.mark.parametrize("fault", ["none", "an omission", "spoken twice", "unspoken", "a mask"])
def test_a_confident_model_with_a_faulty_text(cpu, fault):
    """Most of such a lattice doesn't matter, and which part does depends on the fault."""
    rng = np.random.default_rng(0)
    y = rng.integers(1, 10, 50)
    path = np.zeros(400, int)
    path[np.sort(rng.choice(200, 50, replace=False)) * 2] = y
    x = 25 * np.eye(10)[path] + 3 * rng.standard_normal((400, 10))
    x = np.r_[x, x] if fault == "spoken twice" else x
    y = {"an omission": np.r_[y[:10], y[35:]], "unspoken": np.r_[y[:20], y[::-3], y[20:]]}.get(fault, y)
    if fault == "a mask":
        x[20:, 3] = -np.inf
        y = y[y != 3]
    assert_scores(cpu.edit_scores(x, y), cpu.score_candidates(x, edited_texts(y, 10)))


def test_a_long_item_takes_bounded_memory_and_gets_the_same_bits(cpu, monkeypatch):
    x, y = random_item(500, 6, 150)
    whole = cpu.edit_scores(x, y)
    monkeypatch.setattr(_cpu, "budget", 1)
    recomputed = cpu.edit_scores(x, y)
    np.testing.assert_array_equal(recomputed.substitutions, whole.substitutions)
    np.testing.assert_array_equal(recomputed.insertions, whole.insertions)


@pytest.mark.parametrize("labels", [1, 2, 37])
def test_threads_change_no_bits(two_threads, labels):
    x, y = random_item(300, 3000, labels)
    one, two = edit_scores(x, y, num_threads=1), edit_scores(x, y, num_threads=2)
    assert _cpu.last_call.threads == 2
    np.testing.assert_array_equal(np.r_[one.substitutions, one.insertions], np.r_[two.substitutions, two.insertions])


def test_a_padded_target_half_precision_and_the_last_class_as_blank():
    x = random_item(12, 5, 0, dtype=np.float16)[0]
    edits = edit_scores(x, np.array([0, 3, 3, -100], np.int8), blank=-1)
    assert (edits.target.tolist(), edits.blank) == ([0, 3, 3], 4)
    assert_scores(edits, ctcfast.score_candidates(x.astype(float), edited_texts([0, 3, 3], 5, 4), blank=4))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(edits)).insertions, edits.insertions)


def test_a_target_that_is_one_label_too_long_can_be_mended():
    edits = edit_scores(np.zeros((2, 3)), [1, 2, 1])
    assert edits.score == -np.inf and not edits.confidence.any() and not edits.gap_confidence.any()
    assert np.isfinite(edits.substitutions).tolist() == [[True, False, False], [False] * 3, [True, False, False]]


def test_raw_scores_may_be_large_and_a_whole_frame_masked():
    x, y = random_item(20, 4, 3, dtype=np.float64)
    x += 1e4
    want = ctcfast.score_candidates(x, edited_texts(y, 4), use_softmax=False)
    assert_scores(edit_scores(x, y, use_softmax=False), want)
    x[5] = -np.inf
    assert_scores(edit_scores(x, y, use_softmax=False), np.full((7, 4), -np.inf))


@pytest.mark.parametrize(
    ("logits", "target", "message"),
    [
        (np.zeros((5, 2, 4)), [1], "one .T, V. item"),
        (np.zeros((5, 4)), [1, 0], "label 0 at position 1 is the blank: if it is padding, pad with"),
        (np.zeros((5, 4)), [4], "out of range"),
        (np.zeros((5, 4)), [[1], [2]], r"one sequence of labels, got shape \(2, 1\)"),
        (np.zeros((5, 4)), 1, "one sequence of labels"),
        (np.zeros((5, 4)), "ab", "Vocabulary.encode"),
        (np.array([[0, 0], [0, np.nan]]), [1], "frame 1 of item 0 holds NaN"),
        (np.zeros((5, 4)), ctcfast.TargetGraph.tolerant([1], insertion=-1), "TargetGraph"),
    ],
)
def test_bad_input_is_named(logits, target, message):
    with pytest.raises((TypeError, ValueError), match=message):
        edit_scores(logits, target)
