from torch import Tensor

from .._arguments.problem import Problem
from .._arguments.views import Batch

class CpuSteps:
    def loss(self, batch: Batch, logits: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]: ...
    def grad(self, upstream: Tensor, logits: Tensor, kept: tuple[Tensor, ...]) -> Tensor: ...

def steps_for(problem: Problem) -> CpuSteps: ...
