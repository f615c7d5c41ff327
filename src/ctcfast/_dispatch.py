"""What the two back ends have in common, and the choice between them."""

from typing import Protocol

from . import _cpu
from ._arguments.arrays import Array, Device
from ._arguments.problem import Problem
from ._arguments.views import ArrayView, Batch
from .cuda import _launcher


class Backend(Protocol):
    def empty_like(self, batch: Batch) -> Batch: ...

    def loss(
        self,
        problem: Problem,
        logits: Batch,
        grads: Batch | None = None,
        weights: Array | ArrayView | None = None,
        with_softmax: bool = True,
    ) -> Array:
        """The reduced loss. Also fills `grads`, if given; without the softmax's term unless `with_softmax`.

        `weights` has one number for each item. On the host it is a contiguous float64 array.
        """

    def log_softmax(self, x: Array) -> Array: ...


def backend_for(device: Device | None) -> Backend:
    return _launcher if device else _cpu
