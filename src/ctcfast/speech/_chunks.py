"""Running a model on long audio in overlapping chunks, since attention's memory grows with the square of the length."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]

CHUNK = 20.0  # seconds that are kept from each run of the model
CONTEXT = 1.5  # seconds that it is also given on either side of them


def run_in_chunks(blocks: Iterable[Floats], run: Callable[[Floats], Floats], rate: int, hop: int) -> Iterator[Floats]:
    """Every frame's logits once. A chunk starts on a whole frame, of `hop` samples, so that times don't drift."""
    chunk, context = round(CHUNK * rate / hop), round(CONTEXT * rate / hop)
    waiting: list[Floats] = []
    size = done = 0  # the samples that wait, and how many of their frames have been given already
    for block in blocks:
        waiting.append(block)
        size += len(block)
        while size >= (needed := (done + chunk + context) * hop):
            samples = np.concatenate(waiting)
            yield run(samples[:needed])[done : done + chunk]
            waiting = [samples[(done + chunk - context) * hop :]]
            size, done = len(waiting[0]), context
    if size >= hop:
        too_short_by = max(context * hop // 4 - size, 0)  # for a model's convolutions
        yield run(np.pad(np.concatenate(waiting), (0, too_short_by)))[done : size // hop]
