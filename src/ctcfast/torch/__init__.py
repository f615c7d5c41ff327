"""Replacements for PyTorch's CTC loss, for that of Hugging Face's models and for two aligners, and joint decoding."""

from typing import TYPE_CHECKING, TypeVar, cast

from numpy.typing import ArrayLike

from .._arguments.options import Options, ReductionName, read_delay_penalty
from .._extras import needs_extra
from .._graph import Targets

with needs_extra("torch", __name__):
    import torch
    from torch import Tensor

    from . import _linear, _operators, _passes, _rounding, _scripted, _tensors, _transformers, _uncompiled, _views
    from ._alignment import forced_align, maximum_path
    from ._generation import CTCLogitsProcessor

__all__ = [
    "CTCLogitsProcessor", "CTCLoss", "ctc_loss", "forced_align", "linear_ctc_loss", "maximum_path",
    "patch_transformers", "score_candidates", "transformers_loss",
]  # fmt: skip

_Model = TypeVar("_Model", bound=torch.nn.Module)
if TYPE_CHECKING:
    _Integers = ArrayLike
    _Targets = Targets
else:  # for TorchScript, which reads the annotations
    _Integers = _Targets = Tensor


def ctc_loss(
    log_probs: Tensor,
    targets: Targets,
    input_lengths: ArrayLike,
    target_lengths: ArrayLike | None = None,
    blank: int = 0,
    reduction: ReductionName = "mean",
    zero_infinity: bool = False,
    *,
    use_softmax: bool = False,
    batch_first: bool = False,
    check_labels: bool = True,
    delay_penalty: float = 0.0,
) -> Tensor:
    """Compute the CTC loss under autograd, as a replacement for `torch.nn.functional.ctc_loss`.

    The positional arguments and their defaults are PyTorch's. The guide :doc:`/pytorch` lists every difference.

    Parameters
    ----------
    log_probs : Tensor
        Log-probabilities of shape (T, B, V), or (T, V) for one item. With `use_softmax` they may be raw logits. On a
        device other than the CPU or an NVIDIA GPU, they are copied to the CPU and their gradient is copied back.
    targets : Tensor, array-like of int, or list
        The labels, either padded to shape (B, L) or concatenated into one sequence. None of them may be the blank.
        Without `target_lengths`, it is a list that has a :class:`~ctcfast.TargetGraph` or labels for each item.
    input_lengths : Tensor or array-like of int
        The number of frames that count in each item.
    target_lengths : Tensor or array-like of int, optional
        The number of labels that count in each item. It has to be None for graphs, and given for a tensor of targets.
    blank, reduction, zero_infinity, delay_penalty
        As in :func:`ctcfast.ctc_loss`, except that the default reduction is "mean".
    use_softmax : bool
        Whether to normalise each frame. Passing raw logits with this on is faster than calling `log_softmax` first, and
        in half precision it is more accurate.
    batch_first : bool
        Whether `log_probs` has shape (B, T, V).
    check_labels : bool
        Whether targets and lengths that are on a GPU are copied to the host and checked, which waits for the GPU. If it
        is false they stay there, and an item with a bad label or length gets a NaN loss.

    Returns
    -------
    Tensor
        The loss, on the device of `log_probs`. It is a scalar, or has shape (B,) for a batch with reduction "none". It
        is float64 for float64 input, and otherwise float32.

    Raises
    ------
    ValueError
        If a label is out of range or is the blank, if a length doesn't fit its array, or if the shapes disagree.
    TypeError
        If `log_probs` isn't a tensor of floats.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits = torch.zeros(1, 1, 2, requires_grad=True)  # (frames, items, classes)
    >>> ctcfast.torch.ctc_loss(logits, torch.tensor([[1]]), [1], [1], use_softmax=True).backward()
    >>> logits.grad
    tensor([[[ 0.5000, -0.5000]]])
    """
    if target_lengths is None and not isinstance(targets, (Tensor, torch.fx.Proxy)):
        options = Options(blank, reduction, zero_infinity, use_softmax, batch_first, delay_penalty=delay_penalty)
        return _uncompiled.outside_the_compiler(_uncompiled.listed_loss)(log_probs, targets, input_lengths, options)
    is_compiling = torch.compiler.is_compiling()
    after_half_softmax = not (use_softmax or is_compiling) and _rounding.follows_half_softmax(log_probs)
    fields = blank, reduction, zero_infinity, use_softmax, batch_first, check_labels, after_half_softmax, delay_penalty
    if not is_compiling and _views.is_plain(log_probs):  # the record's own constructor is slow, being in Python
        return _passes.loss(log_probs, targets, input_lengths, target_lengths, tuple.__new__(Options, fields))
    options = Options(*fields)
    if isinstance(log_probs, torch.fx.Proxy):  # `symbolic_trace` records this call as one step
        given = log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        names = "use_softmax", "batch_first", "check_labels", "delay_penalty"
        keywords = {name: getattr(options, name) for name in names}
        return log_probs.tracer.create_proxy("call_function", ctc_loss, given, keywords)
    _tensors.check_logits(log_probs, "log_probs")
    labels = cast("_tensors.Labels", (targets, input_lengths, target_lengths))  # a graph or None is refused there
    if _tensors.has_kernels(log_probs):
        return _operators.loss(log_probs, *labels, options)
    on_cpu = log_probs.cpu()
    loss = _passes.loss if not is_compiling and _views.is_plain(on_cpu) else _operators.loss
    return loss(on_cpu, *labels, options).to(log_probs.device)


