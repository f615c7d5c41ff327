"""Alignments of whole batches as tensors, computed where the scores are."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.integers import read_integer
from . import _paths, _tensors, _views


def forced_align(
    log_probs: Tensor,
    targets: ArrayLike,
    input_lengths: ArrayLike | None = None,
    target_lengths: ArrayLike | None = None,
    blank: int = 0,
) -> tuple[Tensor, Tensor]:
    """Find each item's most probable path, as a replacement for `torchaudio.functional.forced_align`.

    It takes a whole batch, and finds the paths that :func:`ctcfast.forced_align` does. If either length is a tensor on
    the GPU of `log_probs`, the call doesn't wait for that GPU, and so raises nothing about an item. An item with no
    path, or with a bad label or length, then has NaN for all its scores. See :doc:`/torch-alignment`.

    Parameters
    ----------
    log_probs : Tensor
        Log-probabilities of shape (B, T, V). They aren't normalised again, and get no gradient.
    targets : Tensor or array-like of int
        Padded labels of shape (B, L). None of those that count may be the blank.
    input_lengths : Tensor or array-like of int, optional
        The number of frames that count in each item. By default, every frame counts.
    target_lengths : Tensor or array-like of int, optional
        The number of labels that count in each item. By default all count, except negative values at a target's end.
    blank : int
        The blank's class. A negative one counts from the end.

    Returns
    -------
    paths : Tensor
        Each frame's class, with shape (B, T) and the blank in padded frames. It is int32 if `targets` is, and otherwise
        int64.
    scores : Tensor
        The entry of `log_probs` for that class, with shape (B, T) and 0 in padded frames.

    Raises
    ------
    ValueError
        If the shapes disagree, if a label or a length is bad, or if an item has no path. The message names the item.
    TypeError
        If `log_probs` isn't a tensor of floats, or if the labels or lengths aren't integers.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> log_probs = (9 * torch.eye(3)[torch.tensor([[0, 1, 1, 0, 2]])]).log_softmax(2)  # (items, frames, classes)
    >>> paths, scores = ctcfast.torch.forced_align(log_probs, torch.tensor([[1, 2]]))
    >>> paths
    tensor([[0, 1, 1, 0, 2]])
    """
    _check_scores(log_probs, "log_probs", "(B, T, V)")
    labels = _read_targets(targets, log_probs)
    scores = log_probs.detach() if _tensors.has_kernels(log_probs) else log_probs.detach().cpu()
    has_lengths_on_gpu = _tensors.is_on_gpu(input_lengths) or _tensors.is_on_gpu(target_lengths)
    checks = not (has_lengths_on_gpu and _tensors.is_on_gpu(scores))
    if input_lengths is None:
        input_lengths = torch.full(scores.shape[:1], scores.shape[1], device="cpu" if checks else scores.device)
    if target_lengths is None:
        target_lengths = (labels.long() >= 0).sum(1)
    frames = _tensors.to_tensor(input_lengths, "input_lengths")
    lengths = _tensors.to_tensor(target_lengths, "target_lengths")
    _check_has_values(scores, targets=labels, input_lengths=frames, target_lengths=lengths)

    compute = _paths.find_best_paths if _is_plain(scores, labels, frames, lengths) else _paths.best_paths
    paths, frame_scores = compute(scores, labels, frames, lengths, read_integer(blank, "blank"), checks)
    path_dtype = torch.int32 if labels.dtype == torch.int32 else torch.int64
    return paths.to(log_probs.device, path_dtype), frame_scores.to(log_probs.device, log_probs.dtype)


def maximum_path(scores: Tensor, mask: Tensor) -> Tensor:
    """Find the best monotonic alignment of frames to tokens, as a replacement for `monotonic_align.maximum_path`.

    The path starts at the first token, ends at the last, and gives each token at least one frame. If `mask` is on a
    GPU, the call doesn't wait for it, and so raises nothing about an item. An item with no path or with a bad mask is
    then all 0. See :doc:`/torch-alignment`.

    Parameters
    ----------
    scores : Tensor
        The score of each token in each frame, with shape (B, frames, tokens), as in VITS. It gets no gradient.
    mask : Tensor
        Of the same shape. It has 1 for an item's first frames and first tokens, which count, and 0 elsewhere.

    Returns
    -------
    Tensor
        The path, with the shape, dtype and device of `scores`. It has a 1 for each frame's token, and otherwise 0.

    Raises
    ------
    ValueError
        If the shapes disagree, if an item's mask isn't such a block of ones, or if an item has no path. That is so if
        it has fewer frames than tokens, if a score that counts is NaN or +inf, or if every path crosses -inf.
    TypeError
        If `scores` isn't a tensor of floats, or `mask` isn't a tensor.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> scores = torch.tensor([[[0.0, -5], [-1, -2], [-3, 0]]])  # (items, frames, tokens)
    >>> ctcfast.torch.maximum_path(scores, torch.ones_like(scores))
    tensor([[[1., 0.],
             [1., 0.],
             [0., 1.]]])
    """
    _check_scores(scores, "scores", "(B, frames, tokens)")
    if not isinstance(mask, Tensor):
        raise TypeError(f"mask must be a tensor, got a {type(mask).__name__}")
    if mask.shape != scores.shape:
        raise ValueError(f"mask must have the shape of scores, {tuple(scores.shape)}, got {tuple(mask.shape)}")
    _check_has_values(scores, mask=mask)
    given = [each.detach() if _tensors.has_kernels(each) else each.detach().cpu() for each in (scores, mask)]
    compute = _paths.find_maximum_path if _is_plain(*given) else _paths.maximum_path
    return compute(*given).to(scores.device)


def _check_scores(scores: Tensor, name: str, shape: str) -> None:
    _tensors.check_floats(scores, name)
    if scores.ndim != 3:
        raise ValueError(f"{name} must be {shape}, got shape {tuple(scores.shape)}")


def _read_targets(targets: ArrayLike, log_probs: Tensor) -> Tensor:
    try:
        labels = _tensors.to_tensor(targets, "targets")
    except (TypeError, ValueError) as error:
        raise type(error)(f"targets must be integers that are padded to (B, L): {error}") from None
    if labels.ndim != 2 or labels.shape[0] != log_probs.shape[0]:
        shapes = f"{tuple(labels.shape)} and {tuple(log_probs.shape)}"
        raise ValueError(f"targets must be padded to (B, L) for log_probs of (B, T, V), got {shapes}")
    return labels


def _check_has_values(scores: Tensor, **others: Tensor) -> None:
    """An operator would take one tensor on the meta device for all, and give uninitialised memory."""
    for name, tensor in others.items():
        if tensor.is_meta and not scores.is_meta:
            raise TypeError(f"{name} is on the meta device, and has no values")


def _is_plain(*tensors: Tensor) -> bool:
    """Then the operator's own cost can be saved."""
    return not torch.compiler.is_compiling() and all(map(_views.is_plain, tensors))
