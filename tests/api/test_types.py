"""What mypy makes of a user's program, given the installed package."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ctcfast

FUNCTIONS = [name for name in ctcfast.__all__ if inspect.isfunction(getattr(ctcfast, name))]
REQUIRED = {"text": "'a'", "vocabulary": "ctcfast.Vocabulary('_a')", "frame_seconds": "0.02"}  # the rest are arrays


def use_of_every_argument():
    """The overloads in `__init__.pyi` stand apart from the functions, and could fall behind them."""
    lines = ["import numpy as np", "import ctcfast", *(f"print(ctcfast.{name})" for name in ctcfast.__all__)]
    for name in FUNCTIONS:
        arguments = []
        for parameter in inspect.signature(getattr(ctcfast, name)).parameters.values():
            required = REQUIRED.get(parameter.name, "np.zeros((2, 2))")
            value = required if parameter.default is parameter.empty else repr(parameter.default)
            arguments.append(f"{parameter.name}={value}")
        lines.append(f"ctcfast.{name}({', '.join(arguments)})")
    return "\n".join(lines)


@pytest.mark.slow
def test_mypy_accepts_right_programs_and_finds_slips(tmp_path):
    assert "ctc_loss" in FUNCTIONS
    shutil.copy(Path(__file__).with_name("typed_program.py"), tmp_path)
    (tmp_path / "every_argument.py").write_text(use_of_every_argument())
    # With these as in pyproject.toml, a MYPY_CACHE_DIR that the check of the source has filled serves here too.
    exempt = [f"--untyped-calls-exclude={library}" for library in ("jax", "torch", "transformers")]
    options = ["--strict", "--config-file=", *exempt]
    command = [sys.executable, "-m", "mypy", *options, "typed_program.py", "every_argument.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
