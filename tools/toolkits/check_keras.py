"""Trains a Keras model on each back end, saves it, and goes on training it in a new process."""

import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import common
import numpy as np

import ctcfast.jax
from ctcfast import _cpu

BACK_ENDS = ["torch", "jax"]  # in the order of the page's blocks
# The policy, the labels' dtype and `jit_compile`.
CASES = {
    "float32": ("float32", "int32", False),
    "float32, float labels": ("float32", "float32", False),
    "float32, jit_compile": ("float32", "int32", True),
    "bfloat16": ("mixed_bfloat16", "int32", False),
    "float16": ("mixed_float16", "int32", False),
}
LABELS = [[3, 4, 0, 0], [1, 1, 2, 4], [2, 2, 0, 0], [0, 0, 0, 0], [4, 1, 3, 0]]
WITH_INNER_ZEROS = [[3, 0, 4, 0], [1, 1, 2, 4], [0, 2, 0, 2], [0, 0, 0, 0], [4, 1, 0, 3]]


def fit(model: Any, labels: list[list[int]], dtype: str) -> common.Run:
    def weights() -> np.ndarray:
        return np.concatenate([array.ravel() for array in model.get_weights()])

    before, _cpu.last_call.threads = weights(), 0
    inputs = np.random.default_rng(0).standard_normal((len(labels), 12, 3))
    with mock.patch("ctcfast.jax.ctc_loss", wraps=ctcfast.jax.ctc_loss) as traced:  # XLA's call leaves no `last_call`
        history = model.fit(inputs, np.array(labels, dtype), batch_size=3, epochs=common.STEPS, shuffle=False)
    call = "logits" if _cpu.last_call.threads or traced.called else "stock"
    return common.Run(history.history["loss"], weights() - before, {call})


def work(state: str, is_timed: bool) -> common.Runs | float:
    import keras  # only now, because this chooses the back end

    loss, labels = keras.losses.CTC(), LABELS
    if "ours" in state:
        exec(common.blocks("Keras", "python")[BACK_ENDS.index(keras.backend.backend())], globals())
        loss, labels = globals()["ctc"], WITH_INNER_ZEROS
    if is_timed:
        hidden, _, targets, lengths = (array.detach().numpy() for array in common.large_batch())
        targets[np.arange(common.LABELS) >= lengths[:, None]] = 0
        model = keras.Sequential([keras.Input(hidden.shape[1:]), keras.layers.Dense(common.CLASSES)])
        model.compile("sgd", loss)
        return common.seconds(lambda: model.train_on_batch(hidden, targets))
    if "loaded" in state:
        return {"float32, loaded": fit(keras.saving.load_model("float32.keras"), labels, "int32")}
    runs = {}
    for case, (policy, dtype, jit_compile) in CASES.items():
        keras.utils.set_random_seed(0)
        keras.config.set_dtype_policy(policy)
        model = keras.Sequential([keras.Input((12, 3)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(5)])
        model.compile(keras.optimizers.SGD(0.02, momentum=0.5), loss, jit_compile=jit_compile)
        runs[case] = fit(model, labels, dtype)
        model.save(f"{case}.keras")
    return runs


def in_new_processes(back_end: str, state: str, is_timed: bool) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        place, variables = (Path(__file__).resolve(), Path(folder)), {"KERAS_BACKEND": back_end, "KERAS_HOME": folder}
        first = common.in_new_process(*place, f"--state={state}", *sys.argv[1:], **variables)
        return first if is_timed else first | common.in_new_process(*place, f"--state={state}, loaded", **variables)


def main() -> None:
    given, passes = common.options(), []
    if given.state:
        return common.hand_back(work(given.state, given.time))
    for back_end in BACK_ENDS:
        ours, stock = (in_new_processes(back_end, state, given.time) for state in ("ours", "stock"))
        if given.time:
            common.print_times(f"Keras on {back_end}", ours, stock)
        else:
            passes.append(common.compare(f"Keras on {back_end}", ours, stock, "logits"))
    sys.exit(0 if all(passes) else 1)


if __name__ == "__main__":
    main()
