"""Bad input gets an error that names its cause."""

import numpy as np
import pytest

import ctcfast

X = np.zeros((12, 3, 6), np.float32)
GOOD = {"logits": X, "targets": [[1, 2], [], [3]], "input_lengths": [12, 7, 9]}

VALUE_ERRORS = [
    ({"targets": [[1], [2], [3, 6]]}, "label 6 at position 1 of item 2 is out of range"),
    ({"targets": np.array([[1], [2], [2**32 + 1]])}, "label 4294967297 at position 0 of item 2"),
    ({"targets": np.uint64([[1], [2], [2**64 - 1]])}, "label 18446744073709551615 "),
    ({"targets": [[1], [2], [2**70]]}, f"label {2**70} "),
    ({"targets": [[1], [2, 0, 1], [3]]}, "position 1 of item 1 is the blank"),
    ({"targets": [[1, -1, 2]] * 3}, "label -1 at position 1 of item 0 is negative"),
    ({"targets": [1, 2, -100], "target_lengths": [1, 1, 1]}, "label -100 at position 0 of item 2"),
    ({"targets": [1, 2, 3, 4], "target_lengths": [1, 1, 1]}, "4 labels, but target_lengths sums to 3"),
    ({"targets": [1, 2, 3]}, "pass target_lengths"),
    ({"targets": [[1], [2]]}, "targets has 2 items, but logits has 3"),
    ({"targets": np.ones((3, 2, 2), int)}, r"targets must be .* shape \(3, 2, 2\)"),
    ({"target_lengths": [2, 0, 2]}, r"target_lengths\[2\] = 2 is more than the 1 labels"),
    ({"target_lengths": [2, -1, 1]}, r"target_lengths\[1\] = -1 is negative"),
    ({"target_lengths": [1, 0]}, "target_lengths has 2 items"),
    ({"input_lengths": [12, 13, 9]}, r"input_lengths\[1\] = 13 is more than the 12 frames"),
    ({"input_lengths": [12, 7, 2**32 + 9]}, r"input_lengths\[2\] = 4294967305"),
    ({"input_lengths": [-1, 7, 9]}, r"input_lengths\[0\] = -1 is negative"),
    ({"input_lengths": [[12, 7, 9]]}, "input_lengths must have one integer for each item"),
    ({"logits": X.swapaxes(0, 1)}, "pass batch_first=True"),
    ({"logits": X[:1], "targets": [1, 2], "input_lengths": None}, "pass batch_first=True"),
    ({"batch_first": True}, "pass batch_first=False"),
    ({"logits": X[None]}, r"logits must be .* shape \(1, 12, 3, 6\)"),
    ({"logits": X[..., :0]}, "logits has 0 classes"),
    ({"logits": [X[:, 0], X[:, 1], X[:, 2, :5]]}, r"logits\[2\] has 5 classes"),
    ({"logits": np.broadcast_to(X[:1], (2**24 + 1, 3, 6)), "input_lengths": None}, "16777217 frames"),
    ({"blank": 6}, "blank = 6 is out of range"),
    ({"blank": -7}, "blank = -7 is out of range"),
    ({"reduction": "avg"}, "'batch_mean', 'frame_mean', 'label_mean', got 'avg'"),
    ({"weights": [1, 2]}, "weights must have one number for each of 3 items"),
    ({"weights": [1, 2, 3j]}, "weights must be real"),
    ({"num_threads": 0}, "num_threads must be positive"),
    ({"num_threads": 1.5}, "num_threads must be an integer"),
    ({"logits": X[1:], "input_lengths": None, "out": X[:-1]}, "out must not overlap logits"),
    ({"out": X[::-1]}, "out must not overlap logits"),
    ({"out": X[1:].copy()}, r"out must have shape \(12, 3, 6\)"),
    ({"out": X.astype(float)}, "and dtype float32"),
    ({"out": np.broadcast_to(X[:1].copy(), X.shape)}, "out must"),
    ({"out": 1.0}, "out must be a"),
    ({"logits": list(X.swapaxes(0, 1)), "out": X.copy()}, "ragged"),
]
TYPE_ERRORS = [
    ({"targets": np.ones((3, 1))}, r"targets must hold integers, got 1.0 at \[0, 0\]"),
    ({"targets": ["ab", "", "c"]}, "targets must hold integers"),
    ({"targets": [[1], [2.5], [3]]}, r"targets\[1\] must hold integers"),
    ({"input_lengths": [12, 6.5, 9]}, r"got 6.5 at \[1\]"),
    ({"input_lengths": [12.0, 7.0, 9.0]}, "input_lengths must hold integers"),
    ({"target_lengths": ["2", "0", "1"]}, "target_lengths must hold integers"),
    ({"logits": X.astype(complex)}, "logits must be .* got complex128"),
    ({"logits": X.astype(str)}, "logits must be"),
    ({"logits": X.tolist()}, "logits is a nested list"),
    ({"logits": [X[:, 0], X[:, 1], X[:, 2].astype(float)]}, "use one dtype"),
    ({"blank": 0.0}, "blank must be an integer"),
]


@pytest.mark.parametrize(("change", "message"), VALUE_ERRORS)
def test_bad_values(ctc, change, message):
    with pytest.raises(ValueError, match=message):
        ctc.ctc_loss_and_grad(**GOOD | change)


@pytest.mark.parametrize(("change", "message"), TYPE_ERRORS)
def test_bad_types(ctc, change, message):
    with pytest.raises(TypeError, match=message):
        ctc.ctc_loss_and_grad(**GOOD | change)


def test_out_is_untouched_by_a_call_that_raises(ctc):
    out = np.ones_like(X)
    with pytest.raises(ValueError, match="label 6"):
        ctc.ctc_loss_and_grad(X, [[1], [2], [6]], out=out)
    assert out.all()


@pytest.mark.parametrize("shape", [(), (3, 0)])
def test_log_softmax_needs_a_class(ctc, shape):
    with pytest.raises(ValueError, match="at least one class"):
        ctc.log_softmax(np.zeros(shape))


@pytest.mark.parametrize("strides", [(4, 4), (20, 4), (24, 2), (-8, 12), (8, 12)])
def test_an_out_that_overlaps_itself_is_refused(strides):
    out = np.lib.stride_tricks.as_strided(np.zeros(1000, np.float32)[500:], (4, 6), strides)
    with pytest.raises(ValueError, match=r"out must not overlap itself.*pass a copy"):
        ctcfast.ctc_loss_and_grad(np.zeros((4, 6), np.float32), [1], out=out)


def test_an_out_whose_rows_interleave_is_taken():
    x = np.random.default_rng(0).standard_normal((3, 6), np.float32)
    out = np.lib.stride_tricks.as_strided(np.zeros(100, np.float32), x.shape, (8, 12))
    np.testing.assert_equal(ctcfast.ctc_loss_and_grad(x, [1], out=out), ctcfast.ctc_loss_and_grad(x, [1]))


def test_a_blank_label_has_two_usual_causes():
    with pytest.raises(ValueError, match=r"is the blank: if it is padding.*unknown token.*SpeechBrain"):
        ctcfast.ctc_loss(np.zeros((4, 6)), [1, 0, 2])
