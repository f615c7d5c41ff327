"""The one `autograd.Function`, for tensors that nothing is tracing or transforming. It costs less than an operator.

`_eager.pyi` says what it asks of the passes.
"""

import torch

from . import _library, _private, _views

cdef object is_grad_enabled = torch.is_grad_enabled


class ctcfast_loss(torch.autograd.Function):
    """A loss's `grad_fn` takes this name, by which a user can tell that a model has switched."""

    @staticmethod
    def forward(ctx, passes, *inputs):
        result, saved = passes.forward(inputs)
        ctx.passes = passes
        ctx.save_for_backward(*saved)
        return result

    backward = staticmethod(_library.backward_by_operator)  # the compiler takes only Python's own functions


def quick_backward(ctx, upstream):
    if is_grad_enabled() or not _views.is_plain(upstream):
        return ctcfast_loss.backward(ctx, upstream)
    return ctx.passes.backward(upstream, ctx.saved_tensors)


apply = _private.quick_apply(ctcfast_loss, quick_backward)
