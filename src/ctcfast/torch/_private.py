"""All that the bridge uses of PyTorch's private API. Where a part is missing, a slower public way takes its place."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Literal, TypeVar, cast

import torch
from torch import Tensor

Asked = TypeVar("Asked", bound=Callable[..., bool])


def _find(path: str) -> Callable[..., object] | None:
    found: object = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return cast(Callable[..., object] | None, found)


_are_transforms_active = _find("_C._are_functorch_transforms_active")
_list_transforms = _find("_C._functorch.get_interpreter_stack")
_are_tangents_enabled = _find("_C._is_fwd_grad_enabled")
_backward_pass_id = _find("_C._current_graph_task_id")
forward_level = partial(getattr, torch.autograd.forward_ad, "_current_level", 0)  # negative outside forward mode

# The handle of a GPU's current stream. The public way takes longer than a launch.
current_stream = _find("_C._cuda_getCurrentRawStream") or (lambda index: torch.cuda.current_stream(index).cuda_stream)

# Each tells whether a tracer, a mode or a transform has to see what is done with a tensor.
WATCHERS = (
    _find("_C._is_torch_function_mode_enabled"),
    _find("_C._len_torch_dispatch_stack"),
    _find("_C._is_tracing"),
    _are_transforms_active,
)
# If we can't tell, no tensor is plain, and the operators take them all.
PLAIN_TYPES = (Tensor, torch.nn.Parameter) if all(WATCHERS) else ()


def _constant(question: Asked) -> Asked:
    """As `torch.compiler.assume_constant_result`, which takes a second to import the compiler."""
    vars(question)["_dynamo_marked_constant"] = True
    return question


@_constant
def may_be_transformed() -> bool:
    """Whether `torch.func` is at work. The compiler of PyTorch 2.4 can't trace the question itself."""
    return _are_transforms_active is None or bool(_are_transforms_active())


@_constant
def is_under(transform: Literal["Grad", "Vmap"]) -> bool:
    levels = cast("list[torch._C._functorch.CInterpreter] | None", _list_transforms and _list_transforms())
    return any(level.key().name == transform for level in levels or ())


@_constant
def may_be_exporting() -> bool:
    """Up to PyTorch 2.10, the compiler would take `is_exporting` for true without calling it."""
    return not hasattr(torch.compiler, "is_exporting") or torch.compiler.is_exporting()


@_constant
def is_autocast_available(device_type: str) -> bool:
    return bool(torch.amp.autocast_mode.is_autocast_available(device_type))


def is_autograd_at_work() -> bool:
    """Whether an operator is called by a `Function`'s forward pass, or by a backward pass that repeats one.

    Grad mode is off there, as under `no_grad`. But only a `Function` and inference mode turn forward mode off too.
    """
    if _are_tangents_enabled and not (_are_tangents_enabled() or torch.is_inference_mode_enabled()):
        return True
    return _backward_pass_id is not None and _backward_pass_id() != -1


def tracking_views() -> AbstractContextManager[object]:
    """Looking for a tangent makes a view, which fails inside an operator that a dispatch mode has called."""
    guard, key = _find("_C._SetExcludeDispatchKeyGuard"), _find("_C.DispatchKey.ADInplaceOrView")
    return cast(AbstractContextManager[object], guard(key, False)) if guard and key else nullcontext()


def quick_apply(
    function: type[torch.autograd.Function], quick_backward: Callable[..., object]
) -> Callable[..., Tensor]:
    """A `Function`'s own `apply` adds work for the transforms, which `_views.is_plain` has ruled out.

    Its node has an `apply` too, which searches for `backward` each time. `quick_backward` takes the place of both.
    """
    if node := getattr(function, "_backward_cls", None):
        node.apply = quick_backward
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def result_dtype_of(node: object) -> torch.dtype | None:
    """Of a step of autograd's graph. PyTorch 2.4 doesn't tell."""
    metadata = getattr(node, "_input_metadata", None)
    return metadata[0].dtype if metadata else None


def never_compiled(function: Callable[..., object]) -> Callable[..., object]:
    """As `torch.compiler.disable`, but the compiler isn't imported before the first call."""
    disable = _find("_disable_dynamo") or torch.compiler.disable
    return cast(Callable[..., object], disable(function))


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


def has_onednn_linear() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise")


def onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], ""))
