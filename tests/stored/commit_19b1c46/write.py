"""Writes the files beside this one. Run it only with commit 19b1c46 installed: that commit defines the format."""

import pickle
from pathlib import Path

import numpy as np
import sklearn
import torch

import ctcfast
import ctcfast.torch
from ctcfast import warpctc
from ctcfast.metrics import ctc_scorer

HERE = Path(__file__).parent
REDUCTIONS = "none", "sum", "mean", "batch_mean", "frame_mean", "label_mean"


class EveryOption(torch.nn.Module):
    """Each option changes one of the results, so none can take another's place unnoticed."""

    def forward(self, x, *rest):
        loss = ctcfast.torch.ctc_loss
        results = {reduction: loss(x, *rest, reduction=reduction, zero_infinity=True) for reduction in REDUCTIONS}
        results["plain"] = loss(x, *rest, reduction="none")
        results["blank"] = loss(x, *rest, reduction="none", blank=4)
        results["use_softmax"] = loss(x, *rest, reduction="none", use_softmax=True)
        results["batch_first"] = loss(x.transpose(0, 1), *rest, reduction="none", batch_first=True)

        # Both operators, with the last option set as it is in a training step that was exported on a GPU.
        options = [0, REDUCTIONS.index("sum"), 1, 1, 0, 1]
        total, losses, state = torch.ops.ctcfast.forward(x.detach(), *rest, options)
        results["grad"] = torch.ops.ctcfast.backward(torch.ones_like(total), losses, state, x.detach(), *rest, options)
        return results


def python_objects():
    vocabulary = ctcfast.Vocabulary({"h": 0, "\u00e9": 1, "|": 2, "#": 3}, blank="#", word_gap="|", trailing_gap=True)
    logits = np.log(np.eye(4)[[3, 0, 0, 1, 2, 3, 1, 2]] * 0.6 + 0.1)
    alignment = ctcfast.forced_align(logits, vocabulary.encode("h\u00e9 \u00e9"), blank=3)
    looked_at = ctcfast.forced_align(logits.astype(np.float32), [0, 1], blank=3)
    assert len(looked_at.tokens)  # from now on they are part of its pickle
    scorer = ctc_scorer(vocabulary=vocabulary, blank=-1, reduction="sum", response_method="predict_proba")
    with sklearn.config_context(enable_metadata_routing=True):
        scorer.set_score_request(sample_weight=True, input_lengths="frames")
    return {
        "letters": ctcfast.Vocabulary("_ab"),
        "vocabulary": vocabulary,
        "alignment": alignment,
        "looked_at": looked_at,
        "words": alignment.words(vocabulary, 0.5),
        "scorer": scorer,
    }


def modules():
    return {
        "torch": ctcfast.torch.CTCLoss(4, "label_mean", True, use_softmax=True, batch_first=True, check_labels=False),
        "warpctc": warpctc.CTCLoss(blank=4, length_average=True),
        "loss_function": ctcfast.torch.transformers_loss,
    }


def program():
    example = torch.zeros(9, 3, 5), torch.ones(3, 4, dtype=torch.int64), torch.full([3], 9), torch.full([3], 2)
    exported = torch.export.export(EveryOption(), example)
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)  # it holds the writer's paths
    return exported


if __name__ == "__main__":
    (HERE / "objects.pickle").write_bytes(pickle.dumps(python_objects(), protocol=4))
    torch.save(modules(), HERE / "modules.pt")
    torch.export.save(program(), HERE / "program.pt2")
