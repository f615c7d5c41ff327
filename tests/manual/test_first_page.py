"""The code in docs/index.md runs as one program, and prints what the page says."""

import itertools
import math
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "index.md").read_text("utf-8")

# Appended to the page's code, for what its prose claims.
CLAIMS = """
import sys

assert not {"jax", "torch"} & sys.modules.keys()
assert [token.start // 8 for token in alignment.tokens] == [0, 1, 2, 3, 4], "each band starts on its digit"
assert (np.argmax(test_logits, axis=2) == 0).mean() > 0.5, "most frames are blank"
assert label_error_rate(test_texts, searched_texts) < label_error_rate(test_texts, greedy_texts)
"""


def blocks(language):
    return "".join(re.findall(rf"(?s)```{language}\n(.*?)```", PAGE))


@pytest.mark.in_each_environment
def test_the_page_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "page.py").write_text(blocks("python") + CLAIMS, "utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert run.stdout == blocks("text")
    assert (tmp_path / "strip.png").exists()


def test_the_picture_adds_up():
    texts = [each.text for each in ElementTree.parse(DOCS / "paths.svg").findall(".//{*}text")]
    starts = {"_": texts.index("blank _"), "t": texts.index("t"), "o": texts.index("o")}
    table = {token: list(map(float, texts[start + 1 : start + 7])) for token, start in starts.items()}
    for row in table.values():
        assert str(row) in PAGE
    assert [sum(frame) for frame in zip(*table.values(), strict=True)] == pytest.approx([1] * 6)

    def spelt(path):
        return "".join(token for token, _ in itertools.groupby(path) if token != "_")

    paths = [path for path in itertools.product(table, repeat=6) if spelt(path) == "too"]
    total = sum(math.prod(table[token][frame] for frame, token in enumerate(path)) for path in paths)
    assert f"and {len(paths) - 3} more" in texts
    assert {f"{total:.2f}", f"{-math.log(total):.2f}"} <= set(texts)
