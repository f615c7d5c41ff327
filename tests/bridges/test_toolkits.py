"""What training toolkits do to a loss: script it, transform it, and hand it half precision in disguise."""

import io
import warnings
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from host_tensors import emulate
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from ctcfast import warpctc
from ctcfast._arguments.options import REDUCTIONS
from ctcfast.torch import CTCLoss, ctc_loss

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit:DeprecationWarning")

TARGETS = torch.tensor([[1, 2, 2, 5, 3], [4, 0, 0, 0, 0], [3, 1, 0, 0, 0]])
FRAMES, LENGTHS = torch.tensor([20, 11, 15]), torch.tensor([5, 1, 2])
REST = TARGETS, FRAMES, LENGTHS


@pytest.fixture(
    params=[
        "cpu",
        pytest.param("emulator", marks=pytest.mark.emulator),
        pytest.param("cuda", marks=pytest.mark.cuda_tensors),
    ]
)
def device(request, monkeypatch):
    if request.param == "emulator":
        emulate(monkeypatch, torch.is_floating_point)
    return "cuda" if request.param == "cuda" else "cpu"


def logits(*stacked):
    return torch.randn(*stacked, 20, 3, 7, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def loss_and_grad(loss, x, *rest):
    leaf = x.detach().requires_grad_()
    result = loss(leaf, *rest)
    return result.detach(), torch.autograd.grad(result.sum(), leaf)[0]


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


def test_a_scripted_loss_opens_without_ctcfast(python, tmp_path):
    torch.jit.script(CTCLoss()).save(tmp_path / "loss.pt")
    code = """
        import torch
        print(torch.jit.load("loss.pt")(torch.zeros(2, 1, 2), *map(torch.tensor, ([[1]], [2], [1]))).neg().exp().item())
    """
    assert float(python(code, cwd=tmp_path)) == pytest.approx(3)  # three paths


def after_log_softmax(loss, x, *rest, **options):
    return loss(x.log_softmax(-1), *(rest or REST), **options)


def test_torch_func(device):
    ours, theirs = partial(after_log_softmax, ctc_loss), partial(after_log_softmax, F.ctc_loss)
    stacked = logits(2)
    want = torch.stack([loss_and_grad(theirs, x)[1] for x in stacked]).to(device)
    assert_close(grad(ours)(stacked[0].to(device)), want[0])
    assert_close(vmap(grad(ours))(stacked.to(device)), want)
    assert_close(grad(lambda stacked: vmap(ours)(stacked).sum())(stacked.to(device)), want)
    by_item = torch.autograd.functional.jacobian(partial(theirs, reduction="none"), stacked[0])
    assert_close(jacrev(partial(ours, reduction="none"))(stacked[0].to(device)).cpu(), by_item)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        grad(lambda x: grad(ours)(x).square().sum())(stacked[0].to(device))


def test_a_gradient_for_each_item_with_its_own_labels(device):
    by_item = vmap(grad(partial(after_log_softmax, ctc_loss, reduction="sum")), (1, 0, 0, 0), 1)
    want = loss_and_grad(partial(after_log_softmax, F.ctc_loss, reduction="sum"), logits())[1]
    assert_close(by_item(logits().to(device), *REST).cpu(), want)


def test_torch_func_under_the_compiler():
    def loss(x):
        return ctc_loss(x, *REST, use_softmax=True)

    for transformed, x, fullgraph in [
        (vmap(loss), logits(2), True),
        (grad(loss), logits(), False),
        (vmap(grad(loss)), logits(2), False),
        (grad(lambda stacked: vmap(loss)(stacked).sum()), logits(2), False),
    ]:
        torch.compiler.reset()
        assert_close(torch.compile(transformed, fullgraph=fullgraph, backend="aot_eager")(x), transformed(x))


def confident(dtype, device="cpu"):
    """As from a trained model, whose gradient is small."""
    path = torch.zeros(20, 3, dtype=torch.int64)
    path[:10:2] = TARGETS.T
    return (logits() + 9 * F.one_hot(path, 7)).to(device, dtype)


IDIOMS = {
    "ESPnet": lambda x: x.log_softmax(2).float(),
    "transposed after": lambda x: x.transpose(0, 1).log_softmax(-1).float().transpose(1, 0).contiguous(),
    "classes in the middle": lambda x: x.permute(1, 2, 0).log_softmax(1).permute(2, 0, 1).double(),
    "cut": lambda x: x.repeat(2, 1, 1).log_softmax(2)[:20].to(torch.float32),
}


@pytest.mark.filterwarnings("error", "ignore:`torch.cpu.amp.autocast")  # PyTorch 2.4's own checkpoint gives that
@pytest.mark.parametrize("idiom", IDIOMS.values(), ids=IDIOMS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_widened_log_softmax_keeps_its_gradient(device, idiom, dtype):
    x = confident(dtype, device)
    exact = loss_and_grad(partial(after_log_softmax, F.ctc_loss), x.cpu().double())[1]

    def error(loss):
        return (loss_and_grad(lambda x: loss(idiom(x), *REST), x)[1].cpu() - exact).norm() / exact.norm()

    assert error(ctc_loss) < 1.5 * error(F.ctc_loss) < 0.05
    assert error(lambda log_probs, *rest: checkpoint(ctc_loss, log_probs, *rest, use_reentrant=False)) < 0.05
    assert torch.equal(ctc_loss(idiom(x.requires_grad_()), *REST), ctc_loss(idiom(x.detach()), *REST))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_looking_for_a_softmax_needs_no_saved_tensor(dtype):
    log_probs = logits().requires_grad_().log_softmax(2).to(dtype)[:20]
    first = ctc_loss(log_probs, *REST)
    first.backward()  # which frees them
    assert torch.equal(ctc_loss(log_probs, *REST), first)


def test_looking_for_a_softmax_repeats_no_checkpointed_work():
    calls = []

    def model(x):
        calls.append(x)
        return x.transpose(0, 1).log_softmax(2).transpose(0, 1)

    ctc_loss(checkpoint(model, logits().requires_grad_(), use_reentrant=False), *REST).backward()
    assert len(calls) == 2


def test_a_widened_log_softmax_under_torch_func():
    def loss(x):
        return ctc_loss(x.log_softmax(2).float(), *REST)

    x = confident(torch.bfloat16)
    want = loss_and_grad(loss, x)[1]
    assert_close(grad(loss)(x), want)
    assert_close(vmap(grad(loss))(x[None])[0], want)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.log_softmax(2).float() - torch.linspace(0, 1, 7),
        lambda x: x.log_softmax(2).float()[..., :6],
        lambda x: x.log_softmax(1).float(),
        lambda x: torch.zeros(7, requires_grad=True) + x.log_softmax(2).float(),
        lambda x: x.softmax(2).log().float(),
    ],
)
def test_scores_that_are_no_longer_normalised_warn_and_keep_the_true_derivative(change):
    scores = change(confident(torch.bfloat16).requires_grad_())
    with pytest.warns(UserWarning, match="rounded to torch.bfloat16"):
        got = torch.autograd.grad(ctc_loss(scores, *REST), scores)[0]
    assert torch.equal(got, loss_and_grad(ctc_loss, scores, *REST)[1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ctc_loss(change(confident(torch.bfloat16).requires_grad_().float()), *REST)
