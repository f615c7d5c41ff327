"""What the checks of joint decoding share: a task that a small model learns in seconds, and the comparison."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import common
import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

PAGE = common.PAGE.with_name("joint-decoding.md")
CLASSES, FEATURES = 40, 16  # class 0 is the blank, and the last two are no labels
RULED_OUT = -1e6
SOUNDS = torch.randn(CLASSES, FEATURES, generator=torch.Generator().manual_seed(0))

Ranking = list[tuple[list[int], float]]  # hypotheses and their scores, best first


class Batch(NamedTuple):
    features: Tensor
    frames: Tensor
    labels: Tensor  # padded with -1
    lengths: Tensor


def recipe(heading: str) -> str:
    [code] = common.blocks(heading, "python", PAGE)
    return code


def spoken(items: int, stretch: int = 1) -> Batch:
    """Random texts with many repeats. A label sounds for a few frames, and silence follows it."""
    texts, sounds = [], []
    for length in torch.randint(2, 9, (items,)):
        text = torch.randint(1, CLASSES - 2, (length,))
        texts.append(torch.where(torch.rand(length) < 0.2, text.roll(1), text))
        path = torch.stack([texts[-1], 0 * text], 1).ravel().repeat_interleave(torch.randint(1, 4, (2 * length,)))
        sounds.append(SOUNDS[path.repeat_interleave(stretch)])
    features = pad_sequence([sound + 0.7 * torch.randn_like(sound) for sound in sounds], batch_first=True)
    frames, lengths = (torch.tensor(list(map(len, rows))) for rows in (sounds, texts))
    return Batch(features, frames, pad_sequence(texts, batch_first=True, padding_value=-1), lengths)


def train(model: torch.nn.Module, loss_of_a_batch: Callable[[], Tensor], steps: int = 400) -> None:
    optimizer = torch.optim.Adam(model.train().parameters(), 3e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        loss_of_a_batch().backward()
        optimizer.step()
    model.eval()


def count_right(rankings: Iterable[Ranking], batch: Batch) -> int:
    return sum(best == row[row > 0].tolist() for ((best, _), *_), row in zip(rankings, batch.labels, strict=True))


def compare(title: str, ours: list[Ranking], stock: list[Ranking], batch: Batch) -> bool:
    """Prints whether each item has the same hypotheses. Those that a toolkit's log(0) rules out come in any order."""
    got, want = [], []
    for found, rankings in (got, ours), (want, stock):
        for item, ranking in enumerate(rankings):
            assert ranking[0][1] > RULED_OUT, f"item {item} has no hypothesis to compare"
            found += [((item, text), score) for text, score in ranking if score > RULED_OUT]
    is_same = [text for text, _ in got] == [text for text, _ in want]
    error = np.abs([a[1] - b[1] for a, b in zip(got, want, strict=False)]).max()
    passes = is_same and error < 1e-3
    print(
        f"{'ok' if passes else 'FAILED'}: {title}: {len(got)} hypotheses are {'the same' if is_same else 'different'}, "
        f"scores differ by {error:.0e}, and {count_right(ours, batch)} of {len(ours)} texts are right",
        flush=True,
    )
    return bool(passes)
