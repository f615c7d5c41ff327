"""Joint decoding with CTC in transformers' `generate`, which needs nothing of transformers itself."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments.arrays import Floats, Integers, as_numpy
from .._arguments.integers import read_blank, read_integer, read_lengths
from .._decoding.prefixes import PrefixScorer

_DEAD_END = -1e4  # loses to any other beam, but stays finite under any temperature, so that sampling can draw it


class CTCLogitsProcessor:
    """Add CTC's scores to those of a decoder, in the `generate` of a Hugging Face model.

    Pass it as `logits_processor=[processor]`. It works with greedy search, sampling and beam search. The two models
    have to use the same ids for their labels, but either may have more classes at the end. A sequence that CTC has no
    way to continue is ended, with a very low score. See :doc:`/joint-decoding`.

    Parameters
    ----------
    logits : Tensor
        The CTC head's output, of shape (B, T, V), on any device.
    input_lengths : Tensor or array-like of int, optional
        The number of frames that count in each item. By default, every frame counts.
    eos_token_id : int or sequence of int
        The decoder's token for the end of the text, or all of them.
    blank : int
        The CTC head's blank. A negative one counts from the end.
    weight : float
        CTC's share of each score, which is above 0 and at most 1. The decoder has the rest.
    prompt_length : int, optional
        The number of tokens before the text, with the start token and any that are forced after it. By default it is
        as many as the processor is first given, so that it then serves only one call of `generate`.

    Raises
    ------
    ValueError
        If `logits` isn't a batch, or if an option is out of range. Also if the first token is forced
        and `prompt_length` isn't given, or if `generate` allows only tokens that the CTC head lacks, such as
        timestamps. The errors of :class:`ctcfast.PrefixScorer` apply too.

    Examples
    --------
    >>> import torch, ctcfast.torch
    >>> logits = 9 * torch.eye(4)[None, [2, 0, 1]]
    >>> processor = ctcfast.torch.CTCLogitsProcessor(logits, eos_token_id=3)
    >>> [processor(torch.tensor([ids]), torch.zeros(1, 4)).argmax().item() for ids in ([3], [3, 2], [3, 2, 1])]
    [2, 1, 3]
    """

    def __init__(
        self,
        logits: Tensor,
        input_lengths: ArrayLike | None = None,
        *,
        eos_token_id: int | Sequence[int],
        blank: int = 0,
        weight: float = 0.3,
        prompt_length: int | None = None,
    ) -> None:
        if getattr(logits, "ndim", None) != 3:
            given = tuple(logits.shape) if hasattr(logits, "shape") else f"a {type(logits).__name__}"
            raise ValueError(f"logits must be one tensor of shape (B, T, V), got {given}")
        if not 0 < weight <= 1:
            raise ValueError(f"weight must be above 0 and at most 1, got {weight}")
        if prompt_length is not None and read_integer(prompt_length, "prompt_length") < 0:
            raise ValueError(f"prompt_length = {prompt_length} is negative")
        self._scorer = PrefixScorer(logits, input_lengths, blank=blank, batch_first=True)
        self._items, _, self._classes = logits.shape
        self._blank, self._weight = read_blank(blank, self._classes), weight
        self._ends: list[int] = read_lengths(eos_token_id, "eos_token_id").tolist()
        self._prompt_length = prompt_length

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self._check(*scores.shape)
        is_allowed = ~(scores <= torch.finfo(scores.dtype).min)  # which transformers may put in place of -inf
        if self._prompt_length is None:
            if (is_allowed.sum(1) == 1).any():
                raise ValueError("the first token is forced, so it could be a prompt's or a text's: pass prompt_length")
            self._prompt_length = input_ids.shape[1]
        if input_ids.shape[1] < self._prompt_length:
            return scores
        if is_allowed.any() and not (is_allowed[:, : self._classes].any() or is_allowed[:, self._ends].any()):
            raise ValueError(f"generate allows only tokens beyond CTC's {self._classes} classes, such as timestamps")

        texts = as_numpy(input_ids[:, self._prompt_length :], "input_ids")
        of_ctc = torch.from_numpy(self._score(texts, scores.shape[1])).to(scores)
        joint = ((1 - self._weight) * scores + self._weight * of_ctc).where(is_allowed, -torch.inf)
        joint[joint.isneginf().all(1), self._ends[0]] = _DEAD_END
        return joint

    def _check(self, sequences: int, tokens: int) -> None:
        if not self._items or sequences % self._items:
            raise ValueError(f"generate has {sequences} sequences, which don't fit the {self._items} items of logits")
        if not self._ends or not all(0 <= end < tokens for end in self._ends):
            raise ValueError(f"eos_token_id = {self._ends} must be among the {tokens} tokens")

    def _score(self, texts: Integers, tokens: int) -> Floats:
        """CTC's scores of the decoder's tokens. A text that has ended, or has some other non-label, gets only -inf."""
        is_label = (texts < self._classes) & (texts != self._blank) & ~np.isin(texts, self._ends)
        rows = np.flatnonzero(is_label.all(axis=1))
        found = self._scorer.next_scores(texts[rows], rows * self._items // len(texts))
        ending = found[:, [self._blank]]
        found[:, self._blank] = -np.inf
        scores = np.full((len(texts), tokens), -np.inf, found.dtype)
        scores[rows, : self._classes] = found[:, :tokens]
        scores[rows[:, None], self._ends] = ending
        return scores
