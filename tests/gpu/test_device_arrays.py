"""The metrics and the beam search of arrays on a GPU. `test_greedy` has greedy decoding."""

from types import SimpleNamespace

import numpy as np
import pytest
from backends import Cupy, send
from emulator import Emulator

from ctcfast import Decoder, PrefixScorer, Vocabulary, edit_scores

X = np.random.default_rng(0).standard_normal((3, 9, 4), np.float32)
TARGETS, FRAMES, WEIGHTS = np.array([[1, 2, 2], [3, -1, -1], [2, 1, -1]]), np.array([9, 4, 7]), np.array([1, 0, 2.0])
RAGGED = [x[:frames] for x, frames in zip(X, FRAMES, strict=True)]


@pytest.fixture(
    params=[pytest.param(Emulator, marks=pytest.mark.emulator), pytest.param(Cupy, marks=pytest.mark.gpu)],
    ids=["emulator", "gpu"],
)
def device(request):
    return request.param()


@pytest.fixture
def metrics():
    for dependency in ("sklearn", "rapidfuzz"):
        pytest.importorskip(dependency)
    import ctcfast.metrics

    return ctcfast.metrics


@pytest.mark.parametrize("reduction", ["mean", "frame_mean"])
def test_the_log_loss(metrics, device, reduction):
    def score(truth, logits, frames, weights):
        return metrics.ctc_log_loss(truth, logits, input_lengths=frames, sample_weight=weights, reduction=reduction)

    want = pytest.approx(score(TARGETS, X, FRAMES, WEIGHTS), rel=1e-6)
    assert score(*send(device, (TARGETS, X, FRAMES, WEIGHTS))) == want
    assert score(TARGETS, send(device, RAGGED), None, WEIGHTS) == want
    with pytest.raises(ValueError, match="item 0 has no alignment: its 3 labels need 4 frames"):
        score(TARGETS, device.put(X), [3, 3, 3], None)


def test_a_decoder(device):
    decoder = Decoder(Vocabulary("_abc"))
    want = [best.score for best in decoder.decode(RAGGED)]
    assert [best.score for best in decoder.decode(send(device, RAGGED))] == want
    assert [best.score for best in decoder.decode(*send(device, (X, FRAMES)), batch_first=True)] == want
    assert decoder.stream().feed(device.put(X[0])).score == want[0]


def test_prefixes_and_edits(device):
    items, candidates = np.array([2, 0, 0]), TARGETS % 4
    want = PrefixScorer(RAGGED).next_scores(TARGETS, items, candidates=candidates)
    scorer = PrefixScorer(*send(device, (X, FRAMES)), batch_first=True)
    assert (scorer.next_scores(*send(device, (TARGETS, items)), candidates=device.put(candidates)) == want).all()
    assert (edit_scores(*send(device, (X[0], TARGETS[0]))).insertions == edit_scores(X[0], TARGETS[0]).insertions).all()


def test_error_rates(metrics, device):
    heard = [np.array([1, 2]), np.array([3]), np.array([1, 1])]
    assert metrics.label_error_rate(*send(device, (TARGETS, heard))) == 2 / 6
    assert metrics.word_error_rate(*send(device, (TARGETS, heard)), sample_weight=device.put(WEIGHTS)) == 3 / 7


@pytest.mark.parametrize("metric", ["log_loss", "label_error_rate"])
@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
@pytest.mark.parametrize("scores", [np.exp(X), list(map(np.exp, RAGGED))], ids=["padded", "ragged"])
def test_a_scorer(metrics, device, metric, method, scores):
    def score(scores):
        model = SimpleNamespace(**{method: lambda _: scores})
        return metrics.ctc_scorer(metric)(model, None, TARGETS, input_lengths=FRAMES, sample_weight=WEIGHTS)

    assert score(send(device, scores)) == pytest.approx(score(scores), rel=1e-6)
    assert score(scores) < 0
