"""The matrix products of a linear head, for one group of rows after another.

Autocast leaves a product alone if it is given its output, so each of PyTorch's is.
"""

import functools

import torch
from torch import Tensor

from .._private import has_onednn_linear, onednn_linear
from .._views import empty

BLOCK = 256  # classes


class Products:
    """By PyTorch's BLAS. The gradients by the weight and the bias are summed in at least float32."""

    def __init__(self, weight: Tensor, bias: Tensor | None, most_rows: int) -> None:
        self.weight, self.bias, self.most_rows = weight, bias, most_rows
        self.exact = torch.promote_types(weight.dtype, torch.float32)

    @functools.cached_property
    def buffer(self) -> Tensor:
        return empty((self.room_for(self.most_rows), len(self.weight)), self.weight.dtype, self.weight.device)

    @functools.cached_property
    def weight_grad(self) -> Tensor:
        return self.weight.new_zeros(self.weight.shape, dtype=self.exact)

    @functools.cached_property
    def bias_grad(self) -> Tensor:
        return self.weight.new_zeros(len(self.weight), dtype=self.exact)

    def room_for(self, rows: int) -> int:
        """How many rows to multiply for the sake of so many. The spare ones have to be zeros."""
        return rows

    def project(self, hidden: Tensor) -> Tensor:
        logits = self.buffer[: len(hidden)]
        if self.bias is None:
            return torch.mm(hidden, self.weight.T, out=logits)
        return torch.addmm(self.bias, hidden, self.weight.T, out=logits)

    def add_to_weight_grad(self, grad: Tensor, hidden: Tensor) -> None:
        _add_product(self.weight_grad, grad.T, hidden)

    def add_to_bias_grad(self, grad: Tensor) -> None:
        _add_product(self.bias_grad[None], grad.new_ones(1, len(grad)), grad)

    def hidden_grad(self, grad: Tensor, hidden: Tensor) -> Tensor:
        """It may overwrite `hidden`."""
        return torch.mm(grad, self.weight, out=hidden)


class BiasInWeight(Products):
    """The bias is one more column of the weight, which saves a pass over the logits and one over their gradient."""

    def __init__(self, weight: Tensor, bias: Tensor, most_rows: int) -> None:
        super().__init__(weight, bias, most_rows)
        self.wide_weight = torch.cat([weight, bias[:, None]], 1)
        self.wide_hidden = weight.new_ones(most_rows, self.wide_weight.shape[1])

    @functools.cached_property
    def wide_grad(self) -> Tensor:
        """Transposed, as the odd size then costs MKL nothing."""
        return self.weight.new_zeros(self.wide_weight.T.shape)

    @functools.cached_property
    def weight_grad(self) -> Tensor:
        return self.wide_grad[:-1].T.contiguous()

    @functools.cached_property
    def bias_grad(self) -> Tensor:
        return self.wide_grad[-1].clone()

    def project(self, hidden: Tensor) -> Tensor:
        wide_hidden = self.wide_hidden[: len(hidden)]
        wide_hidden[:, :-1] = hidden
        return torch.mm(wide_hidden, self.wide_weight.T, out=self.buffer[: len(hidden)])

    def add_to_weight_grad(self, grad: Tensor, hidden: Tensor) -> None:
        self.wide_grad.addmm_(self.wide_hidden[: len(hidden)].T, grad)

    def add_to_bias_grad(self, grad: Tensor) -> None:
        """It comes with the weight's."""


class OneDnnProducts(Products):
    """By the oneDNN in PyTorch, for float32.

    It allocates its results itself, and the C library holds on to several of them. Blocks of classes keep them small.
    """

    @functools.cached_property
    def blocks(self) -> list[slice]:
        return [slice(start, start + BLOCK) for start in range(0, len(self.weight), BLOCK)]

    def room_for(self, rows: int) -> int:
        """oneDNN compiles code for each new shape and keeps it, at 2 ms and 0.6 MiB. This has eight to an octave."""
        step = max(2 ** rows.bit_length() // 16, 32)
        return max(-(-rows // step), 1) * step

    def project(self, hidden: Tensor) -> Tensor:
        logits = self.buffer[: len(hidden)]
        for block in self.blocks:
            bias = None if self.bias is None else self.bias[block]
            logits[:, block] = onednn_linear(hidden, self.weight[block], bias)
        return logits

    def add_to_weight_grad(self, grad: Tensor, hidden: Tensor) -> None:
        columns = hidden.T.contiguous()
        for block in self.blocks:
            self.weight_grad[block].add_(onednn_linear(columns, grad[:, block].contiguous().T).T)

    def hidden_grad(self, grad: Tensor, hidden: Tensor) -> Tensor:
        return onednn_linear(grad, self.weight.T)


def products_for(weight: Tensor, bias: Tensor | None, most_rows: int, trains_bias_alone: bool) -> Products:
    if suits_onednn(weight):
        return OneDnnProducts(weight.contiguous(), None if bias is None else bias.contiguous(), most_rows)
    is_narrow = 2 * weight.shape[1] <= min(len(weight), most_rows)  # so that its copies are small beside the logits
    if bias is not None and is_narrow and not trains_bias_alone and weight.is_cpu and weight.dtype == torch.float32:
        return BiasInWeight(weight, bias, most_rows)
    return Products(weight, bias, most_rows)


def suits_onednn(weight: Tensor) -> bool:
    is_supported = weight.is_cpu and weight.dtype == torch.float32 and weight.numel() > 0
    return is_supported and is_blas_slow() and bool(torch.backends.mkldnn.enabled)


@functools.cache
def is_blas_slow() -> bool:
    """MKL uses AVX-512 only on Intel's processors. On AMD's, oneDNN is up to twice as fast."""
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available() and has_onednn_linear()
    processor = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return bool(has_both and processor.get("sse4a") and processor.get("avx512_f"))  # only AMD's have SSE4a


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:
        total.add_(torch.mm(left, right, out=left.new_empty(total.shape)))
