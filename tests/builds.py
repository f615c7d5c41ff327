"""Runs g++ once for each thing that a run of the tests needs, however many of its processes need it."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

# The first process owns the folder, which ends with it. Workers and child programs inherit the name.
if "CTCFAST_TEST_BUILDS" not in os.environ:
    _folder = tempfile.TemporaryDirectory(prefix="ctcfast-builds-")
    os.environ["CTCFAST_TEST_BUILDS"] = _folder.name

FOLDER = Path(os.environ["CTCFAST_TEST_BUILDS"])


def compiled(source, *arguments):
    """The path of what g++ makes of the source text, given these flags and further inputs."""
    arguments = list(map(str, arguments))
    path = FOLDER / hashlib.sha256(repr((source, arguments)).encode()).hexdigest()
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}")  # another process may be building the same
        command = ["g++", "-xc++", "-", "-xnone", *arguments, "-o", unfinished]
        subprocess.run(command, input=source.encode(), check=True)
        unfinished.replace(path)
    return path
