"""The CUDA source for one dtype, and the sizes that the host has to agree on with it."""

from functools import cache
from importlib.resources import files

# Each may use those before it. They are joined, not included, as CuPy's cache doesn't look into headers.
FILES = (
    "numbers", "team", "pair", "scaled", "rows", "denominator", "call", "emissions", "readers", "lattice", "scan",
    "replay", "posteriors", "rounding", "softmax", "loss", "small", "best_path",
)  # fmt: skip
_ROW_KERNELS = "read_rows", "finish_rows", "write_grad", "log_softmax"
KERNELS = (
    "emit", "scan", "scan_logits", "replay", "reduce", "small_loss", "find_path", "score_path",
    *(f"{name}_{team}" for name in _ROW_KERNELS for team in ("by_warp", "by_block", "in_chunks")),
)  # fmt: skip
STORED_TYPES = {"float16": "__half", "bfloat16": "__nv_bfloat16", "float32": "float", "float64": "double"}

# The source has each of these as a constant, with a k before its name.
SIZES = {
    "Warp": 32,
    "Threads": 256,  # in a block of `emit`, of `reduce`, or of warps that take a row each
    "FramesInWarp": 4,  # of `emit`
    "MostRowThreads": 256,  # in a block that takes one row
    "MostScanThreads": 512,  # leaves a thread 128 registers
    "MostStep": 8,  # frames of a sweep between two barriers
    "Span": 16,  # frames from one checkpoint to the next
    "BytesHeldInWarp": 32,  # of a row by each thread, counted in the type that it computes in
    "BytesHeldInBlock": 128,
    "MostAdditionsInFloat": 1280,
    "BlocksOfWarps": 4,
    "Blocks": 3,
}


@cache
def source(dtype: str) -> str:
    folder = files("ctcfast.cuda") / "kernels"
    paths = [files("ctcfast._arguments") / "options.h", *(folder / f"{name}.cu" for name in FILES)]
    constants = [f"constexpr int k{name} = {size};\n" for name, size in SIZES.items()]
    parts = [f'#line 1 "{path.name}"\n' + path.read_text() for path in paths]
    return "".join([f"#define CTCFAST_STORED {STORED_TYPES[dtype]}\n", *constants, *parts])
