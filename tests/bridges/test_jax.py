"""The JAX bridge against optax."""

import re
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal

import ctcfast
from ctcfast.jax import ctc_loss

jax.config.update("jax_num_cpu_devices", 3)  # one for each item: on a single device, nothing is sharded

X = np.random.default_rng(0).standard_normal((3, 20, 6), np.float32)
LABELS = np.array([[1, 2, 2, 4], [4, 0, 0, 0], [3, 1, 0, 0]])
FRAME_MASK, LABEL_MASK = np.float32(np.arange(20) >= np.c_[[20, 11, 15]]), np.float32(LABELS == 0)
REST = FRAME_MASK, LABELS, LABEL_MASK


def weighted(loss, **options):
    return jax.value_and_grad(lambda x, *rest: loss(x, *rest, **options) @ np.float32([1, -2, 3]))


@cache
def by_optax(blank_id):
    return jax.jit(weighted(optax.ctc_loss, blank_id=blank_id))


def twice_mapped(function):
    inner = jax.vmap(function, in_axes=(None, 0, None, None))
    outer = jax.jit(jax.vmap(inner, in_axes=(0, None, None, None)))
    return lambda x, mask, *rest: outer(np.stack([x, 2 * x]), np.stack([mask, 0 * mask]), *rest)


@pytest.mark.parametrize("blank_id", [0, 5])
@pytest.mark.parametrize("transform", [lambda function: function, jax.jit, twice_mapped])
def test_it_replaces_optax(transform, blank_id):
    got, reference = transform(weighted(ctc_loss, blank_id=blank_id))(X, *REST), by_optax(blank_id)
    want = reference(X, *REST)
    if transform is twice_mapped:
        pairs = [[reference(x, mask, *REST[1:]) for mask in (FRAME_MASK, 0 * FRAME_MASK)] for x in (X, 2 * X)]
        want = [[[pair[part] for pair in row] for row in pairs] for part in (0, 1)]
    assert_allclose(got[0], want[0], rtol=1e-5)
    assert_allclose(got[1], want[1], atol=1e-4)


def test_forward_mode_and_boolean_masks():
    def along_x(loss, *rest):
        return jax.jvp(lambda x: loss(x, *rest), [X], [X])

    assert_allclose(along_x(ctc_loss, FRAME_MASK > 0, LABELS, LABELS == 0), along_x(optax.ctc_loss, *REST), atol=1e-3)


def test_a_large_batch_under_jit():
    x, labels = np.random.default_rng(0).standard_normal((16, 300, 500), np.float32), np.ones((16, 40), int)
    step = jax.jit(jax.grad(lambda x: ctc_loss(x, jnp.zeros((16, 300)), labels, jnp.zeros((16, 40))).sum()))
    assert_allclose(step(x), ctcfast.ctc_loss_and_grad(x, labels, batch_first=True)[1], atol=1e-7)


@pytest.mark.needs("jax", "0.6.1")
def test_inside_shard_map():
    mesh, by_item = jax.sharding.Mesh(jax.devices("cpu"), "items"), jax.sharding.PartitionSpec("items")
    assert mesh.size == 3
    sharded = jax.shard_map(ctc_loss, mesh=mesh, in_specs=by_item, out_specs=by_item)
    assert_allclose(jax.jit(weighted(sharded))(X, *REST)[1], weighted(ctc_loss)(X, *REST)[1], atol=1e-6)


def test_the_cpu_needs_no_callback():
    program = jax.jit(weighted(ctc_loss)).lower(X, *REST).compile().as_text()
    assert "ctcfast_loss" in program and "python_cpu_callback" not in program


def test_the_callback_of_other_platforms_gives_the_bits_of_the_handler(monkeypatch):
    want = twice_mapped(weighted(ctc_loss))(X, *REST)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arrays, default, **others: default(*arrays))
    assert_array_equal(twice_mapped(weighted(ctc_loss))(X, *REST)[1], want[1])


