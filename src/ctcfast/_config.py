"""What this installation is and what it runs on."""

from . import _driver

__version__ = "0.1.0"


def show_config() -> None:
    """Print the version, the instruction set in use, OpenMP, the thread count, CuPy and the GPU."""
    openmp = _driver.openmp_version()
    lines = {
        "ctcfast": __version__,
        "instruction set": f"{_driver.instruction_set()} (this CPU has: {', '.join(_driver.instruction_sets())})",
        "OpenMP": openmp or "not in this build",
        "threads": _driver.allowed_threads(None),
        **_describe_cupy(),
    }
    for name, value in lines.items():
        print(f"{name + ':':17}{value}")


def _describe_cupy() -> dict[str, str]:
    try:
        import cupy
    except ImportError as error:
        return {"CuPy": f"none ({error}); the extras cuda12 and cuda13 bring it", "GPU": "none without CuPy"}
    from .cuda._cupy import describe_gpu

    return {"CuPy": cupy.__version__, "GPU": describe_gpu()}
