"""The loss in TorchScript, from PyTorch's own operators, so that a saved model also loads without ctcfast or Python."""

import torch
from torch import Tensor
from torch.nn import functional


def loss(
    scores: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor,
    blank: int, reduction: str, zero_infinity: bool, use_softmax: bool, batch_first: bool,
) -> Tensor:  # fmt: skip
    is_single = scores.dim() == 2
    if is_single:
        scores, targets = scores[:, None], targets.reshape(1, -1)
    elif batch_first:
        scores = scores.transpose(0, 1)
    if scores.dtype != torch.float64:
        scores = scores.float()
    frames, lengths = frames.reshape(-1).to(scores.device), lengths.reshape(-1).to(scores.device)
    blank = blank + scores.shape[2] if blank < 0 else blank
    _check_labels(targets.to(scores.device), lengths, blank, scores.shape[2])
    losses = _losses(scores, targets, frames, lengths, blank, zero_infinity, use_softmax)
    result = _reduce(losses, frames, lengths, reduction)
    return result.sum() if is_single else result


def _check_labels(targets: Tensor, lengths: Tensor, blank: int, classes: int) -> None:
    """PyTorch would read out of bounds."""
    counts = lengths[:, None] if targets.dim() == 2 else lengths.sum()
    is_counted = torch.arange(targets.shape[-1], device=targets.device) < counts
    is_bad = (targets < 0) | (targets >= classes) | (targets == blank)
    if (is_counted & is_bad).any():
        raise ValueError("targets holds a label that is negative, too large or the blank")


def _losses(
    scores: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, blank: int, zero_infinity: bool, use_softmax: bool
) -> Tensor:
    is_padding = torch.arange(scores.shape[0], device=scores.device)[:, None] >= frames
    scores = scores.masked_fill(is_padding[:, :, None], 0)
    log_probs = scores.log_softmax(2)
    # Only with `zero_infinity` does PyTorch give an impossible item a gradient of 0, and only without it does it tell.
    losses = functional.ctc_loss(log_probs, targets, frames, lengths, blank, "none", True)
    is_impossible = functional.ctc_loss(log_probs.detach(), targets, frames, lengths, blank, "none", False).isinf()
    if not use_softmax:  # PyTorch's gradient is right only after a `log_softmax`, so undo that here
        losses = losses - scores.logsumexp(2).masked_fill(is_padding, 0).sum(0)
    return losses.masked_fill(is_impossible, 0.0 if zero_infinity else float("inf"))


def _reduce(losses: Tensor, frames: Tensor, lengths: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        return (losses / lengths.clamp(min=1)).mean()
    if reduction == "batch_mean":
        return losses.mean()
    if reduction == "frame_mean":
        return losses.sum() / frames.sum().clamp(min=1)
    if reduction == "label_mean":
        return losses.sum() / lengths.sum().clamp(min=1)
    raise ValueError("there is no reduction called " + reduction)
