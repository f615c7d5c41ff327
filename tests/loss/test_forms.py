"""Every form of a batch gives the same bits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import ctcfast

TARGETS, FRAMES = [[1, 2, 2, 5], [], [3, 1]], [21, 7, 18]


def logits(classes=6):
    return np.random.default_rng(0).standard_normal((21, 3, classes), np.float32)


def objects(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def misaligned(x):
    memory = np.empty(x.size + 1, x.dtype)[1:].reshape(x.shape)
    memory[...] = x
    return memory


VIEWS = {
    "column-major": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "every other class": lambda x: x.repeat(2, axis=2)[..., ::2],
    "cut from wider rows": lambda x: np.pad(x, [(0, 0), (1, 0), (3, 2)], constant_values=np.nan)[:, 1:, 3:-2],
    "misaligned": misaligned,
}


@pytest.mark.parametrize("classes", [6, 32, 70, 1100])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("view", VIEWS)
def test_strides_of_logits_and_out(ctc, view, dtype, classes):
    x = logits(classes).astype(dtype)
    want = ctc.ctc_loss_and_grad(x, TARGETS, FRAMES)
    given, out = VIEWS[view](x), VIEWS[view](np.full_like(x, np.nan))
    got = ctc.ctc_loss_and_grad(given, TARGETS, FRAMES, out=out)
    assert got[1] is out
    assert_equal(got, want)
    assert_array_equal(ctc.log_softmax(given), ctc.log_softmax(x))
    assert_array_equal(given, x)


def test_broadcast_logits(ctc):
    for x in (logits()[:1], logits()[:, :1], logits()[..., :1]):
        wide = np.broadcast_to(x, (21, 3, 6))
        assert_equal(ctc.ctc_loss_and_grad(wide, TARGETS), ctc.ctc_loss_and_grad(wide.copy(), TARGETS))


def test_layouts(ctc):
    x = logits()
    losses, grad = ctc.ctc_loss_and_grad(x, TARGETS, FRAMES)
    got = ctc.ctc_loss_and_grad(x.swapaxes(0, 1).copy(), TARGETS, FRAMES, batch_first=True)
    assert_equal(got, (losses, grad.swapaxes(0, 1)))

    items, grads = ([array[:frames, item] for item, frames in enumerate(FRAMES)] for array in (x, grad))
    for form in (list, tuple, objects):
        assert_equal(ctc.ctc_loss_and_grad(form(items), TARGETS), (losses, grads))
    assert_equal(ctc.ctc_loss_and_grad(list(x.swapaxes(0, 1)), TARGETS, FRAMES), (losses, list(grad.swapaxes(0, 1))))

    loss, one_grad = ctc.ctc_loss_and_grad(x[:, 2], [3, 1, 0], 18, 2)
    assert loss.shape == ()
    assert_equal((loss, one_grad), (losses[2], grad[:, 2]))


@pytest.mark.parametrize(
    ("targets", "lengths"),
    [
        (np.uint8([1, 2, 2, 5, 3, 1]), np.int16([4, 0, 2])),
        ([1, 2, 2, 5, 3, 1], (4, 0, 2)),
        (np.array([[1, 2, 2, 5], [-100] * 4, [3, 1, -1, -100]], ">i4"), None),
        (np.array([[1, 2, 2, 5], [0, 2**40, -7, 0], [3, 1, 1, 1]], order="F"), np.uint64([4, 0, 2])),
        (objects([np.array(target) for target in TARGETS]), None),
        (((1, 2, 2, 5, -1), (), np.int8([3, 1])), None),
        ([[1, 2, 2, 5, 99], [2**70], [3, 1]], [4, 0, 2]),
        ([[np.uint64(1), 2, 2, 5], [-1], [3, 1, 2**63, -1]], [4, 0, 2]),
    ],
)
def test_forms_of_targets(ctc, targets, lengths):
    assert_array_equal(ctc.ctc_loss(logits(), targets, FRAMES, lengths), ctc.ctc_loss(logits(), TARGETS, FRAMES))
    assert_array_equal(ctcfast.min_frames(targets, lengths), [5, 0, 2])


def test_min_frames_of_one_target_is_where_the_loss_turns_finite(ctc):
    needed = ctcfast.min_frames([1, 1, 1, 2])
    assert np.ndim(needed) == 0
    losses = ctc.ctc_loss(logits()[:, :2], [[1, 1, 1, 2]] * 2, [needed - 1, needed])
    assert np.isinf(losses).tolist() == [True, False]


@pytest.mark.parametrize("blank", [3, 5, -1, -6])
def test_any_class_can_be_the_blank(ctc, blank):
    losses, grad = ctc.ctc_loss_and_grad(logits(), TARGETS)
    targets = [[(label + blank) % 6 for label in target] for target in TARGETS]
    got_losses, got_grad = ctc.ctc_loss_and_grad(np.roll(logits(), blank, 2), targets, blank=blank)
    np.testing.assert_allclose(got_losses, losses, rtol=1e-6)
    np.testing.assert_allclose(got_grad, np.roll(grad, blank, 2), atol=1e-6)


def test_integer_logits_count_as_float64(ctc):
    x = (3 * logits()).astype(np.int16)
    got = ctc.ctc_loss_and_grad(x, TARGETS)
    assert got[1].dtype == np.float64
    assert_equal(got, ctc.ctc_loss_and_grad(x.astype(float), TARGETS))


def test_forms_that_only_host_memory_has(cpu, tmp_path):
    x = logits(40)
    want = cpu.ctc_loss_and_grad(x, TARGETS)
    np.save(tmp_path / "x.npy", x)
    odd_address = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for given in (x.astype(">f4"), np.load(tmp_path / "x.npy", mmap_mode="r"), odd_address):
        got = cpu.ctc_loss_and_grad(given, TARGETS)
        assert got[1].dtype == np.float32
        assert_equal(got, want)
    assert cpu.ctc_loss(x[:, 0].view(np.matrix), TARGETS[0]) == want[0][0]
    assert cpu.ctc_loss(x[:, 0].tolist(), TARGETS[0]) == cpu.ctc_loss(x[:, 0].astype(float), TARGETS[0])
