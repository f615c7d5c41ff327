"""The code in docs/transcripts.md runs, and gives what the page says."""

import numpy as np
import pages
import pytest
from texts import saying

from ctcfast import Vocabulary

PAGE = "docs/transcripts.md"
LETTERS = Vocabulary("_ ABCDEFGHIJKLMNOPQRSTUVWXYZ'")
PAUSE = "_" * 10
SOUNDS = f"{PAUSE * 3}DIAL FIVE HUNDRED NOW{PAUSE * 5}THANK YOU{PAUSE}"


def test_the_first_example(tmp_path, monkeypatch, capsys):
    """A folder has the model's name."""
    pytest.importorskip("transformers")
    from tones import save_model, say

    monkeypatch.chdir(tmp_path)
    (tmp_path / "facebook").mkdir()
    save_model(tmp_path / "facebook" / "wav2vec2-base-960h")
    say("talk.wav", "___A CAB BA_____CA BC___")
    with pytest.warns(UserWarning, match="can't spell"):
        pages.run(PAGE, slice(1))
    assert len(capsys.readouterr().out.splitlines()) == 5 and "A CAB BA" in (tmp_path / "heard.srt").read_text()


def test_the_examples(tmp_path, monkeypatch, capsys):
    soundfile = pytest.importorskip("soundfile")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.chdir(tmp_path)
    soundfile.write("book.wav", np.zeros(160 * len(SOUNDS)), 8000)
    logits = saying(list(SOUNDS), LETTERS)
    page = pages.run(PAGE, slice(1, None), logits=logits, vocabulary=LETTERS, book="Chapter six. Dial 500 now. Than.")
    pyplot.close(page["ax"].figure)

    printed = capsys.readouterr().out.splitlines()
    assert printed[1] == "0.70-0.94 500" and printed[5:] == ["1 Dial 500 now."]
    assert soundfile.info("clip1.wav").duration == pytest.approx(0.4 + 0.42 + 0.4)
    assert (tmp_path / "talk.json").stat().st_size and (tmp_path / "talk.png").stat().st_size


def test_spell_silences_one_word_and_spells_another(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = pages.run(PAGE, slice(1, 3), logits=saying(list(SOUNDS), LETTERS), vocabulary=LETTERS)
    _, um, number, _ = page["transcript"].words
    assert um.start == um.end
    assert (number.start, number.end) == pytest.approx((0.70, 0.94))
