"""Replacements for PyTorch's CTC loss and for that of Hugging Face's models."""

from typing import TYPE_CHECKING, TypeVar

from numpy.typing import ArrayLike

from .._arguments.reduction import ReductionName
from .._extras import needs_extra

with needs_extra("torch", __name__):
    import torch
    from torch import Tensor

    from . import _eager, _eager_gpu, _linear, _operators, _rounding, _scripted, _step, _tensors, _transformers

__all__ = ["CTCLoss", "ctc_loss", "linear_ctc_loss", "patch_transformers", "transformers_loss"]

_Model = TypeVar("_Model", bound=torch.nn.Module)
if TYPE_CHECKING:
    _Integers = ArrayLike
else:  # for TorchScript, which reads the annotations
    _Integers = Tensor


def ctc_loss(
    log_probs: Tensor,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: ReductionName = "mean",
    zero_infinity: bool = False,
    *,
    use_softmax: bool = False,
    batch_first: bool = False,
    check_labels: bool = True,
) -> Tensor:
    """`torch.nn.functional.ctc_loss`, with the further reductions and these options of `ctcfast.ctc_loss`.

    Parameters
    ----------
    use_softmax
        Take raw logits. That saves the `log_softmax`, and is the way to pass half precision.
    batch_first
        Take (B, T, V).
    check_labels
        If false, targets and lengths that are on the GPU stay there: nothing waits, and a bad item's loss is NaN.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits = torch.zeros(1, 1, 2, requires_grad=True)  # (frames, items, classes)
    >>> ctcfast.torch.ctc_loss(logits, torch.tensor([[1]]), [1], [1], use_softmax=True).backward()
    >>> logits.grad
    tensor([[[ 0.5000, -0.5000]]])
    """
    options = blank, reduction, zero_infinity, use_softmax, batch_first
    is_eager = not torch.compiler.is_compiling()
    if is_eager and not use_softmax and _rounding.is_widened_log_softmax(log_probs):
        # Normalising once more gives a gradient that survives rounding. The value stays that of the input as given.
        given = targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        result = ctc_loss(log_probs, *given, use_softmax=True, batch_first=batch_first, check_labels=check_labels)
        with torch.no_grad():
            result.copy_(ctc_loss(log_probs, *given, batch_first=batch_first, check_labels=check_labels))
        return result
    if is_eager and _step.is_plain(log_probs):
        if device := _tensors.device_for(log_probs):
            loss = _eager_gpu.loss(device, log_probs, (targets, input_lengths, target_lengths), options, check_labels)
            if loss is not None:
                return loss
        elif log_probs.is_cpu:
            return _eager.loss(log_probs, targets, input_lengths, target_lengths, options)
    _tensors.check_logits(log_probs, "log_probs")
    labels = _tensors.to_tensors(targets=targets, input_lengths=input_lengths, target_lengths=target_lengths)
    return _operators.loss(log_probs, labels, options, check_labels)


class CTCLoss(torch.nn.Module):
    """`torch.nn.CTCLoss`, with the options of `ctc_loss`.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> log_probs = torch.zeros(2, 1, 2).log_softmax(2)  # (frames, items, classes)
    >>> ctcfast.torch.CTCLoss()(log_probs, torch.tensor([[1]]), [2], [1])
    tensor(0.2877)
    """

    def __init__(
        self,
        blank: int = 0,
        reduction: ReductionName = "mean",
        zero_infinity: bool = False,
        *,
        use_softmax: bool = False,
        batch_first: bool = False,
        check_labels: bool = True,
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity
        self.use_softmax, self.batch_first, self.check_labels = use_softmax, batch_first, check_labels

    def forward(
        self, log_probs: Tensor, targets: _Integers, input_lengths: _Integers, target_lengths: _Integers
    ) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            return ctc_loss(
                log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction, self.zero_infinity,
                use_softmax=self.use_softmax, batch_first=self.batch_first, check_labels=self.check_labels,
            )  # fmt: skip
        return _scripted.loss(
            log_probs, torch.as_tensor(targets), torch.as_tensor(input_lengths), torch.as_tensor(target_lengths),
            self.blank, self.reduction, bool(self.zero_infinity), bool(self.use_softmax), bool(self.batch_first),
        )  # fmt: skip


def linear_ctc_loss(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: ArrayLike,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike,
    blank: int = 0,
    reduction: ReductionName = "mean",
    zero_infinity: bool = False,
    *,
    batch_first: bool = False,
    check_labels: bool = True,
) -> Tensor:
    """`ctc_loss` of the raw logits `linear(hidden, weight, bias)`, a group of items at a time to save memory.

    It takes small logits, as of 256 classes or fewer, all at once. Padded frames may hold anything.
    The other arguments are as for `ctc_loss`.

    Parameters
    ----------
    hidden
        (T, B, D), or (B, T, D) if `batch_first`, or one (T, D) item.
    weight, bias
        (V, D) and (V,) or None, as a `torch.nn.Linear` has them.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> hidden, weight = torch.ones(1, 1, 3), torch.zeros(2, 3, requires_grad=True)
    >>> ctcfast.torch.linear_ctc_loss(hidden, weight, None, torch.tensor([[1]]), [1], [1]).backward()
    >>> weight.grad
    tensor([[ 0.5000,  0.5000,  0.5000],
            [-0.5000, -0.5000, -0.5000]])
    """
    options = blank, reduction, zero_infinity, True, batch_first
    return _linear.loss(hidden, weight, bias, (targets, input_lengths, target_lengths), options, check_labels)


def patch_transformers(model: _Model) -> _Model:
    """Makes a Hugging Face CTC model use `transformers_loss`, in place, and gives it back. Raises if it can't.

    It works from transformers 4.46 on. `save_pretrained` saves the stock model, so patch it again after loading.

    Examples
    --------
    >>> import torch, transformers, ctcfast.torch
    >>> config = transformers.Wav2Vec2Config(hidden_size=48, num_hidden_layers=1, conv_dim=[8] * 7)
    >>> model = ctcfast.torch.patch_transformers(transformers.Wav2Vec2ForCTC(config).eval())
    >>> model(torch.randn(1, 1600), labels=torch.tensor([[5, 7]])).loss.grad_fn.name()
    'ctcfast_lossBackward'
    """
    _transformers.patch(model, transformers_loss)
    return model


def transformers_loss(
    logits: Tensor,
    labels: Tensor,
    logit_lengths: Tensor,
    blank_token_id: int,
    reduction: ReductionName = "mean",
    zero_infinity: bool = False,
    ignore_index: int = -100,
    **kwargs: object,
) -> Tensor:
    """The loss that `patch_transformers` gives a Hugging Face CTC model: (B, T, V) logits, and (B, L) labels.

    `ignore_index` and the blank are dropped from the labels wherever they stand.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits, labels = torch.zeros(1, 2, 2), torch.tensor([[1, -100]])
    >>> ctcfast.torch.transformers_loss(logits, labels, torch.tensor([2]), blank_token_id=0)
    tensor(0.2877)
    """
    labels = labels if labels.is_floating_point() else labels.long()  # in 8 bits, -100 would be a class
    dropped = (labels == ignore_index) | (labels == blank_token_id)
    # Sorting them to the end keeps the shape, which the compiler needs to know.
    targets = labels.gather(-1, dropped.to(torch.uint8).argsort(dim=-1, stable=True))
    options = blank_token_id, reduction, zero_infinity
    return ctc_loss(logits, targets, logit_lengths, (~dropped).sum(-1), *options, use_softmax=True, batch_first=True)
