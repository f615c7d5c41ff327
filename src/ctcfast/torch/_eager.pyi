from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from ._library import Grads

class Passes(Protocol):
    """The two passes of one loss. They hold nothing large: activation checkpointing drops only saved tensors."""

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        """The loss, and the tensors to save."""

    def backward(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        """None for the passes, and a gradient for each input. `upstream` is the factor that autograd passes back."""

    def backward_by_operator(self, upstream: Tensor, saved: Sequence[Tensor]) -> Grads:
        """For a backward pass that is traced, mapped or differentiated, although the forward pass wasn't."""

def apply(passes: Passes, *inputs: Tensor | None) -> Tensor: ...
