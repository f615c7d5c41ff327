"""What the bridge does when PyTorch drops a private API, and when the loss gains an option."""

PYTORCH_SETUP = """
import torch, torch.nn.functional as F
from torch.testing import assert_close
x, weight = torch.randn(9, 2, 5, dtype=torch.float64), torch.randn(5, 5, dtype=torch.float64)
rest = torch.tensor([[1, 2], [3, 3]]), torch.tensor([9, 7]), torch.tensor([2, 2])
"""


def test_pytorch_without_its_private_functions(python):
    """They come back after the import, since PyTorch itself needs them."""
    code = """
names = "_len_torch_dispatch_stack _is_torch_function_mode_enabled _are_functorch_transforms_active _is_tracing"
names += " _is_fwd_grad_enabled _current_graph_task_id"
hidden = [(torch._C, name) for name in names.split()] + [(torch._C._functorch, "get_interpreter_stack")]
kept = [getattr(owner, name) for owner, name in hidden]
for owner, name in hidden:
    delattr(owner, name)
from ctcfast.torch import ctc_loss, linear_ctc_loss
for (owner, name), function in zip(hidden, kept):
    setattr(owner, name, function)

want = torch.func.grad(lambda x: F.ctc_loss((x @ weight.T).log_softmax(2), *rest))(x)
losses = lambda x: ctc_loss(x @ weight.T, *rest, use_softmax=True), lambda x: linear_ctc_loss(x, weight, None, *rest)
for loss in losses:
    leaf = x.clone().requires_grad_()
    result = loss(leaf)
    assert_close(torch.autograd.grad(result, leaf)[0], want)
    assert_close(torch.func.grad(loss)(x), want)
    print(result.grad_fn.name())
"""
    assert python(PYTORCH_SETUP + code).split() == ["ctcfast_forwardBackward", "ctcfast_linear_forwardBackward"]


def test_a_new_option_that_is_a_float_passes_through_the_operators(python):
    code = """
from collections import namedtuple
from ctcfast._arguments import options
old = options.Options
options.Options = new = namedtuple("Options", [*old._fields, "penalty"], defaults=[*old(), 0.5])
from ctcfast.torch import _linear, _operators, _views

def noting(batch, targets, frames, lengths, options, read=_views.read):
    print(options.penalty)
    return read(batch, targets, frames, lengths, options)

_views.read = _operators.read = noting
x.requires_grad_()
for given in new(reduction="sum", penalty=0.125), new(reduction="sum"):
    _operators.loss(x, *rest, given).backward()
    _linear.autograd.loss(x, weight, None, rest, given._replace(reduction="none"), x.dtype, False).sum().backward()
torch.ops.ctcfast.forward(x, *rest, [0, 1, 0, 1, 0, 0])  # as a program calls it that is older than the option
"""
    assert python(PYTORCH_SETUP + code).split() == ["0.125"] * 3 + ["0.5"] * 4
