"""The PyTorch bridge's route for plain CPU tensors, whose forward pass computes the gradient."""

import gc
import weakref

import pytest
import torch
from test_torch import FLAT, FRAMES, LENGTHS, REST, TARGETS, logits, loss_and_grad, native
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from ctcfast import _cpu
from ctcfast._arguments.options import REDUCTIONS
from ctcfast._runtime import memory
from ctcfast.torch import _views, ctc_loss


def raw(x, reduction="mean", rest=REST, **options):
    return ctc_loss(x, *rest, reduction=reduction, use_softmax=True, **options)


def runs_kernels(function):
    _cpu.last_call.threads = 0
    function()
    return _cpu.last_call.threads > 0


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("targets", [TARGETS, FLAT, TARGETS.T.contiguous().T, TARGETS.to(torch.uint8)])
def test_it_agrees_with_the_operators(monkeypatch, reduction, targets):
    x, rest = logits().transpose(0, 1), (targets, torch.tensor([37, 0, 20, 0])[:3], LENGTHS.int())

    def step():
        return loss_and_grad(lambda x: raw(x, reduction, rest, blank=-1, batch_first=True, zero_infinity=True), x)

    got = step()
    monkeypatch.setattr(_views, "is_plain", lambda tensor: False)
    assert_close(got, step(), rtol=1e-14, atol=0)


@pytest.mark.parametrize("classes", [24, 2000])
@pytest.mark.parametrize("scale", [1, 0.3])
def test_backward_hands_over_what_forward_wrote(classes, scale):
    x = logits(classes=classes).transpose(0, 1).contiguous().transpose(0, 1).requires_grad_()
    loss = raw(x)
    address = loss.grad_fn.saved_tensors[1].data_ptr()
    assert not runs_kernels((scale * loss).backward)
    assert (x.grad.data_ptr(), x.grad.stride()) == (address, x.stride())
    assert_close(x.grad, torch.autograd.grad(scale * native(x, "mean"), x)[0])


def test_no_grad_makes_no_gradient(monkeypatch):
    x = logits(classes=2000).requires_grad_()
    monkeypatch.setattr(memory, "empty", None)
    with torch.no_grad():
        assert_close(raw(x), native(x, "mean"))
    with pytest.raises(TypeError, match="not callable"):
        raw(x)


def test_nothing_large_outlives_backward():
    x = 2 * logits().requires_grad_()
    loss, memory = raw(x), weakref.ref(x.untyped_storage())
    loss.backward()
    del x
    gc.collect()
    assert memory() is None and loss.grad_fn is not None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("scale", [1, 0.3])
def test_a_gradient_may_be_changed_before_backward_is_repeated(dtype, scale):
    x = logits(dtype=dtype).requires_grad_()
    loss = scale * raw(x)
    first = torch.autograd.grad(loss, x, retain_graph=True)[0]
    want = first.clone()
    first.fill_(7)
    assert torch.equal(torch.autograd.grad(loss, x)[0], want) and (first == 7).all()


def test_logits_may_not_change_between_the_passes():
    x = 2 * logits().requires_grad_()
    loss = raw(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_upstream_gradient_of_zero_or_infinity_keeps_zeros_exact():
    x = logits()
    x[3, 1, 2] = torch.nan
    grad = loss_and_grad(lambda x: raw(x, "none"), x, torch.tensor([1, 0, torch.inf]))[1]
    assert grad[:, 0].isfinite().all() and not grad[:, 1].any()
    assert not grad[20:, 2].any() and not grad[:20, 2].isfinite().any()


def test_half_precision_under_a_steady_scale_runs_the_kernels_once():
    grads, reruns = [], []
    for scale in (3.0, 1024.0, 1024.0):
        x = logits(dtype=torch.float16).requires_grad_()
        reruns.append(runs_kernels((scale * raw(x)).backward))
        grads.append(x.grad)
    assert reruns[1:] == [True, False] and torch.equal(*grads[1:])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("reentrant", [False, True])
def test_two_checkpointed_losses_with_weights_of_their_own(dtype, reentrant):
    def both(run):
        return lambda x: 3 * run(x) + 5 * run(2 * x)

    x = logits(dtype=dtype)
    want = loss_and_grad(both(raw), x)
    assert_close(loss_and_grad(both(lambda x: checkpoint(raw, x, use_reentrant=reentrant)), x), want, rtol=0, atol=0)


def test_an_upstream_gradient_that_is_a_negated_view():
    x, minus_one = logits().requires_grad_(), torch.tensor(1j, dtype=torch.complex128).conj().imag
    assert_close(torch.autograd.grad(raw(x), x, minus_one), torch.autograd.grad(-raw(x), x))


def test_a_batch_of_upstream_gradients():
    x = logits().requires_grad_()
    got, want = (
        torch.autograd.grad(loss, x, torch.eye(3).double(), is_grads_batched=True)
        for loss in (raw(x, "none"), native(x))
    )
    assert_close(got, want)


@pytest.mark.parametrize("change", [lambda tensor: tensor[:5], torch.flatten, torch.Tensor.float])
def test_a_hook_that_gives_back_another_tensor_is_refused(change):
    x = logits().requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: change(tensor.detach()), lambda tensor: tensor):
        loss = raw(x)
    with pytest.raises(RuntimeError, match="has changed its shape"):
        (0 * loss).backward()


@pytest.mark.parametrize(
    ("dtype", "saved_as"),
    [(torch.bfloat16, torch.float32), (torch.float16, torch.float64), (torch.float32, torch.half)],
)
def test_a_hook_that_changes_the_dtype_leaves_the_gradient_scaled_once(dtype, saved_as):
    x = logits(dtype=dtype).requires_grad_()
    [want] = torch.autograd.grad(1024 * raw(x), x)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach().to(saved_as), lambda tensor: tensor):
        loss = raw(x)
    assert_close(torch.autograd.grad(1024 * loss, x)[0], want, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ((TARGETS, FRAMES + 1, LENGTHS), r"input_lengths\[0\] = 38 is more"),
        ((TARGETS, -FRAMES, LENGTHS), "is negative"),
        ((TARGETS, FRAMES, LENGTHS + 1), r"target_lengths\[0\] = 8 is more"),
        ((TARGETS, FRAMES, torch.tensor([7, 2, 2])), "item 1 is the blank"),
        ((TARGETS, (37, 11, 21), [7, 1, -2]), r"target_lengths\[2\] = -2 is negative"),
        ((TARGETS[:2], FRAMES, LENGTHS), "targets has 2 items"),
        ((TARGETS, FRAMES[:2], LENGTHS), "input_lengths has 2 items"),
        ((FLAT[1:], FRAMES, LENGTHS), "has 9 labels"),
        ((FLAT.repeat(2), FRAMES, LENGTHS), "has 20 labels"),
        ((TARGETS + 2**32, FRAMES, LENGTHS), "label 4294967297"),
    ],
)
def test_bad_tensors_get_the_readers_errors(rest, message):
    with pytest.raises(ValueError, match=message):
        raw(logits(), rest=rest)
