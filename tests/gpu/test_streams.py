"""The layer over CuPy, on a GPU or on the stand-in: streams, graphs, devices, and that nothing waits."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stand_in
from numpy.testing import assert_array_equal

import ctcfast

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.gpu

RNG = np.random.default_rng(0)
X = RNG.standard_normal((150, 8, 28), np.float32)
REST = RNG.integers(1, 28, (8, 40)), RNG.integers(100, 151, 8), RNG.integers(0, 41, 8)


def occupy_current_stream():
    """For a second or so. The stand-in puts a stream's work off anyway."""
    if stand_in.is_installed():
        return
    code = 'extern "C" __global__ void spin() { for (long long start = clock64(); clock64() - start < 2000000000;); }'
    cupy.RawKernel(code, "spin")((1,), (1,), ())


@pytest.mark.parametrize("labels", ["on the device", "on the host", "many on the host"])
def test_a_call_queues_on_the_callers_stream_and_does_not_wait(labels):
    source, x = cupy.asarray(X), cupy.zeros_like(cupy.asarray(X))
    rest = [cupy.asarray(array) for array in REST] if labels == "on the device" else REST
    if labels == "many on the host":  # they go through pinned memory
        rest = np.tile(REST[0], 1000), REST[1], np.r_[[40_000] * 4, REST[2][4:]]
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
        bystanders = [cupy.ones(2**size, np.uint8) for size in range(8, 23)]
        for _ in range(2):
            x *= 2
            rest[2] //= 2
            graph.launch(stream)
            want_loss, want_grad = ctcfast.ctc_loss_and_grad(x, *rest, reduction="label_mean")
            assert_array_equal(loss.get(), want_loss.get())
            assert_array_equal(grad.get(), want_grad.get())
        assert all((array == 1).all() for array in bystanders)


@pytest.mark.parametrize("fault", ["labels", "lengths", "weights", "checking", "ragged"])
def test_capturing_anything_from_the_host_raises(fault):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, *on_device = map(cupy.asarray, (X, *REST))
        logits = [x[:, item] for item in range(8)] if fault == "ragged" else x
        rest = {"labels": REST, "lengths": [*on_device[:2], REST[2]]}.get(fault, on_device)
        options = {"check_labels": fault == "checking", "weights": np.ones(8) if fault == "weights" else None}
        ctcfast.ctc_loss(logits, *rest, **options)
        stream.begin_capture()
        with pytest.raises(RuntimeError, match="a CUDA graph can't capture this call"):
            ctcfast.ctc_loss(logits, *rest, **options)
        stream.end_capture()


@pytest.mark.parametrize("width", [40, 40_000])
def test_host_labels_may_change_as_soon_as_the_call_returns(width):
    targets, frames, lengths = np.tile(REST[0], width // 40), REST[1], np.r_[width, REST[2][1:]]
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(X)
        want = ctcfast.ctc_loss(x, targets, frames, lengths).get()
        occupy_current_stream()
        losses = []
        for _ in range(3):
            losses.append(ctcfast.ctc_loss(x, targets, frames, lengths))
            lengths[1:] //= 2
        assert_array_equal(losses[0].get(), want)
        assert (losses[2].get() != want).any()


def test_the_kernels_outlive_cupys_caches():
    x = cupy.asarray(X)
    want = ctcfast.ctc_loss(x, *REST).get()
    cupy.clear_memo()
    gc.collect()
    assert_array_equal(ctcfast.ctc_loss(x, *REST).get(), want)


def test_a_call_from_a_new_thread():
    x = cupy.asarray(X)
    want = ctcfast.ctc_loss(x, *REST).get()  # which leaves the pool what the thread will need
    with ThreadPoolExecutor(1) as pool:
        assert_array_equal(pool.submit(ctcfast.ctc_loss, x, *REST).result().get(), want)


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("on_device", "check_labels", "besides_launches"),
    [(True, False, {}), (False, True, {"uploads": 1}), (True, True, {"uploads": 1, "downloads": 3, "waits": 1})],
)
def test_what_a_call_asks_of_the_driver(on_device, check_labels, besides_launches):
    arguments = cupy.asarray(X), *(map(cupy.asarray, REST) if on_device else REST)
    ctcfast.ctc_loss_and_grad(*arguments, check_labels=check_labels)
    with stand_in.counting() as counts:
        ctcfast.ctc_loss_and_grad(*arguments, check_labels=check_labels)
    assert counts == {"launches": 2} | besides_launches


