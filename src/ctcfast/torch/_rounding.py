"""Finds in autograd's graph that the scores' gradient will be rounded to half precision.

The kernels recognise rounded log-probabilities by their digits: see `Options` in _arguments/options.h. Arithmetic in
float32 gives the scores more digits, as in `half.softmax(2).float().log()`, and Inductor leaves out roundings in the
forward pass. The gradient is rounded all the same.
"""

from torch import Tensor
from torch.autograd.graph import Node

from ._private import result_dtype_of

STEPS_BACK = 16  # how many of the steps nearest to the loss are searched
COPIES = {f"{name}Backward0" for name in ("Alias", "Clone", "Permute", "Slice", "ToCopy", "Transpose", "View")}
SOFTMAXES = {"LogSoftmaxBackward0", "SoftmaxBackward0"}
OPAQUE = {"CheckpointFunctionBackward", "CompiledFunctionBackward"}  # their inputs have to tell their precision


def follows_half_softmax(log_probs: object) -> bool:
    """Whether every way back ends in half precision or in a softmax, and one in half precision.

    A way that ends in a parameter, such as a learnt prior, needs the true derivative. That the scores are normalised is
    left for the kernels to check.
    """
    if not isinstance(log_probs, Tensor) or (last := log_probs.grad_fn) is None:
        return False
    if _is_plain_log_softmax(last) or log_probs.itemsize == 2:  # the digits tell
        return False
    nodes, found_half = [last], False
    for steps, node in enumerate(nodes):  # breadth first, as the list grows
        inputs = _inputs_of(node)
        if not inputs or steps == STEPS_BACK:
            return False
        if node.name() in OPAQUE:
            found_half |= any(map(_is_half, inputs))
        elif _is_half(node):
            found_half = True
        elif node.name() not in SOFTMAXES:
            nodes += [each for each in inputs if each not in nodes]
    return found_half


def _is_plain_log_softmax(node: Node) -> bool:
    while (name := node.name()) in COPIES:
        [node] = _inputs_of(node)
    return name == "LogSoftmaxBackward0"


def _inputs_of(node: Node) -> list[Node]:
    """A compiled model has one for each of its parameters."""
    return [earlier for earlier, _ in node.next_functions if earlier is not None][:STEPS_BACK]


def _is_half(node: Node) -> bool:
    dtype = result_dtype_of(node)
    return dtype is not None and dtype.itemsize == 2
