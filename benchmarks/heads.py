"""A training step through a linear head and the loss, in the three ways that PyTorch's users have."""

from typing import NamedTuple

import numpy as np
import torch
from shapes import SHAPES, Shape
from torch.nn.functional import linear

import ctcfast.torch

WAYS = {"PyTorch": "PyTorch's loss", "bridge": "`ctc_loss`, raw logits", "fused": "`linear_ctc_loss`"}


class Head(NamedTuple):
    shape: Shape
    width: int

    def __str__(self):
        return f"{self.shape}, {self.width}"


HEADS = {
    "subwords": Head(Shape((400, 200), 32, 5000, (80, 40)), 256),
    "hanzi": Head(SHAPES["hanzi"], 128),
    "bpe": Head(SHAPES["bpe"], 512),
    "phones": Head(SHAPES["phones"], 512),
    "asr": Head(SHAPES["asr"], 768),
    "words": Head(SHAPES["words"], 256),
}


def steps(head, device="cpu", autocast=False):
    """Functions that give the gradients by the hidden states, the weight and the bias. The labels are on the host."""
    targets, frames, lengths = map(torch.from_numpy, head.shape.targets(np.random.default_rng(0)))
    torch.manual_seed(0)
    layer = torch.nn.Linear(head.width, head.shape.classes, device=device)
    hidden = torch.randn(frames.max(), len(frames), head.width, device=device, requires_grad=True)
    inputs, labels = (hidden, layer.weight, layer.bias), (targets, frames, lengths)
    for_pytorch = targets.to(device), frames.tolist(), lengths.tolist()

    def step(loss):
        def run():
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                result = loss()
            return torch.autograd.grad(result, inputs)

        return run

    return {
        "PyTorch": step(lambda: torch.nn.functional.ctc_loss(linear(*inputs).log_softmax(2), *for_pytorch)),
        "bridge": step(lambda: ctcfast.torch.ctc_loss(linear(*inputs), *labels, use_softmax=True)),
        "fused": step(lambda: ctcfast.torch.linear_ctc_loss(*inputs, *labels)),
    }


def check(functions, tolerance=1e-4):
    for got, want in zip(functions["fused"](), functions["bridge"](), strict=True):
        error = ((got - want).norm() / want.norm()).item()
        assert error < tolerance, f"a gradient of the fused loss is {error} of its norm from the unfused one's"