vars(ctc_loss)["__prepare_scriptable__"] = lambda: _scripted.ctc_loss  # what TorchScript compiles in its place


class CTCLoss(torch.nn.Module):
    """The CTC loss as a module, to replace `torch.nn.CTCLoss`.

    Calling the module calls :func:`ctc_loss` with the options that are given here. Each option is kept as an attribute
    of the same name.

    Parameters
    ----------
    blank, reduction, zero_infinity, use_softmax, batch_first, check_labels, delay_penalty
        As in :func:`ctc_loss`.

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
        delay_penalty: float = 0.0,
    ) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity
        self.use_softmax, self.batch_first, self.check_labels = use_softmax, batch_first, check_labels
        self.delay_penalty = read_delay_penalty(delay_penalty)

    def __setstate__(self, state: dict[str, object]) -> None:
        self.delay_penalty = 0.0  # which an older pickle lacks
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def forward(
        self, log_probs: Tensor, targets: _Targets, input_lengths: _Integers, target_lengths: _Integers | None = None
    ) -> Tensor:
        """Compute the loss of a batch. Call the module itself rather than this method, so that its hooks run.

        Parameters
        ----------
        log_probs, targets, input_lengths, target_lengths
            As in :func:`ctc_loss`.

        Returns
        -------
        Tensor
            The loss, as :func:`ctc_loss` returns it.

        Examples
        --------
        >>> import torch, ctcfast.torch
        >>> criterion = ctcfast.torch.CTCLoss(reduction="none", use_softmax=True)
        >>> criterion(torch.zeros(2, 2, 2), torch.tensor([[1], [1]]), [2, 1], [1, 1])
        tensor([0.2877, 0.6931])
        """
        return ctc_loss(
            log_probs, targets, input_lengths, target_lengths, self.blank, self.reduction, bool(self.zero_infinity),
            use_softmax=bool(self.use_softmax), batch_first=bool(self.batch_first),
            check_labels=bool(self.check_labels), delay_penalty=float(self.delay_penalty),
        )  # fmt: skip


def score_candidates(
    logits: Tensor,
    candidates: ArrayLike,
    input_lengths: ArrayLike,
    candidate_lengths: ArrayLike | None = None,
    blank: int = 0,
    *,
    use_softmax: bool = True,
    batch_first: bool = False,
) -> Tensor:
    """Compute the log-probabilities of several texts for each item, under autograd.

    It is for minimum word error training, which the guide :doc:`/graphs` shows. The logits are never repeated: the
    candidates of an item share its softmax and its gradient.

    Parameters
    ----------
    logits : Tensor
        Scores of shape (T, B, V), or (T, V) for one item.
    candidates : Tensor or array-like of int
        N texts for each item, as labels that are padded to shape (B, N, L), or (N, L) for one item. Without
        `candidate_lengths` they may be nested lists of any lengths, and an item may have fewer than N.
    input_lengths : Tensor or array-like of int
        The number of frames that count in each item.
    candidate_lengths : Tensor or array-like of int, optional
        The number of labels that count in each candidate, of shape (B, N), or (N,) for one item. By default all count,
        except negative values at a candidate's end.
    blank, batch_first
        As in :func:`ctc_loss`.
    use_softmax : bool
        Whether to normalise each frame. Turn it off if `logits` holds log-probabilities.

    Returns
    -------
    Tensor
        Each candidate's natural log-probability, of shape (B, N) or (N,), on the device of `logits`. A candidate that
        is missing or can't be aligned has -inf, and adds nothing to the gradient.

    Raises
    ------
    ValueError
        If a label is out of range or is the blank, if a length doesn't fit its array, or if the shapes disagree.
    TypeError
        If `logits` isn't a tensor of floats.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits = torch.zeros(2, 1, 2)  # (frames, items, classes)
    >>> ctcfast.torch.score_candidates(logits, [[[1, 0], [0, 0], [1, 1]]], [2], [[1, 0, 2]]).exp()
    tensor([[0.7500, 0.2500, 0.0000]])
    """
    options = Options(blank, use_softmax=use_softmax, batch_first=batch_first)
    candidate_scores = _uncompiled.outside_the_compiler(_uncompiled.candidate_scores)
    return candidate_scores(logits, candidates, input_lengths, candidate_lengths, options)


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
    delay_penalty: float = 0.0,
) -> Tensor:
    """Apply a model's last linear layer and the CTC loss in one step, which saves memory.

    The result is that of :func:`ctc_loss` with `use_softmax=True` on `linear(hidden, weight, bias)`. Unless the logits
    are small, they are computed for a group of items at a time, so they never all exist at once. The guide
    :doc:`/training` says when that pays.

    Parameters
    ----------
    hidden : Tensor
        The layer's input, of shape (T, B, D), or (B, T, D) with `batch_first`, or (T, D) for one item. Padded frames
        may hold anything, even NaN.
    weight : Tensor
        The layer's weight, of shape (V, D), as a `torch.nn.Linear` has it.
    bias : Tensor or None
        The layer's bias, of shape (V,), or None if it has none.
    targets, input_lengths, target_lengths, blank, reduction, zero_infinity, batch_first, check_labels, delay_penalty
        As in :func:`ctc_loss`, except that `targets` can't hold a graph.

    Returns
    -------
    Tensor
        The loss, as :func:`ctc_loss` returns it. Its backward pass reaches `hidden`, `weight` and `bias`.

    Raises
    ------
    ValueError
        If the shapes or the devices of `hidden`, `weight` and `bias` disagree, or for the reasons of :func:`ctc_loss`.
    TypeError
        If they aren't tensors of floats, or if their dtypes differ and autocast doesn't make them the same.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> hidden, weight = torch.ones(1, 1, 3), torch.zeros(2, 3, requires_grad=True)
    >>> ctcfast.torch.linear_ctc_loss(hidden, weight, None, torch.tensor([[1]]), [1], [1]).backward()
    >>> weight.grad
    tensor([[ 0.5000,  0.5000,  0.5000],
            [-0.5000, -0.5000, -0.5000]])
    """
    options = Options(blank, reduction, zero_infinity, True, batch_first, check_labels, delay_penalty=delay_penalty)
    labels = targets, input_lengths, target_lengths
    _linear.check_head(hidden, weight, bias)
    if _tensors.has_kernels(hidden):
        return _linear.loss(hidden, weight, bias, labels, options)
    logits = _linear.project(hidden, weight, bias, input_lengths, batch_first)
    return ctc_loss(
        logits, *labels, blank, reduction, zero_infinity,
        use_softmax=True, batch_first=batch_first, delay_penalty=delay_penalty,
    )  # fmt: skip


def patch_transformers(model: _Model) -> _Model:
    """Make a Hugging Face CTC model compute its loss with ctcfast.

    The model is changed in place, to call :func:`transformers_loss`. `save_pretrained` saves the stock model, so patch
    it again after loading it. The guide :doc:`/hugging-face` lists the models and releases that work.

    Parameters
    ----------
    model : torch.nn.Module
        A model such as `Wav2Vec2ForCTC`. It may be wrapped by `DistributedDataParallel`, `torch.compile` or PEFT.

    Returns
    -------
    torch.nn.Module
        The same object that was passed in.

    Raises
    ------
    TypeError
        If the model isn't a Hugging Face CTC model, or if it computes its loss in a way of its own.
    ValueError
        If the release of transformers needs the model's `forward` to be replaced, and Accelerate or a `device_map` has
        already wrapped that.

    Examples
    --------
    >>> import torch, transformers, ctcfast.torch
    >>> config = transformers.Wav2Vec2Config(hidden_size=48, num_hidden_layers=1, conv_dim=[8] * 7)
    >>> model = ctcfast.torch.patch_transformers(transformers.Wav2Vec2ForCTC(config).eval())
    >>> type(model(torch.randn(1, 1600), labels=torch.tensor([[5, 7]])).loss.grad_fn).__name__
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
    """Compute the CTC loss from the arguments that a Hugging Face model gives its loss function.

    A model calls this after :func:`patch_transformers`, so you rarely need to call it yourself.

    Parameters
    ----------
    logits : Tensor
        Raw logits of shape (B, T, V).
    labels : Tensor
        Padded labels of shape (B, L). The blank and `ignore_index` are dropped from them wherever they stand.
    logit_lengths : Tensor
        The number of frames that count in each item.
    blank_token_id : int
        The blank's class, which in these models is that of the pad token.
    reduction, zero_infinity
        As in :func:`ctc_loss`.
    ignore_index : int
        The value that marks padding in `labels`.
    **kwargs
        Any other keywords that the model passes are ignored.

    Returns
    -------
    Tensor
        The loss, as :func:`ctc_loss` returns it.

    Raises
    ------
    ValueError
        If a label that isn't dropped is negative or too large, or for the other reasons of :func:`ctc_loss`.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits, labels = torch.zeros(1, 2, 2), torch.tensor([[1, -100]])
    >>> ctcfast.torch.transformers_loss(logits, labels, torch.tensor([2]), blank_token_id=0)
    tensor(0.2877)
    """
    labels = labels if _tensors.has_kernels(labels) else labels.cpu()
    labels = labels if labels.is_floating_point() else labels.long()  # in 8 bits, -100 would be a class
    dropped = (labels == ignore_index) | (labels == blank_token_id)
    # Sorting them to the end keeps the shape, which the compiler needs to know.
    targets = labels.gather(-1, dropped.to(torch.uint8).argsort(dim=-1, stable=True))
    return ctc_loss(
        logits, targets, logit_lengths, (~dropped).sum(-1), blank_token_id, reduction, zero_infinity,
        use_softmax=True, batch_first=True,
    )  # fmt: skip
