from collections.abc import Callable

from torch import Tensor

from .._arguments.options import Options
from .._arguments.problem import Problem
from .._arguments.views import Batch

def loss(logits: Tensor, targets: object, frames: object, lengths: object, options: Options, /) -> Tensor: ...
def loss_of(problem: Problem, batch: Batch, logits: Tensor) -> Tensor: ...
def grad_afresh(
    upstream: Tensor, logits: Tensor, read_problem: Callable[..., Problem], batch_first: bool, /, *labels: Tensor
) -> Tensor: ...
