"""What the two back ends have in common, and the choice between them."""

from typing import Any, Protocol

from . import _cpu
from ._batch import Batch
from ._driver import BLOCK
from ._problem import Problem
from .cuda import _backend as _gpu


class Backend(Protocol):
    def empty_like(self, batch: Batch) -> list[Any]: ...

    def loss(self, problem: Problem[Any], grads: list[Any] | None = None, with_softmax: bool = True) -> Any:
        """The reduced loss. Also fills `grads`, if given; without the softmax's term unless `with_softmax`."""

    def forward(self, problem: Problem[Any], state: Any, losses: Any) -> Any:
        """The reduced loss. Also fills `state`, of `state_size` and the loss's dtype, and `losses`, (B,) float64."""

    def write_grad(self, problem: Problem[Any], state: Any, losses: Any, grads: list[Any]) -> None:
        """The gradient from what `forward` saved. The problem's weights may have changed since."""


def backend_for(batch: Batch) -> Backend:
    return _gpu if batch.device else _cpu


def state_size(frames: int, items: int, classes: int, labels: int, minimum: Any = min) -> Any:
    """Posteriors to save for a batch of at most `frames` frames an item and `labels` labels in all.

    A tracer whose sizes are symbols passes its own `minimum`.
    """
    return (frames + BLOCK - 1) // BLOCK * BLOCK * minimum(items * classes, labels + items)
