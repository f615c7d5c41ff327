"""Paths that stay apart over frames that repeat, where float32's roundings would add up."""

import numpy as np
import pytest
import stand_in
from backends import OnGpu
from numpy.testing import assert_allclose, assert_equal
from reference import assert_accurate

import ctcfast
from ctcfast import _cpu


def two_stretches(frames, early, late):
    """One path stays on label 1 and the other on label 2, and each leads in one half by as much as the other."""
    x = np.full((frames, 4), -60, np.float32)
    x[:, 3] = 0
    x[: frames // 2, 1:3], x[frames // 2 :, 1:3] = early, late
    x[0, 1:3], x[-1, 1:3] = (0, -60), (-60, 0)
    return x, [1, 2]


def constant_rivals(frames, rng):
    a, b, c = np.round(rng.uniform(-8, 0, 3) * rng.choice([0.05, 1]) * 2**20) / 2**20
    return two_stretches(frames, (a, b), (c - 8, c - 8 + a - b))


def faint_neighbours(frames, rng):
    """Each frame offers either rival a turning whose share is about half a rounding."""
    x = np.full((frames, 4), -60, np.float32)
    x[:, 3], x[:, 0] = 0, -rng.uniform(0, 3)
    x[:, 1:3] = x[0, 0] + np.log(rng.uniform([2.7e-8, 5e-8], [3.1e-8, 7e-8]))
    x[0, 1] = x[1, 2] = x[-1, 2] = x[0, 0]
    x[frames // 2, 1] = x[0, 0] - rng.random()
    return x, [1, 2]


def assert_within_bound(library, items):
    logits, targets = zip(*items, strict=True)
    exact = ctcfast.ctc_loss_and_grad([x.astype(float) for x in logits], targets)[1]
    assert_allclose(library.ctc_loss_and_grad(logits, targets)[1], exact, rtol=0, atol=2e-5)


def test_emissions_that_round_in_opposite_directions(ctc):
    item = two_stretches(1278, (-3.3369598388671875, -1.7196807861328125), (-5.936126708984375, -7.55340576171875))
    assert_accurate(ctc.ctc_loss_and_grad(*item), *item)


@pytest.mark.parametrize("family", [constant_rivals, faint_neighbours])
@pytest.mark.parametrize(("frames", "count"), [(128, 100), (1278, 600), (6000, 40), (50_000, 3)])
def test_a_search_on_the_cpu_stays_within_the_bound(cpu, family, frames, count):
    rng = np.random.default_rng(frames)
    assert_within_bound(cpu, [family(frames, rng) for _ in range(count)])


@pytest.mark.parametrize("family", [constant_rivals, faint_neighbours])
def test_the_hardest_cases_of_a_search_stay_within_the_bound_on_a_gpu(cuda, family):
    """Emulation is too slow for the whole search, so it gets the cases whose emissions round worst."""
    rng = np.random.default_rng(0)
    items = [family(1278, rng) for _ in range(600)]

    def tilt(item):
        exact = np.exp(item[0][[2, -3], 1:3].astype(float))
        errors = np.float32(exact) / exact - 1
        return abs((errors[:, 0] - errors[:, 1]).sum())

    assert_within_bound(cuda, sorted(items, key=tilt)[-4:])


def test_a_long_item_is_swept_in_two_floats_on_a_gpu(cuda):
    """One float would be 5e-5 off. Two leave only the roundings of one span, which is replayed in one."""
    x, target = faint_neighbours(6000, np.random.default_rng(1))
    exact = ctcfast.ctc_loss_and_grad(x.astype(float), target)[1]
    assert_allclose(cuda.ctc_loss_and_grad(x, target)[1], exact, rtol=0, atol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("family", [constant_rivals, faint_neighbours])
@pytest.mark.parametrize(("frames", "count"), [(128, 100), (1278, 600), (6000, 100), (50_000, 20), (2**21, 2)])
def test_a_search_on_a_gpu_stays_within_the_bound(family, frames, count):
    if stand_in.is_installed():
        frames, count = min(frames, 20_000), 1
    rng = np.random.default_rng(frames)
    assert_within_bound(OnGpu(), [family(frames, rng) for _ in range(count)])


def spoken_twice(labels, noise):
    rng = np.random.default_rng(0)
    target, path = rng.integers(1, 32, labels), np.zeros(2 * labels, int)
    path[::2] = target
    x = 12 * np.eye(32)[np.tile(path, 2)] + noise * rng.standard_normal((4 * labels, 32))
    return np.float32(x), target


@pytest.mark.parametrize("noise", [0, 0.7])
def test_a_text_that_is_spoken_twice(cpu, monkeypatch, noise):
    """Its posterior spreads over the whole lattice, or with noise falls into groups that lie apart."""
    item = spoken_twice(500, noise)
    result = cpu.ctc_loss_and_grad(*item)
    assert_accurate(result, *item)
    assert cpu.ctc_loss(*item) == result[0]
    monkeypatch.setattr(_cpu, "budget", 30_000)
    assert_equal(cpu.ctc_loss_and_grad(*item), result)
