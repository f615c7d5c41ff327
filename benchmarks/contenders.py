"""Each library's loss and gradient on the CPU from raw logits, as a function that gives the (T, B, V) gradient."""

from functools import partial
from importlib.util import find_spec

import numpy as np

import ctcfast


def contenders(batch, threads):
    """Those that are installed, and a copy of the logits for scale."""
    found = {"ctcfast": lambda: ctcfast.ctc_loss_and_grad(*batch, reduction="sum", num_threads=threads)[1]}
    if find_spec("torch"):
        found |= through_autograd(batch, threads)
    if find_spec("optax"):
        found |= through_jax(batch)
    spare = batch[0].copy()
    return found | {"copy": lambda: np.copyto(spare, batch[0])}


def autograd_step(logits, loss):
    def run():
        leaf = logits.detach().requires_grad_()
        loss(leaf).backward()
        return leaf.grad.numpy()

    return run


def through_autograd(batch, threads):
    import torch

    from ctcfast.torch import ctc_loss

    torch.set_num_threads(threads)
    logits, *rest = map(torch.from_numpy, batch)
    step = partial(autograd_step, logits)
    return {
        "bridge": step(lambda x: ctc_loss(x, *rest, reduction="sum", use_softmax=True)),
        "import alone": step(lambda x: ctc_loss(x.log_softmax(2), *rest, reduction="sum")),
        "PyTorch": step(lambda x: torch.nn.functional.ctc_loss(x.log_softmax(2), *rest, reduction="sum")),
    }


def jitted(losses, logits, targets, frames, labels):
    """A step for each of these scalar functions of optax's arguments."""
    import jax

    def padding(lengths):
        return np.float32(np.arange(lengths.max()) >= lengths[:, None])

    cpu = jax.devices("cpu")[0]
    arrays = jax.device_put((logits.swapaxes(0, 1), padding(frames), targets, padding(labels)), cpu)

    def step(loss):
        compiled = jax.jit(jax.value_and_grad(loss))
        return lambda: np.asarray(compiled(*arrays)[1]).swapaxes(0, 1)

    return {name: step(loss) for name, loss in losses.items()}


def through_jax(batch):
    import optax

    from ctcfast.jax import ctc_loss

    losses = {"optax": lambda *given: optax.ctc_loss(*given).sum(), "JAX bridge": lambda *given: ctc_loss(*given).sum()}
    return jitted(losses, *batch)
