"""JAX's handler for CUDA, on a GPU or on the stand-in."""

import contextlib
import re
import sys
import warnings
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import stand_in
from jax import export
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import ctcfast
from ctcfast.jax import _gpu, _host, ctc_loss

with contextlib.suppress(RuntimeError):  # an old JAX refuses it if test_jax.py has done the same
    jax.config.update("jax_num_cpu_devices", 3)

WEIGHTS = np.float32([1, -2, 3, 4])


def batch(frames=20, classes=6, width=4):
    rng = np.random.default_rng(0)
    counts, lengths = np.c_[[frames, frames // 2, frames - 1, frames]], np.c_[[width, 1, width // 2, 0]]
    x, labels = rng.standard_normal((4, frames, classes), np.float32), rng.integers(1, classes, (4, width))
    return x, np.float32(np.arange(frames) >= counts), labels, np.float32(np.arange(width) >= lengths)


def step(x, *rest):
    grad, losses = jax.grad(lambda x: (lambda losses: (losses @ WEIGHTS, losses))(ctc_loss(x, *rest)), has_aux=True)(x)
    return losses, grad


def assert_right(got, x, frame_mask, labels, label_mask, tolerance=1e-5):
    rest = labels, (frame_mask == 0).sum(1), (label_mask == 0).sum(1)
    losses, grad = ctcfast.ctc_loss_and_grad(x.astype(float), *rest, batch_first=True)
    assert_allclose(got[0], losses, rtol=tolerance)
    assert_allclose(got[1], grad * WEIGHTS[:, None, None], atol=tolerance)


@pytest.fixture
def gpus(monkeypatch, pytestconfig):
    """The loss may not be computed on the host."""
    monkeypatch.setattr(_host, "compute", None)
    if stand_in.is_installed():
        from stand_in import xla

        xla.take_the_route_for_cuda(monkeypatch)
        yield xla.pretend(monkeypatch)
        jax.clear_caches()
    else:
        give_up = pytest.fail if pytestconfig.getoption("require_gpu") else pytest.skip
        yield _gpu.cuda_devices()[:2] or give_up("needs JAX's build for CUDA")


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [(20, 6, 4), (300, 300, 40), (3, 2, 0)], ids=["small", "large", "no labels"])
@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_it_agrees_with_the_cpu(gpus, sizes, transform):
    arrays = batch(*sizes)
    losses, grad = transform(step)(*arrays)
    assert_right((losses, grad), *arrays)
    assert_array_equal(transform(ctc_loss)(*arrays), losses)
    assert grad.devices() == {gpus[0]}


@pytest.mark.gpu
def test_in_float64(gpus, request):
    request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))
    jax.config.update("jax_enable_x64", True)
    x, *rest = batch()
    assert_right(jax.jit(step)(x.astype(float), *rest), x, *rest, tolerance=1e-12)


@pytest.mark.gpu
def test_under_vmap(gpus):
    x, *rest = batch()
    losses, grad = jax.jit(jax.vmap(step, (0, None, None, None)))(np.stack([x, 2 * x]), *rest)
    for at, scale in enumerate((1, 2)):
        assert_right((losses[at], grad[at]), scale * x, *rest)


@pytest.mark.gpu
@pytest.mark.needs("jax", "0.8")
@pytest.mark.parametrize("how", ["automatically", "by type", "by shard_map"])
def test_each_gpu_takes_its_own_items(gpus, how):
    kinds = jax.sharding.AxisType
    mesh = Mesh(gpus, "items", axis_types=(kinds.Explicit if how == "by type" else kinds.Auto,))
    by_item = PartitionSpec("items")
    loss = jax.shard_map(ctc_loss, mesh=mesh, in_specs=by_item, out_specs=by_item) if "shard" in how else ctc_loss
    want = jax.grad(lambda *arrays: ctc_loss(*arrays).sum())(*batch())
    arrays = jax.device_put(batch(), NamedSharding(mesh, by_item))
    with jax.set_mesh(mesh):
        grad = jax.grad(lambda *arrays: loss(*arrays).sum())
        program = jax.jit(grad).lower(*arrays).compile()
        assert re.search(rf"f32\[{4 // len(gpus)},20,6\].* custom-call.*{_gpu.TARGET}", program.as_text())
        assert_array_equal(program(*arrays), want)
        assert_array_equal(grad(*arrays), want)


