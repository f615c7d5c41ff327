"""Seeded random batches: odd sizes, strides, masks and junk."""

import numpy as np
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_equal
from reference import assert_accurate


@st.composite
def batches(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, frames = draw(st.integers(1, 3)), draw(st.integers(1, 90))
    classes = draw(st.integers(2, 40) | st.integers(2, 600))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in range(3)]
    shape = [size * abs(step) for size, step in zip((frames, size, classes), steps, strict=True)]
    x = draw(st.sampled_from([0.1, 1, 10])) * rng.standard_normal(shape)
    x = x.astype(draw(st.sampled_from([np.float32, np.float64])))[:: steps[0], :: steps[1], :: steps[2]]
    masked = rng.random(x.shape) < draw(st.sampled_from([0, 0.02, 0.3]))
    masked[..., -1] = False
    x[masked] = draw(st.sampled_from([-np.inf, -1e9, -1e30]))

    blank = draw(st.integers(0, classes - 1))
    input_lengths = rng.integers(frames // 2, frames + 1, size)
    target_lengths = rng.integers(0, input_lengths * draw(st.sampled_from([0.3, 1])) + 1)
    targets = (blank + rng.integers(1, draw(st.integers(2, classes)), (size, frames))) % classes
    junk = rng.integers(-(2**40), 2**40, targets.shape)
    x[np.arange(frames)[:, None] >= input_lengths] = np.nan
    targets = np.where(np.arange(frames) < target_lengths[:, None], targets, junk)
    return (x, targets, input_lengths, target_lengths), {"blank": blank, "use_softmax": draw(st.booleans())}


@settings(max_examples=60)
@given(batches())
def test_each_item_is_accurate_and_has_the_bits_that_it_has_alone(ctc, batch):
    (x, targets, input_lengths, target_lengths), options = batch
    losses, grad = ctc.ctc_loss_and_grad(*batch[0], **options)
    assert_equal(ctc.ctc_loss(*batch[0], **options), losses)
    for item, (frames, length) in enumerate(zip(input_lengths, target_lengths, strict=True)):
        alone = x[:frames, item].copy(), targets[item, :length]
        assert_accurate((losses[item], grad[:frames, item]), *alone, **options)
        assert_equal(ctc.ctc_loss_and_grad(*alone, **options), (losses[item], grad[:frames, item]))
        assert not grad[frames:, item].any()


@settings(max_examples=40)
@given(st.lists(st.integers(-2, 6) | st.integers(), max_size=6), st.integers(-1, 8), st.integers(-1, 7))
@example([1, 4, 4], 7, 3)  # few random cases are valid
@example([2, 3, 2**70], 2, 2)
def test_any_labels_and_lengths_are_either_refused_or_right(ctc, target, frames, length):
    x = np.random.default_rng(0).standard_normal((7, 5))
    valid = 0 <= frames <= 7 and 0 <= length <= len(target) and all(0 < label < 5 for label in target[:length])
    try:
        loss, grad = ctc.ctc_loss_and_grad(x, np.array(target, object), frames, length)
    except ValueError:
        assert not valid
    else:
        assert valid
        assert_accurate((loss, grad[:frames]), x[:frames], target[:length])
