"""The loss and gradient against independent answers."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_accurate, by_enumeration, by_recursion, log_softmax, random_item

DTYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("frames", [1, 2, 5])
def test_every_short_target_matches_enumeration(ctc, frames, use_softmax):
    targets = [list(target) for length in range(5) for target in itertools.product([0, 2], repeat=length)]
    x = np.random.default_rng(frames).standard_normal((frames, len(targets), 3))
    losses, grad = ctc.ctc_loss_and_grad(x, targets, blank=1, use_softmax=use_softmax)
    for item, target in enumerate(targets):
        want_loss, want_grad = by_enumeration(x[:, item], target, 1, use_softmax)
        assert_allclose(losses[item], want_loss, rtol=1e-12)
        assert_allclose(grad[:, item], want_grad, atol=1e-13)
        assert_allclose(by_recursion(x[:, item], target, 1, use_softmax)[1], want_grad, atol=1e-13)


@pytest.mark.parametrize("use_softmax", [True, False])
def test_gradient_matches_finite_differences(ctc, use_softmax):
    x, target = random_item(19, 4, 6, dtype=np.float64)
    steps = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
    up, down = (
        ctc.ctc_loss(moved, [target] * x.size, batch_first=True, use_softmax=use_softmax)
        for moved in (x + steps, x - steps)
    )
    grad = ctc.ctc_loss_and_grad(x, target, use_softmax=use_softmax)[1]
    assert_allclose(grad.ravel(), (up - down) / 2e-5, atol=1e-8)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_float64_matches_pytorch(ctc, reduction):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, targets = 3 * rng.standard_normal((120, 4, 30)), rng.integers(1, 30, (4, 50))
    rest = targets, np.array([120, 77, 100, 9]), np.array([50, 33, 0, 4])
    leaf = torch.tensor(x, requires_grad=True)
    want = torch.nn.functional.ctc_loss(leaf.log_softmax(2), *map(torch.tensor, rest), reduction=reduction)
    want.sum().backward()
    loss, grad = ctc.ctc_loss_and_grad(x, *rest, reduction=reduction)
    assert_allclose(loss, want.detach(), rtol=1e-12)
    assert_allclose(grad, leaf.grad, atol=1e-11)


def test_every_target_length_around_the_vector_widths(ctc):
    items = [random_item(2 * length + 1 + length % 3, 4, length, seed=length) for length in range(70)]
    losses, grads = ctc.ctc_loss_and_grad([x for x, _ in items], [target for _, target in items])
    for item, result in zip(items, zip(losses, grads, strict=True), strict=True):
        assert_accurate(result, *item)


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize(("dtype", "labels"), [*((dtype, 7) for dtype in DTYPES), (np.float16, 16), (np.float32, 16)])
def test_class_counts_around_each_change_of_method(ctc, dtype, labels, use_softmax):
    for classes in [2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 80, 192, 193, 257, 513, 1024, 1025, 4099, 9000]:
        x, target = random_item(labels + 11, classes, labels, seed=classes, scale=2, dtype=dtype)
        target[0] = classes - 1
        loss, grad = ctc.ctc_loss_and_grad(x, target, use_softmax=use_softmax)
        assert grad.dtype == dtype
        assert loss.dtype == (np.float64 if dtype == np.float64 else np.float32)
        assert_accurate((loss, grad), x, target, use_softmax=use_softmax)
        assert ctc.ctc_loss(x, target, use_softmax=use_softmax) == loss


@pytest.mark.parametrize("labels", [255, 256, 383, 384, 640, 897, 1025])
def test_long_targets(ctc, labels):
    x, target = random_item(labels + labels // 8, 40, labels)
    assert_accurate(ctc.ctc_loss_and_grad(x, target), x, target)


@pytest.mark.parametrize(("scale", "blank_bias"), [(1, 12), (1, -12), (14, 0), (0.01, 0)])
def test_lattices_that_one_scale_a_frame_cannot_hold(ctc, scale, blank_bias):
    x, target = random_item(750, 32, 230, scale=scale)
    x[:, 0] += blank_bias
    assert_accurate(ctc.ctc_loss_and_grad(x, target), x, target)


@pytest.mark.parametrize("frames", [640, 1280, 6000])
def test_repeated_frames_do_not_tilt_a_near_tie(ctc, frames):
    x = np.tile(np.float32([0.3, 0.30001, 0.29998, 1.1, 0, 0]), (frames, 1))
    result = ctc.ctc_loss_and_grad(x, [1])
    assert_accurate(result, x, [1])
    assert ctc.ctc_loss(x, [1]) == result[0]


@pytest.mark.parametrize("frames", [640, 1280, 6000])
def test_a_label_on_either_side_of_a_long_silence(ctc, frames):
    x = np.tile(np.float32([0, -16.7, -3]), (frames, 1))  # each frame's label is just too unlikely to change a sum
    x[0, 1] = x[-1, 1] = 0
    assert_accurate(ctc.ctc_loss_and_grad(x, [1]), x, [1])


@pytest.mark.parametrize("frames", [1200, 9000])
def test_rival_paths_that_both_keep_moving(cpu, frames):
    time, x = np.arange(frames), np.full((frames, 5), -60, np.float32)
    x[:2, 0] = x[-2:, 0] = 0
    x[time, time % 4 + 1] = np.resize([-1, 0, 0, 0], frames)
    x[time, (time + 2) % 4 + 1] = np.resize([0, -0.53125, -0.46875, 0], frames)
    target = time[:-2] % 4 + 1
    assert_allclose(cpu.ctc_loss_and_grad(x, target)[1], cpu.ctc_loss_and_grad(x.astype(float), target)[1], atol=2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gap", [150, 800, 1e5, 2e6, 3e7, 9.9e7])
def test_an_unlikely_label_has_its_finite_loss(ctc, gap, dtype):
    loss, grad = ctc.ctc_loss_and_grad(np.array([[0, -gap, 0, 0, 0]], dtype), [1])
    assert loss == pytest.approx(gap + np.log(4), rel=1e-6 if dtype == np.float32 else 1e-12)
    assert_allclose(grad, [[0.25, -1, 0.25, 0.25, 0.25]], atol=1e-6)


@pytest.mark.parametrize("gap", [3e4, 2e5, 7e5, 1e6, 3e7, 9e7])
def test_paths_that_all_cross_an_unlikely_label_keep_their_odds(ctc, gap):
    x, _ = random_item(100, 4, 0)
    x[:, 1] = -gap
    assert_accurate(ctc.ctc_loss_and_grad(x, [1, 2]), x, [1, 2])


def test_a_frame_can_have_any_offset(ctc):
    x, target = random_item(20, 5, 4)
    x = np.round(x * 4)
    x[7] = 0
    offsets = np.resize(np.float32([0, 4e6, -4e6]), (20, 1))
    offsets[7] = -3e38
    assert_accurate(ctc.ctc_loss_and_grad(x + offsets, target), x, target)


def test_a_confident_loss_is_not_negative(ctc):
    path = np.resize([1, 1, 0, 2, 0], 200)
    for margin in (15, 17, 19, 40):
        assert 0 <= ctc.ctc_loss(np.float32(margin * np.eye(3)[path]), np.resize([1, 2], 80)) < 2e-4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1,), (5,), (40, 33), (2, 3, 4, 7), (3, 2500), (0, 4)])
def test_log_softmax(ctc, shape, dtype):
    x = (5 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)
    got, rounding = ctc.log_softmax(x), float(ml_dtypes.finfo(dtype).eps)
    assert (got.shape, got.dtype) == (shape, dtype)
    assert_allclose(got.astype(float), log_softmax(x), rtol=2 * rounding, atol=4 * min(rounding, 2e-7))


def test_log_softmax_at_the_extremes(ctc):
    got = ctc.log_softmax(np.array([[1e16, 1e16], [-np.inf, 3], [np.nan, 0], [np.inf, 0], [-np.inf, -np.inf]]))
    assert_allclose(got[0], -np.log(2), rtol=1e-15)
    assert_array_equal(got[1:], [[-np.inf, 0]] + [[np.nan, np.nan]] * 3)
