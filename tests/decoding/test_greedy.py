"""Greedy decoding and greedy alignment."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from backends import GPUS, OnEmulator, OnGpu
from emulator import Emulator
from numpy.testing import assert_allclose, assert_equal
from reference import collapse

from ctcfast import Vocabulary, forced_align, greedy_align, greedy_decode
from ctcfast._decoding import greedy


def best_classes(rows, blank):
    return [blank if min(row) == max(row) else row.index(max(row)) for row in rows.astype(float).tolist()]


@pytest.fixture(params=["cpu", *GPUS])
def decode(request):
    return {"cpu": greedy_decode, "emulator": OnEmulator().greedy_decode, "gpu": OnGpu().greedy_decode}[request.param]


@pytest.mark.parametrize("piece", [1, 50, 10**6])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, ml_dtypes.bfloat16, np.float32])
def test_greedy_decoding_in_every_layout(decode, dtype, piece, monkeypatch):
    monkeypatch.setattr(greedy, "PIECE", piece)
    x, frames = np.random.default_rng(0).integers(0, 2, (30, 6, 3)).astype(dtype), [0, 30, 1, 0, 17, 0]
    ragged = [x[:count, item] for item, count in enumerate(frames)]
    want = [collapse(best_classes(item, 2), blank=2) for item in ragged]
    assert_equal(decode(x, frames, blank=-1), want)
    assert_equal(decode(x.swapaxes(0, 1), frames, blank=2, batch_first=True), want)
    assert_equal(decode(ragged, blank=2), want)
    assert_equal(decode(list(x.swapaxes(0, 1)), frames, blank=2), want)
    assert decode(x[:, 4], 17, blank=2).tolist() == want[4]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("classes", [1, 15, 17, 64, 65, 1001])
def test_the_lowest_best_class_wins_in_rows_of_any_width(cpu, dtype, classes):
    rng = np.random.default_rng(0)
    x = rng.choice([-np.inf, -1, -0.0, 0.0, 1e-7, 2, np.inf], (50, classes), p=[0.3, 0.3, 0.2, 0.17, 0.01, 0.01, 0.01])
    x[7], x[8, -1], x[9] = -np.inf, np.inf, np.minimum(x[9], 0)
    x = x.astype(dtype)
    for logits in (x, np.asfortranarray(x)):
        assert cpu.greedy_decode(logits).tolist() == collapse(best_classes(x, 0), blank=0)
    x[20, -1] = np.nan
    with pytest.raises(ValueError, match="frame 20 of item 0 holds NaN"):
        cpu.greedy_decode(x)


def test_a_repeat_is_not_merged_across_items(decode):
    assert_equal(decode(np.eye(3)[[[1, 1], [1, 1]]], batch_first=True), [[1], [1]])
    assert decode([]) == decode(np.zeros((3, 0, 2)), batch_first=False) == []


def test_nan_is_an_error_only_where_it_counts(decode):
    x = np.zeros((5, 3, 4), np.float32)
    x[3, 2, 1] = np.nan
    assert_equal(decode(x, [5, 0, 3]), [[], [], []])
    for logits in (x, list(x.swapaxes(0, 1))):
        with pytest.raises(ValueError, match="frame 3 of item 2 holds NaN"):
            decode(logits, [5, 0, 4])


def test_only_the_best_classes_leave_a_gpu(monkeypatch):
    device, sizes = Emulator(), []
    download = device.download
    monkeypatch.setattr(device, "download", lambda array: sizes.append(np.prod(array.shape)) or download(array))
    assert greedy_decode(device.put(np.eye(50)[[1, 1, 0, 49]])).tolist() == [1, 49]
    assert max(sizes) == 4


def test_the_layout_is_never_guessed():
    with pytest.raises(ValueError, match="pass batch_first"):
        greedy_decode(np.zeros((5, 3, 4)))


@pytest.mark.parametrize("padding", [-100, 0, -np.inf])
@pytest.mark.parametrize("classes", [2, 17, 64, 65, 300])
def test_a_frame_whose_classes_all_tie_is_blank(decode, classes, padding):
    x = np.full((4, classes), padding, np.float32)
    x[[0, 2], 0] = 2
    assert decode(x, blank=-1).tolist() == [0, 0]
    alignment = greedy_align(x, blank=-1)
    assert alignment.path.tolist() == [0, classes - 1] * 2
    assert_allclose(alignment.frame_scores[1::2], -np.log(classes), 1e-6)


@pytest.mark.parametrize("classes", [3, 17, 64, 65, 300])
def test_one_class_below_the_rest_is_no_tie(cpu, classes):
    x = np.repeat(-np.eye(classes, dtype=np.float32)[1:], 2, axis=0)
    x[1::2] = 0
    assert cpu.greedy_decode(x, blank=-1).tolist() == [0] * (classes - 1)


def fields(alignment):
    return alignment.path, alignment.frame_scores, alignment.score, alignment.tokens.tolist()


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 5, 32, 65, 300])
def test_a_greedy_alignment_is_the_forced_one_of_its_labels(cpu, classes, dtype, use_softmax):
    rng = np.random.default_rng(classes)
    x = rng.standard_normal((75, classes))
    x[np.arange(75), rng.choice([0, 1, classes - 1], 75)] = 6
    x, options = x.astype(dtype), {"blank": 1, "use_softmax": use_softmax}
    want = forced_align(x, greedy_decode(x, blank=1), **options)
    for logits in (x, np.asfortranarray(x)):
        got = cpu.greedy_align(logits, **options)
        assert_equal(got.path, want.path)
        assert got.frame_scores.dtype == want.frame_scores.dtype and got.score == pytest.approx(want.score)
        assert_allclose(got.frame_scores, want.frame_scores, atol=1e-6)
        assert_allclose(got.tokens.tolist(), want.tokens.tolist(), 1e-6)


def test_greedy_alignment_in_every_layout():
    x, frames = np.random.default_rng(0).integers(0, 3, (40, 6, 3)), [0, 40, 1, 0, 17, 0]
    ragged = [x[:count, item] for item, count in enumerate(frames)]
    want = [fields(greedy_align(item, blank=2)) for item in ragged]
    padded = np.where(np.arange(40)[:, None, None] < np.c_[frames], x, np.nan)
    for got in (
        greedy_align(padded, frames, blank=-1),
        greedy_align(padded.astype(">f8").swapaxes(0, 1), frames, blank=2, batch_first=True),
        greedy_align(ragged, blank=2),
        greedy_align(Emulator().put(padded), frames, blank=2),
        pickle.loads(pickle.dumps(greedy_align(ragged, blank=2))),
    ):
        assert_equal(list(map(fields, got)), want)
        assert_equal([alignment.tokens.label for alignment in got], greedy_decode(ragged, blank=2))
    assert greedy_align([]) == greedy_align(np.zeros((3, 0, 2)), batch_first=False) == []


def test_a_greedy_alignment_has_words():
    alignment = greedy_align(30 * np.eye(4)[[2, 2, 3, 1, 0, 1, 3]])
    words = alignment.words(Vocabulary("_|ab", word_gap="|"), 0.5)
    assert words == [("ab", 0, 1.5, pytest.approx(1)), ("b", 3, 3.5, pytest.approx(1))]
    assert greedy_align(np.zeros((0, 4))).words(Vocabulary("_|ab")) == []


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("classes", [4, 300])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, r"\+inf")])
def test_greedy_alignment_names_a_frame_that_has_no_score(value, name, classes, use_softmax):
    x = np.zeros((5, 3, classes), np.float32)
    x[3, 2, 1] = value
    with pytest.raises(ValueError, match=f"frame 3 of item 2 holds {name}"):
        greedy_align(x, [5, 0, 4], use_softmax=use_softmax)
    with pytest.raises(ValueError, match="pass batch_first"):
        greedy_align(x)
