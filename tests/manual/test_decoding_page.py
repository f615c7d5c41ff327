"""The code in the pages on decoding runs, and gives what they say.

`tools/check_decoding.sh` installs the libraries that some of these tests compare with.
"""

import json
from pathlib import Path

import ngrams
import numpy as np
import pages
import pytest
from texts import saying

from ctcfast import Vocabulary

TOKENS = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
SPEECH = saying(["N", "G/E", "U/W", "Y/T", "E/O", "N"], Vocabulary(TOKENS))
PHONES = Vocabulary(["_", "|", "N", "OW", "K", "AO", "L"], word_gap="|")


@pytest.fixture(autouse=True)
def beside_a_language_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ngrams.write(Path("english.arpa"), ngrams.counted_grams([["call", "newton"], ["no", "call"]], 2))


def test_decoding():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    Path("vocab.json").write_text(json.dumps({token: label for label, token in enumerate(TOKENS)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer("vocab.json")
    tokenizer.save_pretrained("model")
    # As on the Hub, where this name makes the pipeline look for a decoder of pyctcdecode's.
    Path("model/preprocessor_config.json").write_text(
        '{"feature_extractor_type": "Wav2Vec2FeatureExtractor", "processor_class": "Wav2Vec2ProcessorWithLM"}'
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 0, "num_attention_heads": 1, "conv_dim": [8] * 7}
    torch.manual_seed(0)
    transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(vocab_size=len(TOKENS), **sizes)).save_pretrained("model")
    supplied = {"name": "model", "tokenizer": tokenizer, "audio": np.ones(8000, "f4"), "chunks": np.split(SPEECH, 3)}
    page = pages.run("docs/decoding.md", logits=SPEECH, **supplied)

    assert page["best"].text == page["result"].text == "NEWTON"
    assert page["text"] == page["greedy_text"] == "NGUYEN"
    assert page["listen"].decoder is page["decoder"] and page["heard"].keys() == {"text", "chunks"}
    assert "NGUYEN" in [each.text for each in page["alternatives"][:2]]
    assert page["names"][page["log_probabilities"].argmax()] == "Nguyen"


def run_language_models(lexicon):
    pytest.importorskip("rapidfuzz")
    Path("lexicon.txt").write_text(lexicon)
    return pages.run(
        "docs/language-models.md",
        vocabulary=Vocabulary(TOKENS, word_gap="|", special=TOKENS[1:4]),
        logits=SPEECH,
        held_out_logits=[SPEECH],
        held_out_texts=["newton"],
        phones=PHONES,
        phone_logits=saying(["N", "OW", "|", "K", "AO", "L"], PHONES),
    )


KALDI = "KNOW N OW\nNO N OW\n\nCALL K AO L\nCALL K OW L\n"
FLASHLIGHT = "KNOW\tN OW |\nNO\tN OW |\nCALL\tK AO L |\nCALL\tK OW L |\n"


@pytest.mark.parametrize("lexicon", [KALDI, FLASHLIGHT], ids=["kaldi", "flashlight"])
def test_language_models(lexicon):
    page = run_language_models(lexicon)
    assert (page["best"].text, page["tuned"].decode(SPEECH).text) == ("NGUYEN", "NEWTON")
    assert (page["spoken"].text, page["name"]) == ("NO CALL", "NEWTON")


def test_a_lexicon_is_read_as_flashlight_reads_it():
    dictionary = pytest.importorskip("flashlight.lib.text.dictionary")
    assert run_language_models(FLASHLIGHT)["lexicon"] | {"<unk>": []} == dictionary.load_words("lexicon.txt")


def test_ocr():
    characters = "0123456789-Oaefhjlnorty"
    Path("ppocr_keys_v1.txt").write_text("\n".join(characters))
    line = np.exp(saying([*"2O26-12-31", "_"], Vocabulary(f"_{characters} ")))
    page = pages.run("docs/ocr.md", probabilities=line / line.sum(1, keepdims=True), input_width=88, crop_height=24)
    assert (page["line"].text, page["boxes"][1]) == ("2O26-12-31", ("O", 4, 8))
    assert (page["date"].text[2:], page["is_doubtful"]) == ("26-12-31", True)


@pytest.mark.parametrize("text, scale, batch_ratio", [("Hamburg", 1, 320 / 48), ("Order 47", 2, 20)])
def test_boxes_lie_on_the_glyphs_of_a_crop_that_rapidocr_pads(text, scale, batch_ratio):
    engine = pytest.importorskip("rapidocr").RapidOCR()
    from PIL import ImageFont
    from read_lines import draw

    image = draw(text, blur=0)
    crop = np.asarray(image.resize((image.width * scale, image.height * scale)).convert("RGB"))
    assert engine(crop, use_det=False, use_cls=False).txts == (text,)
    recognizer = engine.text_rec
    given = recognizer.resize_norm_img(crop, batch_ratio)
    Path("ppocr_keys_v1.txt").write_text("\n".join(recognizer.session.get_character_list()), "utf-8")
    sizes = {"input_width": given.shape[2], "crop_height": len(crop)}
    page = pages.run("docs/ocr.md", probabilities=recognizer.session(given[None])[0], **sizes)

    assert page["line"].text == text
    edges = [scale * (8 + ImageFont.load_default(30).getlength(text[:at])) for at in range(len(text) + 1)]
    for at, (character, start, end) in enumerate(page["boxes"]):
        assert character == " " or edges[at] <= (start + end) / 2 <= edges[at + 1]
