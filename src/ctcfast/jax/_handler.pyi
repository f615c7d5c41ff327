import numpy as np
from numpy.typing import NDArray

from .._arguments.problem import Problem

def capsule(major: int = ...) -> object: ...
def request(like: Problem, threads: int) -> NDArray[np.uint8]: ...