@pytest.mark.needs("jax", "0.8")
@pytest.mark.parametrize(
    "axis_type", [AxisType.Auto, pytest.param(AxisType.Explicit, marks=pytest.mark.needs("jax", "0.10"))]
)
def test_each_device_takes_its_own_items(axis_type):
    step = jax.value_and_grad(lambda *arrays: ctc_loss(*arrays).sum())
    want, mesh = step(X, *REST)[1], jax.make_mesh((3,), ("items",), axis_types=(axis_type,))
    arrays = jax.device_put((X, *REST), NamedSharding(mesh, PartitionSpec("items")))
    with jax.set_mesh(mesh):
        program = jax.jit(step).lower(*arrays).compile()
        assert re.search(r"f32\[1,20,6\].* custom-call.*ctcfast_loss", program.as_text())
        assert_array_equal(program(*arrays)[1], want)
        assert_array_equal(step(*arrays)[1], want)


@pytest.mark.parametrize("shardy", [True, False])
def test_only_the_result_is_sharded(shardy, request):
    name = "jax_use_shardy_partitioner"
    request.addfinalizer(partial(jax.config.update, name, getattr(jax.config, name)))
    jax.config.update(name, shardy)
    by_item = NamedSharding(jax.make_mesh((3,), ("items",), axis_types=(AxisType.Auto,)), PartitionSpec("items"))
    step = jax.grad(lambda *arrays: ctc_loss(*arrays).sum())
    assert_array_equal(jax.jit(step, out_shardings=by_item)(X, *REST), step(X, *REST))


def test_an_item_that_is_split_between_devices_is_gathered():
    mesh = jax.make_mesh((3,), ("classes",), axis_types=(AxisType.Auto,))
    x = jax.device_put(X, NamedSharding(mesh, PartitionSpec(None, None, "classes")))
    assert_array_equal(jax.jit(weighted(ctc_loss))(x, *REST)[1], weighted(ctc_loss)(X, *REST)[1])


@pytest.mark.needs("jax", "0.10")
def test_a_mesh_with_both_kinds_of_axis():
    mesh = jax.make_mesh((3, 1), ("items", "other"), axis_types=(AxisType.Explicit, AxisType.Auto))
    step = jax.grad(lambda *arrays: ctc_loss(*arrays).sum())
    want = step(X, *REST)
    with jax.set_mesh(mesh):
        for function in (step, jax.jit(step)):
            assert_array_equal(function(*jax.device_put((X, *REST), PartitionSpec("items"))), want)


def changed(array, value):
    return jnp.asarray(array).at[2, 1].set(value)


BAD_LAST_ITEM = {
    "too large": (FRAME_MASK, changed(LABELS, 99), LABEL_MASK),
    "the blank": (FRAME_MASK, changed(LABELS, 0), LABEL_MASK),
    "a fraction": (FRAME_MASK, changed(np.float32(LABELS), 1.5), LABEL_MASK),
    "frame mask": (changed(FRAME_MASK, 1), LABELS, LABEL_MASK),
    "label mask": (FRAME_MASK, LABELS, changed(LABEL_MASK, 0.5)),
}


def sharded(function):
    by_item = NamedSharding(jax.make_mesh((3,), ("items",), axis_types=(AxisType.Auto,)), PartitionSpec("items"))
    return jax.jit(function, in_shardings=by_item, donate_argnums=0)


def mapped(function):
    return lambda *arrays: jax.tree.map(lambda each: each[0], jax.vmap(function)(*(each[None] for each in arrays)))


