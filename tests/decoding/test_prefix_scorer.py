import copy
import itertools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from reference import collapse, log_alpha, log_softmax, random_item
from strategies import masked_items

import ctcfast
from ctcfast import PrefixScorer, _cpu


def normalised(joint):
    total = np.logaddexp.reduce(joint)
    return np.full(len(joint), -np.inf) if total < -1e8 else np.where(joint < -1e8, -np.inf, joint - total)


def by_enumeration(x, prefixes, blank):
    scores, joint = log_softmax(x), np.full((len(prefixes), x.shape[1]), -np.inf)
    for path in itertools.product(range(x.shape[1]), repeat=len(x)):
        text, score = collapse(path, blank), scores[range(len(x)), path].sum()
        for row, prefix in zip(joint, prefixes, strict=True):
            if text[: len(prefix)] == prefix:
                following = [*text, blank][len(prefix)]
                row[following] = np.logaddexp(row[following], score)
    return list(map(normalised, joint))


def by_recursion(x, prefix):
    scores = log_softmax(x)
    blanks, labels, ending = log_alpha(scores, prefix, 0)
    on_blank, on_label = blanks[:-1, -1], labels[:-1, -1] if len(prefix) else -np.inf
    joint = np.logaddexp.reduce(np.logaddexp(on_blank, on_label)[:, None] + scores)
    if len(prefix):
        joint[prefix[-1]] = np.logaddexp.reduce(on_blank + scores[:, prefix[-1]])
    joint[0] = ending
    return normalised(joint)


@settings(max_examples=60)
@given(masked_items(), st.data())
def test_scores_are_those_of_all_paths_in_any_order_of_calls(cpu, item, data):
    x, blank, texts = item
    scorer = cpu.PrefixScorer(x, blank=blank)
    for prefixes in data.draw(st.lists(st.lists(texts, min_size=1, max_size=7), min_size=1, max_size=3)):
        np.testing.assert_allclose(scorer.next_scores(prefixes), by_enumeration(x, prefixes, blank), 1e-9, 1e-9)


@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize(("frames", "classes"), [(15, 3), (16, 9), (17, 33), (200, 5), (70, 1100)])
def test_scores_are_exact_however_unlikely(cpu, frames, classes, scale):
    x, y = random_item(frames, classes, frames // 2, scale=scale, dtype=np.float64)
    prefixes = [y[:n] for n in np.linspace(0, len(y), 7, dtype=int)]
    want = [by_recursion(x, prefix) for prefix in prefixes]
    np.testing.assert_allclose(cpu.PrefixScorer(x).next_scores(prefixes), want, rtol=1e-9, atol=1e-9)


def test_paths_that_were_far_behind_are_not_lost(cpu):
    """Label 2 can only come early, so the text needs the paths that had label 1 in the first frame."""
    x = np.zeros((40, 3))
    x[:30, 1], x[2:, 2] = -5000, -np.inf
    scorer = cpu.PrefixScorer(x)
    for prefix in [1], [1, 2], [1, 2, 1]:
        np.testing.assert_allclose(scorer.next_scores([prefix])[0], by_recursion(x, prefix), atol=1e-9)
    assert -5010 < scorer.next_scores([[1]])[0, 2] < -4990


def test_the_steps_of_a_text_add_up_to_minus_its_loss(cpu):
    x, y = random_item(3000, 12, 400, scale=8)
    steps = cpu.PrefixScorer(x).next_scores([y[:n] for n in range(len(y) + 1)])
    np.testing.assert_allclose(np.exp(steps).sum(axis=1), 1, atol=1e-6)
    total = steps[range(len(steps)), [*y, 0]].sum(dtype=float)
    assert total == pytest.approx(-cpu.ctc_loss(x.astype(float), y), rel=1e-7)


def test_a_score_has_the_same_bits_however_it_is_asked_for(cpu):
    x, y = random_item(90, 700, 30, scale=40)
    prefixes, scorer = [y[:n] for n in range(len(y))], cpu.PrefixScorer(x)
    in_steps = np.concatenate([scorer.next_scores([prefix]) for prefix in prefixes])
    afresh = np.concatenate([cpu.PrefixScorer(x).next_scores([prefix]) for prefix in prefixes])
    np.testing.assert_array_equal(afresh, in_steps)
    np.testing.assert_array_equal(cpu.PrefixScorer(x).next_scores(prefixes[::-1]), in_steps[::-1])
    shortlists = np.c_[np.random.default_rng(0).integers(0, 700, (30, 600)), np.zeros(30, int), np.roll(y, 1)]
    for candidates in shortlists, shortlists[:, -3:], shortlists[:, :0], np.asfortranarray(shortlists, np.uint16):
        want = np.take_along_axis(in_steps, candidates, 1)
        np.testing.assert_array_equal(scorer.next_scores(prefixes, candidates=candidates), want)


def test_threads_change_no_bits(two_threads):
    x, y = np.random.default_rng(0).standard_normal((300, 3, 1500), np.float32), np.arange(1, 361).reshape(12, 30)
    one = PrefixScorer(x, batch_first=False, num_threads=1).next_scores(y)
    np.testing.assert_array_equal(PrefixScorer(x, batch_first=False, num_threads=2).next_scores(y), one)
    assert _cpu.last_call.threads == 2


def test_several_threads_may_share_a_scorer():
    x, y = random_item(400, 20, 200)
    prefixes, scorer = [y[:n] for n in range(200)], PrefixScorer(x)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda prefix: scorer.next_scores([prefix])[0], prefixes * 3))
    np.testing.assert_array_equal(rows, PrefixScorer(x).next_scores(prefixes * 3))


