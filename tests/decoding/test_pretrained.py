"""Hugging Face's models and folders, and the decoder in transformers' pipeline."""

import json
import pickle
import shutil
from pathlib import Path

import ngrams
import numpy as np
import pytest
from texts import saying

import ctcfast
from ctcfast import Decoder, NGramModel, Vocabulary

transformers = pytest.importorskip("transformers")

TOKENS = ["<pad>", "|", *"acfkst", "<unk>"]
GRAMS = ngrams.counted_grams([["a", "cat", "sat"]], 2)
KAT = saying(["a", "|", "k/c", "a", "t"], Vocabulary(TOKENS))
BINARY = Path(__file__).with_name("kenlm_files")


def save_tokenizer(folder, tokens=TOKENS, **config):
    folder.mkdir(exist_ok=True)
    (folder / "vocab.json").write_text(json.dumps({token: label for label, token in enumerate(tokens)}))
    tokenizer = transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json")
    tokenizer.save_pretrained(folder)
    if config:
        transformers.Wav2Vec2Config(**config).save_pretrained(folder)
    return tokenizer


@pytest.fixture
def folder(tmp_path):
    save_tokenizer(tmp_path, vocab_size=len(TOKENS))
    (tmp_path / "language_model").mkdir()
    ngrams.write(tmp_path / "language_model" / "2gram.arpa", GRAMS)
    (tmp_path / "language_model" / "unigrams.txt").write_text("cat\n")
    (tmp_path / "language_model" / "attrs.json").write_text('{"alpha": 0.7, "beta": 1}')
    return tmp_path


def test_a_folder_gives_its_language_model_and_weights(folder):
    decoder = pickle.loads(pickle.dumps(Decoder.from_pretrained(folder, word_bonus=2)))
    assert decoder.decode(KAT).text == "a cat" and "lm_weight=0.7, word_bonus=2.0" in repr(decoder)
    (folder / "language_model" / "attrs.json").write_text('{"alpha": 0.5, "beta": 1.5}')
    assert "lm_weight=0.9, word_bonus=-1.0" in repr(Decoder.from_pretrained(str(folder)))


def test_a_folder_s_language_model_is_not_needed(folder):
    (folder / "language_model" / "2gram.arpa").write_text("damaged")
    with pytest.raises(ValueError, match=r"2gram\.arpa, line 1"):
        Decoder.from_pretrained(folder)
    assert Decoder.from_pretrained(folder, language_model=None).decode(KAT).text == "a kat"
    shutil.rmtree(folder / "language_model")
    assert Decoder.from_pretrained(folder).decode(KAT).text == "a kat"


@pytest.mark.parametrize("name, knows_sat", [("probing.bin", True), ("wordless.bin", False)])
def test_unigrams_are_used_only_for_a_binary_file_without_words(folder, name, knows_sat):
    pytest.importorskip("kenlm")
    shutil.copy(BINARY / name, folder / "language_model")
    best = Decoder.from_pretrained(folder).decode(saying("sat", Vocabulary(TOKENS), height=50))
    assert (best.lm_score == pytest.approx(NGramModel(BINARY / "trie.bin").score(["sat"]))) == knows_sat


def test_a_folder_that_the_processor_saved(tmp_path):
    """`tools/check_decoding.sh` installs pyctcdecode."""
    pyctcdecode = pytest.importorskip("pyctcdecode")
    tokenizer = save_tokenizer(tmp_path / "tokenizer")
    labels = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    theirs = pyctcdecode.build_ctcdecoder(labels, str(ngrams.write(tmp_path / "lm.arpa", GRAMS)), alpha=0.8)
    processor = transformers.Wav2Vec2ProcessorWithLM(transformers.Wav2Vec2FeatureExtractor(), tokenizer, theirs)
    processor.save_pretrained(tmp_path / "saved")
    logits = np.pad(KAT, [(0, 0), (0, len(labels) - len(TOKENS))])
    decoder = Decoder.from_pretrained(tmp_path / "saved")
    ours, wanted = decoder.decode_beams(logits)[0], theirs.decode_beams(logits)[0]
    assert (ours[0], ours[2], ours[3]) == ("a cat", wanted[2], pytest.approx(wanted[3], abs=1e-3))
    assert "lm_weight=0.8, word_bonus=1.5" in repr(decoder)


