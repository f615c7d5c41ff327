"""The one test of `torch.compile`'s default back end on the CPU. It is slow, so the others use `aot_eager` or `eager`.

Only Inductor reuses buffers, and relies on the strides that an operator's fake results have.
"""

import pytest
import torch
from torch._inductor import config
from torch.testing import assert_close

import ctcfast.torch

LABELS = torch.tensor([[1, 2, 2], [4, 0, 0]]), torch.tensor([9, 6]), torch.tensor([3, 1])


@pytest.mark.slow
def test_inductor_compiles_both_losses_into_one_graph(request):
    # PyTorch 2.4 links its kernels with -ffast-math, so loading one would flush denormals in all later tests.
    request.addfinalizer(lambda: torch.set_flush_denormal(False))

    def ours(hidden, weight, bias):
        batch_major_logits = torch.nn.functional.linear(hidden.transpose(0, 1), weight, bias)
        loss = ctcfast.torch.ctc_loss(batch_major_logits.log_softmax(2).transpose(0, 1), *LABELS)
        return loss + 2 * ctcfast.torch.linear_ctc_loss(hidden, weight, bias, *LABELS)

    def stock(hidden, weight, bias):
        return 3 * torch.nn.functional.ctc_loss((hidden @ weight.T + bias).log_softmax(2), *LABELS)

    torch.manual_seed(0)
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(9, 2, 4), (5, 4), (5,)]]
    torch.compiler.reset()
    # A cached graph would hide a change to the operators, and probing for vector instructions takes many seconds.
    with config.patch({"fx_graph_cache": False, "cpp.vec_isa_ok": False}):
        got, want = torch.compile(ours, fullgraph=True)(*leaves), stock(*leaves)
        assert_close(got, want)
        assert_close(torch.autograd.grad(got, leaves), torch.autograd.grad(want, leaves))
