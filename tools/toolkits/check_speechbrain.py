"""Trains a SpeechBrain model on texts with characters that its tokenizer doesn't know."""

from collections.abc import Iterator
from pathlib import Path

import common
import speechbrain as sb
import torch
from speechbrain.dataio.batch import PaddedBatch
from speechbrain.lobes.models.VanillaNN import VanillaNN
from speechbrain.nnet.activations import Softmax
from speechbrain.nnet.linear import Linear
from speechbrain.nnet.losses import ctc_loss
from speechbrain.tokenizers.SentencePiece import SentencePiece
from torch import Tensor

KNOWN_TEXTS = ["the cat sat on the mat", "a man ate the ham", "she has seen the sea", "a cone on a stone"]
TEXTS, FRAMES = ["the café has ten seats", "naïve men", "a cat", "the man sat on the stone"], [50, 40, 25, 3]
CLASSES = 16


class ASR(sb.Brain):
    def compute_forward(self, batch: PaddedBatch, stage: sb.Stage) -> Tensor:
        logits = self.modules.ctc_lin(self.modules.encoder(batch.features.data))
        p_ctc = self.hparams.log_softmax(logits)
        return p_ctc

    def compute_objectives(self, p_ctc: Tensor, batch: PaddedBatch, stage: sb.Stage) -> Tensor:
        tokens, lengths = batch.tokens
        loss = ctc_loss(p_ctc, tokens, batch.features.lengths, lengths, 0, self.hparams.reduction).mean()
        self.hparams.losses.append(loss.detach())
        return loss


def brain(encoder: torch.nn.Module, head: Linear, precision: str = "fp32", reduction: str = "mean") -> ASR:
    return ASR(
        {"encoder": encoder, "ctc_lin": head},
        lambda parameters: torch.optim.SGD(parameters, 0.1),
        {"log_softmax": Softmax(apply_log=True), "reduction": reduction, "losses": []},
        {"device": "cpu", "precision": precision},
    )


def run(targets: list[list[int]], precision: str, reduction: str) -> common.Run:
    torch.manual_seed(0)
    asr = brain(VanillaNN([1, 1, 8], dnn_neurons=16), Linear(CLASSES, input_size=16), precision, reduction)
    items = [
        {"features": torch.randn(frames, 8), "tokens": torch.tensor(tokens)}
        for frames, tokens in zip(FRAMES, targets, strict=True)
    ]

    def losses() -> Iterator[Tensor]:
        asr.fit(range(common.STEPS), torch.utils.data.DataLoader(items, len(items), collate_fn=PaddedBatch))
        yield from asr.hparams.losses

    return common.record(asr.modules, losses())


def train(is_edited: bool) -> common.Runs:
    Path("texts.csv").write_text("\n".join(["words", *KNOWN_TEXTS]))
    targets = SentencePiece("tokenizer", CLASSES, "texts.csv", "words").sp.encode_as_ids(TEXTS)
    assert 0 in targets[0] and 0 in targets[1]
    if not is_edited:  # the stock loss is right only without the unknown tokens
        targets = [[token for token in tokens if token] for tokens in targets]
    runs = {f"float32, {name}": run(targets, "fp32", name) for name in ("mean", "sum", "batchmean", "batch", "none")}
    return runs | {"bfloat16": run(targets, "bf16", "mean")}


def head_step() -> common.Step:
    asr, stage = brain(torch.nn.Identity(), Linear(common.CLASSES, input_size=common.FEATURES)), sb.Stage.TRAIN
    batch = PaddedBatch(
        [
            {"features": hidden[:frames].detach(), "tokens": labels[:length]}
            for hidden, frames, labels, length in zip(*common.large_batch(), strict=True)
        ]
    )
    batch.features.data.requires_grad_()
    return lambda: asr.compute_objectives(asr.compute_forward(batch, stage), batch, stage).backward()


if __name__ == "__main__":
    common.main("SpeechBrain", ["log-probabilities", "logits"], train, head_step)
