import re
from types import SimpleNamespace

import digits_ocr
import numpy as np
import pytest
import torch


def test_the_digit_reader_learns_to_read(capsys):
    digits_ocr.main()
    assert float(re.search(r"unseen strips: ([\d.]+)%", capsys.readouterr().out)[1]) < 12


@pytest.fixture
def align_speech():
    pytest.importorskip("transformers")
    return pytest.importorskip("align_speech")


def test_a_transcript_as_typed(align_speech, tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("\ufeff\u2018C\u00e6sar\u2019s _caf\u00e9_\u2019--ill-dis\u00adposed,\r\ndon\u00b4t!", "utf-8")
    assert align_speech.read_transcript(path) == "CAESAR'S CAFE ILL DISPOSED DON'T"
    path.write_text("in 1811, the 2nd")
    with pytest.raises(ValueError, match=r"spell these out .*: 1811, 2ND"):
        align_speech.read_transcript(path)


@pytest.mark.parametrize("frames", [1, 1000, 1001, 2080])
def test_chunks_join_into_every_frame_once(align_speech, frames):
    def model(samples):  # each frame gives the time of its first sample
        return SimpleNamespace(logits=torch.tensor(samples).unfold(0, 400, 320)[None, :, :1])

    logits = align_speech.hear(np.arange(320 * frames + 99), lambda samples, **_: {"samples": samples}, model)
    assert logits.ravel().tolist() == list(range(0, 320 * frames, 320))
