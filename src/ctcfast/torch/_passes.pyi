from torch import Tensor

from .._arguments.options import Options

def loss(logits: Tensor, targets: object, frames: object, lengths: object, options: Options, /) -> Tensor: ...