@pytest.mark.parametrize("rest", BAD_LAST_ITEM.values(), ids=BAD_LAST_ITEM)
@pytest.mark.parametrize("transform", [lambda function: function, jax.jit, sharded, mapped, "callback"])
def test_a_bad_item_in_traced_code_is_nan_and_spares_the_rest(rest, transform, monkeypatch):
    def step(*arrays):
        return jax.grad(lambda *arrays: ((ctc_loss(*arrays) ** 2).mean(), ctc_loss(*arrays)), has_aux=True)(*arrays)

    if transform == "callback":
        monkeypatch.setattr(ctcfast.jax._xla, "has_handler", lambda: False)
        transform = jax.jit
    (grad, losses), (want_grad, want_losses) = transform(step)(jnp.array(X), *rest), step(X, *REST)
    assert_array_equal(losses, want_losses.at[2].set(np.nan))
    assert_array_equal(grad, want_grad.at[2].set(0))
    with pytest.raises((TypeError, ValueError), match=r"item 2|got 1\.5"):
        ctc_loss(X, *rest)


@pytest.mark.needs("jax", "0.6.1")
def test_a_bad_item_inside_shard_map_keeps_no_device_waiting():
    mesh, by_item = jax.sharding.Mesh(jax.devices("cpu"), "items"), PartitionSpec("items")
    total = jax.shard_map(
        lambda *arrays: jax.lax.psum(ctc_loss(*arrays).sum(), "items"),
        mesh=mesh,
        in_specs=by_item,
        out_specs=PartitionSpec(),
    )
    loss, grad = jax.jit(jax.value_and_grad(total))(X, *BAD_LAST_ITEM["too large"])
    assert np.isnan(loss) and np.any(grad, (1, 2)).tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_labels_may_be_floats(dtype):
    labels = jnp.where(LABELS, LABELS, np.nan).astype(dtype)
    for function in (ctc_loss, jax.jit(ctc_loss)):
        assert_array_equal(function(X, FRAME_MASK, labels, LABEL_MASK), ctc_loss(X, *REST))


def test_a_half_precision_log_softmax_gets_as_good_a_gradient_as_from_optax():
    path = np.zeros((3, 20), int)
    path[:, :8:2] = LABELS
    x = jnp.asarray(X + 9 * np.eye(6)[path], jnp.bfloat16)

    def grad(loss, x):
        return jax.grad(lambda x: loss(jax.nn.log_softmax(x).astype(np.float32), *REST).sum())(x).astype(np.float32)

    exact = grad(ctc_loss, x.astype(np.float32))
    ours, theirs = (np.linalg.norm(grad(loss, x) - exact) for loss in (ctc_loss, optax.ctc_loss))
    assert ours < 1.5 * theirs < 0.06 * np.linalg.norm(exact)


@pytest.mark.parametrize(("items", "frames", "width"), [(0, 20, 4), (3, 0, 0), (3, 20, 0), (3, 0, 1)])
def test_empty_axes_under_jit(items, frames, width):
    arrays = X[:items, :frames], FRAME_MASK[:items, :frames], LABELS[:items, :width], LABEL_MASK[:items, :width]
    assert_array_equal(jax.jit(ctc_loss)(*arrays), ctc_loss(*arrays))


def test_dtypes():
    x = jnp.asarray(5 * X, jnp.float16)
    loss, grad = jax.value_and_grad(lambda x: 2**14 * ctc_loss(x, *REST).sum())(x)
    want = 2**14 * jax.nn.softmax(x[1, :11].astype(np.float32))
    assert (loss.dtype, grad.dtype) == (np.float32, np.float16)
    assert_allclose(grad[1, :11, 1:4], want[:, 1:4], rtol=1e-3, atol=1e-7)
    jax.config.update("jax_enable_x64", True)
    try:
        loss = jax.jit(ctc_loss)(X.astype(float), *REST)
        assert loss.dtype == np.float64
        assert_array_equal(loss, ctc_loss(X.astype(float), *REST))
        assert np.isnan(jax.jit(ctc_loss)(X, FRAME_MASK, LABELS + 2**32, LABEL_MASK)).all()
    finally:
        jax.config.update("jax_enable_x64", False)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_an_impossible_item(zero_infinity):
    def loss(x):
        return ctc_loss(x, FRAME_MASK[:, :4], LABELS, LABEL_MASK, zero_infinity=zero_infinity, log_epsilon=-1e5)

    assert loss(X[:, :4])[0] == (0 if zero_infinity else np.inf)
    assert jax.grad(lambda x: loss(x).sum())(X[:, :4]).any((1, 2)).tolist() == [False, True, True]


