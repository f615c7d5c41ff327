"""What it takes for PyTorch to treat a function as an operator: under autograd, the compiler and `torch.func`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, NoReturn, Protocol, TypeVar, cast

import torch
from torch import Tensor

Result = TypeVar("Result", bound=Tensor | tuple[Tensor, ...])
Grads = tuple[Tensor | None, ...]


class VmapInfo(Protocol):
    """What `vmap` tells a rule."""

    batch_size: int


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


def may_be_captured(labels: Sequence[Tensor]) -> bool:
    """The compiler takes an operator's device from its first tensor, and would capture labels on the CPU in a CUDA
    graph. So each operator has a twin, for labels that are all on the GPU. Exported programs never name that one.
    """
    # Up to PyTorch 2.10, `torch.compiler.is_exporting` is also true under `torch.compile`.
    is_exporting = getattr(torch.compiler, "_is_exporting_flag", True)
    return all(tensor.is_cuda for tensor in labels) and not is_exporting


def _as_function(name: str, compute: Callable[..., Result], derivative: Derivative) -> Callable[..., Result]:
    """The `apply` of an `autograd.Function`."""

    def map_in_a_loop(info: VmapInfo, axes: Sequence[object], *arguments: object) -> tuple[object, int]:
        results = [apply(*_select(arguments, axes, index)) for index in range(info.batch_size)]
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


def _select(arguments: Sequence[object], axes: Sequence[object], index: int) -> list[object]:
    return [
        argument.select(axis, index) if isinstance(argument, Tensor) and isinstance(axis, int) else argument
        for argument, axis in zip(arguments, axes, strict=True)
    ]


class Operator(Generic[Result]):
    """`fake` gives results of the right shapes, for the compiler."""

    def __init__(
        self, name: str, schema: str, compute: Callable[..., Result], fake: Callable[..., Result],
        derivative: Derivative, on_gpu: bool,
    ) -> None:  # fmt: skip
        name += "_on_gpu" if on_gpu else ""
        define = partial(torch.library.custom_op, mutates_args=(), schema=schema)
        if not on_gpu and hasattr(torch.Tag, "cudagraph_unsafe"):  # since PyTorch 2.8
            define = partial(define, tags=[torch.Tag.cudagraph_unsafe])
        self.operator = define(f"ctcfast::{name}")(compute)
        self.operator.register_fake(fake)
        self.operator.register_autograd(derivative.differentiate, setup_context=derivative.save)
        self.function = _as_function(f"ctcfast_{name}", self.operator, derivative)

    def __call__(self, *arguments: object) -> Result:
        """`torch.func.grad` refuses an operator's own derivative. It takes a `Function`'s, which can't be compiled."""
        if is_transformed() and (not torch.compiler.is_compiling() or _is_under_grad()):
            return cast(Result, torch.compiler.disable(self.function)(*arguments))
        return cast(Result, self.operator(*arguments))


def is_transformed() -> bool:
    """Whether `torch.func` is at work. The compiler of PyTorch 2.4 can't trace the question itself."""
    return torch._C._are_functorch_transforms_active()


def _is_under_grad() -> bool:
    functorch = torch._C._functorch
    return any(level.key() == functorch.TransformType.Grad for level in functorch.get_interpreter_stack())


# `torch.compiler.assume_constant_result` does this, but takes a second to import the compiler.
for _question in (is_transformed, _is_under_grad):
    vars(_question)["_dynamo_marked_constant"] = True
