"""The CUDA source for one dtype."""

from functools import cache
from importlib.resources import files

# Each may use those before it. They are joined, not included, as CuPy's cache doesn't look into headers.
FILES = ("numbers", "scaled", "team", "rows", "call", "lattice", "posteriors", "softmax", "loss")
STORED_TYPES = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}


@cache
def source(dtype: str) -> str:
    folder = files("ctcfast.cuda") / "kernels"
    parts = [f'#line 1 "{name}.cu"\n' + (folder / f"{name}.cu").read_text() for name in FILES]
    return f"#define CTCFAST_STORED {STORED_TYPES[dtype]}\n" + "".join(parts)
