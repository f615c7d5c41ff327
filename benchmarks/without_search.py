"""Times `greedy_align` and `score_candidates` on one thread, beside `greedy_decode` and PyTorch."""

import numpy as np
import torch
from shapes import publish, side_by_side, significant, table

import ctcfast

PATHS = {"An hour of speech": (180_000, 32), "A minute of subwords": (1500, 5000), "A line of hanzi": (40, 6625)}
LEXICONS = {"A line of hanzi": (40, 6625, 10), "A word": (26, 37, 8), "A sentence of speech": (500, 32, 100)}
CANDIDATES = 1000


def confident_logits(frames, classes):
    """As a trained model gives them: a little over half of the frames are blank, and a label lasts one or two."""
    rng = np.random.default_rng(0)
    runs = np.where(rng.random(frames) < 0.55, 0, rng.integers(1, classes, frames))
    path = np.repeat(runs, rng.integers(1, 3, frames))[:frames]
    logits = rng.standard_normal((frames, classes), np.float32)
    logits[np.arange(frames), path] += 12
    return logits


def pytorch_greedy(logits):
    """The labels, their starts and each frame's score: less than an alignment has."""
    scores, path = logits.log_softmax(1).max(1)
    classes, sizes = path.unique_consecutive(return_counts=True)
    is_label = classes != 0
    return classes[is_label], (sizes.cumsum(0) - sizes)[is_label], scores


def time_paths(frames, classes):
    logits = confident_logits(frames, classes)
    tensor = torch.from_numpy(logits)
    alignment, (labels, starts, scores) = ctcfast.greedy_align(logits), pytorch_greedy(tensor)
    np.testing.assert_equal([alignment.tokens.label, alignment.tokens.start], [labels.numpy(), starts.numpy()])
    np.testing.assert_allclose(alignment.frame_scores, scores, atol=1e-5)
    return side_by_side(
        {
            "`greedy_decode`": lambda: ctcfast.greedy_decode(logits),
            "`greedy_align`": lambda: ctcfast.greedy_align(logits),
            "PyTorch": lambda: pytorch_greedy(tensor),
        }
    )


def time_candidates(frames, classes, labels):
    logits = confident_logits(frames, classes)
    candidates = np.random.default_rng(0).integers(1, classes, (CANDIDATES, labels))
    as_lists, tensor, targets = candidates.tolist(), torch.from_numpy(logits), torch.from_numpy(candidates)
    lengths = torch.full([CANDIDATES], frames), torch.full([CANDIDATES], labels)

    def pytorch():
        log_probs = tensor.log_softmax(1)[:, None].expand(-1, CANDIDATES, -1)
        return -torch.nn.functional.ctc_loss(log_probs, targets, *lengths, reduction="none")

    np.testing.assert_allclose(ctcfast.score_candidates(logits, candidates), pytorch(), rtol=1e-4)
    return side_by_side(
        {
            "`score_candidates`, a matrix": lambda: ctcfast.score_candidates(logits, candidates, num_threads=1),
            "`score_candidates`, lists": lambda: ctcfast.score_candidates(logits, as_lists, num_threads=1),
            "PyTorch": pytorch,
        }
    )


def report(section, heading, cases, measure):
    rows = []
    for name, sizes in cases.items():
        times = {f"{contender} (ms)": significant(1e3 * time) for contender, time in measure(*sizes).items()}
        rows.append({"Case": name, heading: ", ".join(map(str, sizes))} | times)
    publish(section, table(rows))


if __name__ == "__main__":
    torch.set_num_threads(1)
    report("greedy", "Frames, classes", PATHS, time_paths)
    report("candidates", "Frames, classes, labels in a candidate", LEXICONS, time_candidates)