@pytest.mark.stand_in
def test_the_bridge_uploads_once_on_pytorchs_stream_and_leaves_cupys_alone(monkeypatch):
    torch = pytest.importorskip("torch")
    from host_tensors import StandInTorchDevice, pretend

    from ctcfast.torch import ctc_loss

    pytorchs, users = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    device = StandInTorchDevice(pytorchs.ptr)
    pretend(monkeypatch.setattr, device, torch.is_floating_point)
    x, upstream = torch.from_numpy(X).requires_grad_(), torch.ones(())
    users.use()
    try:
        with stand_in.counting() as counts:
            loss = ctc_loss(x, *map(torch.from_numpy, REST), reduction="sum", use_softmax=True)
            [grad] = torch.autograd.grad(loss, x, upstream, retain_graph=True)  # the CPU's allocator knows no streams
        assert cupy.cuda.get_current_stream() is users
    finally:
        cupy.cuda.Stream.null.use()
    assert counts == {"launches": 2, "uploads": 1}
    assert users.done and not pytorchs.done
    pytorchs.synchronize()
    np.testing.assert_allclose(grad, ctcfast.ctc_loss_and_grad(X, *REST)[1], atol=2e-6)


@pytest.mark.stand_in
def test_the_bridge_checks_labels_on_the_gpu_with_one_wait(monkeypatch):
    torch = pytest.importorskip("torch")
    from host_tensors import StandInTorchDevice, pretend

    from ctcfast.torch import ctc_loss

    pretend(monkeypatch.setattr, StandInTorchDevice(), lambda tensor: True)
    x, *rest = map(torch.from_numpy, (X, *REST))
    ctc_loss(x, *rest)
    with stand_in.counting() as counts:
        loss = ctc_loss(x.requires_grad_(), *rest, reduction="sum")
        loss.backward()
    assert (counts["launches"], counts["waits"]) == (2, 1)
    assert loss.item() == pytest.approx(ctcfast.ctc_loss(X, *REST, reduction="sum", use_softmax=False), rel=1e-6)


def test_a_call_runs_on_its_arrays_gpu():
    last = cupy.cuda.runtime.getDeviceCount() - 1
    if last == 0:
        pytest.skip("needs two GPUs, as the stand-in has")
    with cupy.cuda.Device(last):
        x = cupy.asarray(X)
    loss, grad = ctcfast.ctc_loss_and_grad(x, *REST)
    assert (loss.device.id, grad.device.id, cupy.cuda.Device().id) == (last, last, 0)
    np.testing.assert_allclose(loss.get(), ctcfast.ctc_loss(X, *REST), rtol=2e-6)


@pytest.mark.parametrize("items", [256, 2000], ids=["small_loss", "reduce"])
def test_the_last_block_always_sees_every_items_term(items):
    """Each call has other terms than the one that left its own in the workspace."""
    rounds, items = (2, items // 64) if stand_in.is_installed() else (300, items)
    x, targets = RNG.standard_normal((2, 9, items, 5), np.float32), np.ones((items, 1), int)
    sums = [ctcfast.ctc_loss(each, targets, reduction="sum") for each in [*cupy.asarray(x)] * rounds]
    got = np.reshape([each.get() for each in sums], (rounds, 2))
    assert (got == got[0]).all()
    np.testing.assert_allclose(got[0], [ctcfast.ctc_loss(each, targets, reduction="sum") for each in x], rtol=1e-6)


def test_a_full_gpu_gives_the_same_bits_each_time():
    frames, items, labels = (40, 3, 30) if stand_in.is_installed() else (700, 300, 600)
    x, targets = (
        cupy.asarray(RNG.standard_normal((frames, items, 40), np.float32)),
        RNG.integers(1, 40, (items, labels)),
    )
    first = ctcfast.ctc_loss_and_grad(x, targets, reduction="sum")
    for _ in range(5):
        again = ctcfast.ctc_loss_and_grad(x, targets, reduction="sum")
        assert again[0] == first[0] and (again[1] == first[1]).all()
    np.testing.assert_allclose(first[1].get(), ctcfast.ctc_loss_and_grad(x.get(), targets)[1], atol=2e-5)