def test_only_the_configuration_and_the_language_model_are_fetched(folder, monkeypatch):
    asked = []

    def fetch(name, allow_patterns, **_):
        asked.extend(allow_patterns)
        return str(folder)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    monkeypatch.setattr("huggingface_hub.snapshot_download", fetch)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *_, **__: tokenizer)
    Decoder.from_pretrained("someone/model", language_model=None)
    assert set(asked) == {"config.json"}
    assert Decoder.from_pretrained("someone/model").decode(KAT).text == "a cat"
    assert set(asked) == {"config.json", "language_model/*"}


@pytest.mark.parametrize("tokens, config, blank", [
    (["a", "<pad>", "<blank>", "b"], {"blank_token_id": 3}, 3),
    (["a", "<pad>", "<blank>", "b"], {}, 2),
    (["a", "<pad>", "c", "b"], {}, 1),
])  # fmt: skip
def test_the_blank(tmp_path, tokens, config, blank):
    save_tokenizer(tmp_path, tokens, vocab_size=4, **config)
    assert Decoder.from_pretrained(tmp_path).decode(30 * np.eye(4)[[0, blank, 0]]).labels.tolist() == [0, 0]


def test_an_output_layer_that_is_padded(tmp_path):
    save_tokenizer(tmp_path, vocab_size=16)
    best = Decoder.from_pretrained(tmp_path).decode(30 * np.eye(16)[[2, 15, 1, 2]])
    assert [word.text for word in best.words()] == ["a", "a"]


def test_a_gap_that_transformers_appends_and_the_model_lacks(tmp_path):
    """MMS's aligner has this layout."""
    tokenizer = save_tokenizer(tmp_path, ["<blank>", "<pad>", "</s>", "<unk>", "a", "c", "k", "s", "t"], vocab_size=9)
    vocabulary, model = Vocabulary.from_tokenizer(tokenizer), NGramModel(ngrams.write(tmp_path / "lm", GRAMS))
    heard = saying(["a", "<blank>", "k/c", "a", "t", "<blank>"], vocabulary)
    for decoder in Decoder(vocabulary, model), Decoder.from_pretrained(tmp_path, language_model=model):
        assert decoder.decode(heard[:, :9]).text == decoder.stream().feed(heard[:, :9]).text == "acat"
    words = ctcfast.align_text(heard[:, :9], "A cat.", vocabulary, frame_seconds=1).words
    assert [word[:3] for word in words] == [("A", 0, 1), ("cat.", 2, 5)]
    if "|" in vocabulary:
        assert Decoder(vocabulary).decode(saying("a|a", vocabulary)).text == "a a"


def test_folders_that_can_t_be_used(folder):
    with pytest.raises(TypeError, match="from_pretrained has no option 'alpha'"):
        Decoder.from_pretrained(folder, alpha=1)
    with pytest.raises(OSError, match="is not a folder"):
        Decoder.from_pretrained(folder / "no such folder")
    ngrams.write(folder / "language_model" / "other.arpa", GRAMS)
    with pytest.raises(ValueError, match=r"several language models, 2gram\.arpa, other\.arpa"):
        Decoder.from_pretrained(folder)
    (folder / "config.json").write_text("{")
    with pytest.raises(ValueError, match=r"config\.json is not valid JSON"):
        Decoder.from_pretrained(folder)
    transformers.BertConfig().save_pretrained(folder)
    with pytest.raises(ValueError, match="a bert model, and not a CTC model"):
        Decoder.from_pretrained(folder)


def test_decode_beams_takes_options_for_one_call():
    decoder = Decoder(Vocabulary(TOKENS, word_gap="|"))
    assert [beam[0] for beam in decoder.decode_beams(KAT)] == [best.text for best in decoder.n_best(KAT, 99)]
    assert decoder.decode_beams(KAT, hotwords=["cat"], beam_width=5)[0][2] == [("a", (0, 1)), ("cat", (2, 5))]
    with pytest.raises(TypeError, match="decode_beams has no option 'token_min_logp'"):
        decoder.decode_beams(KAT, token_min_logp=-5)
    with pytest.raises(ValueError, match="not a batch"):
        decoder.decode_beams([KAT, KAT])
