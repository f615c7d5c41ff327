"""What each release stored still opens, whole. Its folder in `stored` has the script that made the files with it."""

import io
import pickle

import numpy as np
import pytest
import torch
from reference import by_recursion
from stored.commit_19b1c46 import write as first
from stored.commit_d7f542a import write as second
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import ctcfast.torch
from ctcfast import Segment, Transcript, Word

TWO_WORDS = second.TWO_WORDS
PROBABILITIES = np.eye(4)[[3, 0, 0, 1, 2, 3, 1, 2]] * 0.6 + 0.1

X = torch.randn(9, 3, 5, generator=torch.Generator().manual_seed(0))
TARGETS = torch.tensor([[1, 2, 2, 3], [3, 3, 1, 1], [2, 1, 1, 1]])
FRAMES, LENGTHS = torch.tensor([9, 2, 6]), torch.tensor([4, 2, 1])  # the second item is impossible

opens_numpy_2_pickles = pytest.mark.needs("numpy", "2")


@pytest.fixture
def objects():
    return pickle.loads((first.HERE / "objects.pickle").read_bytes())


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


def each_reduction(finite):
    total = finite.sum()
    means = {"mean": (finite / LENGTHS).mean(), "batch_mean": total / 3, "frame_mean": total / 17}
    return {"none": finite, "sum": total, "label_mean": total / 7} | means


def test_loss_modules():
    stored = torch.load(first.HERE / "modules.pt", weights_only=False)
    total = item_losses(X.log_softmax(2), blank=4)[::2].sum()
    assert_close(stored["torch"](X.transpose(0, 1), TARGETS, FRAMES, LENGTHS), total / 7)
    assert stored["torch"].check_labels is False
    with pytest.warns(UserWarning, match="item 1"):
        assert_close(stored["warpctc"](X, TARGETS, FRAMES, LENGTHS), total[None] / 17)
    assert stored["loss_function"] is ctcfast.torch.transformers_loss


