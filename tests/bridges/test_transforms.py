"""The loss under PyTorch's function transforms, forward mode and symbolic tracing."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from tensors import REST, logits, loss_and_grad
from torch.autograd import forward_ad
from torch.func import grad, jacrev, vmap
from torch.testing import assert_close

from ctcfast.torch import CTCLoss, ctc_loss, linear_ctc_loss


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


def along_itself(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x))).tangent


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize(
    "loss",
    [lambda x: ctc_loss(x, *REST, use_softmax=True), lambda x: linear_ctc_loss(x, torch.eye(7).double(), None, *REST)],
    ids=["plain", "linear"],
)
def test_compiled_forward_mode_raises(loss, backend):
    """Otherwise the tangent would be that of the penalty alone."""
    torch.compiler.reset()
    compiled = torch.compile(lambda x: loss(x) + x.square().sum(), backend=backend)
    compiled(logits())
    with pytest.raises(NotImplementedError, match=r"forward.mode"):
        along_itself(compiled, logits())
    with pytest.raises(RuntimeError, match=r"forward.mode"):
        torch.compile(lambda x: torch.func.jvp(loss, (x,), (x,)), backend=backend)(logits())


def test_symbolic_tracing():
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.loss = CTCLoss(reduction="sum", batch_first=True)

        def forward(self, x, targets, frames, lengths):
            return self.loss(x.log_softmax(2).transpose(0, 1), targets, frames, lengths)

    traced = torch.fx.symbolic_trace(Model())
    want = loss_and_grad(partial(after_log_softmax, F.ctc_loss, reduction="sum"), logits())
    assert_close(loss_and_grad(traced, logits(), *REST), want)
