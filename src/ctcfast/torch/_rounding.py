"""Log-probabilities whose gradient will be rounded to half precision before it reaches the logits.

The true gradient is -posterior, to which `log_softmax`'s backward pass adds the softmax. For a confident model the two
are nearly equal, so rounding one of them first leaves little of their difference.
"""

from itertools import islice

import torch
from torch import Tensor
from torch.autograd.graph import Node

from .._arguments.warn import warn
from ._private import result_dtype_of, saved_axes, saved_dtype_of

STEPS_BACK = 16  # how many of the steps nearest to the loss are searched for a softmax
SOFTMAXES = {"LogSoftmaxBackward0", "SoftmaxBackward0"}
COPIES = {"AliasBackward0", "CloneBackward0", "ToCopyBackward0"}
REARRANGEMENTS = {"PermuteBackward0", "SliceBackward0", "TransposeBackward0"}


def warn_of_rounding(dtype: torch.dtype, use_softmax: bool) -> None:
    if not use_softmax and dtype.itemsize == 2:
        warn(
            f"the CTC gradient is rounded to {dtype} before log_softmax's backward pass takes a difference of nearly "
            "equal numbers from it: pass raw logits with use_softmax=True instead, or convert them to float32 first"
        )


def is_widened_log_softmax(log_probs: Tensor) -> bool:
    """Whether they are `half.log_softmax(classes).float()`, at most rearranged. Warns if more was done to them."""
    node: Node | None = getattr(log_probs, "grad_fn", None)
    if node is None or node.name() == "LogSoftmaxBackward0" or log_probs.itemsize == 2 or not torch.is_grad_enabled():
        return False
    classes, passed = log_probs.ndim - 1, []
    while node is not None and (before := _axis_before(node, classes, log_probs.ndim)) is not None:
        passed.append(node)
        node, classes = node.next_functions[0][0], before
    if node is None:
        return False
    if node.name() == "LogSoftmaxBackward0" and saved_axes(node, log_probs.ndim) == [classes]:
        return _dtype_of_softmax(node, passed).itemsize == 2
    _warn_of_a_half_softmax(node, passed)
    return False


def _warn_of_a_half_softmax(last: Node, passed: list[Node]) -> None:
    nodes = [last]
    for node in islice(nodes, STEPS_BACK):  # breadth first, as the list grows
        if node.name() in SOFTMAXES:
            return warn_of_rounding(_dtype_of_softmax(node, passed + nodes), use_softmax=False)
        nodes.extend(earlier for earlier, _ in node.next_functions if earlier is not None)


def _dtype_of_softmax(node: Node, passed: list[Node]) -> torch.dtype:
    """`passed` holds the steps that were seen on the way to it."""
    if dtype := result_dtype_of(node):
        return dtype
    was_cast = any(step.name() == "ToCopyBackward0" for step in passed)
    return (was_cast and saved_dtype_of(node)) or torch.float32


def _axis_before(node: Node, classes: int, ndim: int) -> int | None:
    """The axis of the classes in the step's input. None unless the step keeps each frame whole and as it is."""
    name = node.name()
    if name in COPIES:
        return classes
    if name not in REARRANGEMENTS or not (axes := saved_axes(node, ndim)):
        return None
    if name == "TransposeBackward0":
        return {axes[0]: axes[1], axes[1]: axes[0]}.get(classes, classes)
    if name == "PermuteBackward0":
        return axes[classes]
    return None if axes == [classes] else classes
