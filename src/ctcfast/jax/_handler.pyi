from collections.abc import Callable

from .._arguments.arrays import Array

def capsule(reader: Callable[[int, Array, Array, Array, Array], object]) -> object: ...
