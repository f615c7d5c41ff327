"""Input from other libraries, and the slips that would give a wrong number in silence."""

import warnings

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_equal
from reference import log_softmax, random_item

import ctcfast
import ctcfast.torch
from ctcfast.metrics import ctc_log_loss, label_error_rate

X, Y = random_item(20, 6, 3)
P = np.exp(log_softmax(X))

CALLS = {
    "ctc_loss": ctcfast.ctc_loss,
    "ctc_loss_and_grad": ctcfast.ctc_loss_and_grad,
    "posteriors": ctcfast.posteriors,
    "forced_align": lambda x, y: ctcfast.forced_align(x, y).path,
    "ctc_log_loss": lambda x, y: ctc_log_loss([y], [x]),
    "greedy_align": lambda x, y: ctcfast.greedy_align(x).frame_scores,
    "score_candidates": lambda x, y: ctcfast.score_candidates(x, [y]),
    "edit_scores": lambda x, y: ctcfast.edit_scores(x, y).insertions,
    "next_scores": lambda x, y: ctcfast.PrefixScorer(x).next_scores([y]),
    "greedy_decode": lambda x, y: ctcfast.greedy_decode(x),
    "log_softmax": lambda x, y: ctcfast.log_softmax(x),
}
LOSSES, WITH_SCORES = list(CALLS)[:2], list(CALLS)[:9]


def objects(values):
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


@pytest.mark.parametrize("name", CALLS)
def test_a_bfloat16_tensor_counts_as_float32(name):
    half = torch.tensor(X).bfloat16()
    want = CALLS[name](half.float().numpy(), Y)
    assert_equal(CALLS[name](half, torch.tensor(Y)), want)
    assert_equal(CALLS[name](list(half), Y), want)


@pytest.mark.parametrize("name", CALLS)
def test_a_tracked_tensor_is_refused_only_by_the_losses(name):
    x = torch.tensor(X, requires_grad=True)
    if name in LOSSES:
        for logits in (x, [x.detach(), x], objects([x])):
            with pytest.raises(TypeError, match=r"requires a gradient: use ctcfast\.torch"):
                CALLS[name](logits, Y)
    with torch.set_grad_enabled(name not in LOSSES):
        assert_equal(CALLS[name](x, Y), CALLS[name](X, Y))


def test_a_loss_refuses_a_tensor_on_another_device():
    with pytest.raises(TypeError, match=r"is on meta: use ctcfast\.torch"):
        ctcfast.ctc_loss(torch.tensor(X, device="meta"), Y)


def test_weights_may_be_any_tensor():
    weights = torch.tensor([0.5], dtype=torch.bfloat16, requires_grad=True)
    assert ctcfast.ctc_loss(X, Y, weights=weights) == ctcfast.ctc_loss(X, Y) / 2


@pytest.mark.parametrize("name", WITH_SCORES)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_probabilities_warn_at_the_callers_line(name, dtype):
    with pytest.warns(UserWarning, match="take the log") as caught:
        CALLS[name](P.astype(dtype), Y)
    assert [warning.filename for warning in caught] == [__file__]


def test_probabilities_that_were_rounded_to_bfloat16_warn():
    for frame in torch.tensor(np.exp(log_softmax(3 * X))).bfloat16():
        with pytest.warns(UserWarning, match="take the log"):
            ctcfast.ctc_loss(frame[None], [1])


@pytest.mark.parametrize(
    "call", [ctcfast.ctc_loss, ctcfast.forced_align, lambda x, _, frames: ctcfast.greedy_align(x, frames)]
)
def test_probabilities_warn_after_an_empty_item(call):
    for logits in ([P[:0], P], np.stack([X, P], 1)):
        with pytest.warns(UserWarning, match="take the log"):
            call(logits, [[], Y], [0, 20])


def test_the_mistakes_are_noticed_in_pytorch():
    for loss in (ctcfast.torch.ctc_loss, torch.compile(ctcfast.torch.ctc_loss, backend="eager")):
        with pytest.raises(ValueError, match=r"masked array.*target_lengths"):
            loss(torch.tensor(X), np.ma.masked_equal([1, 5], 5), [20], [2])
    with pytest.warns(UserWarning, match="take the log"):
        loss = ctcfast.torch.ctc_loss(torch.tensor(P), torch.tensor(Y), torch.tensor(20), torch.tensor(3))
    assert loss.isfinite()


