from collections.abc import Sequence

import numpy as np

from .arrays import Array, Device, Integers, Layout

class ArrayView:
    array: object
    device: Device | None
    shape: tuple[int, ...]
    def __getitem__(self, rows: slice) -> ArrayView: ...

Weights = Array | ArrayView | None

class Batch:
    arrays: list[Array]
    layout: Layout
    device: Device | None
    dtype: str
    size: int
    classes: int
    loss_dtype: type[np.float32 | np.float64]
    frames: Integers
    def __init__(
        self,
        arrays: Sequence[Array | ArrayView],
        layout: Layout,
        device: Device | None = None,
        frames: Integers | None = None,
    ) -> None: ...
    def with_frames(self, frames: Integers) -> Batch: ...
    def with_arrays(self, arrays: list[Array], device: Device | None) -> Batch: ...
    def in_given_form(self) -> Array | list[Array]: ...
    def read_blank(self, blank: int) -> int: ...
    def warn_of_probabilities(self) -> None: ...

def view_of(array: Array | ArrayView, device: Device | None = None) -> ArrayView: ...
def batch_of(array: Array | ArrayView, batch_first: bool, device: Device | None = None) -> Batch: ...
def alike(items: list[Array]) -> bool: ...
