"""What commit 19b1c46 stored still opens, whole. `stored/write.py` made the files with that commit."""

import inspect
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from reference import by_recursion
from stored.write import modules, python_objects
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import ctcfast.torch

STORED = Path(__file__).parents[1] / "stored"
PROBABILITIES = np.eye(4)[[3, 0, 0, 1, 2, 3, 1, 2]] * 0.6 + 0.1

X = torch.randn(9, 3, 5, generator=torch.Generator().manual_seed(0))
TARGETS = torch.tensor([[1, 2, 2, 3], [3, 3, 1, 1], [2, 1, 1, 1]])
FRAMES, LENGTHS = torch.tensor([9, 2, 6]), torch.tensor([4, 2, 1])  # the second item is impossible

opens_numpy_2_pickles = pytest.mark.needs("numpy", "2")


@pytest.fixture
def objects():
    return pickle.loads((STORED / "objects.pickle").read_bytes())


@opens_numpy_2_pickles
def test_vocabularies(objects):
    assert objects["letters"].encode("ba").tolist() == [2, 1]
    vocabulary = objects["vocabulary"]
    assert (vocabulary.blank, vocabulary.encode("h\u00e9 h").tolist()) == (3, [0, 1, 2, 0, 2])


@opens_numpy_2_pickles
def test_alignments_and_words(objects):
    alignment, likely = objects["alignment"], pytest.approx(0.7)
    assert alignment.path.tolist() == [3, 0, 0, 1, 2, 3, 1, 2]
    assert np.exp(alignment.frame_scores) == likely and np.exp(alignment.score / 8) == likely
    assert alignment.tokens.start.tolist() == [1, 3, 4, 6, 7]
    assert objects["looked_at"].tokens.label.tolist() == [0, 1]
    assert objects["words"] == [("h\u00e9", 0.5, 2, likely), ("\u00e9", 3, 3.5, likely)]
    fresh = alignment.words(objects["vocabulary"], 0.5)
    assert fresh == objects["words"] and type(fresh[0]) is type(objects["words"][0])


@opens_numpy_2_pickles
def test_a_scorer(objects):
    class Model:
        decision_function = None  # the scorer was told to pass over this

        def predict_proba(self, X):
            return X

    scorer, want = objects["scorer"], 2 * by_recursion(np.log(PROBABILITIES), [0, 1, 2], blank=3)[0]
    assert -scorer(Model(), [PROBABILITIES] * 2, ["h\u00e9"] * 2) == pytest.approx(want)
    assert scorer.get_metadata_routing().score.requests == {"sample_weight": True, "input_lengths": "frames"}


def item_losses(x, blank=0):
    """By PyTorch, which uses the scores as they are."""
    return torch.nn.functional.ctc_loss(x, TARGETS, FRAMES, LENGTHS, blank, "none")


def test_loss_modules():
    stored = torch.load(STORED / "modules.pt", weights_only=False)
    total = item_losses(X.log_softmax(2), blank=4)[::2].sum()
    assert_close(stored["torch"](X.transpose(0, 1), TARGETS, FRAMES, LENGTHS), total / 7)
    assert stored["torch"].check_labels is False
    with pytest.warns(UserWarning, match="item 1"):
        assert_close(stored["warpctc"](X, TARGETS, FRAMES, LENGTHS), total[None] / 17)
    assert stored["loss_function"] is ctcfast.torch.transformers_loss


@pytest.mark.needs("torch", "2.13")  # which wrote it
def test_an_exported_program():
    x = X.clone().requires_grad_()
    got = torch.export.load(STORED / "program.pt2").module()(x, TARGETS, FRAMES, LENGTHS)
    finite = item_losses(X).nan_to_num(posinf=0)
    total = torch.nn.functional.ctc_loss(x.log_softmax(2), TARGETS, FRAMES, LENGTHS, 0, "sum", zero_infinity=True)
    want = {
        "none": finite,
        "sum": finite.sum(),
        "mean": (finite / LENGTHS).mean(),
        "batch_mean": finite.sum() / 3,
        "frame_mean": finite.sum() / 17,
        "label_mean": finite.sum() / 7,
        "plain": item_losses(X),
        "blank": item_losses(X, blank=4),
        "use_softmax": item_losses(X.log_softmax(2)),
        "batch_first": item_losses(X),
        "grad": torch.autograd.grad(total, x)[0],
    }
    assert_close(got, want)
    assert_close(torch.autograd.grad(got["use_softmax"].sum(), x)[0], want["grad"])


def test_the_shapes_that_a_compiled_gpu_graph_asserts():
    with FakeTensorMode():
        x, targets, lengths = torch.empty(9, 3, 50, device="cuda"), torch.empty(3, 4).long(), torch.empty(3).long()
        outputs = torch.ops.ctcfast.forward(x, targets, lengths, lengths, [0, 2, 0, 1, 0, 1])
    assert [output.shape for output in outputs] == [(), (3,), (240,)]


def test_the_old_name_does_not_hide_the_source():
    assert inspect.getsource(ctcfast.Vocabulary).startswith("class Vocabulary:")


def names_in(stored):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(stored)).load()
    return {name for name in names if name.startswith("ctcfast")}


@opens_numpy_2_pickles
def test_new_pickles_use_the_same_names():
    assert names_in(pickle.dumps(python_objects())) == names_in((STORED / "objects.pickle").read_bytes())
    assert names_in(pickle.dumps(modules())) == {
        "ctcfast.torch.CTCLoss",
        "ctcfast.torch.transformers_loss",
        "ctcfast.warpctc.CTCLoss",
    }
