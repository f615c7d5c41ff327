"""What it takes for PyTorch to treat a function as an operator: under autograd, the compiler and `torch.func`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Generic, NamedTuple, NoReturn, Protocol, TypeVar, cast

import torch
from torch import Tensor

from ._private import forward_level, is_under, may_be_exporting, may_be_transformed, never_compiled, tracking_views

if TYPE_CHECKING:
    from ._eager import Passes

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
Grads = tuple[Tensor | None, ...]


class VmapInfo(Protocol):
    """What `vmap` tells a rule."""

    batch_size: int


class Context(torch.autograd.function.FunctionCtx):
    passes: "Passes"
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]


def backward_by_operator(ctx: Context, upstream: Tensor) -> Grads:
    return ctx.passes.backward_by_operator(upstream, ctx.saved_tensors)


class Derivative(NamedTuple):
    """The `setup_context` and the `backward` of an `autograd.Function`."""

    save: Callable[..., None]
    differentiate: Callable[..., Grads]


def _save_nothing(ctx: object, inputs: object, output: object) -> None:
    pass


def _refuse(ctx: object, *upstream: Tensor) -> NoReturn:
    raise NotImplementedError("ctcfast's CTC loss has no second derivative")


NO_DERIVATIVE = Derivative(_save_nothing, _refuse)


def refuse_tangents(*tensors: Tensor | None) -> None:
    """An operator would drop them silently."""
    for tensor in tensors:
        if tensor is not None and torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise NotImplementedError("ctcfast's CTC loss has no forward-mode derivative")


def refuse_tangents_inside_operator(*tensors: Tensor | None) -> None:
    """The compiler traces a program without its tangents. So they can turn up here after all."""
    if forward_level() >= 0:
        with tracking_views():
            refuse_tangents(*tensors)


def as_function(name: str, compute: Callable[..., Result], derivative: Derivative) -> Callable[..., Result]:
    """The `apply` of an `autograd.Function`."""

    def map_in_a_loop(info: VmapInfo, axes: Sequence[object], *arguments: object) -> tuple[object, int]:
        if not info.batch_size:
            raise ValueError("ctcfast can't be mapped over an axis of size 0")
        columns = [_for_each_call(each, axis, info.batch_size) for each, axis in zip(arguments, axes, strict=True)]
        results = [apply(*row) for row in zip(*columns, strict=True)]
        if isinstance(results[0], Tensor):
            return torch.stack(cast(list[Tensor], results)), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), 0

    methods: dict[str, Callable[..., object]] = {
        "forward": lambda *arguments: compute(*arguments),
        "setup_context": derivative.save,
        "backward": derivative.differentiate,
        "vmap": map_in_a_loop,
    }
    members = {key: staticmethod(method) for key, method in methods.items()}
    function = cast(type[torch.autograd.Function], type(name, (torch.autograd.Function,), members))
    apply: Callable[..., Result] = function.apply
    return apply


def _for_each_call(argument: object, axis: object, calls: int) -> Sequence[object]:
    """With `select`, autograd would make a gradient of the whole tensor for each call."""
    return argument.unbind(axis) if isinstance(argument, Tensor) and isinstance(axis, int) else [argument] * calls


class Operator(Generic[Result]):
    """`fake` gives results of the right shapes, for the compiler.

    That takes an operator's device from its first tensor, and would capture labels on the CPU in a CUDA graph. So the
    operator forbids that, and has a twin for tensors that are all on the GPU. Exported programs never name the twin.
    """

    def __init__(
        self, name: str, schema: str, compute: Callable[..., Result], fake: Callable[..., Result],
        derivative: Derivative = NO_DERIVATIVE,
    ) -> None:  # fmt: skip
        def define(name: str, tags: list[torch.Tag]) -> Callable[..., Result]:
            custom_op = partial(torch.library.custom_op, f"ctcfast::{name}", mutates_args=(), schema=schema)
            operator = (custom_op(tags=tags) if tags else custom_op())(compute)  # PyTorch 2.4 takes none
            operator.register_fake(fake)
            operator.register_autograd(derivative.differentiate, setup_context=derivative.save)
            return cast(Callable[..., Result], operator)

        has_tag = hasattr(torch.Tag, "cudagraph_unsafe")  # since PyTorch 2.8
        self.operator = define(name, [torch.Tag.cudagraph_unsafe] if has_tag else [])
        # The kernel that `custom_op` registers checks its results, which takes a short loss's time from a cold cache.
        torch.library.impl(f"ctcfast::{name}", "cpu", never_compiled(compute))
        self.twin = define(f"{name}_on_gpu", [])
        self.function = as_function(f"ctcfast_{name}", self.operator, derivative)

    def __call__(self, *arguments: object) -> Result:
        """`torch.func.grad` refuses an operator's own derivative. It takes a `Function`'s, which can't be compiled."""
        if may_be_transformed() and (not torch.compiler.is_compiling() or is_under("Grad")):
            return cast(Result, torch.compiler.disable(self.function)(*arguments))
        is_on_gpu = all(each.is_cuda for each in arguments if isinstance(each, Tensor))
        return (self.twin if is_on_gpu and not may_be_exporting() else self.operator)(*arguments)