@pytest.mark.needs("torch", "2.13")  # which wrote it
def test_an_exported_program():
    x = X.clone().requires_grad_()
    got = torch.export.load(first.HERE / "program.pt2").module()(x, TARGETS, FRAMES, LENGTHS)
    finite = item_losses(X).nan_to_num(posinf=0)
    total = torch.nn.functional.ctc_loss(x.log_softmax(2), TARGETS, FRAMES, LENGTHS, 0, "sum", zero_infinity=True)
    want = each_reduction(finite) | {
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


@pytest.fixture
def load(monkeypatch):
    monkeypatch.chdir(second.HERE)  # the language models are stored as relative paths
    return lambda name: pickle.loads((second.HERE / f"{name}.pickle").read_bytes())


# Each text that `TWO_WORDS` spells, with its probability, and its base-10 log by `words.arpa`.
TEXTS = {"a a": (0.42, -2.25), "b a": (0.28, -1.75), "a b": (0.18, -1.375), "b b": (0.12, -1.25)}


def scores_of(text):
    """The total, the acoustic score and the language model's, with the stored decoder's weights and hotword."""
    acoustic, by_model = np.log(TEXTS[text][0]), np.log(10) * TEXTS[text][1]
    return pytest.approx((acoustic + 0.5 * by_model + 2 * 2 + 3 * (text == "b a"), acoustic, by_model), abs=1e-5)


@opens_numpy_2_pickles
def test_a_decoder_with_a_language_model_and_hotwords(load):
    decoder = load("decoding")["decoder"]
    found = {each.text: (each.score, each.acoustic_score, each.lm_score) for each in decoder.n_best(TWO_WORDS, 9)}
    assert found == {text: scores_of(text) for text in TEXTS}
    assert "beam_width=7, margin=20.0" in repr(decoder)


@opens_numpy_2_pickles
@pytest.mark.parametrize(
    ("name", "text", "defaults"),
    [("plain", "a a", "32, margin=10"), ("lexicon", "b b", "100, margin=25"), ("pattern", "a b", "100, margin=25")],
)
def test_decoders_with_and_without_constraints(load, name, text, defaults):
    decoder = load("decoding")[name]
    best = decoder.decode(TWO_WORDS)
    assert (best.text, np.exp(best.score)) == (text, pytest.approx(TEXTS[text][0]))
    assert f"beam_width={defaults}" in repr(decoder)


@opens_numpy_2_pickles
def test_a_language_model_over_tokens(load):
    model = load("decoding")["over_tokens"]
    best = ctcfast.Decoder(second.VOCABULARY, model).decode(30 * np.eye(4)[[2, 3]])
    assert (model.order, best.text, best.lm_score) == (2, "ab", pytest.approx(-1.375 * np.log(10)))


def test_binary_language_models_keep_their_words(load):
    pytest.importorskip("kenlm")
    scores = [(model.order, model.score(["cat"])) for model in load("binary_models")]
    assert scores == [(3, pytest.approx(-5.206203))] * 2


@opens_numpy_2_pickles
@pytest.mark.parametrize("name", ["hypothesis", "looked_at"])
def test_hypotheses(load, name):
    best, near = load("decoding")[name], pytest.approx
    assert (best.score, best.acoustic_score, best.lm_score) == scores_of("b a")
    assert (best.text, best.labels.tolist()) == ("b a", [3, 1, 2])
    assert np.isnan(best.confidence)  # which it didn't store
    assert best.tokens.tolist() == [(3, 0, 1, near(0.4)), (1, 1, 2, near(1)), (2, 3, 4, near(0.7))]
    assert best.words(0.5) == [("b", 0, 0.5, near(0.4)), ("a", 1.5, 2, near(0.7))]


@opens_numpy_2_pickles
def test_a_hypothesis_of_a_long_stream(load):
    best = load("decoding")["streamed"]
    assert (best.text, best.tokens.start.tolist()) == ("ab " * 86 + "b", list(range(259)))


@opens_numpy_2_pickles
def test_a_scorer_with_a_decoder(load):
    class Model:
        def decision_function(self, X):
            return X

    assert load("decoding")["scorer"](Model(), [TWO_WORDS] * 2, ["b a", "b b"]) == -0.25  # greedily it is "a a"


def test_transcripts_and_segments(load, tmp_path):
    stored, sure = load("transcripts"), pytest.approx(1)
    segments = [
        Segment("Ab!", 0, 1.4, sure, True, [Word("Ab!", 0, 1, sure)]),
        Segment("Aaaaaaaa", 1.4, 1.4, 0, False, [Word("Aaaaaaaa", 1.4, 1.4, 0)]),
        Segment("A.", 4.6, 6.4, sure, True, [Word("A.", 5, 6, sure)]),
    ]
    assert stored["transcript"] == Transcript(segments, [(2, 3.5)], 6.5)
    assert [word.text for word in stored["transcript"].words] == ["Ab!", "Aaaaaaaa", "A."]
    assert stored["segment"] == Segment("No.", 1.6, 3, 0.1, True, [Word("No.", 2, 3, 0.1)])
    stored["looked_at"].save(tmp_path / "a.ctm")
    assert (tmp_path / "a.ctm").read_text() == "a 1 0.000 1.000 Yes. 0.900\na 1 2.000 1.000 No. 0.100\n"


@pytest.mark.needs("transformers", "5.27")  # which wrote the later one
@pytest.mark.parametrize("way", ["subclass", "loss_function"])
def test_patched_models(load, monkeypatch, way):
    model, stock_loss = load(f"patched_by_{way}"), torch.nn.functional.ctc_loss
    monkeypatch.setattr(torch.nn.functional, "ctc_loss", None)
    labels = TARGETS.masked_fill(torch.arange(4) >= LENGTHS[:, None], -100)
    output = model(X.transpose(0, 1)[..., :2], (torch.arange(9) < FRAMES[:, None]).long(), labels=labels)
    want = stock_loss(output.logits.log_softmax(2).transpose(0, 1), TARGETS, FRAMES, LENGTHS, 4, "mean", True)
    assert type(model).__name__ == "Wav2Vec2BertForCTC"
    assert_close(output.loss, want)
    assert_close(*(torch.autograd.grad(each, model.lm_head.weight, retain_graph=True) for each in (output.loss, want)))


@pytest.mark.needs("torch", "2.13")  # which wrote it
def test_an_exported_program_with_a_linear_head():
    head = hidden, weight, bias = [each.clone().requires_grad_() for each in (X[..., :2], X[:5, 0, 2:4], X[8, 1])]
    program = torch.export.load(second.HERE / "program.pt2")
    assert {"ctcfast.linear_forward.default", "ctcfast.linear_backward.default"} <= {
        str(node.target) for node in program.graph.nodes
    }
    got = program.module()(*head, TARGETS, FRAMES, LENGTHS)

    linear, nothing = torch.nn.functional.linear, torch.empty(0)
    x = linear(*head).log_softmax(2)
    finite = torch.nn.functional.ctc_loss(x, TARGETS, FRAMES, LENGTHS, 0, "none", zero_infinity=True)
    grads = torch.autograd.grad(finite.sum(), head, retain_graph=True)
    weighted_grads = torch.autograd.grad(finite, head, torch.arange(1.0, 4))
    rounded = linear(*(each.bfloat16() for each in head)).float().log_softmax(2)
    want = each_reduction(finite) | {
        "plain": item_losses(x),
        "blank": item_losses(x, blank=4),
        "no_bias": item_losses(linear(hidden, weight).log_softmax(2)),
        "batch_first": item_losses(x),
        "forward": (finite.sum(), *grads[:2], nothing),
        "backward": (nothing, *weighted_grads[1:]),
        "bfloat16": item_losses(rounded).nan_to_num(posinf=0),
    }
    assert_close(got, want)
    for name in "sum", "none":  # one takes its gradients in the forward pass, and the other afterwards
        assert_close(torch.autograd.grad(got[name].sum(), (hidden, weight, bias), retain_graph=True), grads)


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
    assert names_in(pickle.dumps(first.python_objects())) == names_in((first.HERE / "objects.pickle").read_bytes())
    assert names_in(pickle.dumps(first.modules())) == {
        "ctcfast.torch.CTCLoss",
        "ctcfast.torch.transformers_loss",
        "ctcfast.warpctc.CTCLoss",
    }


@opens_numpy_2_pickles
@pytest.mark.parametrize("make", [second.decoding, second.transcripts])
def test_new_pickles_of_decoding_and_transcripts_use_the_same_names(load, make):
    new, old = make(), load(make.__name__)
    assert names_in(pickle.dumps(new)) == names_in((second.HERE / f"{make.__name__}.pickle").read_bytes())
    for made, stored in zip(new.values(), old.values(), strict=True):
        assert vars(made).keys() - {"confidence"} == vars(stored).keys()


@pytest.mark.needs("transformers", "5.27")
def test_new_pickles_of_patched_models_use_the_same_names(load):
    loss = "ctcfast.torch.transformers_loss"
    assert names_in(pickle.dumps(second.patched_model())) == {loss}
    assert names_in(pickle.dumps(load("patched_by_subclass"))) == {loss, "ctcfast.torch._transformers.new_patched"}
