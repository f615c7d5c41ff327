"""Best paths from the back ends, as functions of tensors, and as operators whose names exported programs store."""

import torch
from torch import Tensor

from .._arguments.options import Options
from .._dispatch import backend_for
from . import _tensors
from ._library import Operator
from ._views import as_batch, as_tensor, empty, read, view


def find_best_paths(
    log_probs: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor, blank: int, checks: bool
) -> tuple[Tensor, Tensor]:
    """The scores are float32 or wider."""
    batch = as_batch(log_probs, True)
    options = Options(blank, use_softmax=False, batch_first=True, check_labels=checks)
    problem = read(batch, targets, frames, lengths, options)
    losses, paths, scores = map(as_tensor, backend_for(batch.device).best_paths(problem, batch))
    if checks and (fault := _first_without_a_path(losses)):
        raise ValueError(problem.explain_loss(*fault))
    return paths, scores


def find_maximum_path(scores: Tensor, mask: Tensor) -> Tensor:
    path = empty(tuple(scores.shape), scores.dtype, scores.device).zero_()
    if not path.numel():
        return path
    batch = as_batch(scores, True)
    checks = batch.device is None or not _tensors.is_on_gpu(mask)
    frames, tokens, is_block = _measure(mask)
    if checks and not is_block.all():
        item = int(is_block.int().argmin())
        raise ValueError(
            f"mask must have 1 for an item's first frames and tokens and 0 elsewhere, but item {item} hasn't"
        )
    sizes = torch.stack([frames, tokens]) * is_block
    sizes = sizes.cpu() if checks else sizes.to(scores.device)
    found = backend_for(batch.device).monotonic_paths(batch, view(sizes[0]), view(sizes[1]), torch.get_num_threads())
    losses, chosen = map(as_tensor, found)
    if checks and (fault := _first_without_a_path(losses)):
        raise ValueError(_explain(*fault, int(frames[fault[0]]), int(tokens[fault[0]])))
    return path.scatter_(2, chosen.clamp(min=0)[..., None], (chosen >= 0).to(path.dtype)[..., None])


def _measure(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each item's frames and tokens, and whether its mask is just that block. Two sums tell, and are quick."""
    in_frame, in_token = mask.sum(2, dtype=torch.float32), mask.sum(1, dtype=torch.float32)
    frames, tokens = in_frame.count_nonzero(1), in_token.count_nonzero(1)

    def starts_with(sums: Tensor, count: Tensor, value: Tensor) -> Tensor:
        return (sums == (torch.arange(sums.shape[1], device=sums.device) < count[:, None]) * value[:, None]).all(1)

    return frames, tokens, starts_with(in_frame, frames, tokens) & starts_with(in_token, tokens, frames)


def _first_without_a_path(losses: Tensor) -> tuple[int, float] | None:
    return next(
        ((item, loss) for item, loss in enumerate(_tensors.fetch(losses).tolist()) if not loss < torch.inf), None
    )


def _explain(item: int, loss: float, frames: int, tokens: int) -> str:
    if frames < tokens:
        return (
            f"item {item} has no path: it has {frames} frames for {tokens} tokens; scores must be (B, frames, tokens)"
        )
    cause = "a score that counts is NaN or +inf" if loss != loss else "every path crosses a score of -inf"
    return f"item {item} has no path: {cause}"


def _fake_best_paths(log_probs: Tensor, *rest: object) -> tuple[Tensor, Tensor]:
    dtypes = torch.int64, torch.promote_types(log_probs.dtype, torch.float32)
    paths, scores = (log_probs.new_empty(log_probs.shape[:2], dtype=dtype) for dtype in dtypes)
    return paths, scores


def _fake_maximum_path(scores: Tensor, mask: Tensor) -> Tensor:
    return scores.new_empty(scores.shape)


_GIVEN = "Tensor log_probs, Tensor targets, Tensor frames, Tensor lengths, int blank, bool checks"
best_paths = Operator("best_paths", f"({_GIVEN}) -> (Tensor, Tensor)", find_best_paths, _fake_best_paths)
maximum_path = Operator("maximum_path", "(Tensor scores, Tensor mask) -> Tensor", find_maximum_path, _fake_maximum_path)
