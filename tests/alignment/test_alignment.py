"""The best path, its tokens and words, the posteriors, and the plot."""

import itertools
import pickle

import matplotlib.figure
import ml_dtypes
import numpy as np
import pytest
from emulator import Emulator
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from reference import all_paths, by_recursion, collapse, log_alpha, log_softmax, random_item

from ctcfast import Vocabulary, _cpu, forced_align
from ctcfast.plot import plot_alignment

VOCABULARY = Vocabulary("_ab|", word_gap="|")


def assert_best(alignment, x, target, blank=0, use_softmax=True):
    scores = log_softmax(x) if use_softmax else x.astype(float)
    on_path = scores[np.arange(len(x)), alignment.path]
    assert collapse(alignment.path, blank) == list(target)
    assert on_path.sum() == pytest.approx(log_alpha(scores, target, blank, np.maximum)[2], rel=1e-12, abs=1e-12)
    assert_allclose(alignment.frame_scores, on_path, rtol=3e-7, atol=3e-7)
    assert alignment.score == pytest.approx(on_path.sum(), abs=1e-6 * (1 + np.abs(on_path).sum()))
    spelt = np.full(len(x), blank)
    for (label, start, end, confidence), wanted in zip(alignment.tokens, target, strict=True):
        assert label == wanted
        assert confidence == pytest.approx(np.exp(on_path[start:end]).mean(), rel=1e-5)
        spelt[start:end] = label
    assert_array_equal(spelt, alignment.path)


def contents(alignment):
    return alignment.path, alignment.frame_scores, alignment.score, alignment.tokens.tolist()


@pytest.mark.parametrize("frames", [1, 2, 6])
def test_the_best_path_matches_enumeration(ctc, frames):
    targets = [list(target) for length in range(5) for target in itertools.product([0, 2], repeat=length)]
    x = np.random.default_rng(frames).standard_normal((frames, len(targets), 3))
    for item, alignment in enumerate(ctc.forced_align(x, targets, blank=1, skip_infeasible=True)):
        paths, scores = all_paths(log_softmax(x[:, item]), targets[item], 1)
        if len(paths):
            assert_array_equal(alignment.path, paths[scores.argmax()])
            assert alignment.score == pytest.approx(scores.max(), rel=1e-12)
        else:
            assert alignment is None


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_many_sizes(cpu, dtype, use_softmax):
    for length, classes in zip(range(0, 130, 3), itertools.cycle([2, 3, 9, 16, 17, 33, 500]), strict=False):
        x, target = random_item(2 * length + 1 + length % 40, classes, length, seed=length, dtype=dtype)
        x = x[: cpu.min_frames(target) or 1] if length % 2 else x
        assert_best(cpu.forced_align(x[:, ::-1], target, use_softmax=use_softmax), x[:, ::-1], target, 0, use_softmax)


@pytest.mark.parametrize("mask", [-np.inf, -1e9, np.finfo(np.float32).min])
def test_the_path_goes_round_masks(ctc, mask):
    x, target = random_item(200, 5, 30)
    x[np.random.default_rng(1).random(x.shape) < 0.1] = mask
    assert_best(ctc.forced_align(x, target), x, target)


def test_a_long_path_keeps_its_low_bits(ctc):
    x, target = random_item(8000, 6, 60, scale=1e-3)
    x[:, 0] += np.float32(5)
    assert_best(ctc.forced_align(x, target), x, target)


def test_a_tie_places_labels_early(ctc):
    assert ctc.forced_align(np.zeros((40, 3)), [1, 1, 2]).path.tolist() == [1, 0, 1, 2] + [0] * 36


@pytest.mark.parametrize("budget", [0, 3000, 100_000])
def test_bits_do_not_depend_on_the_budget_or_threads(cpu, two_threads, monkeypatch, budget):
    items = [random_item(1003, classes, labels) for classes, labels in [(6, 400), (6, 3), (6, 820)]]
    logits, targets = [np.round(x) for x, _ in items], [target for _, target in items]  # rounding makes ties

    def run(threads):
        alignments = cpu.forced_align(logits, targets, num_threads=threads)
        assert _cpu.last_call.threads == threads
        posteriors = cpu.posteriors(logits, targets, num_threads=threads)
        assert _cpu.last_call.threads == threads
        return list(map(contents, alignments)), posteriors

    want = run(1)
    monkeypatch.setattr(_cpu, "budget", budget)
    assert_equal(run(2), want)


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_gpu_finds_the_cpus_paths(cuda, dtype, use_softmax):
    """Few values make ties, and tenths make sums whose rounding decides others."""
    sizes = [(0, 0), (1, 1), (15, 0), (16, 9), (17, 5), (48, 31), (75, 32), (200, 100)]
    items = [random_item(frames, 4, labels, seed=frames) for frames, labels in sizes]
    logits = [np.round(x * scale) / scale for x, _ in items for scale in (1, 10)]
    logits, targets = [x.astype(dtype)[:, ::-1] for x in logits], [target for _, target in items for _ in range(2)]
    options = {"use_softmax": use_softmax, "skip_infeasible": True}
    pairs = zip(cuda.forced_align(logits, targets, **options), forced_align(logits, targets, **options), strict=True)
    for x, target, (got, want) in zip(logits, targets, pairs, strict=True):
        assert (got is None) == (want is None)
        if want is not None:
            assert_array_equal(got.path, want.path)
            assert (got.frame_scores.dtype, got.tokens.dtype) == (want.frame_scores.dtype, want.tokens.dtype)
            if len(x):
                assert_best(got, x, target, 0, use_softmax)


