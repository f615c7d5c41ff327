"""Inputs made to defeat the CPU's short cuts: leaving cells out, and sweeping in numbers with no exponents."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_equal
from reference import assert_within_bounds, by_recursion

from ctcfast import _cpu

CLASSES = 12
TEXT = np.random.default_rng(0).integers(1, CLASSES, 150)


def spoken(labels, height=14.0, pace=3):
    """A spike of `height` for each label, and a sure blank in between."""
    x = np.zeros((pace * len(labels), CLASSES), np.float32)
    x[:, 0] = 14
    x[::pace, 0] = 0
    x[np.arange(len(labels)) * pace, labels] = height
    return x


def silence(frames):
    return spoken(np.zeros(frames, int), pace=1)


def far_behind(late_height):
    """Whoever waits for the second take passes over all of the first, and is ahead only in the last few frames."""
    last = spoken(TEXT, pace=2)
    last[-20::2] = spoken(TEXT[-10:], late_height, pace=1)
    return np.r_[spoken(TEXT, 15), silence(900), last]


def masked_after_the_first_take(mask):
    """A frame that allows only the first label ends every path that was ahead."""
    gate = np.full((1, CLASSES), mask, np.float32)
    gate[0, TEXT[0]] = 0
    return np.r_[spoken(TEXT), gate, spoken(TEXT), silence(1000)]


def wrong_between(start, end):
    said = TEXT.copy()
    said[start:end] = said[start:end][::-1]
    return spoken(said)


CASES = {
    "right": spoken(TEXT),
    "two equal takes": np.r_[spoken(TEXT), spoken(TEXT)],
    "two takes in one half": np.r_[spoken(TEXT), spoken(TEXT, 14.01), silence(950)],
    "two takes around a long pause": np.r_[spoken(TEXT), silence(500), spoken(TEXT, 14.01)],
    "far behind, and then ahead": far_behind(40),
    "far behind, and then level": far_behind(29),
    "far behind to the end": far_behind(20),
    "ended by a mask": masked_after_the_first_take(-np.inf),
    "ended by a finite mask": masked_after_the_first_take(-1e4),
    "a wrong text": wrong_between(0, 150),
    "a wrong middle": wrong_between(50, 100),
    "a wrong end": wrong_between(100, 150),
    "an introduction": np.r_[spoken(TEXT[::-1]), spoken(TEXT), silence(300)],
    "an unspoken passage": np.r_[spoken(TEXT[:60]), spoken(TEXT[100:]), silence(100)],
}


@cache
def case(name, backwards):
    """Backwards, it is beta that meets what alpha did."""
    x, target = (CASES[name][::-1], TEXT[::-1]) if backwards else (CASES[name], TEXT)
    return x, target, by_recursion(x, target)


def assert_same_path_as_a_whole_sweep(library, monkeypatch, x, target, **options):
    found = library.forced_align(x, target, **options)
    with monkeypatch.context() as patch:
        patch.setattr(_cpu, "prunes", False)
        whole = library.forced_align(x, target, **options)
    assert_equal((found.path, found.score), (whole.path, whole.score))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_no_path_that_matters_is_left_out(cpu, monkeypatch, name, backwards):
    x, target, want = case(name, backwards)
    for logits in (x, x.astype(float)):
        result = cpu.ctc_loss_and_grad(logits, target)
        assert_within_bounds(result, want, logits)
        assert cpu.ctc_loss(logits, target) == result[0]
    assert_same_path_as_a_whole_sweep(cpu, monkeypatch, x, target)


@cache
def many_weak_paths():
    target = np.random.default_rng(1).integers(1, CLASSES, 400)
    x = np.r_[spoken(target, 3), np.zeros((4000, CLASSES), np.float32), silence(5300)]
    return x, target, by_recursion(x, target)


def test_paths_that_count_only_by_their_number_are_kept(cpu):
    """No path that waits for the flat frames is near the best one. But those give so many that their sum is."""
    x, target, want = many_weak_paths()
    for logits in (x, x.astype(float)):  # the reference itself has only eight digits here
        assert_within_bounds(cpu.ctc_loss_and_grad(logits, target), want, x)


@pytest.mark.parametrize("name", CASES)
def test_a_replayed_sweep_has_the_same_bits(cpu, monkeypatch, name):
    def results():
        return cpu.ctc_loss_and_grad(CASES[name], TEXT), cpu.forced_align(CASES[name], TEXT).path

    want = results()
    monkeypatch.setattr(_cpu, "budget", 0)
    assert_equal(results(), want)


@pytest.mark.parametrize("name", ["right", "a wrong middle", "a wrong end"])
def test_bits_do_not_depend_on_which_thread_repeats_a_half(cpu, two_threads, name):
    x, target = np.tile(CASES[name], (4, 1)), np.tile(TEXT, 4)
    assert_equal(cpu.ctc_loss_and_grad(x, target, num_threads=2), cpu.ctc_loss_and_grad(x, target, num_threads=1))


@pytest.mark.parametrize("frame", [100, 449, 460, 800])
@pytest.mark.parametrize(("value", "loss"), [(np.nan, np.nan), (-np.inf, np.inf)])
def test_a_frame_that_ends_all_paths_is_found_after_cells_were_dropped(cpu, frame, value, loss):
    x = CASES["two equal takes"].copy()
    x[frame] = value
    assert_equal(cpu.ctc_loss(x, TEXT, use_softmax=False), loss)


@cache
def patchwork(seed):
    """Passages of a text, in and out of order, with every degree of confidence, and with masks."""
    rng = np.random.default_rng(seed)
    target, parts = rng.integers(1, rng.choice([3, CLASSES]), rng.integers(130, 220)), []
    for passage in np.array_split(target, rng.integers(1, 6)):
        for said in (rng.permutation(passage), passage, passage)[rng.integers(3) :]:
            part = spoken(said, rng.uniform(2, 20), rng.choice([2, 3])) * rng.choice([0.1, 0.5, 1, 1, 3])
            parts.append(part + rng.choice([0, 1, 3]) * rng.standard_normal(part.shape))
    x = np.concatenate(parts).astype(np.float32)
    x[rng.random(x.shape) < rng.choice([0, 0.002])] = rng.choice([-np.inf, -100])
    use_softmax = bool(seed % 3)
    return x, target, use_softmax, by_recursion(x, target, use_softmax=use_softmax)


@pytest.mark.parametrize("seed", range(16))
def test_any_patchwork_of_passages(cpu, monkeypatch, seed):
    x, target, use_softmax, want = patchwork(seed)
    for logits in (x, x.astype(float)):
        assert_within_bounds(cpu.ctc_loss_and_grad(logits, target, use_softmax=use_softmax), want, logits)
    assert_same_path_as_a_whole_sweep(cpu, monkeypatch, x, target, use_softmax=use_softmax)


@cache
def steep(labels, gap):
    """The blank, or else every label, is `gap` below the rest. So neighbouring cells are far apart."""
    rng = np.random.default_rng(labels)
    x, target = rng.standard_normal((260, CLASSES), np.float32), rng.permutation(labels) % (CLASSES - 1) + 1
    x[:, 0] += gap
    x[100:140, 0] -= 2 * gap
    return x, target, by_recursion(x, target)


@pytest.mark.parametrize("gap", [-80, -30, -8, 4, 8, 20, 40, 60, 80, 90])
@pytest.mark.parametrize("labels", [20, 120, 225])
def test_cells_that_are_too_far_apart_for_plain_numbers(cpu, labels, gap):
    x, target, want = steep(labels, gap)
    for logits in (x, x.astype(float)):
        assert_within_bounds(cpu.ctc_loss_and_grad(logits, target), want, logits)


@cache
def overflowing(seed):
    """It is ambiguous enough to be redone with unbiased additions. A masked blank turns an overflow into NaN."""
    rng = np.random.default_rng(seed)
    x, target = rng.standard_normal((1500, 30), np.float32), rng.integers(1, 30, 100)
    x[:, 0] += 16
    x[rng.random(1500) < 0.03, 0] = -np.inf
    return x, target, by_recursion(x, target)


def test_an_overflow_is_seen_after_a_mask(cpu):
    x, target, want = overflowing(39)
    assert_within_bounds(cpu.ctc_loss_and_grad(x, target), want, x)
