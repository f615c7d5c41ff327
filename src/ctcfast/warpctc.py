"""A replacement for `warpctc_pytorch`: raw (T, B, V) activations and concatenated labels."""

import warnings

import numpy as np

from ._arguments.options import Options
from ._arguments.out import check_overlap
from ._arguments.problem import Problem
from ._arguments.views import Batch, batch_of
from ._dispatch import backend_for
from ._extras import needs_extra

with needs_extra("torch", __name__):
    import torch
    from torch import Tensor

    from .torch import _tensors, _views, ctc_loss

__all__ = ["CTCLoss", "cpu_ctc", "gpu_ctc"]


class CTCLoss(torch.nn.Module):
    """The CTC loss as a module, to replace `warpctc_pytorch.CTCLoss`.

    By default it gives the sum of the items' losses. The guide :doc:`/warpctc` lists the differences from warp-ctc.

    Parameters
    ----------
    blank : int
        The blank's class.
    size_average : bool
        Whether to divide the sum by the number of items.
    length_average : bool
        Whether to divide the sum by the number of frames that count. This overrides `size_average`.
    reduce : bool
        Whether to sum the losses. If it is false, each item's loss is given, and both averages are ignored.

    Examples
    --------
    >>> import torch, ctcfast.warpctc
    >>> acts = torch.zeros(2, 1, 2)  # (frames, items, classes)
    >>> ctcfast.warpctc.CTCLoss()(acts, torch.IntTensor([1]), torch.IntTensor([2]), torch.IntTensor([1]))
    tensor([0.2877])
    """

    def __init__(
        self, blank: int = 0, size_average: bool = False, length_average: bool = False, reduce: bool = True
    ) -> None:
        super().__init__()
        self.blank, self.size_average, self.length_average, self.reduce = blank, size_average, length_average, reduce

    @torch.jit.unused  # so that a model which holds this can be scripted
    def forward(self, acts: Tensor, labels: Tensor, act_lens: Tensor, label_lens: Tensor) -> Tensor:
        """Compute the loss of a batch. Call the module itself rather than this method, so that its hooks run.

        Parameters
        ----------
        acts : Tensor
            Raw activations of shape (T, B, V), before any softmax.
        labels : Tensor
            The labels of all the items, concatenated.
        act_lens : Tensor
            The number of frames that count in each item.
        label_lens : Tensor
            The number of labels of each item.

        Returns
        -------
        Tensor
            The loss, on the CPU wherever `acts` is. Its shape is (1,), or (B, 1) without `reduce`.

        Raises
        ------
        ValueError
            If a label is out of range or is the blank, or if the lengths don't fit `acts` and `labels`.

        Warns
        -----
        UserWarning
            If an item has too few frames for its target. Such an item costs 0.

        Examples
        --------
        >>> import torch, ctcfast.warpctc
        >>> labels, act_lens, label_lens = torch.IntTensor([1, 1]), torch.IntTensor([2, 1]), torch.IntTensor([1, 1])
        >>> ctcfast.warpctc.CTCLoss(reduce=False)(torch.zeros(2, 2, 2), labels, act_lens, label_lens).shape
        torch.Size([2, 1])
        """
        _tensors.check_logits(acts, "acts")
        reduction = "frame_mean" if self.length_average else "batch_mean" if self.size_average else "sum"
        shape_alone = batch_of(np.broadcast_to(np.float32(0), acts.shape), False)
        problem = _read(shape_alone, labels, act_lens, label_lens, Options(self.blank, reduction))
        losses = ctc_loss(acts, problem.labels, problem.frames, problem.lengths, self.blank, "none", use_softmax=True)
        costs = _forgive_short_items(losses, problem)
        return costs.sum(0, keepdim=True) / problem.denominator if self.reduce else costs[:, None]


