import numpy as np
from numpy.typing import NDArray

from .._arguments.arrays import Floats, Integers
from .._arguments.problem import Problem
from .._arguments.views import Batch

class Tables:
    def __init__(self, batch: Batch, blank: int, use_softmax: bool, num_threads: int | None) -> None: ...
    def broken_items(self) -> list[int]: ...
    def edits(self, target: Problem, num_threads: int | None) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...

class States:
    steps: int
    def __init__(self, tables: Tables) -> None: ...
    def score(
        self, rows: Problem, items: Integers, candidates: Integers | None, scores: Floats, num_threads: int | None
    ) -> None: ...
