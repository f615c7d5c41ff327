"""Time a compiled JAX step, from raw logits to their gradient, beside optax's if that is installed."""

import argparse
from importlib import import_module
from importlib.util import find_spec

import floors
import jax
import numpy as np
from shapes import SHAPES, side_by_side, significant, table

import ctcfast.jax


def steps(shape):
    logits, targets, frames, lengths = shape.batch()
    masks = [np.float32(np.arange(sizes.max()) >= sizes[:, None]) for sizes in (frames, lengths)]
    arrays = jax.device_put((logits.swapaxes(0, 1), masks[0], targets, masks[1]))

    def step(loss):
        compiled = jax.jit(jax.value_and_grad(lambda *arrays: loss(*arrays).sum()))
        return lambda: jax.block_until_ready(compiled(*arrays))

    functions = {"ctcfast": step(ctcfast.jax.ctc_loss)}
    exact = ctcfast.ctc_loss_and_grad(logits.astype(float), targets, frames, lengths)[1]
    np.testing.assert_allclose(functions["ctcfast"]()[1], exact.swapaxes(0, 1), atol=2e-5)
    return functions | ({"optax": step(import_module("optax").ctc_loss)} if find_spec("optax") else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run one small shape, on any device")
    rehearse = parser.parse_args().rehearse
    if jax.default_backend() != "gpu" and not rehearse:
        parser.exit(1, "JAX has no GPU\n")
    if not (rehearse or ctcfast.jax._gpu.is_ready("float32")):
        parser.exit(1, "the loss would be a host callback\n")
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}")
    rows, ratios = [], []
    for name in ["captcha"] if rehearse else ["words", "chars", "asr", "vocab"]:
        times = side_by_side(steps(SHAPES[name]), rounds=1 if rehearse else 5, turn=0.02)
        row = {"Shape": name} | {f"{who}, µs": significant(1e6 * time) for who, time in times.items()}
        if "optax" in times:
            ratios.append(times["optax"] / times["ctcfast"])
            row["Times as fast"] = f"{ratios[-1]:.1f}"
        rows.append(row)
    print(f"\n{table(rows)}\n")
    floors.judge("jax", ratios)


if __name__ == "__main__":
    main()
