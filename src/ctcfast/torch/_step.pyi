from torch import Tensor

from .._arguments.arrays import Floats
from ._operators import GivenOptions

class Step:
    @property
    def size(self) -> int: ...
    def run(self, logits: Tensor, grad: Tensor | None = None, upstream: Floats | None = None) -> Tensor: ...
    def tensors(self) -> list[Tensor]: ...

def read(
    logits: Tensor, targets: object, frames: object, lengths: object, options: GivenOptions, was_warned: bool = False
) -> Step | None: ...
