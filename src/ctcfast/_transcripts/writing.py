"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

DRAFT = ".ctcfast-draft-"


def write_whole(path: Path, data: bytes, drafts: Path | None = None) -> None:
    """It is written beside its place, or in the folder `drafts` on the same disk, and then moved there."""
    target = path.resolve()
    draft = (drafts or target.parent) / f"{DRAFT}{uuid4().hex}"
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_place(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent} for {path.name}")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"there is no permission to write {path}")