def cpu_ctc(
    acts: Tensor,
    grads: Tensor,
    labels: Tensor,
    label_lens: Tensor,
    act_lens: Tensor,
    minibatch_size: int,
    costs: Tensor,
    blank: int = 0,
) -> None:
    """Write each item's loss and the gradient into tensors that you provide, without autograd.

    `cpu_ctc` and `gpu_ctc` are the same function, which runs on the device of `acts`.

    Parameters
    ----------
    acts, labels, label_lens, act_lens
        As in :meth:`CTCLoss.forward`. Note that the two lengths come in the other order here.
    grads : Tensor
        This is filled with the gradient of the losses' sum, and needs the shape, dtype and device of `acts`. Pass an
        empty tensor to skip the gradient.
    minibatch_size : int
        The number of items, B.
    costs : Tensor
        This is filled with each item's loss, and needs B elements of a float dtype.
    blank : int
        The blank's class.

    Raises
    ------
    ValueError
        If `grads`, `costs` or `minibatch_size` doesn't fit `acts`. The errors and the warning of
        :meth:`CTCLoss.forward` apply too.

    Examples
    --------
    >>> import torch, ctcfast.warpctc
    >>> acts, grads, costs = torch.zeros(2, 1, 2), torch.empty(2, 1, 2), torch.empty(1)
    >>> labels, label_lens, act_lens = torch.IntTensor([1]), torch.IntTensor([1]), torch.IntTensor([2])
    >>> ctcfast.warpctc.cpu_ctc(acts, grads, labels, label_lens, act_lens, 1, costs)
    >>> costs
    tensor([0.2877])
    """
    _tensors.check_logits(acts, "acts")
    for name, buffer in {"grads": grads, "costs": costs}.items():
        if not isinstance(buffer, Tensor) or not buffer.is_floating_point():
            raise TypeError(f"{name} must be a tensor of floats, got {getattr(buffer, 'dtype', buffer)}")
    if not _tensors.has_kernels(acts):
        grads_on_cpu = torch.empty(grads.shape, dtype=grads.dtype, device="cpu")
        cpu_ctc(acts.detach().cpu(), grads_on_cpu, labels, label_lens, act_lens, minibatch_size, costs, blank)
        grads.detach().copy_(grads_on_cpu)
        return
    batch = _views.as_batch(acts.resolve_neg(), False)
    if minibatch_size != batch.size or costs.numel() != batch.size:
        raise ValueError(f"acts has {batch.size} items, minibatch_size is {minibatch_size}, costs has {costs.numel()}")
    problem = _read(batch, labels, act_lens, label_lens, Options(blank))
    written = _read_grads(grads, acts) if grads.numel() else None
    losses = _views.as_tensor(backend_for(batch.device).loss(problem, batch, written))
    costs.detach().copy_(_forgive_short_items(losses, problem).reshape(costs.shape))


# It is the device of `acts` that picks the back end.
gpu_ctc = cpu_ctc


def _read(batch: Batch, labels: Tensor, act_lens: Tensor, label_lens: Tensor, options: Options) -> Problem:
    names = "labels", "act_lens", "label_lens"
    targets, frames, lengths = map(_tensors.to_tensor, (labels, act_lens, label_lens), names)
    return _views.read(batch, targets, frames, lengths, options)


def _read_grads(grads: Tensor, acts: Tensor) -> Batch:
    for name in ("dtype", "shape", "device"):
        if getattr(grads, name) != getattr(acts, name):
            raise ValueError(f"grads must have the {name} of acts, {getattr(acts, name)}, got {getattr(grads, name)}")
    if grads.is_neg():
        raise ValueError("grads can't be a negated view, such as the imaginary part of a conjugate")
    check_overlap(_views.view(grads), _views.view(acts), "grads")
    torch.autograd.graph.increment_version(grads)
    return _views.as_batch(grads, False)


def _forgive_short_items(losses: Tensor, problem: Problem) -> Tensor:
    frames, needed = problem.frames, problem.min_frames
    too_short = frames < needed
    if too_short.any():
        items = ", ".join(f"item {i} has {frames[i]} frames and needs {needed[i]}" for i in np.flatnonzero(too_short))
        warnings.warn(f"an item that is too short for its target costs 0 and teaches nothing: {items}", stacklevel=3)
    return losses.cpu().reshape(-1).masked_fill(torch.from_numpy(too_short), 0)
