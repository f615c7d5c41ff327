"""What this installation is and what it runs on."""

import sys

from . import _cpu
from .cuda._discovery import describe_cupy_and_gpu

__version__ = "0.1.0"


def show_config() -> None:
    """Print the version, the instruction set and OpenMP runtime in use, the default thread count, CuPy and the GPU.

    If there is no OpenMP runtime, so that calls run on one thread, it says how to get one.

    Examples
    --------
    >>> import ctcfast
    >>> ctcfast.show_config()  # doctest: +ELLIPSIS
    ctcfast:         ...
    instruction set: ...
    """
    threads = _cpu.allowed_threads(None)
    cupy, gpu = describe_cupy_and_gpu()
    print(f"ctcfast:         {__version__}")
    print(f"instruction set: {_cpu.instruction_set()} (this CPU has: {', '.join(_cpu.instruction_sets())})")
    print(f"OpenMP:          {_describe_openmp()}")
    print(f"threads:         {threads}")
    print(f"CuPy:            {cupy}")
    print(f"GPU:             {gpu}")


def _describe_openmp() -> str:
    if sys.platform == "darwin":
        remedy = "run `brew install libomp` or `conda install llvm-openmp`"
    else:
        remedy = "build ctcfast with a compiler that has OpenMP"
    return _cpu.openmp_library() or f"none, so calls run on one thread; for more, {remedy}"
