"""Short items, which the CPU sweeps side by side."""

import numpy as np
import pytest
from numpy.testing import assert_equal
from reference import assert_accurate, random_item


def mixed_items(classes, dtype):
    """More than a group, on both sides of each limit, and among them some that have no finite loss in float32."""
    sizes = [(frames, labels) for frames in (1, 2, 15, 16, 17, 33, 128, 129) for labels in (0, 1, 7, 15, 16)]
    items = [random_item(frames, classes, labels, seed, 3, dtype) for seed, (frames, labels) in enumerate(sizes)]
    items[11][0][3, 0] = np.nan
    items[16][0][:, 1:] = -np.inf
    items[22][0][:, 1:] -= 3e5  # beyond a float's exponents
    items[27][1][:] = 1  # all repeats
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))]


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [3, 37, 300])
def test_neighbours_change_no_bit(cpu, classes, dtype, use_softmax):
    items = mixed_items(classes, dtype)
    losses, grads = cpu.ctc_loss_and_grad(*zip(*items, strict=True), use_softmax=use_softmax)
    assert_equal(cpu.ctc_loss(*zip(*items, strict=True), use_softmax=use_softmax), losses)
    assert np.isnan(losses).sum() == 1
    for item, loss, grad in zip(items, losses, grads, strict=True):
        assert_equal(cpu.ctc_loss_and_grad(*item, use_softmax=use_softmax), (loss, grad))
        if np.isnan(loss):
            assert np.isnan(grad).all()
        else:
            assert_accurate((loss, grad), *item, use_softmax=use_softmax)


def test_threads_change_no_bit(cpu, two_threads):
    batch = list(zip(*mixed_items(300, np.float32), strict=True))
    assert_equal(cpu.ctc_loss_and_grad(*batch, num_threads=2), cpu.ctc_loss_and_grad(*batch, num_threads=1))


def test_a_certain_path_costs_exactly_nothing(ctc):
    x = np.where(np.eye(4, dtype=bool)[[1, 0, 2, 2, 3]], np.float32(0), np.float32(-np.inf))
    loss, grad = ctc.ctc_loss_and_grad(x, [1, 2, 3])
    assert loss == 0 and not grad.any()
