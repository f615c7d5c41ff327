"""Times the compiled steps of PyTorch and JAX against the direct routes, and rewrites that table of the docs."""

import numpy as np
import torch
from contenders import autograd_step, jitted
from shapes import SHAPES, describe_machine, in_new_process, publish, side_by_side, significant, table

import ctcfast
import ctcfast.jax
import ctcfast.torch


def compare(name, yardstick, routes):
    """The yardstick's time, and each route's as a multiple of it."""
    times = side_by_side({name: yardstick} | routes)
    unit = times.pop(name)
    return {name: f"{significant(unit * 1e3)} ms"} | {route: f"{time / unit:.2f}" for route, time in times.items()}


def in_pytorch(batch):
    logits, *rest = map(torch.from_numpy, batch)

    def loss(logits):
        return ctcfast.torch.ctc_loss(logits, *rest, use_softmax=True)

    torch.compiler.reset()
    routes = {
        f"Compiled with `{backend}`, over eager": autograd_step(logits, torch.compile(loss, backend=backend))
        for backend in ("inductor", "aot_eager")
    }
    return compare("Eager PyTorch", autograd_step(logits, loss), routes)


def in_jax(batch):
    logits, *rest = batch
    by_item = np.ascontiguousarray(logits.swapaxes(0, 1))
    losses = {
        "JAX with `sum`, over NumPy": lambda *arrays: ctcfast.jax.ctc_loss(*arrays).sum(),
        "JAX with `mean`, over NumPy": lambda *arrays: ctcfast.jax.ctc_loss(*arrays).mean(),
    }
    return compare(
        "NumPy call", lambda: ctcfast.ctc_loss_and_grad(by_item, *rest, batch_first=True), jitted(losses, *batch)
    )


def time_routes():
    torch.set_num_threads(1)
    rows = []
    for name, shape in SHAPES.items():
        batch = shape.batch()
        rows.append({"Shape": name, "T, B, V, L": shape} | in_pytorch(batch) | in_jax(batch))
    return rows


if __name__ == "__main__":
    publish("routes", f"{describe_machine()}\n\n{table(in_new_process(1, time_routes))}")