@pytest.mark.gpu
@pytest.mark.parametrize(("argument", "value"), [(1, 1), (1, np.nan), (2, 0), (2, 6), (2, -1), (2, 1.5), (3, 0.5)])
def test_a_bad_item_is_nan_in_traced_code_and_an_error_outside(gpus, argument, value):
    good, bad = batch(), list(map(np.float32, batch()))
    bad[argument][0, 1] = value
    (losses, grad), (want_losses, want_grad) = step(*bad), step(*good)
    assert_array_equal(losses, want_losses.at[0].set(np.nan))
    assert_array_equal(grad, want_grad.at[0].set(0))
    with pytest.raises((TypeError, ValueError), match=r"item 0|got 1\.5"):
        ctc_loss(*bad)


@pytest.mark.gpu
def test_impossible_nan_and_empty_items(gpus):
    x, frame_mask, labels, label_mask = batch(frames=3)
    x[1, 0, 0] = np.nan
    losses, grad = jax.jit(step)(x, frame_mask, labels, label_mask)
    assert losses[0] == np.inf and not grad[0].any() and np.isnan(losses[1]) and np.isnan(grad[1, 0]).all()
    assert jax.jit(ctc_loss)(*(array[:0] for array in batch())).shape == (0,)
    assert jax.jit(ctc_loss)(x[:, :0], frame_mask[:, :0], labels, label_mask).tolist() == [np.inf] * 3 + [0]


@pytest.mark.stand_in
def test_a_small_step_is_two_launches_and_no_copy(gpus):
    compiled = jax.jit(step)
    jax.block_until_ready(compiled(*batch()))
    with stand_in.counting() as counts:
        jax.block_until_ready(compiled(*batch()))
    assert counts == {"launches": 2, "waits": 1}  # the wait is that of xla.cpp


@pytest.mark.stand_in
@pytest.mark.needs("jax", "0.8")  # an older one lowers every branch
def test_a_program_for_cuda_names_the_handler_and_no_callback(monkeypatch):
    from stand_in import xla

    xla.pretend(monkeypatch)
    program = jax.jit(lambda *arrays: step(*arrays)).trace(*batch()).lower(lowering_platforms=("cuda",)).as_text()
    assert "callback" not in program and re.search(f"{_gpu.TARGET}|CustomSPMDPartitioning", program)


def test_a_gpu_takes_nothing_from_tracing_for_the_cpu(monkeypatch):
    """Every platform's branch is traced."""
    monkeypatch.setattr(_gpu, "is_ready", lambda dtype: True)
    with jax.numpy_rank_promotion("raise"):
        assert jax.eval_shape(lambda *arrays: ctc_loss(*arrays), *batch()).shape == (4,)
    frames, width = export.symbolic_shape("frames, width")
    shapes = (4, frames, 6), (4, frames), (4, width), (4, width)
    assert jax.eval_shape(ctc_loss, *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)).shape == (4,)


def test_without_cupy_it_says_once_how_to_be_fast(monkeypatch):
    monkeypatch.setattr(_gpu, "cuda_devices", jax.devices)
    monkeypatch.setattr(_gpu, "is_ready", cache(_gpu.is_ready.__wrapped__))
    monkeypatch.setattr(_gpu, "_causes", [])
    for name in ("cupy", "ctcfast.cuda._cupy"):
        monkeypatch.setitem(sys.modules, name, None)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        assert_right(step(*map(jnp.asarray, batch())), *batch())
        assert_right(jax.jit(lambda *arrays: step(*arrays))(*batch()), *batch())
        assert not _gpu.is_ready("float64")
    assert ["install ctcfast[cuda12] or" in str(warning.message) for warning in said] == [True]
