"""Finds a half-precision softmax in autograd's graph.

The kernels recognise rounded log-probabilities by their digits: see `Options` in _arguments/options.h. Arithmetic in
float32 gives the scores more digits, as in `half.softmax(2).float().log()`, and Inductor leaves out roundings in the
forward pass. The gradient is rounded all the same.
"""

from collections.abc import Collection
from itertools import islice

from torch import Tensor
from torch.autograd.graph import Node

from ._private import result_dtype_of

STEPS_BACK = 16  # how many of the steps nearest to the loss are searched
BY_HAND = frozenset({"LogsumexpBackward0", "SoftmaxBackward0"})
NORMALISERS = BY_HAND | {"LogSoftmaxBackward0"}
OPAQUE = {"CheckpointFunctionBackward", "CompiledFunctionBackward"}  # their inputs have to tell their precision


def follows_half_softmax(log_probs: object, kinds: Collection[str] = NORMALISERS) -> bool:
    last = log_probs.grad_fn if isinstance(log_probs, Tensor) else None
    if last is None or last.name() in NORMALISERS:  # whose own digits tell
        return False
    nodes = [last]
    for node in islice(nodes, STEPS_BACK):  # breadth first, as the list grows
        if node.name() in NORMALISERS:
            return node.name() in kinds and _is_half(node)
        inputs = [earlier for earlier, _ in node.next_functions[:STEPS_BACK] if earlier is not None]
        if node.name() in OPAQUE:
            return any(map(_is_half, inputs))
        nodes += inputs
    return False


def _is_half(node: Node) -> bool:
    dtype = result_dtype_of(node)
    return dtype is not None and dtype.itemsize == 2
