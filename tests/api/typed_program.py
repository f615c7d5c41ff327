"""A user's program, for mypy to read and not to be run. Each `type: ignore` marks a slip that it has to find."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from typing_extensions import assert_type

import ctcfast
import ctcfast.metrics
import ctcfast.torch
from ctcfast import Alignment, Decoder, Hypothesis, Vocabulary, Word

Float = np.floating[Any]
Floats = NDArray[Float]
Labels = NDArray[np.int64]

item, batch = np.zeros((9, 4), np.float32), np.zeros((9, 2, 4), np.float32)
target, targets = np.array([1, 2]), [[1, 2], [3]]
vocabulary = Vocabulary("_abc")


def decoding() -> None:
    decoder = Decoder(vocabulary, ctcfast.NGramModel("lm.arpa"), hotwords=["abc"]).replace(margin=5, pattern="a+")
    assert_type(decoder.decode(item), Hypothesis)
    assert_type(decoder.decode([item, item], progress=True), list[Hypothesis])
    assert_type(decoder.decode(batch, [9, 4]), list[Hypothesis])
    assert_type(decoder.n_best(item, 3), list[Hypothesis])
    assert_type(decoder.n_best(batch, 3, batch_first=False), list[list[Hypothesis]])
    assert_type(decoder.tune([item], ["abc"]).stream().feed(item).words(0.02), list[Word])
    decoder.replace(width=5)  # type: ignore[call-arg]


def graphs() -> None:
    graph = ctcfast.TargetGraph([(0, 1, 2), (1, 1, ctcfast.TargetGraph.ANY, -1.5)], {1: 0.0})
    mixed: list[ctcfast.TargetGraph | Labels] = [ctcfast.TargetGraph.choices([[[1], []]]), target]
    assert_type(ctcfast.ctc_loss(item, graph, delay_penalty=0.01), Float)
    assert_type(ctcfast.ctc_loss_and_grad(batch, mixed, delay_penalty=0.01), tuple[Floats, Floats])
    assert_type(ctcfast.posteriors(batch, [graph, graph]), Floats)
    assert_type(ctcfast.forced_align(item, vocabulary.graph("ab")), Alignment)
    assert_type(ctcfast.TargetGraph.tolerant(target, insertion=-1).finals, dict[int, float])
    assert_type(ctcfast.torch.ctc_loss(torch.zeros(9, 2, 4), mixed, [9, 9]), torch.Tensor)
    ctcfast.min_frames(graph)  # type: ignore[call-overload]


def one_item() -> None:
    assert_type(ctcfast.ctc_loss(item, target), Float)
    assert_type(ctcfast.ctc_loss([[0.0, 1.0]], [1]), Float)
    assert_type(ctcfast.ctc_loss_and_grad(item, target, 9, 2), tuple[Float, Floats])
    assert_type(ctcfast.forced_align(item, vocabulary.encode("ab")), Alignment)
    assert_type(ctcfast.forced_align(item, target, skip_infeasible=True), Alignment | None)
    assert_type(ctcfast.greedy_decode(item), Labels)
    assert_type(ctcfast.greedy_align(item, use_softmax=False), Alignment)
    assert_type(ctcfast.score_candidates(item, targets), Floats)
    assert_type(ctcfast.PrefixScorer(item).next_scores([[1], [1, 2]], candidates=[[0], [1]]), Floats)
    assert_type(ctcfast.edit_scores(item, target).score, float)
    assert_type(ctcfast.min_frames([1, 1]), np.int64)
    assert_type(ctcfast.forced_align(item, target).words(vocabulary), list[Word])
    print([end - start for _, start, end, _ in ctcfast.forced_align(item, target).tokens])


def a_batch() -> None:
    assert_type(ctcfast.ctc_loss(batch, targets, input_lengths=[9, 4]), Floats)
    assert_type(ctcfast.ctc_loss(batch, targets, reduction="mean"), Float)
    assert_type(ctcfast.ctc_loss_and_grad(batch, targets, out=batch.copy()), tuple[Floats, Floats])
    assert_type(ctcfast.ctc_loss_and_grad(batch, targets, reduction="sum"), tuple[Float, Floats])
    assert_type(ctcfast.forced_align(batch, targets), list[Alignment])
    assert_type(ctcfast.forced_align(batch, targets, skip_infeasible=True), list[Alignment | None])
    assert_type(ctcfast.greedy_decode(batch, batch_first=False), list[Labels])
    assert_type(ctcfast.greedy_align(batch, [9, 4]), list[Alignment])
    assert_type(ctcfast.posteriors(batch, targets), Floats)
    assert_type(ctcfast.log_softmax(batch), Floats)
    assert_type(ctcfast.min_frames(targets), Labels)


def a_ragged_batch(items: list[NDArray[np.float32]]) -> None:
    assert_type(ctcfast.ctc_loss(items, targets), Floats)
    assert_type(ctcfast.ctc_loss_and_grad(items, targets), tuple[Floats, list[Floats]])
    assert_type(ctcfast.ctc_loss_and_grad(items, targets, reduction="mean"), tuple[Float, list[Floats]])
    assert_type(ctcfast.forced_align(items, targets), list[Alignment])
    assert_type(ctcfast.greedy_decode(items), list[Labels])
    assert_type(ctcfast.greedy_align(items), list[Alignment])
    assert_type(ctcfast.posteriors(items, targets), list[Floats])


def any_rank(array: NDArray[np.float32], tensor: torch.Tensor, anything: ArrayLike) -> None:
    assert_type(ctcfast.ctc_loss(array, target), Floats)
    assert_type(ctcfast.ctc_loss_and_grad(array, target, reduction="mean"), tuple[Float, Floats])
    assert_type(ctcfast.ctc_loss(tensor, tensor, reduction="mean"), Float)
    assert_type(ctcfast.greedy_decode(array), Labels)
    assert_type(ctcfast.greedy_decode(array, [9, 4]), list[Labels])
    assert_type(ctcfast.forced_align(array, target).score, float)
    assert_type(ctcfast.forced_align(array, targets)[0], Alignment)
    assert_type(ctcfast.forced_align(tensor, target).score, float)
    assert_type(ctcfast.ctc_loss(tensor, tensor, tensor, tensor), Floats)
    assert_type(ctcfast.greedy_decode(tensor, blank=np.argmax(array)), Labels)
    assert_type(ctcfast.greedy_decode(tensor, batch_first=True), list[Labels])
    assert_type(ctcfast.forced_align(tensor, targets, skip_infeasible=True), list[Alignment | None])
    assert_type(ctcfast.posteriors([tensor, tensor], targets), list[Floats])
    print(ctcfast.ctc_loss(anything, anything, anything), ctcfast.forced_align(anything, anything).score)


def on_a_gpu(cupy_array: Any) -> None:
    ctcfast.ctc_loss(cupy_array, targets, reduction="mean").get()
    ctcfast.ctc_loss_and_grad(cupy_array, targets)[1].get()
    ctcfast.posteriors(cupy_array, targets).get()
    ctcfast.log_softmax(cupy_array).get()


def vocabularies(tokenizer: object) -> None:
    assert_type(Vocabulary.load("keys.txt", before=[""], after=[" "], unspaced=True), Vocabulary)
    assert_type(Vocabulary.from_tokenizer(tokenizer, blank=0, trailing_gap=True)[len(vocabulary) - 1], str)
    Vocabulary.load("tokens.txt", wordgap="|")  # type: ignore[call-arg]


def transcripts() -> None:
    transcript = ctcfast.align_text(item, ["a b"], vocabulary, frame_seconds=0.02, spell={"2": "two"}.get)
    assert_type(transcript.segments[0].words[0].start, float)
    assert_type(ctcfast.Transcript.from_words(transcript.words).untranscribed, list[tuple[float, float]])
    ctcfast.align_text(item, "a b", vocabulary)  # type: ignore[call-arg]


def slips(array: NDArray[np.float32], tensor: torch.Tensor) -> None:
    ctcfast.ctc_loss(batch, targets, reduction="avg")  # type: ignore[call-overload]
    ctcfast.ctc_loss_and_grad(array, targets, reduction="avg")  # type: ignore[call-overload]
    ctcfast.ctc_loss(batch, targets, zero_inf=True)  # type: ignore[call-overload]
    ctcfast.torch.CTCLoss(reduction="avg")  # type: ignore[arg-type]
    ctcfast.torch.ctc_loss(tensor, tensor, [9], (2,), reduction="avg")  # type: ignore[arg-type]
    ctcfast.metrics.ctc_log_loss(targets, batch, reduction="none")  # type: ignore[arg-type]
    ctcfast.metrics.ctc_scorer("wer")  # type: ignore[arg-type]
    print(ctcfast.forced_align(item, target).tokenz)  # type: ignore[attr-defined]
    print(ctcfast.forced_align(array, target).tokenz)  # type: ignore[attr-defined]
    print(ctcfast.forced_align(batch, targets).tokens)  # type: ignore[attr-defined]
    print(ctcfast.forced_align(item, target).words(vocabulary)[0].txt)  # type: ignore[attr-defined]
