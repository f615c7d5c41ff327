"""Makes a Hugging Face CTC model use another loss.

From transformers 5.21 on, a model calls its `loss_function`. Before that it calls PyTorch's loss itself, so it gets a
subclass of the same name, which runs it without the labels and then adds the loss.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Protocol, cast

import torch
from torch import Tensor
from torch.nn import Module

from .._arguments.options import ReductionName
from ._own_loss import has_own_loss
from ._private import uncompiled

Loss = Callable[[Tensor, Tensor, Tensor, int, ReductionName, bool], Tensor]
Output = Mapping[str, object] | tuple[object, ...]

# Each gives the number of frames for an input's length: in the Wav2Vec2 family, and in Parakeet's.
FRAME_COUNTERS = "_get_feat_extract_output_lengths", "_get_subsampling_output_length"


class Config(Protocol):
    pad_token_id: int
    ctc_loss_reduction: ReductionName
    ctc_zero_infinity: bool


def patch(wrapped: Module, loss: Loss) -> None:
    model = _unwrap(wrapped)
    name = type(model).__name__
    if not any(each.__name__.endswith("ForCTC") for each in type(model).__mro__):
        raise TypeError(f"model must be a Hugging Face CTC model, such as Wav2Vec2ForCTC, got a {name}")
    if hasattr(model, "_has_ctcfast_loss"):
        return
    owner = _owner_of_loss(type(model))
    names = _names_in_forward(owner)
    is_stock = _is_stock(owner) and "ctc_loss" in names and any(hasattr(model, each) for each in FRAME_COUNTERS)
    if has_own_loss(model) or not (is_stock or "loss_function" in names):
        raise TypeError(f"{name} computes its CTC loss in its own way: call ctcfast.torch.ctc_loss in its forward")
    if "loss_function" in names:
        model.loss_function = loss  # type: ignore[assignment]
        return
    if "forward" in vars(model):
        raise ValueError(
            f"this {name}'s forward has been wrapped, so its CTC loss can't be replaced: patch it before "
            "Accelerate or Trainer prepares it, and load it without a device_map"
        )
    model.__class__ = _patched_class(type(model), loss)


def _unwrap(model: Module) -> Module:
    """From `DistributedDataParallel`, `torch.compile` and PEFT."""
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return _unwrap(model.module)
    if uncompiled(model) is not model:
        return _unwrap(uncompiled(model))
    if hasattr(model, "get_base_model"):
        return _unwrap(cast(Callable[[], Module], model.get_base_model)())
    return model


def _is_stock(model_class: type) -> bool:
    return model_class.__module__.startswith("transformers.")


def _names_in_forward(model_class: type[Module]) -> tuple[str, ...]:
    return cast(tuple[str, ...], inspect.unwrap(model_class.forward).__code__.co_names)


def _owner_of_loss(model_class: type[Module]) -> type[Module]:
    """The first class whose `forward` does more about the loss than call `super().forward`."""
    for each in model_class.__mro__:
        if "forward" in vars(each):
            names = _names_in_forward(each)
            if "loss_function" in names or not {"super", "forward"} <= set(names):
                return each
    return model_class


def _make_patched_class(model_class: type[Module], loss: Loss) -> type[Module]:
    """Transformers saves a model, and looks up its features, by the name of its class."""

    def reduce(model: Module, protocol: int) -> tuple[object, ...]:
        return new_patched, (model_class, loss), model.__getstate__()

    names = {"__module__": model_class.__module__, "__qualname__": model_class.__qualname__}
    members = names | {"__reduce_ex__": reduce, "_has_ctcfast_loss": True}
    owner = _owner_of_loss(model_class)
    if owner is not model_class:  # the patched owner is then what `super().forward` finds
        return type(model_class.__name__, (model_class, _patched_class(owner, loss)), members)
    return type(model_class.__name__, (model_class,), members | {"forward": _with_loss(model_class.forward, loss)})


_patched_class: Callable[..., type[Module]] = functools.cache(_make_patched_class)


def new_patched(model_class: type[Module], loss: Loss) -> Module:
    """Pickles of patched models name this."""
    return object.__new__(_patched_class(model_class, loss))


def _with_loss(stock_forward: Callable[..., Output], loss: Loss) -> Callable[..., Output]:
    signature = inspect.signature(stock_forward)
    input_name = list(signature.parameters)[1]

    @functools.wraps(stock_forward)
    def forward(model: Module, /, *args: object, **kwargs: object) -> Output:
        call = signature.bind(model, *args, **kwargs)
        labels = call.arguments.pop("labels", None)
        output = stock_forward(*call.args, **call.kwargs)
        if labels is None:
            return output
        logits = cast(Tensor, output[0] if isinstance(output, tuple) else output["logits"])
        frames = _count_frames(model, call.arguments[input_name], call.arguments.get("attention_mask"))
        config = cast(Config, model.config)
        labels = labels.long().masked_fill(labels < 0, config.pad_token_id)  # these releases ignore any negative label
        result = loss(logits, labels, frames, config.pad_token_id, config.ctc_loss_reduction, config.ctc_zero_infinity)
        if isinstance(output, tuple):
            return result, *output
        return cast(Callable[..., Output], type(output))(loss=result, **output)

    return forward


def _count_frames(model: Module, inputs: Tensor, mask: Tensor | None) -> Tensor:
    lengths = torch.full((len(inputs),), inputs.shape[1]) if mask is None else mask.sum(-1)
    count: Callable[[Tensor], Tensor] = next(getattr(model, name) for name in FRAME_COUNTERS if hasattr(model, name))
    return count(lengths).long()
