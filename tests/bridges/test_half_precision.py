"""A half-precision log-softmax gets as good a gradient as from PyTorch's loss, and all else keeps the true one."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tensors import FRAMES, LENGTHS, REST, TARGETS, logits, loss_and_grad, needs_torchscript
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ctcfast
from ctcfast.torch import CTCLoss, ctc_loss

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:`torch.", "ignore::torch.jit.TracerWarning")


def confident(dtype, device="cpu"):
    """As from a trained model, whose gradient is small."""
    path = torch.zeros(20, 3, dtype=torch.int64)
    path[:10:2] = TARGETS.T
    return (logits() + 9 * F.one_hot(path, 7)).to(device, dtype)


def head(x):
    return x.log_softmax(2)


def log_of_softmax(x):
    return (x.softmax(2).float() + 1e-12).log()


def assert_as_good_as_pytorchs(step, x):
    """`step` takes a loss module and the logits."""
    exact = loss_and_grad(lambda x: F.ctc_loss(head(x), *REST), x.cpu().double())[1]
    errors = []
    for criterion in (CTCLoss(), torch.nn.CTCLoss()):
        leaf = x.clone().requires_grad_()
        step(criterion, leaf).backward()
        errors.append((leaf.grad.cpu() - exact).norm() / exact.norm())
    assert errors[0] < 1.5 * errors[1] < 0.06


SCORES = {
    "widened": lambda x: head(x).float(),
    "viewed": lambda x: x.flatten(0, 1).log_softmax(1).view(20, 3, 7).double(),
    "classes in the middle": lambda x: x.permute(1, 2, 0).log_softmax(1).permute(2, 0, 1).float(),
    "rounded afterwards": lambda x: head(x.float()).to(x.dtype).float(),
    "by hand": lambda x: (x - x.logsumexp(2, keepdim=True)).float(),
    "masked": lambda x: F.pad(checkpoint(head, x, use_reentrant=True).float(), [0, 2], value=-1e9),
    "checkpointed": lambda x: checkpoint(head, x, use_reentrant=True).float(),
    "checkpointed anew": lambda x: checkpoint(head, x, use_reentrant=False).float(),
    "compiled": lambda x: torch.compile(head, backend="aot_eager")(x).float(),
}
WITH_MORE_DIGITS = {
    "log of a softmax": log_of_softmax,
    "the same, compiled": lambda x: torch.compile(log_of_softmax, backend="aot_eager")(x),
    "the same, checkpointed": lambda x: checkpoint(log_of_softmax, x, use_reentrant=True),
    "clamped": lambda x: head(x).float().clamp(min=-15.3),
    "divided by hand": lambda x: ((x - 4).exp() / (x - 4).exp().sum(2, keepdim=True)).float().log(),
    "mixed": lambda x: torch.logaddexp(head(x).float(), head(x).float()) - math.log(2),
}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "name", [*SCORES, *(pytest.param(name, marks=pytest.mark.needs("torch", "2.5")) for name in WITH_MORE_DIGITS)]
)
def test_however_the_scores_are_made(device, name, dtype):
    make = (SCORES | WITH_MORE_DIGITS)[name]
    assert_as_good_as_pytorchs(lambda criterion, x: criterion(make(x), *REST), confident(dtype, device))


def under_autocast(criterion, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return criterion(head(x), *REST)


def under_a_mode(criterion, x):
    with torch.device("cpu"):
        return criterion(head(x).float(), *REST)


CALLS = {
    "autocast": under_autocast,
    "mode": under_a_mode,
    "checkpoint": lambda criterion, x: checkpoint(criterion, head(x).float(), *REST, use_reentrant=True),
    "compile": lambda criterion, x: torch.compile(lambda x: criterion(head(x).float(), *REST), backend="aot_eager")(x),
    "script": lambda criterion, x: torch.jit.script(criterion)(head(x).float(), *REST),
    "trace": lambda criterion, x: torch.jit.trace(lambda x: criterion(head(x).float(), *REST), x.detach())(x),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_torchscript] * (name in ("script", "trace"))) for name in CALLS]
)
def test_however_the_loss_is_called(device, name):
    torch.compiler.reset()
    assert_as_good_as_pytorchs(CALLS[name], confident(torch.bfloat16, device))


@pytest.mark.needs("torch", "2.5")
@pytest.mark.parametrize(("name", "dynamic"), [("log of a softmax", True), ("clamped", False)])
def test_scores_with_more_digits_are_compiled_with_the_loss(device, name, dynamic):
    def step(criterion, x):
        return torch.compile(lambda x: criterion(make(x), *REST), backend="aot_eager", dynamic=dynamic)(x)

    make = WITH_MORE_DIGITS[name]
    torch.compiler.reset()
    assert_as_good_as_pytorchs(step, confident(torch.bfloat16, device))


def test_under_torch_func(device):
    def loss(x):
        return ctc_loss(head(x), *REST)

    x = confident(torch.bfloat16, device)
    want = loss_and_grad(loss, x)[1]
    assert_close(torch.func.grad(loss)(x), want)
    assert_close(torch.func.grad(lambda x: torch.func.vmap(loss)(x).sum())(x[None])[0], want)


def check_each_item(loss, device, frames, classes, dtype):
    """One wrong score, however late, leaves its item the true derivative."""
    x = torch.randn(frames, 5, classes, generator=torch.Generator().manual_seed(0)).bfloat16()
    x = head(x).to(dtype)
    targets, input_lengths = torch.tensor([[1, 2]] * 5), torch.tensor([frames] * 4 + [frames - 3])
    x[-1, 1] -= 0.125
    x[-1, 2, classes // 2] *= 1 + 2**-12  # which half precision can't hold
    x[-1, 3, 3] = torch.nan
    x[-3:, 4] = torch.nan
    rest = targets, input_lengths, torch.tensor([2] * 5)
    losses, grad = loss_and_grad(loss, x.to(device), *rest)
    assert_close(losses, ctc_loss(x.to(device), *rest, reduction="none"))
    for item, is_rounded in enumerate([True, False, dtype == torch.bfloat16, False, True]):
        scores = x[: input_lengths[item], item].double().numpy()
        want = np.zeros((frames, classes))
        want[: len(scores)] = ctcfast.ctc_loss_and_grad(scores, [1, 2], use_softmax=is_rounded)[1]
        assert_close(grad[:, item].cpu(), torch.tensor(want).to(dtype), rtol=2**-7, atol=2e-4)


SHAPES = [(9, 5), (9, 300), (150, 33), (140, 200), (5, 9000)]


@pytest.mark.parametrize(("frames", "classes"), SHAPES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_each_item_is_judged_by_all_its_counted_scores(device, frames, classes, dtype):
    check_each_item(CTCLoss(reduction="none"), device, frames, classes, dtype)


@pytest.mark.parametrize(("frames", "classes"), SHAPES)
def test_each_instruction_set_judges_alike(cpu, frames, classes):
    for dtype in (torch.bfloat16, torch.float32, torch.float64):
        check_each_item(CTCLoss(reduction="none"), "cpu", frames, classes, dtype)


@needs_torchscript
def test_the_scripted_loss_judges_alike():
    for dtype in (torch.bfloat16, torch.float32, torch.float64):
        check_each_item(torch.jit.script(CTCLoss(reduction="none")), "cpu", 9, 5, dtype)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: head(x.float()),
        lambda x: head(x.float()).transpose(0, 1).contiguous().transpose(0, 1) - 1e-3,
        lambda x: head(x).float() - torch.linspace(0.2, 1, 7, device=x.device),
        lambda x: x.log_softmax(1).float(),
    ],
    ids=["float32", "float32 with a small change", "priors", "another axis"],
)
def test_other_scores_keep_the_true_derivative(device, make):
    scores = make(confident(torch.bfloat16, device).requires_grad_())
    grad = torch.autograd.grad(ctc_loss(scores, *REST, reduction="sum"), scores)[0].cpu()
    assert_close(grad.sum(2), -(torch.arange(20)[:, None] < FRAMES).float())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("make", [head, lambda x: checkpoint(lambda x: head(x.float()), x, use_reentrant=True)])
def test_a_learnt_prior_gets_the_true_derivative(device, make, dtype):
    prior = torch.linspace(0, 0.01, 7, dtype=dtype, device=device, requires_grad=True)
    scores = make(confident(torch.bfloat16, device).requires_grad_()).float() - prior
    ctc_loss(scores, *REST, reduction="sum").backward()
    assert prior.grad.sum().item() == pytest.approx(FRAMES.sum().item(), rel=0.01)


def test_numpy_keeps_the_true_derivative(ctc):
    scores = head(confident(torch.float16).float()).half().numpy()
    grad = ctc.ctc_loss_and_grad(scores, TARGETS.numpy(), None, LENGTHS.numpy(), use_softmax=False)[1]
    np.testing.assert_allclose(grad.astype(float).sum(2), -1, atol=2e-3)


def test_looking_for_a_softmax_repeats_no_checkpointed_work():
    calls = []

    def model(x):
        calls.append(x)
        return x.transpose(0, 1).log_softmax(2).transpose(0, 1)

    ctc_loss(checkpoint(model, logits().requires_grad_(), use_reentrant=False), *REST).backward()
    assert len(calls) == 2


def test_a_model_in_bfloat16_learns_as_fast_as_with_pytorchs_loss():
    def final_loss(criterion):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 7))
        inputs = torch.randn(7, 8)[confident(torch.float32).argmax(2)] + 0.1 * torch.randn(20, 3, 8)
        optimiser = torch.optim.Adam(model.parameters(), 0.02)
        for _ in range(300):
            optimiser.zero_grad()
            with torch.autocast("cpu"):
                loss = criterion(head(model(inputs)), *REST)
            loss.backward()
            optimiser.step()
        return F.ctc_loss(head(model(inputs).double()), *REST).item()

    assert final_loss(CTCLoss()) < 1.2 * final_loss(torch.nn.CTCLoss()) < 5e-3
