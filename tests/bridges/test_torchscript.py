"""The loss when it is scripted, and when `torch.jit` traces it."""

import io

import pytest
import torch
from tensors import FRAMES, LENGTHS, REST, TARGETS, logits, loss_and_grad, needs_torchscript
from torch.testing import assert_close

from ctcfast import warpctc
from ctcfast._arguments.options import REDUCTIONS
from ctcfast.torch import CTCLoss, ctc_loss

pytestmark = [needs_torchscript, pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")]


class Holder(torch.nn.Module):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss

    def forward(self, x):
        return 2 * x


@pytest.mark.parametrize("loss", [CTCLoss(), CTCLoss(zero_infinity=1, use_softmax=True), warpctc.CTCLoss()])
def test_a_model_that_holds_the_loss_is_scripted_and_saved(loss):
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(Holder(loss)), file)
    file.seek(0)
    assert torch.jit.load(file)(torch.ones(1)) == 2


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_the_scripted_loss_gives_the_same(reduction, use_softmax, zero_infinity):
    loss, x = CTCLoss(-1, reduction, zero_infinity, use_softmax=use_softmax, batch_first=True), logits().transpose(0, 1)
    x[1, 11:] = torch.nan
    scripted, impossible = torch.jit.script(loss), (TARGETS[TARGETS > 0], torch.tensor([5, 11, 15]), LENGTHS)
    for arguments in [(x, *REST), (x, *impossible), (x[2], TARGETS[2, :2], FRAMES[2], LENGTHS[2])]:
        assert_close(loss_and_grad(scripted, *arguments), loss_and_grad(loss, *arguments))
    with pytest.raises(torch.jit.Error, match="too large or the blank"):
        scripted(x, TARGETS + 1, FRAMES, LENGTHS)


def with_scores(*changes):
    x = logits()
    for index, value in changes:
        x[index] = value
    return x


ALL = slice(None)
MASKED = {
    "a class that no target has": lambda mask: with_scores(((ALL, ALL, 6), mask)),
    "a label in some frames": lambda mask: with_scores(((slice(3), ALL, 1), mask), ((5, ALL, 0), mask)),
    "a label in every frame": lambda mask: with_scores(((ALL, ALL, 4), mask)),
    "all that a frame could use": lambda mask: with_scores(((7, 2, [0, 1, 3]), mask)),
}


@pytest.mark.parametrize("masked", MASKED.values(), ids=MASKED)
@pytest.mark.parametrize("use_softmax", [False, True])
def test_the_scripted_loss_treats_masks_the_same(masked, use_softmax):
    for zero_infinity in (False, True):
        loss = CTCLoss(0, "none", zero_infinity, use_softmax=use_softmax)
        scripted = torch.jit.script(loss)
        for mask in (-torch.inf, -1e9, -1e30, torch.finfo(torch.float32).min):
            for x in (masked(mask), masked(mask).float()):
                assert_close(loss_and_grad(scripted, x, *REST), loss_and_grad(loss, x, *REST), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_the_scripted_loss_is_nan_for_the_same_items(use_softmax, value):
    loss, x = CTCLoss(0, "none", use_softmax=use_softmax), with_scores(((2, 0, 1), value), ((2, 1, 6), value))
    for frames in (FRAMES, torch.tensor([5, 11, 15])):
        assert_close(
            torch.jit.script(loss)(x, TARGETS, frames, LENGTHS), loss(x, TARGETS, frames, LENGTHS), equal_nan=True
        )


def test_a_function_that_calls_the_loss_is_scripted():
    def step(x, targets, frames, lengths):
        return ctc_loss(x, targets, frames, lengths, reduction="sum", use_softmax=True)

    for function in (step, ctc_loss):
        for rest in (REST, (TARGETS.float(), FRAMES, LENGTHS), (TARGETS[:, :0], FRAMES, 0 * LENGTHS)):
            want = loss_and_grad(function, logits(), *rest)
            assert_close(loss_and_grad(torch.jit.script(function), logits(), *rest), want)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_trace_passes_its_check(requires_grad):
    loss = CTCLoss(use_softmax=True)
    traced = torch.jit.trace(loss, (logits().requires_grad_(requires_grad), *REST))
    assert_close(loss_and_grad(traced, 2 * logits(), *REST), loss_and_grad(loss, 2 * logits(), *REST))


def test_a_scripted_loss_opens_without_ctcfast(python, tmp_path):
    torch.jit.script(CTCLoss()).save(tmp_path / "loss.pt")
    code = """
        import torch
        print(torch.jit.load("loss.pt")(torch.zeros(2, 1, 2), *map(torch.tensor, ([[1]], [2], [1]))).neg().exp().item())
    """
    assert float(python(code, cwd=tmp_path)) == pytest.approx(3)  # three paths
