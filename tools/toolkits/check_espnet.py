"""Trains ESPnet's hybrid model of CTC and attention."""

from collections.abc import Iterator

import common
import torch
from espnet2.asr.ctc import CTC
from espnet2.asr.decoder.transformer_decoder import TransformerDecoder
from espnet2.asr.encoder.transformer_encoder import TransformerEncoder
from espnet2.asr.espnet_model import ESPnetASRModel


def build(classes: int, ctc_type: str = "builtin") -> ESPnetASRModel:
    torch.manual_seed(0)
    layers = {"attention_heads": 2, "linear_units": 16, "num_blocks": 2}
    return ESPnetASRModel(
        vocab_size=classes,
        token_list=["<blank>", *map(str, range(classes - 2)), "<sos/eos>"],
        encoder=TransformerEncoder(20, 16, interctc_layer_idx=[1], **layers),
        decoder=TransformerDecoder(classes, 16, **layers),
        ctc=CTC(classes, 16, dropout_rate=0.1, ctc_type=ctc_type),
        interctc_weight=0.3,
        **dict.fromkeys(["frontend", "specaug", "normalize", "preencoder", "postencoder", "joint_network"]),
    )


def run(dtype: str, classes: int = 12, items: int = 4, ctc_type: str = "builtin") -> common.Run:
    model = build(classes, ctc_type)
    frames, lengths = torch.linspace(400, 20, items).long(), torch.linspace(12, 8, items).long()  # the last can't fit
    labels = torch.randint(1, classes - 1, (items, 12)).masked_fill(torch.arange(12) >= lengths[:, None], -1)
    batch = torch.randn(items, 400, 20), frames, labels, lengths

    def losses() -> Iterator[torch.Tensor]:
        yield from common.descend(model, lambda: model(*batch)[0], dtype)
        with torch.no_grad():
            yield from model.eval()._calc_batch_ctc_loss(*batch)[:-1]  # each item's loss

    return common.record(model, losses())


def train(is_edited: bool) -> common.Runs:
    assert run("float32", ctc_type="builtin2").calls == {"stock"}
    return {
        "float32": run("float32"),
        "bfloat16": run("bfloat16"),
        "float32, 5,000 classes": run("float32", 5000, items=20),  # enough for `linear_ctc_loss` to work in groups
    }


def head_step() -> common.Step:
    ctc, batch = CTC(common.CLASSES, common.FEATURES), common.large_batch()
    return lambda: ctc(*batch).backward()


if __name__ == "__main__":
    common.main("ESPnet", ["log-probabilities", "linear head"], train, head_step)
