from typing import Any

import numpy as np

from .._arguments.arrays import Array

SMALLEST_KEPT: int

def kept_bytes() -> int: ...
def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array: ...
