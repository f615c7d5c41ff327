"""Trains WeNet's CTC module, and exports it with TorchScript."""

import subprocess
import sys

import common
import torch
from wenet.models.transformer.ctc import CTC

LOAD_WITHOUT_CTCFAST = """
import sys, torch
sys.modules["ctcfast"] = None
module, (inputs, loss, log_probs) = torch.jit.load("exported.zip"), torch.load("expected.pt")
torch.testing.assert_close(module(*inputs)[0], loss)
torch.testing.assert_close(module.ctc_lo(inputs[0]).log_softmax(2), log_probs)
"""


def run(dtype: str) -> common.Run:
    torch.manual_seed(0)
    model = encoder, ctc = torch.nn.ModuleList([torch.nn.Linear(8, 16), CTC(12, 16)])
    speech, frames, lengths = torch.randn(3, 30, 8), torch.tensor([30, 22, 9]), torch.tensor([6, 4, 1])
    labels = torch.randint(1, 12, (3, 6)).masked_fill(torch.arange(6) >= lengths[:, None], -1)
    result = common.record(
        model, common.descend(model, lambda: ctc(encoder(speech), frames, labels, lengths)[0], dtype)
    )
    if dtype == "float32":
        with torch.no_grad():
            inputs = encoder(speech), frames, labels, lengths
            torch.save((inputs, ctc(*inputs)[0], ctc.log_softmax(inputs[0])), "expected.pt")
        torch.jit.script(ctc).save("exported.zip")
        subprocess.run([sys.executable, "-c", LOAD_WITHOUT_CTCFAST], check=True)
    return result


def train(is_edited: bool) -> common.Runs:
    return {dtype: run(dtype) for dtype in ("float32", "bfloat16")}


def head_step() -> common.Step:
    ctc, batch = CTC(common.CLASSES, common.FEATURES), common.large_batch()
    return lambda: ctc(*batch)[0].backward()


if __name__ == "__main__":
    common.main("WeNet", ["log-probabilities", "logits"], train, head_step)
