"""Running a command, and saying in one line what went wrong."""

import os
import sys
import warnings
from collections.abc import Sequence

from .._config import show_config
from .options import check_options, make_parser
from .report import describe, say

# On the CPU, PyTorch keeps a prepared convolution for each length of input. A folder's would add up to a gigabyte.
_CACHE_SIZES = {"LRU_CACHE_CAPACITY": "16", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser, status = make_parser(), 0
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            if options.command is None:
                parser.print_help()
            elif options.command == "config":
                show_config()
            else:
                check_options(options, parser)
                for name, size in _CACHE_SIZES.items():
                    os.environ.setdefault(name, size)
                from .folder import run_folder  # these need the extra `speech`
                from .single import run_one

                status = run_folder(options) if options.audio.is_dir() else run_one(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ImportError, MemoryError, OSError, ValueError) as error:
        say(f"error: {describe(error)}")
        return 1
    except KeyboardInterrupt:
        return 130
    return status
