"""Finds CuPy's arrays and GPUs. CuPy is imported only when it is needed."""

import sys
from functools import cache

from .._arguments.arrays import Device


def device_of_cupy_array(value: object) -> Device | None:
    cupy = sys.modules.get("cupy")
    return _device(value.device.id) if cupy and isinstance(value, cupy.ndarray) else None


@cache
def _device(index: int) -> Device:
    from ._cupy import CupyDevice

    return CupyDevice(index)


def describe_cupy_and_gpu() -> tuple[str, str]:
    try:
        import cupy
    except ImportError as error:
        return f"none ({error}); the extras cuda12 and cuda13 bring it", "none without CuPy"
    runtime = cupy.cuda.runtime
    if runtime.driverGetVersion() == 0:
        return cupy.__version__, "none: there is no NVIDIA driver"
    try:
        properties = runtime.getDeviceProperties(runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        return cupy.__version__, f"none: {error}"
    return cupy.__version__, f"{properties['name'].decode()} (sm_{properties['major']}{properties['minor']})"
