"""Running a command, and saying in one line what went wrong."""

import os
import sys
import warnings
from collections.abc import Sequence

from .._config import show_config
from .options import make_parser
from .report import say


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            if options.command is None:
                parser.print_help()
            elif options.command == "config":
                show_config()
            else:
                from . import tasks  # it needs the extra `speech`

                (tasks.align if options.command == "align" else tasks.transcribe)(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ImportError, MemoryError, OSError, ValueError) as error:
        say(f"error: {_describe(error)}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
