"""What only a real GPU can show: streams, graphs, and that nothing waits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ctcfast

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 8, 28), np.float32)
REST = RNG.integers(1, 28, (8, 40)), RNG.integers(100, 151, 8), RNG.integers(0, 41, 8)


def occupy_current_stream():
    """For a second or so."""
    code = 'extern "C" __global__ void spin() { for (long long start = clock64(); clock64() - start < 2000000000;); }'
    cupy.RawKernel(code, "spin")((1,), (1,), ())


@pytest.mark.parametrize("labels_on_device", [False, True])
def test_a_call_queues_on_the_callers_stream_and_does_not_wait(labels_on_device):
    source, x = cupy.asarray(X), cupy.zeros_like(cupy.asarray(X))
    rest = [cupy.asarray(array) for array in REST] if labels_on_device else REST
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        # The first call compiles, and fills the stream's pools: growing one may wait.
        want = [array.get() for array in ctcfast.ctc_loss_and_grad(source, *rest, reduction="mean", check_labels=False)]
        occupy_current_stream()
        x.data.copy_from_device_async(source.data, x.nbytes)
        got = ctcfast.ctc_loss_and_grad(x, *rest, reduction="mean", check_labels=False)
        assert not stream.done
        for array, expected in zip(got, want, strict=True):
            assert_array_equal(array.get(), expected)


def test_a_captured_call_replays_on_new_data():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, *rest = map(cupy.asarray, (X, *REST))
        ctcfast.ctc_loss_and_grad(x, *rest, reduction="label_mean", check_labels=False)
        stream.begin_capture()
        loss, grad = ctcfast.ctc_loss_and_grad(x, *rest, reduction="label_mean", check_labels=False)
        graph = stream.end_capture()
        bystanders = [cupy.ones(2**size, np.uint8) for size in range(8, 22)]
        for _ in range(2):
            x *= 2
            rest[2] //= 2
            graph.launch(stream)
            want_loss, want_grad = ctcfast.ctc_loss_and_grad(x, *rest, reduction="label_mean")
            assert_array_equal(loss.get(), want_loss.get())
            assert_array_equal(grad.get(), want_grad.get())
        assert all((array == 1).all() for array in bystanders)


def test_a_call_runs_on_its_arrays_gpu():
    last = cupy.cuda.runtime.getDeviceCount() - 1
    if last == 0:
        pytest.skip("needs two GPUs; test_device_arrays.py has the same on two emulated ones")
    with cupy.cuda.Device(last):
        x = cupy.asarray(X)
    loss = ctcfast.ctc_loss(x, *REST)
    assert (loss.device.id, cupy.cuda.Device().id) == (last, 0)
    np.testing.assert_allclose(loss.get(), ctcfast.ctc_loss(X, *REST), rtol=2e-6)


def test_a_full_gpu_gives_the_same_bits_each_time():
    x, targets = cupy.asarray(RNG.standard_normal((700, 300, 40), np.float32)), RNG.integers(1, 40, (300, 600))
    first = ctcfast.ctc_loss_and_grad(x, targets, reduction="sum")
    for _ in range(5):
        again = ctcfast.ctc_loss_and_grad(x, targets, reduction="sum")
        assert again[0] == first[0] and (again[1] == first[1]).all()
    np.testing.assert_allclose(first[1].get(), ctcfast.ctc_loss_and_grad(x.get(), targets)[1], atol=2e-5)
