from .._arguments.arrays import Array
from .._arguments.problem import Problem
from .._arguments.views import ArrayView, Batch

_Weights = Array | ArrayView | None

def loss(
    problem: Problem, logits: Batch, grads: Batch | None = None, weights: _Weights = None, with_softmax: bool = True
) -> Array: ...
def loss_saving(problem: Problem, logits: Batch, state: ArrayView, losses: ArrayView) -> tuple[Array, None]: ...
def write_grad(
    problem: Problem, logits: Batch, grads: Batch, weights: _Weights, state: ArrayView, losses: ArrayView
) -> None: ...
def log_softmax(logits: Batch, out: Batch) -> None: ...
