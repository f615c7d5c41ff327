"""Compares the hypotheses of SpeechBrain's beam search with the manual's prefix scorer and with its own."""

import sys

import joint
import torch
from speechbrain.decoders import S2STransformerBeamSearcher, scorer
from speechbrain.lobes.models.transformer.TransformerASR import TransformerASR
from speechbrain.nnet.linear import Linear
from torch import Tensor
from torch.nn import functional

import ctcfast.torch

START, END, WIDTH = joint.CLASSES - 2, joint.CLASSES - 1, 32


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.transformer = TransformerASR(
            joint.CLASSES, joint.FEATURES, WIDTH, 2, num_encoder_layers=1, num_decoder_layers=1, d_ffn=64, causal=False
        )
        self.ctc_head, self.decoder_head = (Linear(joint.CLASSES, input_size=WIDTH) for _ in range(2))

    def forward(self, batch: joint.Batch) -> Tensor:
        given = functional.pad(batch.labels.clamp(min=0), (1, 0), value=START)
        wanted = functional.pad(batch.labels, (0, 1), value=-1).scatter(1, batch.lengths[:, None], END)
        encoded, decoded = self.transformer(batch.features, given, batch.frames / batch.frames.max())
        of_ctc = ctcfast.torch.ctc_loss(
            self.ctc_head(encoded), batch.labels, batch.frames, batch.lengths, use_softmax=True, batch_first=True
        )
        return of_ctc + functional.cross_entropy(self.decoder_head(decoded).mT, wanted, ignore_index=-1)


@torch.no_grad()
def search(model: Model, batch: joint.Batch, kind: type, role: str, weight: float) -> list[joint.Ranking]:
    scorers = scorer.ScorerBuilder({"ctc": weight}, **{f"{role}_scorers": [kind(model.ctc_head, 0, END)]})
    searcher = S2STransformerBeamSearcher(
        [model.transformer, model.decoder_head], bos_index=START, eos_index=END, min_decode_ratio=0, max_decode_ratio=1,
        beam_size=10, scorer=scorers, return_topk=True, topk=5, using_eos_threshold=False,
    )  # fmt: skip
    shares = batch.frames / batch.frames.max()
    texts, _, scores, _ = searcher(model.transformer.encode(batch.features, shares), shares)
    return [
        [([label for label in text if label not in (0, END)], score) for text, score in zip(*ranking, strict=True)]
        for ranking in zip(texts.tolist(), scores.tolist(), strict=True)
    ]


def compare(model: Model, state: str) -> list[bool]:
    names: dict[str, type] = {}
    exec(joint.recipe("SpeechBrain"), names)
    batch, passes = joint.spoken(12), []
    for role, weight in ("full", 0.4), ("partial", 0.4), ("full", 1.0):
        ours, stock = (search(model, batch, kind, role, weight) for kind in (names["CTCScorer"], scorer.CTCScorer))
        passes.append(joint.compare(f"SpeechBrain, {state}, {role} scorer, weight {weight}", ours, stock, batch))
    return passes


def main() -> None:
    torch.manual_seed(0)
    model = Model().eval()
    passes = compare(model, "untrained")
    joint.train(model, lambda: model(joint.spoken(32)))
    passes += compare(model, "trained")
    sys.exit(0 if all(passes) else 1)


if __name__ == "__main__":
    main()