def test_what_is_harmless_does_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for logits in (X, abs(X), 0 * X, 0.99 * P, np.float16(-P), np.ma.array(X), np.log(P)):
            ctcfast.ctc_loss(logits, Y)
        ctcfast.ctc_loss(P, [], 0)  # no frame counts
        ctcfast.ctc_loss(np.ones((3, 1)), [])
        ctcfast.greedy_decode(P)


@pytest.mark.parametrize("name", CALLS)
def test_a_mask_on_logits_is_refused(name):
    with pytest.raises(ValueError, match="is a masked array"):
        CALLS[name](np.ma.masked_less(X, -1), Y)
    assert_equal(CALLS[name](np.ma.masked_less(X, -99), Y), CALLS[name](X, Y))


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"logits": [np.ma.masked_less(X, -1)]}, "input_lengths"),
        ({"targets": np.ma.masked_equal([[1, 5]], 5)}, "target_lengths"),
        ({"targets": [np.ma.masked_equal([1, 5], 5)]}, "target_lengths"),
        ({"input_lengths": np.ma.masked_equal([20], 20)}, "fill"),
        ({"weights": np.ma.masked_equal([2], 2)}, "fill"),
        ({"logits": [X[0].tolist(), *np.ma.masked_less(X, -1)], "targets": Y}, "input_lengths"),
        ({"logits": objects(np.ma.masked_less(X, -1)), "targets": Y}, "input_lengths"),
        ({"targets": [[1, np.ma.masked]]}, "target_lengths"),
        ({"logits": X, "targets": Y, "out": np.ma.masked_less(X, -1)}, "fill"),
    ],
)
def test_each_mask_names_its_remedy(change, remedy):
    with pytest.raises(ValueError, match=f"is a masked array.*{remedy}"):
        ctcfast.ctc_loss_and_grad(**{"logits": [X], "targets": [Y]} | change)


@pytest.mark.parametrize("column", [objects, list, lambda items: pd.Series(objects(items), index=[5, 3, 9])])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_a_column_of_arrays_of_rows_as_arrow_gives_it(column, order):
    items, targets = [[X, X[:7], X[:0]][at] for at in order], [[Y, Y[:1], Y[:0]][at] for at in order]
    rows = column([objects(item) for item in items])
    assert_equal(ctcfast.ctc_loss_and_grad(rows, column(targets)), ctcfast.ctc_loss_and_grad(items, targets))
    assert_equal(ctcfast.greedy_decode(rows), ctcfast.greedy_decode(items))
    assert ctc_log_loss(column(targets), rows) == ctc_log_loss(targets, items)


def test_stacked_arrays_of_rows_are_batch_first():
    items = [X[:2], X[2:4]]
    assert_equal(ctcfast.ctc_loss(np.stack(list(map(objects, items))), [[1]] * 2), ctcfast.ctc_loss(items, [[1]] * 2))


def test_one_array_of_rows_is_one_item():
    assert ctcfast.ctc_loss(objects(X), Y) == ctcfast.ctc_loss(X, Y)
    with pytest.raises(ValueError, match=r"logits\[0\] has rows of different sizes"):
        ctcfast.ctc_loss([objects([X[0], X[1, :3]])], [Y])


@pytest.mark.parametrize(
    ("logits", "name"),
    [
        (iter([X]), "a list_iterator"),
        ((x for x in [X]), "a generator"),
        ({0: X}.values(), "a dict_values"),
        ({"logits": X}, "a dict"),
        (None, "None"),
        ([X, None], "None"),
    ],
)
def test_a_wrong_container_is_named(logits, name):
    with pytest.raises(TypeError, match=f"got {name}$"):
        ctcfast.ctc_loss(logits, [Y])


def test_an_iterator_is_named_in_other_arguments_too():
    with pytest.raises(ValueError, match=r"weights .* got a list_iterator"):
        ctcfast.ctc_loss([X], [Y], weights=iter([1]))
    with pytest.raises(TypeError, match=r"y_true .* got a list_iterator"):
        label_error_rate(iter([Y]), [Y])


@pytest.mark.parametrize("errors", [3, 100, 3000])
def test_a_long_pair_has_its_exact_distance_however_large(errors):
    reference = np.random.default_rng(0).integers(1, 30, 3000)
    hypothesis = reference.copy()
    hypothesis[:: 3000 // errors] = 99
    assert label_error_rate([reference], [hypothesis]) == errors / 3000
