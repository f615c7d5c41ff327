"""The Python in docs/training.md and docs/toolkits.md runs, and gives what the frameworks' own losses give.

The edits to the speech toolkits need those toolkits, so tools/check_toolkits.sh checks them.
"""

import os
from importlib.util import find_spec

import pages
import pytest

torch = pytest.importorskip("torch")
F, assert_close = torch.nn.functional, torch.testing.assert_close

PAGE = "docs/training.md"
KERAS_RECIPES = dict(zip(["torch", "jax"], pages.blocks("docs/toolkits.md"), strict=True))


@pytest.fixture(scope="module")
def page():
    torch.manual_seed(0)
    return pages.run(PAGE)


def stock(page, hidden):
    return F.ctc_loss(page["head"](page[hidden]).double().log_softmax(2), *page["labels"]).float()


def assert_same_loss_and_gradient(page, got, want):
    assert_close(got, want)
    weights = page["encoder"].weight, page["head"].weight
    assert_close(*(torch.autograd.grad(loss, weights, retain_graph=True) for loss in (got, want)))


def test_the_opening_example(page):
    assert_close(page["loss"], stock(page, "hidden"))
    assert page["encoder"].weight.grad.any()


def test_intermediate_ctc(page):
    assert_same_loss_and_gradient(page, page["mixed_loss"], 0.3 * stock(page, "middle") + 0.7 * stock(page, "last"))


def test_label_priors(page):
    scores = page["log_probs"].double() - 0.3 * page["log_priors"]
    normalised = F.ctc_loss(scores.log_softmax(2), *page["labels"], reduction="none")
    losses = normalised - (scores.logsumexp(2) * page["is_not_padding"]).sum(0)
    assert_same_loss_and_gradient(page, page["prior_loss"], (losses / page["target_lengths"]).mean().float())


KERAS_TRAINING = """
import keras, numpy as np

inputs = np.random.default_rng(0).standard_normal((4, 12, 3))
labels = np.array([[3, 4, 0, 0], [1, 1, 2, 4], [2, 2, 0, 0], [4, 1, 3, 0]])
with_inner_zeros = np.array([[3, 0, 4, 0], [1, 1, 2, 4], [0, 2, 0, 2], [4, 1, 0, 3]])
for loss, targets in (ctc, with_inner_zeros), (keras.losses.CTC(), labels):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((12, 3)), keras.layers.Dense(5)])
    model.compile(keras.optimizers.SGD(0.05), loss)
    losses = model.fit(inputs, targets, epochs=2, verbose=0).history["loss"]
    if loss is ctc:
        model.save("model.keras")
        model = keras.saving.load_model("model.keras")
    print(*losses, *model.fit(inputs, targets, epochs=2, verbose=0).history["loss"])
"""


@pytest.mark.parametrize(("backend", "recipe"), KERAS_RECIPES.items(), ids=KERAS_RECIPES)
def test_keras_trains_with_inner_zeros_and_after_loading(python, tmp_path, backend, recipe):
    if not (find_spec("keras") and find_spec(backend)):  # importing Keras here would choose its back end
        pytest.skip(f"needs Keras and {backend}")
    environment = os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path)}
    printed = python(recipe + KERAS_TRAINING, env=environment, cwd=tmp_path)
    ours, theirs = (list(map(float, line.split())) for line in printed.splitlines())
    assert ours == pytest.approx(theirs, rel=1e-4) and ours[-1] < ours[0]