@pytest.mark.emulator
def test_only_the_paths_leave_a_gpu():
    device, x = Emulator(), np.random.default_rng(0).standard_normal((2, 9, 4), np.float32)
    got = forced_align(device.put(x), [[1, 2], [3]], [9, 4], batch_first=True)
    assert device.log.count("download") == 1 and device.log[-1] == "download" and "launch find_path" in device.log
    for alignment, item, target in zip(got, (x[0], x[1, :4]), ([1, 2], [3]), strict=True):
        assert_best(alignment, item, target)


def test_empty_things():
    (alignment,) = forced_align(np.zeros((3, 1, 4)), [[]], [0])
    assert (len(alignment.path), len(alignment.tokens), alignment.score) == (0, 0, 0)
    assert alignment.words(VOCABULARY) == forced_align([], []) == []


@pytest.mark.parametrize("classes", [4, 500])
def test_items_without_a_path(ctc, classes):
    x = np.zeros((5, 2, classes), np.float32)
    with pytest.raises(ValueError, match=r"item 1 .* need 7 frames, but it has 5"):
        ctc.forced_align(x, [[1], [1] * 4])
    for mask in (-1e9, -np.inf):
        x[:, 1, 1] = mask
        with pytest.raises(ValueError, match=r"item 1 .* masked"):
            ctc.forced_align(x, [[1], [1]])
        assert [a is None for a in ctc.forced_align(x, [[1], [1]], skip_infeasible=True)] == [False, True]
    for column in (0, 3):
        spoilt = x.copy()
        spoilt[2, :, column] = np.nan
        for item in (0, 1):
            with pytest.raises(ValueError, match="item 0 has a NaN loss"):
                ctc.forced_align(spoilt[:, item], [1], skip_infeasible=True)
    assert ctc.forced_align(spoilt[:, 0], [1], use_softmax=False).score == 0
    assert ctc.forced_align(spoilt[:, 0], [1] * 4, skip_infeasible=True) is None


def spoken():
    path, margins = [3, 0, 1, 1, 1, 0, 2, 3, 0, 3, 2, 0], np.array([9, 9, 5, 4, 3, 9, 1, 9, 9, 9, 1, 9])
    x = np.eye(4)[path] * margins[:, None]
    return x, forced_align(x, collapse(path))


def test_words():
    x, alignment = spoken()
    probabilities = np.exp(log_softmax(x).max(1))
    first, second = pickle.loads(pickle.dumps(alignment)).words(VOCABULARY)
    assert first == ("ab", 2, 7, pytest.approx(probabilities[[2, 3, 4, 6]].mean()))
    assert (second.text, second.start, second.end, second.confidence) == ("b", 10, 11, pytest.approx(probabilities[10]))
    assert alignment.words(Vocabulary("_ab "), 0.5)[0][:3] == ("ab", 1.0, 3.5)
    assert [word.text for word in alignment.words(Vocabulary("_abc"))] == ["cabccb"]
    with pytest.raises(ValueError, match="aligned with blank=0"):
        alignment.words(Vocabulary("ab|_", blank=3))
    with pytest.raises(ValueError, match="frame_seconds must be a positive"):
        alignment.words(VOCABULARY, 0)


def test_a_subword_with_a_gap_starts_a_word():
    vocabulary = Vocabulary(["_", "\u2581", "\u2581a", "b"], word_gap="\u2581")
    alignment = forced_align(9 * np.eye(4)[[2, 3, 0, 1, 3, 2]], vocabulary.encode("ab b a"))
    assert [word[:3] for word in alignment.words(vocabulary)] == [("ab", 0, 2), ("b", 4, 5), ("a", 5, 6)]


@pytest.mark.parametrize("use_softmax", [True, False])
@pytest.mark.parametrize("classes", [5, 1100])
def test_posteriors(ctc, classes, use_softmax):
    x = np.random.default_rng(0).standard_normal((30, 4, classes), np.float32)
    x[4, 2, 1] = np.nan
    targets, frames = [[1, 2, 2], [3, 3], [1], []], [21, 2, 30, 5]
    got = ctc.posteriors(x, targets, frames, use_softmax=use_softmax)
    assert_allclose(got[:21, 0], -by_recursion(x[:21, 0], targets[0], use_softmax=False)[1], atol=1e-6)
    assert_allclose(got[:5, 3, 0], 1, atol=2e-7)
    assert not got[21:, 0].any() and not got[:, 1].any() and np.isnan(got[:, 2]).all()
    assert not np.signbit(got[:, [0, 1, 3]]).any()
    assert_array_equal(ctc.posteriors(x[:21, 0], targets[0], use_softmax=use_softmax), got[:21, 0])


def test_the_plot_shows_probabilities_path_and_words(tmp_path):
    x, alignment = spoken()
    ax = matplotlib.figure.Figure().subplots()
    padded = np.r_[x, x * np.nan]
    assert plot_alignment(padded, alignment, vocabulary=VOCABULARY, frame_seconds=0.5, ax=ax) is ax
    assert_allclose(ax.images[0].get_array(), np.exp(log_softmax(x)).T)
    assert_array_equal(ax.patches[0].get_data().values + 0.5, alignment.path)
    assert [text.get_text() for text in ax.texts] == ["ab\n0.82", "b\n0.48"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["blank", "a", "b", "gap"]
    assert ax.get_xlim() == (0, 6)
    plot_alignment(x, alignment).figure.savefig(tmp_path / "plot.png")
    textless = Vocabulary(["_", "<0xC3>", "<s>", "|"], word_gap="|", special=["<s>"])
    ax = plot_alignment(x, alignment, vocabulary=textless, ax=matplotlib.figure.Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["blank", "<0xC3>", "<s>", "gap"]
    with pytest.raises(ValueError, match="these 12 frames"):
        plot_alignment(x[:5], alignment)
