"""On the CPU, the forward operator leaves the gradient for the backward one."""

import math

import pytest
import torch
from test_torch import REST, logits
from test_torch_eager import raw, runs_kernels
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from ctcfast.torch import _operators


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def exported(function):
    class Loss(torch.nn.Module):
        def forward(self, x):
            return function(x)

    return torch.export.export(Loss(), (logits().requires_grad_(),)).module()


def traced(function):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript")
    return torch.jit.trace(function, logits())


def grad(loss, x, upstream=None):
    return torch.autograd.grad(loss, x, upstream, retain_graph=True)[0]


def assert_same(got, want):
    assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "capture", [compiled, *(pytest.param(each, marks=pytest.mark.needs("torch", "2.8")) for each in (exported, traced))]
)
def test_only_a_recorded_call_computes_the_gradient_and_only_once(monkeypatch, capture):
    x, program = logits().requires_grad_(), capture(lambda x: raw(x))
    assert not runs_kernels(program(x).backward)
    assert_same(x.grad, grad(raw(x), x))
    monkeypatch.setattr(_operators, "steps_for", None)
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert_same(program(x), raw(x))
    assert_same(program(x.detach()), raw(x.detach()))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_any_upstream_gradient_gives_the_eager_bits_however_often(dtype):
    x, step = logits(dtype=dtype).requires_grad_(), compiled(lambda x: raw(x, "none"))
    for weights in [1, 1, 1], [1024] * 3, [0.3, -2, 1], [0, math.inf, math.nan]:
        upstream, loss = torch.tensor(weights, dtype=torch.float32), step(x)
        for _ in range(2):
            got = grad(loss, x, upstream)
            assert_same(got, grad(raw(x, "none"), x, upstream))
            got.zero_()


def test_half_precision_needs_one_pass_under_a_steady_loss_scale():
    x, step = logits(dtype=torch.float16).requires_grad_(), compiled(lambda x: 512 * raw(x))
    step(x).backward()
    assert not runs_kernels(step(x).backward)


def test_no_gradient_outlives_its_graph_or_its_backward_pass():
    x, step = logits().requires_grad_(), compiled(lambda x: raw(x) + raw(2 * x))
    before = len(_operators._waiting)
    used, dropped = step(x), step(x)
    assert len(_operators._waiting) == before + 4
    del dropped
    assert_close(grad(used, x), grad(raw(x) + raw(2 * x), x))
    assert len(_operators._waiting) == before


@pytest.mark.needs("torch", "2.8")
@pytest.mark.parametrize("is_inside", [False, True])
def test_a_checkpoint_keeps_no_gradient_and_the_repeated_pass_does(monkeypatch, is_inside):
    def checkpointed(function):
        return lambda x: checkpoint(function, x, use_reentrant=False)

    x, before = logits().requires_grad_(), len(_operators._waiting)
    loss = (compiled(checkpointed(raw)) if is_inside else checkpointed(compiled(raw)))(x)
    assert len(_operators._waiting) == before
    monkeypatch.setattr(_operators, "_loss_shape", lambda *given: pytest.fail("the backward operator started again"))
    assert_same(grad(loss, x), grad(raw(x), x))


def test_vmap_computes_no_gradient_that_it_would_drop(monkeypatch):
    x = logits().requires_grad_()
    monkeypatch.setattr(_operators, "_FirstStep", None)
    assert_close(torch.vmap(torch.func.grad(raw))(x.expand(2, *x.shape))[1], grad(raw(x), x))


def test_vmap_refuses_an_empty_axis():
    with pytest.raises(ValueError, match="an axis of size 0"):
        torch.vmap(raw)(logits()[None][:0])


def test_a_backward_pass_through_vmap_makes_data_in_proportion_to_the_logits():
    sizes = []

    class Measuring(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    many = torch.stack([logits()] * 16).requires_grad_()
    loss = torch.vmap(raw)(many).sum()
    with Measuring():
        loss.backward()
    assert many.numel() <= sum(sizes) < len(many) / 2 * many.numel()
    x = logits().requires_grad_()
    assert_close(many.grad[5], grad(raw(x), x))


@pytest.mark.parametrize("change", ["layout", "options", "upstream"])
def test_a_backward_operator_that_is_asked_something_else_starts_again(change):
    x, options, upstream = logits().requires_grad_(), [0, 1, 0, 1, 0, 1], torch.tensor(1.0, dtype=torch.float64)
    _, *saved = torch.ops.ctcfast.forward(x, *REST, options)
    if change == "layout":
        x = x.transpose(0, 1).contiguous().transpose(0, 1)
    elif change == "options":
        options[1] = 2
    else:
        upstream = upstream.half()
    given = x.detach(), *REST, options
    got = torch.ops.ctcfast.backward(upstream, *saved, *given)
    assert_same(got, torch.ops.ctcfast.backward(upstream, *map(torch.clone, saved), *given))
    assert got.stride() == x.stride()
