"""The code in docs/decoding.md runs, and gives what the page says."""

import json
from pathlib import Path

import ngrams
import numpy as np
import pages
import pytest
from texts import saying

from ctcfast import Vocabulary


def test_the_examples(tmp_path, monkeypatch, capsys):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("rapidfuzz")
    monkeypatch.chdir(tmp_path)
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    Path("vocab.json").write_text(json.dumps({token: label for label, token in enumerate(tokens)}))
    ngrams.write(Path("english.arpa"), ngrams.counted_grams([["call", "newton"], ["no", "call"]], 2))
    Path("ppocr_keys_v1.txt").write_text("\n".join("0123456789-O"))
    speech = saying(["N", "G/E", "U/W", "Y/T", "E/O", "N"], Vocabulary(tokens))
    line = np.exp(saying(["2", "O/0", "2", "6", "-", "1", "2", "-", "3", "1"], Vocabulary("_0123456789-O ")))
    supplied = {
        "tokenizer": transformers.Wav2Vec2CTCTokenizer("vocab.json"),
        "logits": speech,
        "chunks": np.split(speech, 3),
        "held_out_logits": [speech],
        "held_out_texts": ["newton"],
        "probabilities": line / line.sum(1, keepdims=True),
        "image_width": 80,
    }
    page = pages.run("docs/decoding.md", **supplied)

    assert page["best"].text == page["result"].text == "NEWTON"
    assert page["greedy_text"] == "NGUYEN"
    assert "NGUYEN" in [each.text for each in page["alternatives"][:2]]
    assert page["names"][page["log_probabilities"].argmax()] == "Nguyen"
    assert (page["date"].text, page["is_doubtful"]) == ("2026-12-31", True)
    assert "\nO 8.0 16.0 0.73" in capsys.readouterr().out
