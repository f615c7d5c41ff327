"""Masks, NaN, impossible and empty items, reductions and weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, log_softmax, random_item

MASKS = [-np.inf, -1e9, -1e30, np.finfo(np.float32).min]
TARGETS, FRAMES = [[1, 2, 2], [3], [], [4, 1]], [40, 17, 5, 33]

with_and_without_softmax = pytest.mark.parametrize("use_softmax", [True, False])
short_and_long_rows = pytest.mark.parametrize("classes", [6, 100, 1100])


def batch(classes=6):
    return np.random.default_rng(0).standard_normal((40, 4, classes), np.float32)


@with_and_without_softmax
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_that_can_be_avoided_gets_no_gradient(ctc, mask, dtype, use_softmax):
    x, target = random_item(50, 6, 9, dtype=dtype)
    x[3:30, target[-1]] = x[10:14, 0] = mask
    loss, grad = ctc.ctc_loss_and_grad(x, target, use_softmax=use_softmax)
    assert np.isfinite(loss)
    assert_accurate((loss, grad), x, target, use_softmax=use_softmax)
    assert not grad[x == mask].any()


@with_and_without_softmax
@pytest.mark.parametrize("mask", MASKS)
def test_masks_on_every_path_are_impossible_however_many(ctc, mask, use_softmax):
    for masked_frames in (1, 2, 3, 9, 17, 300):
        x, _ = random_item(300, 4, 0)
        x[:masked_frames, :3] = mask
        loss, grad = ctc.ctc_loss_and_grad(x, [1, 2], use_softmax=use_softmax)
        assert loss == np.inf
        assert not grad.any()


@short_and_long_rows
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_loss_above_the_limit_is_infinite(ctc, dtype, classes):
    in_the_lattice, in_the_softmax = np.zeros((2, 1, classes), dtype)
    in_the_lattice[0, 1], in_the_softmax[0, 2] = -1.01e8, 1.01e8
    loss, grads = ctc.ctc_loss_and_grad([in_the_lattice, in_the_softmax], [[1], [1]], weights=[1e-9, 1])
    assert_array_equal(loss, np.inf)
    assert not np.any(grads)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_an_item_that_is_too_short_touches_no_other(ctc, zero_infinity):
    x = batch()
    want_loss, want_grad = ctc.ctc_loss_and_grad(x, TARGETS, FRAMES)
    x[:, 0] = np.nan
    loss, grad = ctc.ctc_loss_and_grad(x, TARGETS, [3, *FRAMES[1:]], zero_infinity=zero_infinity)
    want_loss[0], want_grad[:, 0] = 0 if zero_infinity else np.inf, 0
    assert_array_equal(loss, want_loss)
    assert_array_equal(grad, want_grad)


@short_and_long_rows
@with_and_without_softmax
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_shows_in_its_own_item(ctc, bad, use_softmax, classes):
    options = {"use_softmax": use_softmax, "zero_infinity": True}
    want_loss, want_grad = ctc.ctc_loss_and_grad(batch(classes), TARGETS, FRAMES, **options)
    want_loss[3], want_grad[:33, 3] = np.nan, np.nan
    for frame, label in [(0, 1), (32, 4), (16, 0)] + use_softmax * [(20, classes - 1)]:
        x = batch(classes)
        x[frame, 3, label] = bad
        loss, grad = ctc.ctc_loss_and_grad(x, TARGETS, FRAMES, **options)
        assert_array_equal(loss, want_loss)
        assert_array_equal(grad, want_grad)
        assert_array_equal(ctc.ctc_loss(x, TARGETS, FRAMES, **options), want_loss)


@short_and_long_rows
def test_nan_outranks_a_masked_path(ctc, classes):
    x, _ = random_item(20, classes, 0)
    x[:, 1], x[4, 5] = -np.inf, np.nan
    loss, grad = ctc.ctc_loss_and_grad(x, [1])
    assert np.isnan(loss)
    assert np.isnan(grad).all()


@short_and_long_rows
def test_a_frame_of_only_minus_infinity(ctc, classes):
    x, target = random_item(20, classes, 3)
    x[5] = -np.inf
    assert np.isnan(ctc.ctc_loss(x, target))
    assert ctc.ctc_loss(x, target, use_softmax=False) == np.inf


@short_and_long_rows
@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_without_softmax_other_classes_are_not_read(ctc, junk, classes):
    x, _ = random_item(20, classes, 0)
    want = ctc.ctc_loss_and_grad(x, [1, 3], use_softmax=False)
    x[:, 2] = x[:, 4:] = junk
    np.testing.assert_equal(ctc.ctc_loss_and_grad(x, [1, 3], use_softmax=False), want)


@short_and_long_rows
def test_padded_frames_are_not_read_and_get_no_gradient(ctc, classes):
    x = batch(classes)
    want = ctc.ctc_loss_and_grad(x, TARGETS, FRAMES)
    padding = np.arange(40)[:, None] >= FRAMES
    x[padding] = np.nan
    np.testing.assert_equal(ctc.ctc_loss_and_grad(x, TARGETS, FRAMES), want)
    assert not want[1][padding].any()


def test_empty_targets_frames_and_batches(ctc):
    x = batch()
    loss, grad = ctc.ctc_loss_and_grad(x, [[], [], [1], []], [40, 0, 0, 1])
    blanks = log_softmax(x)[..., 0]
    assert_allclose(loss, [-blanks[:, 0].sum(), 0, np.inf, -blanks[0, 3]], rtol=1e-6)
    assert not grad[:, 1:3].any()
    assert_array_equal(ctc.ctc_loss(x[:0], [[], [1], [], []]), [0, np.inf, 0, 0])
    assert ctc.ctc_loss(np.ones((7, 1)), []) == 0

    loss, grad = ctc.ctc_loss_and_grad(x[:, :0], [])
    assert (loss.shape, grad.shape) == ((0,), (40, 0, 6))
    for reduction in ("sum", "mean", "batch_mean", "frame_mean", "label_mean"):
        assert ctc.ctc_loss(x[:, :0], [], reduction=reduction) == 0
    assert ctc.ctc_loss_and_grad([], [], reduction="mean") == (0, [])


@pytest.mark.parametrize("weights", [None, [2, -0.5, 1, 0]])
@pytest.mark.parametrize(
    ("reduction", "divisors"),
    [("sum", 1), ("mean", [12, 4, 4, 8]), ("batch_mean", 4), ("frame_mean", 95), ("label_mean", 6)],
)
def test_reductions_scale_the_loss_and_the_gradient(ctc, reduction, divisors, weights):
    losses, grad = ctc.ctc_loss_and_grad(batch(), TARGETS, FRAMES)
    factors = np.divide(weights or np.ones(4), divisors)
    loss, scaled = ctc.ctc_loss_and_grad(batch(), TARGETS, FRAMES, reduction=reduction, weights=weights)
    assert (loss.shape, loss.dtype) == ((), np.float32)
    assert_allclose(loss, losses @ factors, rtol=1e-6)
    assert_allclose(scaled, grad * factors[:, None], rtol=1e-6, atol=1e-12)


def test_an_infinite_item_still_counts_in_the_divisor(ctc):
    x, targets = batch()[:2, :2], [[1], [1, 1]]
    assert ctc.ctc_loss(x, targets, reduction="batch_mean", zero_infinity=True) == ctc.ctc_loss(x, targets)[0] / 2
    assert ctc.ctc_loss(x, [[], []], reduction="label_mean") == ctc.ctc_loss(x, [[], []], reduction="sum")


def test_one_items_zero_has_no_sign(ctc):
    assert not np.signbit(ctc.ctc_loss(np.zeros((3, 1)), [], weights=-1))


def test_weight_zero_gives_zero_whatever_the_item_holds(ctc):
    x = batch()
    x[0, 1], x[:, 3, 4] = np.nan, -np.inf
    loss, grad = ctc.ctc_loss_and_grad(x, TARGETS, [2, 17, 5, 33], weights=[0, 0, 0, 0])
    assert not loss.any()
    assert not grad.any()
