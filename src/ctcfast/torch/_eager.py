"""The one `autograd.Function`, for tensors that nothing is tracing or transforming. It costs less than an operator."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, is_grad_enabled
from torch.autograd.function import Function, FunctionCtx
from torch.compiler import is_compiling

from . import _private, _views
from ._library import Grads


class Passes(Protocol):
    """The two passes of one loss. They hold nothing large: activation checkpointing drops only saved tensors."""

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss, and the tensors to save."""

    def backward(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        """None for the passes, and a gradient for each input. `upstream` is the factor that autograd passes back."""

    def backward_by_operator(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        """For a backward pass that is traced, mapped or differentiated, although the forward pass wasn't."""


class Context(FunctionCtx):
    passes: Passes
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]


class ctcfast_loss(Function):
    """A loss's `grad_fn` takes this name, by which a user can tell that a model has switched."""

    @staticmethod
    def forward(ctx: Context, passes: Passes, *inputs: Tensor) -> Tensor:
        result, saved = passes.forward(inputs)
        ctx.passes = passes
        ctx.save_for_backward(*saved)
        return result

    @staticmethod
    def backward(ctx: Context, upstream: Tensor) -> Grads:
        if is_compiling() or is_grad_enabled() or not _views.is_plain(upstream):
            return ctx.passes.backward_by_operator(upstream, ctx.saved_tensors)
        return ctx.passes.backward(upstream, ctx.saved_tensors)


apply = _private.quick_apply(ctcfast_loss)
