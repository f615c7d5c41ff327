"""Arrays on a GPU outside the loss: the choice of card, and the metrics. `test_text` has greedy decoding."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from backends import Cupy, send
from emulator import Array, Emulator
from numpy.testing import assert_allclose

import ctcfast
from ctcfast._arguments.arrays import to_host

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


class TwoCards:
    """As much of CuPy as the library uses, over two emulators. Like CuPy, it works on whichever card is current."""

    def __init__(self):
        self.cards, self.current = [Emulator(), Emulator()], 0
        stream = SimpleNamespace(is_capturing=lambda: False)
        self.cuda = SimpleNamespace(Device=self.use, get_current_stream=lambda: stream)

    class ndarray:
        def __init__(self, array, card):
            self.shape, self.ndim, self.dtype, self.strides = array.shape, array.ndim, array.dtype, array.strides
            self.device, self.get = SimpleNamespace(id=card), lambda: to_host(array)
            self.data = SimpleNamespace(ptr=array._ctcfast_device.address(array))

    @contextlib.contextmanager
    def use(self, card):
        before, self.current = self.current, card
        yield
        self.current = before

    def on_current_card(self, method, *args):
        card = self.cards[self.current]
        with card.activate():
            result = getattr(card, method)(*args)
        return self.ndarray(result, self.current) if isinstance(result, Array) else result

    def empty(self, shape, dtype):
        return self.on_current_card("empty", shape, dtype)

    def array(self, values):
        return self.on_current_card("put", values)

    def RawKernel(self, source, name):
        return lambda grid, block, arguments: self.on_current_card("launch", source, name, *grid, *block, *arguments)


@pytest.mark.emulator
def test_a_call_runs_on_its_arrays_card_and_not_the_current_one(monkeypatch):
    cupy, binding = TwoCards(), "ctcfast._arguments.cupy_device"
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.delitem(sys.modules, binding, raising=False)
    with cupy.cuda.Device(1):
        x = cupy.array(X)
    try:
        loss, grad = ctcfast.ctc_loss_and_grad(x, TARGETS, FRAMES, batch_first=True)
    finally:
        sys.modules.pop(binding)  # it is bound to the stand-in
    assert (loss.device.id, grad.device.id, cupy.current, cupy.cards[0].log) == (1, 1, 0, [])
    assert_allclose(grad.get(), ctcfast.ctc_loss_and_grad(X, TARGETS, FRAMES, batch_first=True)[1], atol=1e-6)
