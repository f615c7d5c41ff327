"""Compares the hypotheses of ESPnet's `Speech2Text` with the manual's prefix scorer and with its own."""

import argparse
import itertools
import logging
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import joint
import numpy as np
import torch
import yaml
from espnet.nets.batch_beam_search import BatchBeamSearch
from espnet.nets.beam_search import BeamSearch
from espnet2.bin import asr_inference
from espnet2.tasks.asr import ASRTask

LAYERS = {"attention_heads": 2, "linear_units": 64, "num_blocks": 1}
CONFIG = ASRTask.get_default_config() | {
    "token_list": ["<blank>", *map(str, range(joint.CLASSES - 3)), "<unk>", "<sos/eos>"],
    "token_type": "word",
    "input_size": joint.FEATURES,
    "normalize": None,
    "encoder": "transformer",
    "encoder_conf": LAYERS | {"output_size": 32},
    "decoder": "transformer",
    "decoder_conf": LAYERS,
    "model_conf": {"report_cer": False, "report_wer": False},
}
SUBSAMPLING = 4


def search(folder: Path, batch: joint.Batch, kind: type[BeamSearch], weight: float) -> list[joint.Ranking]:
    speech2text = asr_inference.Speech2Text(
        folder / "config.yaml", folder / "model.pth", ctc_weight=weight, beam_size=10, nbest=5
    )
    assert type(speech2text.beam_search) is BatchBeamSearch
    assert type(speech2text.beam_search.part_scorers["ctc"]) is asr_inference.CTCPrefixScorer
    speech2text.beam_search.__class__ = kind  # as ESPnet does if a scorer can't take batches
    found = [speech2text(features[:frames]) for features, frames in zip(batch.features, batch.frames, strict=True)]
    return [[(labels, float(hypothesis.score)) for _, _, labels, hypothesis in ranking] for ranking in found]


def compare(folder: Path, model: torch.nn.Module, state: str) -> list[bool]:
    torch.save(model.state_dict(), folder / "model.pth")
    batch, passes = joint.spoken(12, SUBSAMPLING), []
    for kind, weight in itertools.product([BatchBeamSearch, BeamSearch], [0.3, 1.0]):
        stock_scorer, stock = asr_inference.CTCPrefixScorer, search(folder, batch, kind, weight)
        with mock.patch.object(asr_inference, "CTCPrefixScorer", stock_scorer):  # which undoes the recipe afterwards
            exec(joint.recipe("ESPnet"), {})
            assert asr_inference.CTCPrefixScorer is not stock_scorer
            ours = search(folder, batch, kind, weight)
        passes.append(joint.compare(f"ESPnet, {state}, {kind.__name__}, weight {weight}", ours, stock, batch))
    return passes


def compare_commands(folder: Path) -> bool:
    """The recipe as a script, against ESPnet's own command."""
    batch = joint.spoken(4, SUBSAMPLING)
    for item, (features, frames) in enumerate(zip(batch.features, batch.frames, strict=True)):
        np.save(folder / f"{item}.npy", features[:frames])
    (folder / "speech.scp").write_text("".join(f"{item} {item}.npy\n" for item in range(len(batch.frames))))
    (folder / "ours.py").write_text(joint.recipe("ESPnet") + "asr_inference.main()\n")
    options = "--asr_train_config config.yaml --asr_model_file model.pth --data_path_and_name_and_type"
    texts = []
    for name, program in {"ours": "ours.py", "stock": "-m espnet2.bin.asr_inference"}.items():
        arguments = f"{program} {options} speech.scp,speech,npy --output_dir {name} --log_level ERROR".split()
        # -O turns typeguard off, whose newer releases refuse ESPnet's own batches.
        subprocess.run([sys.executable, "-O", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        texts.append((folder / name / "1best_recog/token_int").read_text().splitlines())
    passes = texts[0] == texts[1] and len(texts[0]) == len(batch.frames)
    print(f"{'ok' if passes else 'FAILED'}: ESPnet's command wrote {texts[0]} with the recipe")
    return passes


def main() -> None:
    logging.disable(logging.WARNING)
    torch.manual_seed(0)
    model = ASRTask.build_model(argparse.Namespace(**CONFIG))
    with tempfile.TemporaryDirectory() as name:
        Path(name, "config.yaml").write_text(yaml.safe_dump(CONFIG))
        passes = compare(Path(name), model, "untrained")
        joint.train(model, lambda: model(*joint.spoken(32, SUBSAMPLING))[0])
        passes += compare(Path(name), model, "trained")
        passes.append(compare_commands(Path(name)))
    sys.exit(0 if all(passes) else 1)


if __name__ == "__main__":
    main()
