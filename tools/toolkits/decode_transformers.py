"""Checks the scores that `generate` gives with the manual's logits processor, and that its texts get better."""

import sys

import joint
import torch
import transformers
from torch import Tensor
from torch.nn import functional

import ctcfast.torch

START, END, WIDTH, WEIGHT = joint.CLASSES - 2, joint.CLASSES - 1, 32, 0.3


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
        encoder = transformers.Wav2Vec2Config(
            **layers, conv_dim=[WIDTH], conv_kernel=[joint.FEATURES], conv_stride=[joint.FEATURES],
            feat_extract_norm="layer", mask_time_prob=0, num_conv_pos_embeddings=8, layerdrop=0,
        )  # fmt: skip
        decoder = transformers.BertConfig(**layers, vocab_size=joint.CLASSES)
        config = transformers.SpeechEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
        self.model = transformers.SpeechEncoderDecoderModel(config)
        self.ctc_head = torch.nn.Linear(WIDTH, joint.CLASSES)
        self.model.generation_config.update(decoder_start_token_id=START, eos_token_id=END, pad_token_id=0)

    def forward(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Each text's loss under the decoder and under CTC. The padded frames count as sound."""
        lengths = (labels > 0).sum(1)
        given = functional.pad(labels.clamp(min=0), (1, 0), value=START)
        wanted = functional.pad(labels, (0, 1), value=-1).scatter(1, lengths[:, None], END)
        output = self.model(features.flatten(1), decoder_input_ids=given)
        of_ctc = ctcfast.torch.ctc_loss(
            self.ctc_head(output.encoder_last_hidden_state), labels, [features.shape[1]] * len(labels), lengths,
            reduction="none", use_softmax=True, batch_first=True,
        )  # fmt: skip
        return functional.cross_entropy(output.logits.mT, wanted, ignore_index=-1, reduction="none").sum(1), of_ctc


@torch.no_grad()
def check(model: Model, state: str) -> bool:
    batch = joint.spoken(24)
    model.model.generation_config.update(return_dict_in_generate=True, output_scores=True, length_penalty=0.0)
    names = {"model": model.model, "ctc_head": model.ctc_head, "audio": batch.features.flatten(1)}
    exec(joint.recipe("transformers"), names)
    ours, stock = names["ids"], model.model.generate(names["audio"], num_beams=4, max_new_tokens=100)

    def texts(ids: Tensor) -> Tensor:
        return ids[:, 1:].masked_fill((ids[:, 1:] == END).cumsum(1) > 0, -1)

    of_decoder, of_ctc = model(batch.features, texts(ours.sequences))
    error = (ours.sequences_scores + (1 - WEIGHT) * of_decoder + WEIGHT * of_ctc).abs().max()
    right, right_before = (
        joint.count_right([[(row[row >= 0].tolist(), 0)] for row in texts(found.sequences)], batch)
        for found in (ours, stock)
    )
    passes = error < 1e-3 and (state == "untrained" or right > right_before)
    print(
        f"{'ok' if passes else 'FAILED'}: transformers {transformers.__version__}, {state}: scores are off by "
        f"{error:.0e}, and {right} of {len(batch.labels)} texts are right, against {right_before} without CTC"
    )
    return bool(passes)


def main() -> None:
    torch.manual_seed(0)
    model = Model().eval()
    passes = [check(model, "untrained")]

    def loss() -> Tensor:
        batch = joint.spoken(32)
        return torch.cat(model(batch.features, batch.labels)).mean()

    joint.train(model, loss)
    passes.append(check(model, "trained"))
    sys.exit(0 if all(passes) else 1)


if __name__ == "__main__":
    main()
