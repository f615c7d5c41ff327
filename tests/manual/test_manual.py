"""The examples in the README and the guides run, and give what their pages say.

The pages that need a model's files have tests of their own, which `RUN_ELSEWHERE` names.
"""

import copy
import re

import numpy as np
import pages
import pytest
from graphs import texts_of
from numpy.testing import assert_allclose, assert_array_equal

import ctcfast

RUN_ELSEWHERE = {
    "docs/transcripts.md": "manual/test_transcripts_page.py",
    "docs/decoding.md": "manual/test_decoding_page.py",
    "docs/language-models.md": "manual/test_decoding_page.py",
    "docs/ocr.md": "manual/test_decoding_page.py",
    "docs/index.md": "manual/test_first_page.py",
    "docs/toolkits.md": "bridges/test_recipes.py",
    "docs/training.md": "bridges/test_recipes.py",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Runs a page, and checks that it prints what it states: in a comment after `print`, or in the text block below."""

    def run_and_check(page, part=slice(None), **supplied):
        names = pages.run(page, part, **supplied)
        stated = []
        for block in pages.blocks(page)[part]:
            stated += re.findall(r"(?m)^ *print\(.*\)  # (.*)$", block)
            if "print(" in block and (below := re.match(r"(?s)```\n\n```text\n(.*?)```", text_after(page, block))):
                stated += below[1].splitlines()
        assert capsys.readouterr().out.splitlines() == stated
        return names

    return run_and_check


def text_after(page, block):
    return pages.read(page).partition(block.lstrip("\n"))[2]


def test_every_page_with_python_is_run():
    found = [path.relative_to(pages.ROOT).as_posix() for path in (pages.ROOT / "docs").rglob("*.md")]
    run_here = re.findall(r'run\("([\w/-]+\.md)"', pages.read("tests/manual/test_manual.py"))
    with_python = {page for page in ["README.md", *found] if pages.blocks(page)}
    assert with_python == {*run_here, *RUN_ELSEWHERE}
    for page, test in RUN_ELSEWHERE.items():
        assert page.removeprefix("docs/") in pages.read(f"tests/{test}")


@pytest.mark.parametrize("index", range(len(pages.blocks("README.md"))))
def test_each_block_of_the_readme_runs_alone(index):
    if "torch" in pages.blocks("README.md")[index]:
        pytest.importorskip("torch")
    pages.run("README.md", slice(index, index + 1))


def test_the_loss(run):
    page = run("docs/loss.md")
    assert page["loss"] == pytest.approx(np.mean(page["losses"] / [5, 3]))
    assert page["grad"][:35, 1].all() and not page["grad"][35:, 1].any()
    assert_array_equal(page["from_ragged"], page["losses"])
    assert_array_equal(page["from_batch_first"], page["losses"])


def test_graphs(run):
    torch = pytest.importorskip("torch")
    pytest.importorskip("rapidfuzz")
    page = run("docs/graphs.md")
    vocabulary, logits = page["vocabulary"], page["logits"]
    spellings = ctcfast.score_candidates(logits[:, 0], [vocabulary.encode(text) for text in ("a colour", "a color")])
    assert ctcfast.ctc_loss(logits[:, 0], page["graph"]) == pytest.approx(-np.logaddexp(*spellings))
    assert len(texts_of(page["every_split"])) == 5

    # Merging a class into the blank is the same as a loop of it in every state.
    labels, space = page["without_spaces"][0], page["unmarked"]
    arcs = [(at, at + 1, label) for at, label in enumerate(labels)] + [(at, at, space) for at in range(len(labels) + 1)]
    merged = ctcfast.ctc_loss(page["merged"].detach()[:, 0], labels, use_softmax=False)
    assert merged == pytest.approx(ctcfast.ctc_loss(logits[:, 0], ctcfast.TargetGraph(arcs, [len(labels)])))

    best = ctcfast.score_candidates(logits[:35, 1], [hypothesis.labels for hypothesis in page["found"][1]])
    torch.testing.assert_close(page["scores"][1].detach(), torch.tensor(best))
    assert page["errors"].min() <= page["expected_errors"] <= page["errors"].max()


def test_inf_and_nan(run):
    assert np.isfinite(run("docs/inf-and-nan.md")["losses"][0])


def test_numerics(run):
    assert 0 < run("docs/numerics.md")["error"] < 1e-6


def test_vocabularies(run):
    run("docs/text.md")
    vocabulary = ctcfast.Vocabulary(["_", "a", "t", "ts", "sh"])
    assert [vocabulary[label] for label in vocabulary.encode("atsha")] == ["a", "t", "sh", "a"]


def test_forced_alignment(run):
    page = run("docs/forced-alignment.md", slice(-1))
    assert page["alignment"].path.tolist() == page["probabilities"].argmax(1).tolist() == page["heard"]
    assert_allclose(page["probabilities"].sum(1), 1)


def test_the_plot_of_a_forced_alignment(run, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.close(run("docs/forced-alignment.md")["ax"].figure)
    assert (tmp_path / "alignment.png").stat().st_size


def test_joint_decoding(run):
    """tests/bridges/test_generate.py runs its third block, and tools/check_toolkits.sh the rest."""
    assert run("docs/joint-decoding.md", slice(2))["scores"].shape == (3, 2)


def test_edits(run):
    run("docs/edits.md", slice(-1))


def test_the_edits_of_a_recording(run, tmp_path):
    """A folder has the model's name."""
    pytest.importorskip("transformers")
    from matplotlib import pyplot
    from tones import save_model, say

    (tmp_path / "facebook").mkdir()
    save_model(tmp_path / "facebook" / "wav2vec2-base-960h")
    say("talk.wav", "___CAB BA ___")
    page = run("docs/edits.md", recording="talk.wav", text="CAB BC")
    pyplot.close(page["ax"].figure)
    assert page["edits"].confidence.argmin() == 5 and (tmp_path / "edits.png").stat().st_size


def test_alignment_of_tensors(run):
    pytest.importorskip("torch")
    assert run("docs/torch-alignment.md")["scores"][1, 4:].tolist() == [0, 0]


def test_pytorch(run):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    page = run("docs/pytorch.md")
    logits, labels = page["logits"], [page[name] for name in ("targets", "input_lengths", "target_lengths")]
    stock = torch.nn.CTCLoss()(logits.double().log_softmax(2), *labels).float()
    torch.testing.assert_close([page["loss"], page["faster_loss"]], [stock, stock])
    torch.testing.assert_close(logits.grad, *torch.autograd.grad(stock, logits))


def test_warpctc(run):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    page = run("docs/warpctc.md")
    acts, labels = page["acts"], [page[name] for name in ("labels", "act_lens", "label_lens")]
    total = torch.nn.functional.ctc_loss(acts.log_softmax(2), *labels, reduction="sum")
    torch.testing.assert_close(page["cost"], total[None] / 2)
    assert acts.grad.any()


def test_hugging_face(run, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16, conv_dim=(8,) * 7,
        num_conv_pos_embedding_groups=2,
    )  # fmt: skip
    stock = transformers.Wav2Vec2ForCTC(config).eval()
    monkeypatch.setattr(transformers.AutoModelForCTC, "from_pretrained", lambda name: copy.deepcopy(stock))
    page = run("docs/hugging-face.md")
    want = stock(page["audio"], labels=page["labels"]).loss
    torch.testing.assert_close([page["output"].loss, page["loss"]], [want, want])
    assert "ctcfast" in page["output"].loss.grad_fn.name() and page["model"].lm_head.weight.grad.any()


def test_jax(run):
    pytest.importorskip("jax")
    page = run("docs/jax.md")
    logits, labels = np.asarray(page["logits"]), np.asarray(page["labels"])
    loss, grad = ctcfast.ctc_loss_and_grad(logits, labels, [50, 35], [5, 3], reduction="batch_mean", batch_first=True)
    assert_allclose(page["loss"], loss, rtol=1e-6)
    assert_allclose(page["grad"], grad, atol=1e-6)


def scores_of(search):
    return search.cv_results_["mean_test_score"]


def test_scoring(run):
    pytest.importorskip("sklearn")
    pytest.importorskip("rapidfuzz")
    page = run("docs/scoring.md", slice(-1))
    assert_allclose(scores_of(page["padded_search"]), scores_of(page["search"]))
    assert page["loss"] == pytest.approx(-page["search"].best_score_)


def test_scoring_on_a_cluster(run):
    pytest.importorskip("sklearn")
    pytest.importorskip("rapidfuzz")
    distributed = pytest.importorskip("dask.distributed", exc_type=ImportError)
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None, protocol="inproc") as cluster:
        page = run("docs/scoring.md", scheduler_address=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks
    assert_allclose(scores_of(page["search"]), scores_of(page["padded_search"]))


@pytest.mark.gpu
def test_the_gpu(run):
    pytest.importorskip("cupy")
    page = run("docs/gpu.md")
    on_host = page["logits"].get(), page["targets"], page["input_lengths"], page["target_lengths"]
    for reduction, names in {"mean": ("loss", "grad"), "none": ("losses", "graph_grad")}.items():
        for name, want in zip(names, ctcfast.ctc_loss_and_grad(*on_host, reduction=reduction), strict=True):
            assert_allclose(page[name].get(), want, rtol=1e-5, atol=1e-5)
