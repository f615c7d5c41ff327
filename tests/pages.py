"""Reads the manual's pages, and runs their examples."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def read(page):
    """The text of a page, which is named by its path from the top of the repository."""
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    """The code of each Python block on a page, after enough empty lines that a traceback gives the page's line."""
    text = read(page)
    found = re.finditer(r"(?ms)^```python\n(.*?)^```", text)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


def run(page, part=slice(None), **supplied):
    """Runs a page's blocks in order, given the names that it leaves to the reader, and returns all its names."""
    names = dict(supplied)
    for block in blocks(page)[part]:
        exec(compile(block, str(ROOT / page), "exec"), names)
    return names