def test_a_batch_in_any_layout_scores_as_its_items_do():
    x, frames = np.random.default_rng(0).standard_normal((20, 3, 6), np.float32), [20, 0, 7]
    x[7:, 2] = x[:, 1] = np.nan
    items, prefixes = [x[:n, at] for at, n in enumerate(frames)], [[1], [2, 2], [], [3], [5, 1], [1]]
    want = np.array([PrefixScorer(items[at // 2]).next_scores([prefix])[0] for at, prefix in enumerate(prefixes)])
    assert want[2].tolist() == [0] + [-np.inf] * 5 and (want[3] == -np.inf).all()
    for scorer in (
        PrefixScorer(x, frames),
        PrefixScorer(x.swapaxes(0, 1), frames, batch_first=True),
        PrefixScorer(items),
    ):
        np.testing.assert_array_equal(scorer.next_scores(prefixes), want)
        np.testing.assert_array_equal(scorer.next_scores([[1], [], [1]], items=[2, 1, 0]), want[[5, 2, 0]])
        np.testing.assert_array_equal(scorer.next_scores(np.array([[2, 2], [1, -1]]), [0, 2]), want[[1, 5]])
        assert scorer.next_scores([]).shape == (0, 6)
        assert scorer.next_scores(np.empty((3, 0), int)).shape == (3, 6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64"])
def test_logits_of_any_type_and_strides(cpu, dtype):
    x = random_item(21, 40, 0, scale=5)[0].astype(dtype)[::-1, ::2]
    scores = cpu.PrefixScorer(x).next_scores([[3, 3]])
    assert scores.dtype == (np.float64 if dtype.endswith("64") else np.float32)
    np.testing.assert_allclose(scores[0], by_recursion(x, [3, 3]), rtol=1e-6)


def test_the_logits_may_change_afterwards():
    x = random_item(9, 4, 0)[0]
    scorer, want = PrefixScorer(x), by_recursion(x, [1])
    x[:] = np.nan
    np.testing.assert_allclose(scorer.next_scores([[1]])[0], want, rtol=1e-6)


@pytest.mark.parametrize(("frames", "one_at_a_time"), [(100, False), (100, True), (20_000, False)])
def test_a_longer_prefix_costs_one_step(frames, one_at_a_time):
    scorer, beams = PrefixScorer(random_item(frames, 12, 0)[0]), np.tile(np.arange(1, 11)[:, None], 40)
    for length in range(41):
        for prefixes in beams[:, None, :length] if one_at_a_time else [beams[:, :length]]:
            scorer.next_scores(prefixes)
    assert scorer._states.steps == beams.size


def test_the_prefixes_of_one_call_share_their_steps():
    x, y = random_item(100, 5, 50)
    scorer = PrefixScorer(x)
    scorer.next_scores([y[:n] for n in range(50, -1, -1)] * 2)
    assert scorer._states.steps == 50


def test_memory_stays_flat_over_a_long_search():
    rng, scorer = np.random.default_rng(0), PrefixScorer(random_item(500, 30, 0)[0])
    tracemalloc.start()
    for _ in range(500):  # whose states take 80 MB
        scorer.next_scores(rng.integers(1, 30, (10, 4)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("prefix", [[0], [4], [1, -2, 1], [2**70], [1.5], ["a"]])
def test_bad_prefixes_get_the_errors_of_bad_targets(prefix):
    x = np.zeros((5, 4), np.float32)
    with pytest.raises((TypeError, ValueError)) as of_target:
        ctcfast.ctc_loss([x], [prefix])
    with pytest.raises(of_target.type) as of_prefix:
        PrefixScorer(x).next_scores([prefix])
    assert str(of_prefix.value).startswith(
        str(of_target.value).replace("targets", "prefixes").replace("item", "prefix")[:50]
    )


@pytest.mark.parametrize(
    ("prefixes", "options", "message"),
    [
        ([1, 2], {}, "put a single one in a list"),
        (np.empty(0, int), {}, "put a single one in a list"),
        ([[1], [7]], {"items": [1, 0]}, "label 7 at position 0 of prefix 1 is out of range"),
        ([[1]] * 3, {}, "3 prefixes can't be divided evenly among 2 items: pass items"),
        ([[1]], {"items": [0, 1]}, r"one integer for each of the 1 prefixes, got shape \(2,\)"),
        ([[1], [1]], {"items": [0, 2]}, r"items\[1\] = 2 is out of range for logits with 2 items"),
        ([[1]], {"items": [-1]}, r"items\[0\] = -1 is out of range"),
        ([[1], [1]], {"candidates": [1, 2]}, r"a row for each of the 2 prefixes, got shape \(2,\)"),
        ([[1], [1]], {"candidates": [[1, 2], [3, 4]]}, r"candidates\[1, 1\] = 4 is out of range .* 4 classes"),
        ([[1], [1]], {"candidates": [[-1], [2**70]]}, r"candidates\[0, 0\] = -1 is out of range"),
    ],
)
def test_bad_arguments_are_named(prefixes, options, message):
    with pytest.raises(ValueError, match=message):
        PrefixScorer(np.zeros((5, 2, 4)), batch_first=False).next_scores(prefixes, **options)


@pytest.mark.parametrize(
    ("classes", "value", "fault"), [(2, np.nan, "NaN"), (0, np.inf, "NaN or .inf"), (slice(4), -np.inf, "nothing but")]
)
def test_a_broken_frame_is_named(cpu, classes, value, fault):
    x = np.zeros((40, 2, 4), np.float32)
    x[19, 1, classes] = value
    for logits in x, list(x.swapaxes(0, 1)):
        with pytest.raises(ValueError, match=f"frame 19 of item 1 holds {fault}"):
            cpu.PrefixScorer(logits, [40, 20])


def test_an_unclear_layout_and_a_pickle_are_refused():
    with pytest.raises(ValueError, match="pass batch_first"):
        PrefixScorer(np.zeros((5, 2, 4)))
    with pytest.raises(TypeError, match="make another"):
        pickle.dumps(PrefixScorer(np.zeros((5, 4))))


def test_what_holds_a_scorer_can_be_copied():
    search = {"scorer": PrefixScorer(np.zeros((1, 2)))}
    np.testing.assert_allclose(np.exp(copy.deepcopy(search)["scorer"].next_scores([[]])), 0.5)
