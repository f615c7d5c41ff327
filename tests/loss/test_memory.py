"""Where a gradient is written: over the logits, or in memory that is kept from call to call."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from reference import random_item

import ctcfast
from ctcfast import _cpu
from ctcfast._runtime import memory

MIB = 2**20


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("classes", [6, 40, 700])
def test_a_gradient_in_place_has_the_same_bits(ctc, classes, dtype, use_softmax):
    x = np.random.default_rng(0).standard_normal((45, 5, classes)).astype(dtype)
    x[4, 3, 0], x[:, 4, 1:] = np.nan, -3e5
    rest = [[1, 2, 2], [3, 4] * 10, [4] * 30, [5], [1, 2, 3, 4]], [45, 30, 40, 9, 44]  # the third is impossible
    want = ctc.ctc_loss_and_grad(x, *rest, use_softmax=use_softmax)
    loss, grad = ctc.ctc_loss_and_grad(x, *rest, use_softmax=use_softmax, out=x)
    assert grad is x
    assert_equal((loss, grad.astype(float)), (want[0], want[1].astype(float)))


@pytest.mark.parametrize("budget", [0, _cpu.budget])
@pytest.mark.parametrize(("frames", "boost"), [(2000, 0), (2000, 30), (42_000, 0)])
def test_logits_are_not_overwritten_while_their_item_may_be_redone(cpu, monkeypatch, frames, boost, budget):
    x, target = random_item(frames, 9, 20)
    x[np.arange(20) * 100, target] += boost  # which leaves no doubt
    want = cpu.ctc_loss_and_grad(x, target)
    monkeypatch.setattr(_cpu, "budget", budget)
    assert_equal(cpu.ctc_loss_and_grad(x, target, out=x[:]), want)


def gradient(mib):
    return ctcfast.ctc_loss_and_grad(np.zeros((int(mib * 256), 1024), np.float32), [1])[1]


def test_a_freed_gradient_lends_its_memory_to_the_next():
    small = [gradient(1) for _ in range(4)]
    del small  # they push out what other tests left
    address = gradient(20).ctypes.data
    assert memory.kept_bytes() >= 20 * MIB
    later = [gradient(size).ctypes.data for size in (19, 21)]
    assert later == [address] * 2


def test_a_small_result_does_not_hold_a_large_block():
    address = gradient(20).ctypes.data
    assert gradient(5).ctypes.data != address


def test_a_view_keeps_its_gradient():
    view = gradient(3)[5:].T
    want = view.copy()
    for _ in range(6):
        gradient(3)[:] = 7
    assert_array_equal(view, want)


def test_every_element_of_reused_memory_is_written():
    x = np.zeros((300, 3, 999), np.float32)
    ctcfast.ctc_loss_and_grad(x, [[1]] * 3)[1][:] = np.nan
    grad = ctcfast.ctc_loss_and_grad(x, [[1], [1, 1], []], [200, 2, 0])[1]
    assert np.isfinite(grad).all() and not grad[200:].any() and not grad[:, 1:].any()


def test_a_gradient_may_live_until_the_interpreter_exits():
    code = "import sys, numpy, ctcfast; sys.held = ctcfast.ctc_loss_and_grad(numpy.zeros((300, 1000)), [1])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize(("size", "most"), [(40 * MIB, 4 * 46 * MIB), (400 * MIB, 1024 * MIB)])
def test_what_is_kept_is_bounded(size, most):
    arrays = [memory.empty((size,), np.dtype(np.uint8)) for _ in range(6)]
    del arrays
    assert size <= memory.kept_bytes() <= most
