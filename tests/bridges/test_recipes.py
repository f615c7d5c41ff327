"""The code in docs/training.md runs, and gives what the frameworks' own losses give."""

import os
import re
import textwrap
from importlib.util import find_spec

import pages
import pytest

torch = pytest.importorskip("torch")
F, assert_close = torch.nn.functional, torch.testing.assert_close

PAGE = "docs/training.md"
KERAS_ON_TORCH, KERAS_ON_JAX = pages.blocks(PAGE)[-2:]


@pytest.fixture(scope="module")
def page():
    torch.manual_seed(0)
    return pages.run(PAGE, slice(-2))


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


@pytest.mark.parametrize(
    ("backend", "recipe"), [("torch", KERAS_ON_TORCH), ("jax", KERAS_ON_JAX)], ids=["torch", "jax"]
)
def test_keras(python, tmp_path, backend, recipe):
    if not (find_spec("keras") and find_spec(backend)):  # importing Keras here would choose its back end
        pytest.skip(f"needs Keras and {backend}")
    training = """
        import keras, numpy as np
        rng = np.random.default_rng(0)
        inputs, labels = rng.standard_normal((8, 12, 3)), rng.integers(1, 5, (8, 4)) * np.tri(8, 4, dtype=int)
        for loss in ctc, keras.losses.CTC():
            keras.utils.set_random_seed(0)
            model = keras.Sequential([keras.Input((12, 3)), keras.layers.Dense(5)])
            model.compile(keras.optimizers.SGD(0.05), loss)
            print(*model.fit(inputs, labels, batch_size=4, epochs=3, verbose=0).history["loss"])
    """
    environment = os.environ | {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path)}
    printed = python(recipe + textwrap.dedent(training), env=environment)
    ours, theirs = (list(map(float, line.split())) for line in printed.splitlines())
    assert ours == pytest.approx(theirs, rel=1e-4) and ours[-1] < ours[0]


def as_a_base_class(base, log_probs, targets, frames, lengths):
    class Loss(base):
        def forward(self, scores, **labels):
            return super().forward(log_probs=scores, **labels)

    loss = Loss(blank=6, reduction="none", zero_infinity=False)
    return loss(log_probs, targets=targets, input_lengths=frames, target_lengths=lengths)


# How each one calls the name that is replaced.
TOOLKITS = {
    "ESPnet": lambda name, x, y, *sizes: name(reduction="none", zero_infinity=True)(x, y[y > 0], *sizes),
    "NeMo": as_a_base_class,
    "SpeechBrain": lambda name, x, y, *sizes: name(x, y, *map(torch.Tensor.int, sizes), 0, zero_infinity=True),
    "WeNet": lambda name, x, y, *sizes: name(blank=0, reduction="sum")(x, y.masked_fill(y == 0, -1), *sizes),
}


@pytest.mark.parametrize("toolkit", TOOLKITS)
def test_the_name_to_change_in_a_toolkit(page, toolkit):
    names = re.search(rf"(?m)^\| {toolkit}\b.* \| `(.*)` \| `(.*)` \|$", pages.read(PAGE)).groups()
    logits = torch.randn(2, 9, 7, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    labels = torch.tensor([[1, 2, 2], [5, 0, 0]]), torch.tensor([9, 6]), torch.tensor([3, 1])
    results = []
    for name in names:
        replaced = eval(name, {"torch": torch, "nn": torch.nn, "ctcfast": page["ctcfast"]})
        loss = TOOLKITS[toolkit](replaced, logits.log_softmax(2).transpose(0, 1), *labels)
        results.append((loss, torch.autograd.grad(loss.sum(), logits)))
    assert_close(*results)
    assert ["ctcfast" in loss.grad_fn.name() for loss, _ in results] == [False, True]
