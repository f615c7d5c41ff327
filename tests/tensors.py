"""A small batch of tensors."""

import pytest
import torch

TARGETS = torch.tensor([[1, 2, 2, 5, 3], [4, 0, 0, 0, 0], [3, 1, 0, 0, 0]])
FRAMES, LENGTHS = torch.tensor([20, 11, 15]), torch.tensor([5, 1, 2])
REST = TARGETS, FRAMES, LENGTHS

needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")


def logits(*stacked):
    return torch.randn(*stacked, 20, 3, 7, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def loss_and_grad(loss, x, *rest):
    leaf = x.detach().requires_grad_()
    result = loss(leaf, *rest)
    return result.detach(), torch.autograd.grad(result.sum(), leaf)[0]
