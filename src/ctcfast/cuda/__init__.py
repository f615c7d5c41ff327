"""The GPU back end, and all that knows CuPy. It has no public names: pass CuPy arrays to the functions of `ctcfast`."""

from .._arguments import arrays as _arrays
from . import _discovery

_arrays.device_finders.append(_discovery.device_of_cupy_array)
