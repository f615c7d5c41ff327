"""Finds a half-precision softmax in autograd's graph.

The kernels recognise rounded log-probabilities by their digits: see `Options` in _arguments/options.h. Arithmetic in
float32 gives the scores more digits, as in `half.softmax(2).float().log()`, but their gradient is rounded all the same.
"""

from itertools import islice

from torch import Tensor

from ._private import result_dtype_of

STEPS_BACK = 16  # how many of the steps nearest to the loss are searched
NORMALISERS = {"LogSoftmaxBackward0", "LogsumexpBackward0", "SoftmaxBackward0"}


def follows_half_softmax(log_probs: object) -> bool:
    last = log_probs.grad_fn if isinstance(log_probs, Tensor) else None
    if last is None or last.name() in NORMALISERS:  # whose own digits tell
        return False
    nodes = [last]
    for node in islice(nodes, STEPS_BACK):  # breadth first, as the list grows
        if node.name() in NORMALISERS:
            dtype = result_dtype_of(node)
            return dtype is not None and dtype.itemsize == 2
        nodes.extend(earlier for earlier, _ in node.next_functions if earlier is not None)
    return False
