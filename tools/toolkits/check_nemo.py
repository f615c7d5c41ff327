"""Trains NeMo's CTC model with Lightning."""

from collections.abc import Iterator
from typing import Any

import common
import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import LambdaCallback
from nemo.collections.asr.losses.ctc import CTCLoss
from nemo.collections.asr.models import EncDecCTCModel
from nemo.collections.asr.modules import ConvASRDecoder
from omegaconf import DictConfig

MODULES, LETTERS = "nemo.collections.asr.modules", list(" abcdefghij")
CONFIG = {
    "preprocessor": {"_target_": f"{MODULES}.AudioToMelSpectrogramPreprocessor", "features": 16},
    "encoder": {"_target_": f"{MODULES}.ConformerEncoder", "feat_in": 16, "n_layers": 2, "d_model": 16, "n_heads": 2},
    "decoder": {"_target_": f"{MODULES}.ConvASRDecoder", "feat_in": 16, "num_classes": 11, "vocabulary": LETTERS},
    "interctc": {"loss_weights": [0.3], "apply_at_layers": [0]},
    "optim": {"name": "sgd", "lr": 0.01},
}


def run(precision: str) -> common.Run:
    torch.manual_seed(0)
    samples, lengths = torch.tensor([16000, 12000, 9000, 1600]), torch.tensor([6, 4, 1, 6])  # the last can't fit
    batch = torch.randn(4, 16000), samples, torch.randint(len(LETTERS), (4, 6)), lengths
    results = []

    def note(trainer: Trainer, model: EncDecCTCModel, outputs: dict[str, Any], *_: object) -> None:
        results.append(outputs["loss"])
        if precision == "32-true":  # rounding could change the best class
            results.append(1 + trainer.callback_metrics["training_batch_wer"])

    trainer = Trainer(
        accelerator="cpu", precision=precision, max_epochs=1, log_every_n_steps=1, logger=False,
        enable_checkpointing=False, callbacks=[LambdaCallback(on_train_batch_end=note)],
    )  # fmt: skip
    model = EncDecCTCModel(DictConfig(CONFIG), trainer)

    def losses() -> Iterator[torch.Tensor]:
        trainer.fit(model, torch.utils.data.DataLoader([batch] * common.STEPS, batch_size=None))
        yield from results

    result = common.record(model, losses())
    log_probs = model.eval()(input_signal=batch[0], input_signal_length=samples)[0]
    assert log_probs.logsumexp(2).abs().max() < 1e-5
    return result


def train(is_edited: bool) -> common.Runs:
    return {"float32": run("32-true"), "bfloat16": run("bf16-mixed")}


def head_step() -> common.Step:
    decoder, loss = ConvASRDecoder(common.FEATURES, common.CLASSES - 1), CTCLoss(common.CLASSES - 1, zero_infinity=True)
    hidden, frames, labels, lengths = common.large_batch()
    rest = {"targets": labels, "input_lengths": frames, "target_lengths": lengths}
    return lambda: loss(log_probs=decoder(encoder_output=hidden.transpose(1, 2)), **rest).backward()


if __name__ == "__main__":
    common.main("NeMo", ["log-probabilities", "logits"], train, head_step)