def test_a_zeroed_item_has_no_gradient_whatever_is_done_with_its_loss():
    def roots(x):
        return jnp.sqrt(ctc_loss(x, FRAME_MASK[:, :4], LABELS, LABEL_MASK, zero_infinity=True)).sum()

    assert_array_equal(jax.grad(roots)(X[:, :4])[0], 0)


def test_errors_name_their_cause():
    for rest, message in [
        ((FRAME_MASK[:, ::-1], LABELS, LABEL_MASK), "logit_paddings must be 0s and then 1s, but item 1"),
        ((FRAME_MASK, LABELS, LABEL_MASK / 2), "label_paddings .* has 0.5"),
        ((FRAME_MASK, LABELS, 0 * LABEL_MASK), "item 1 is the blank"),
        ((FRAME_MASK, LABELS + 2, LABEL_MASK), "label 6 at position 3 of item 0 is out of range"),
        ((FRAME_MASK, -LABELS, LABEL_MASK), "label -1 at position 0 of item 0 is negative"),
        ((FRAME_MASK.T, LABELS, LABEL_MASK), r"\(B, T, V\) and \(B, T\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            ctc_loss(X, *rest)


def curvature(loss, x, *rest):
    """Backward over backward, and forward over backward."""
    grad = jax.grad(lambda x: loss(x, *rest) @ np.float32([1, -2, 3]))
    return jax.grad(lambda x: (grad(x) * X).sum())(x), jax.jvp(grad, [x], [X])[1]


def test_second_derivatives_are_those_of_optax():
    got, want = (jax.jit(partial(curvature, loss))(X, *REST) for loss in (ctc_loss, optax.ctc_loss))
    assert_allclose(got, want, atol=2e-4)


def test_second_derivatives_with_masks_padding_and_an_impossible_item():
    x = jnp.asarray(X).at[1, 11:].set(np.nan).at[:, :, 4].set(-np.inf).at[1, 3, 4].set(0)
    got = np.array(jax.jit(partial(curvature, ctc_loss))(x, *REST))
    grad = jax.grad(lambda x: ctc_loss(x, *REST) @ np.float32([1, -2, 3]))
    assert_allclose(got, [(grad(x + X / 100) - grad(x - X / 100)) * 50] * 2, atol=2e-3)
    assert not got[:, 0].any()


@pytest.mark.needs("jax", "0.6")  # before that, XLA takes a handler of any version
def test_without_our_version_of_xlas_interface(python):
    printed = python("""
        import functools, jax, numpy as np, ctcfast.jax
        handler = ctcfast.jax._handler
        handler.capsule = functools.partial(handler.capsule, major=99)
        x, rest = np.zeros((1, 2, 2), np.float32), (np.zeros((1, 2)), np.ones((1, 1), int), np.zeros((1, 1)))
        step = jax.jit(jax.value_and_grad(lambda x: ctcfast.jax.ctc_loss(x, *rest).sum()))
        loss, grad = step(x)
        print(float(loss), float(grad[0, 0, 0]), "callback" in step.lower(x).as_text())
    """)
    loss, grad, uses_a_callback = printed.split()
    assert (float(loss), float(grad)) == pytest.approx((-np.log(0.75), 1 / 2 - 1 / 3))
    assert uses_a_callback == "True"


def test_nan_in_the_logits_reaches_their_gradient():
    """A loss scaler has to notice."""
    grad = jax.grad(lambda x: ctc_loss(x, *REST).sum())(changed(X, np.nan))
    assert np.isnan(grad).any((1, 2)).tolist() == [False, False, True]
