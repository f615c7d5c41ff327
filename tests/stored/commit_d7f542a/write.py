"""Writes the pickles and the program beside it. Run it only with commit d7f542a installed, which defines the format.

A model is patched in one way before transformers 5.21 and in another since, so it was run with a release of each kind.
"""

import os
import pickle
import re
from pathlib import Path

import numpy as np
import torch

import ctcfast
import ctcfast.torch
from ctcfast.metrics import ctc_scorer

HERE = Path(__file__).resolve().parent
REDUCTIONS = "none", "sum", "mean", "batch_mean", "frame_mean", "label_mean"

VOCABULARY = ctcfast.Vocabulary("_|ab", word_gap="|")
TWO_WORDS = np.log(np.array([[0, 0, 0.6, 0.4], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0.7, 0.3]]).clip(1e-30))


class EveryOption(torch.nn.Module):
    """Each option changes one of the results, so none can take another's place unnoticed."""

    def forward(self, hidden, weight, bias, *labels):
        loss, head = ctcfast.torch.linear_ctc_loss, (hidden, weight, bias)
        results = {reduction: loss(*head, *labels, reduction=reduction, zero_infinity=True) for reduction in REDUCTIONS}
        results["plain"] = loss(*head, *labels, reduction="none")
        results["blank"] = loss(*head, *labels, reduction="none", blank=4)
        results["no_bias"] = loss(hidden, weight, None, *labels, reduction="none")
        results["batch_first"] = loss(hidden.transpose(0, 1), weight, bias, *labels, reduction="none", batch_first=True)

        # Both operators, as an exported training step has them, and as autocast calls the first.
        forward, backward = torch.ops.ctcfast.linear_forward, torch.ops.ctcfast.linear_backward
        tensors = *(each.detach() for each in head), *labels
        summed, by_item = ([0, REDUCTIONS.index(name), 1, 1, 0, 0] for name in ("sum", "none"))
        results["forward"] = forward(*tensors, summed, torch.float32, [1, 1, 0])
        results["backward"] = backward(torch.arange(1.0, 4), *tensors, by_item, torch.float32, [0, 1, 1])
        results["bfloat16"] = forward(*tensors, by_item, torch.bfloat16, [0, 0, 0])[0]
        return results


def language_model(name, **options):
    """It would store absolute paths, which hold only where it was written. These hold in this folder."""
    model = ctcfast.NGramModel(HERE / name, **options)
    model._path = Path(name)
    if isinstance(model._words, Path):
        model._words = Path(model._words.name)
    return model


def decoding():
    weights = {"lm_weight": 0.5, "word_bonus": 2, "hotword_weight": 3}
    decoder = ctcfast.Decoder(
        VOCABULARY, language_model("words.arpa"), beam_width=7, margin=20, hotwords=["b a"], **weights
    )
    looked_at = decoder.decode(TWO_WORDS)
    assert looked_at.text and len(looked_at.labels)  # from now on they and the tokens are part of its pickle
    stream = ctcfast.Decoder(VOCABULARY).stream()
    stream.feed(30 * np.eye(4)[[2, 3, 1] * 86])  # enough for it to set tokens aside, which a pickle holds apart
    return {
        "plain": ctcfast.Decoder(VOCABULARY),
        "decoder": decoder,
        "lexicon": ctcfast.Decoder(VOCABULARY, lexicon=["b", "ab"]),
        "pattern": ctcfast.Decoder(VOCABULARY, pattern=re.compile(r"a \s b", re.VERBOSE)),
        "over_tokens": language_model("words.arpa", unit="token"),
        "hypothesis": decoder.decode(TWO_WORDS),
        "looked_at": looked_at,
        "streamed": stream.feed(30 * np.eye(4)[[3]]),
        "scorer": ctc_scorer("word_error_rate", vocabulary=VOCABULARY, decoder=decoder),
    }


def binary_models():
    return [language_model("wordless.bin", words=words) for words in (["cat"], HERE / "unigrams.txt")]


def transcripts():
    logits = 30 * np.eye(4)[[2, 3, 1, 0, 3, 2, 3, 0, 0, 1, 2, 2, 0]]
    options = {"frame_seconds": 0.5, "skip_unspoken": True}
    transcript = ctcfast.align_text(logits, ["Ab!", "Aaaaaaaa", "A."], VOCABULARY, **options)
    looked_at = ctcfast.Transcript.from_words([("Yes.", 0, 1, 0.9), ("No.", 2, 3, 0.1)])
    assert looked_at.words  # from now on they are part of its pickle
    return {"transcript": transcript, "looked_at": looked_at, "segment": looked_at.segments[1]}


def patched_model():
    import transformers

    config = transformers.Wav2Vec2BertConfig(
        vocab_size=5, pad_token_id=4, ctc_loss_reduction="mean", ctc_zero_infinity=True,
        hidden_size=4, num_hidden_layers=0, feature_projection_input_dim=2,
    )  # fmt: skip
    torch.manual_seed(0)
    return ctcfast.torch.patch_transformers(transformers.Wav2Vec2BertForCTC(config).eval())


def program():
    head = torch.zeros(9, 3, 2), torch.zeros(5, 2), torch.zeros(5)
    labels = torch.ones(3, 4, dtype=torch.int64), torch.full([3], 9), torch.full([3], 2)
    exported = torch.export.export(EveryOption(), (*(each.requires_grad_() for each in head), *labels))
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the writer's paths
    return exported


if __name__ == "__main__":
    os.chdir(HERE)
    model = patched_model()
    way = "subclass" if hasattr(model, "_has_ctcfast_loss") else "loss_function"
    Path(f"patched_by_{way}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    for make in decoding, binary_models, transcripts:
        Path(f"{make.__name__}.pickle").write_bytes(pickle.dumps(make(), protocol=4))
    torch.export.save(program(), "program.pt2")
