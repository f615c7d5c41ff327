"""The only tests of `torch.compile`'s default back end on the CPU. It is slow, so others use `aot_eager` or `eager`.

Only Inductor reuses buffers, and relies on the strides that an operator's fake results have.
"""

import pytest
import torch
from test_torch_eager import runs_kernels
from torch._inductor import config
from torch.testing import assert_close

import ctcfast.torch

LABELS = torch.tensor([[1, 2, 2], [4, 0, 0]]), torch.tensor([9, 6]), torch.tensor([3, 1])

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fresh_inductor():
    torch.manual_seed(0)
    torch.compiler.reset()
    # A cached graph would hide a change to the operators, and probing for vector instructions takes many seconds.
    with config.patch({"fx_graph_cache": False, "cpp.vec_isa_ok": False}):
        yield
    # PyTorch 2.4 links its kernels with -ffast-math, so loading one would flush denormals in all later tests.
    torch.set_flush_denormal(False)


def test_inductor_compiles_both_losses_into_one_graph():
    def ours(hidden, weight, bias):
        batch_major_logits = torch.nn.functional.linear(hidden.transpose(0, 1), weight, bias)
        loss = ctcfast.torch.ctc_loss(batch_major_logits.log_softmax(2).transpose(0, 1), *LABELS)
        return loss + 2 * ctcfast.torch.linear_ctc_loss(hidden, weight, bias, *LABELS)

    def stock(hidden, weight, bias):
        return 3 * torch.nn.functional.ctc_loss((hidden @ weight.T + bias).log_softmax(2), *LABELS)

    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(9, 2, 4), (5, 4), (5,)]]
    got, want = torch.compile(ours, fullgraph=True)(*leaves), stock(*leaves)
    assert_close(got, want)
    assert_close(torch.autograd.grad(got, leaves), torch.autograd.grad(want, leaves))


def test_each_gradient_waits_for_its_own_backward_pass_although_buffers_are_reused():
    def step(x):
        first = ctcfast.torch.ctc_loss(x.sin().transpose(0, 1), *LABELS, use_softmax=True)
        return first + 3 * ctcfast.torch.ctc_loss(x.cos().transpose(0, 1), *LABELS, use_softmax=True)

    leaves, compiled = [torch.randn(2, 9, 5, requires_grad=True) for _ in range(3)], torch.compile(step, fullgraph=True)
    assert not runs_kernels(sum(map(compiled, leaves)).backward)
    assert_close([x.grad for x in leaves], torch.autograd.grad(sum(map(step, leaves)), leaves))
