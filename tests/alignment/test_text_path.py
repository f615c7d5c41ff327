"""The kernel that finds the best path through pauses and skips."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ctcfast import _cpu, forced_align, min_frames
from ctcfast._arguments.batch import read_batch
from ctcfast._transcripts.script import FILLER, IN_WORD


def random_problem(seed, frames, length, fillers, classes=5):
    """Its scores are multiples of 1/4, so that sums are exact and ties are common."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, classes, length, np.int32)
    pauses = np.where(rng.random(length + 1) < fillers, FILLER, rng.integers(0, FILLER, length + 1)).astype(np.uint8)
    pauses[[0, -1]] = FILLER
    logits = np.round(4 * rng.standard_normal((frames, classes))) / 4
    heard = np.sort(rng.choice(length, min(length, frames) // 2, replace=False))
    logits[np.sort(rng.choice(frames, len(heard), replace=False)), labels[heard]] += 3
    return logits, labels, pauses, np.round(4 * rng.standard_normal((4, frames))) / 4


def find(logits, labels, pauses, scores, skip_cost):
    return _cpu.text_path(read_batch(logits, batch_first=False), 0, labels, pauses, scores, skip_cost, None)


def emissions(logits, labels, pauses, scores):
    table = np.empty((len(logits), 2 * len(labels) + 1))
    table[:, 0::2], table[:, 1::2] = scores[pauses].T, logits[:, labels]
    return table


def transitions(labels, pauses, skip_cost):
    """The score of going from each state to each other."""
    states = 2 * len(labels) + 1
    table = np.where(np.eye(states) + np.eye(states, k=1), 0.0, -np.inf)
    differs = 2 * np.flatnonzero(labels[1:] != labels[:-1]) + 1
    table[differs, differs + 2] = 0
    fillers = np.flatnonzero(pauses == FILLER)
    for index, source in enumerate(fillers[:-1]):
        for goal in fillers[index + 1 :]:
            table[max(2 * source - 1, 0), 2 * goal : 2 * goal + 2] = -skip_cost * (goal - source)
    return table


def assert_best(states, logits, labels, pauses, scores, skip_cost):
    emitted, arcs = emissions(logits, labels, pauses, scores), transitions(labels, pauses, skip_cost)
    best = arcs[0] + emitted[0]
    for row in emitted[1:]:
        best = (best[:, None] + arcs).max(0) + row
    whole = np.r_[0, states, len(arcs) - 1]
    score = emitted[np.arange(len(states)), states].sum() + arcs[whole[:-1], whole[1:]].sum()
    assert score == (best + arcs[:, -1]).max() > -np.inf


@pytest.mark.parametrize("skip_cost", [np.inf, 1.5, 0.25])
@pytest.mark.parametrize("fillers", [0.02, 0.2, 0.9])
def test_no_path_is_better(cpu, fillers, skip_cost):
    for seed, length in enumerate([1, 2, 7, 8, 9, 15, 16, 17, 40, 64, 101]):
        logits, labels, pauses, scores = random_problem(seed, 2 * length + 7 * seed, length, fillers)
        frames = [len(logits), min_frames(labels), 1 + length // 3][seed % (2 if skip_cost == np.inf else 3)]
        problem = logits[:frames], labels, pauses, scores[:, :frames].copy(), skip_cost
        assert_best(find(*problem), *problem)


@pytest.mark.parametrize("skip_cost", [np.inf, 1.0, 0.25])
@pytest.mark.parametrize("fillers", [0.005, 0.1])
def test_checkpoints_change_nothing(cpu, monkeypatch, fillers, skip_cost):
    for seed, (frames, length) in enumerate([(700, 150), (1500, 900), (4000, 1200), (2000, 30)]):
        problem = *random_problem(seed, frames, length, fillers), skip_cost
        paths = []
        for budget in 2**24, 100_000, 3000, 0:
            monkeypatch.setattr(_cpu, "budget", budget)
            paths.append(find(*problem))
        assert_array_equal(paths[1:], paths[:-1])
        if length <= 150:
            assert_best(paths[0], *problem)


@pytest.mark.parametrize("budget", [0, 2**24])
def test_a_skip_may_be_longer_than_the_tiles_of_a_block(cpu, monkeypatch, budget):
    monkeypatch.setattr(_cpu, "budget", budget)
    labels = np.r_[[1, 2] * 50, [3, 4] * 700, [1, 2] * 50].astype(np.int32)
    pauses = np.where(np.arange(1601) % 100, IN_WORD, FILLER).astype(np.uint8)
    logits = 50 * np.eye(5)[[1, 2] * 100]
    states = find(logits, labels, pauses, np.zeros((4, 200)), 0.25)
    assert_array_equal(states, 2 * np.r_[0:100, 1500:1600] + 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_with_blanks_for_pauses_it_is_forced_alignment(cpu, dtype):
    logits, labels, pauses, _ = random_problem(0, 300, 90, 0.1)
    logits = logits.astype(dtype)[:, ::-1]
    states = find(logits, labels, pauses, np.tile(logits[:, 0].astype(float), (4, 1)), np.inf)
    assert_array_equal(np.where(states % 2, np.r_[labels, 0][states // 2], 0), forced_align(logits, labels).path)
