"""The code in docs/alignment.md runs, and gives what the page says."""

import numpy as np
import pages
import pytest
from texts import saying

from ctcfast import Vocabulary

LETTERS = Vocabulary("_ ABCDEFGHIJKLMNOPQRSTUVWXYZ'")
PAUSE = "_" * 10


def test_the_examples(tmp_path, monkeypatch, capsys):
    soundfile = pytest.importorskip("soundfile")
    monkeypatch.chdir(tmp_path)
    sounds = f"{PAUSE * 3}DIAL FIVE HUNDRED NOW{PAUSE * 5}THANK YOU{PAUSE}"
    soundfile.write("book.wav", np.zeros(160 * len(sounds)), 8000)
    logits = saying(list(sounds), LETTERS)
    pages.run("docs/alignment.md", logits=logits, vocabulary=LETTERS, book="Chapter six. Dial 500 now. Than.")

    printed = capsys.readouterr().out.splitlines()
    assert printed[1] == "0.70-0.94 500" and printed[5:] == ["1 Dial 500 now."]
    assert soundfile.info("clip1.wav").duration == pytest.approx(0.4 + 0.42 + 0.4)
