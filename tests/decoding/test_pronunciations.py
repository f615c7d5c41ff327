"""Lexicons that spell their words in tokens."""

import pickle
from collections import Counter, defaultdict

import ngrams
import numpy as np
import pytest
from texts import EXACT, assert_ranks, every_text, noise, saying, speech_like, summary

from ctcfast import Decoder, NGramModel, Vocabulary

PHONES = Vocabulary(["_", "|", "R", "EH", "IY", "D"], word_gap="|")
READ = {"read": [["R", "IY", "D"], ["R", "EH", "D"]], "red": [["R", "EH", "D"]], "e": [["IY"]]}
SMALL = {"one": [["A"], ["A", "B"]], "two": [["B", "B"]], "won": [["A"]], "three": [["B", "A"]]}


def texts_of(sounds, gap):
    """The ways to read a string of A and B as words of `SMALL`."""
    if not sounds:
        yield []
    for word, spellings in SMALL.items():
        for spelling in map("".join, spellings):
            if sounds == spelling or sounds.startswith(spelling + gap):
                yield from ([word, *rest] for rest in texts_of(sounds[len(spelling + gap) :], gap))


@pytest.mark.parametrize("gap", [" ", ""])
@pytest.mark.parametrize("pattern", [None, r"t\w+( \w+)?"])
def test_an_unpruned_search_is_exact(tmp_path, gap, pattern):
    vocabulary = Vocabulary(["", "A", "B", *gap], word_gap=gap or None)
    grams, logits = ngrams.random_grams(np.random.default_rng(0), list(SMALL)), noise(0, 6, vocabulary)
    totals = defaultdict(lambda: -np.inf)
    for sounds, score in every_text(logits, vocabulary).items():
        for words in texts_of(sounds, gap):
            if pattern is None or (0 < len(words) < 3 and words[0].startswith("t")):
                guidance = 0.7 * ngrams.score(grams, words) + 0.4 * len(words) + 1.5 * words.count("two")
                totals[" ".join(words)] = np.logaddexp(totals[" ".join(words)], score + guidance)
    model = NGramModel(ngrams.write(tmp_path / "model", grams))
    options = {"lm_weight": 0.7, "word_bonus": 0.4, "hotwords": {"TWO": 1.5}, "pattern": pattern}
    found = Decoder(vocabulary, model, lexicon=SMALL, **options, **EXACT).n_best(logits, 20)
    assert_ranks(found, totals, 20)
    assert all([word.text for word in best.words()] == best.text.split() for best in found)


def test_words_have_the_times_and_confidences_of_their_phones():
    logits = saying(["|", "R", "R", "IY/EH", "D", "_", "|", "_", "IY"], PHONES)
    best = pickle.loads(pickle.dumps(Decoder(PHONES, lexicon=READ).decode(logits)))
    assert (best.text, best.labels.tolist()) == ("read e", [1, 2, 4, 5, 1, 4])
    near = pytest.approx((3 + 1 / (1 + np.exp(-1))) / 4, abs=1e-3)
    assert best.words(0.5) == [("read", 0.5, 2.5, near), ("e", 4, 4.5, pytest.approx(1, abs=1e-3))]


def test_without_a_model_the_first_of_homophones_wins():
    logits = saying(["R", "EH", "D", "|"] * 50, PHONES)
    for first, second in ("red", "read"), ("read", "red"):
        lexicon = dict.fromkeys([first, second], READ["red"])
        assert Decoder(PHONES, lexicon=lexicon).decode(logits).text == " ".join([first] * 50)


def test_spellings_as_flashlight_and_sentencepiece_have_them():
    lexicon = {"red\n": [("R", "EH", "D", "|")], "re dee": [["R", "IY", "|", "D", "IY", "|"]]}
    best = Decoder(PHONES, lexicon=lexicon).decode(saying(["R", "IY", "|", "D", "IY", "|", "R", "EH", "D"], PHONES))
    assert [word[:3] for word in best.words()] == [("re", 0, 5), ("dee", 0, 5), ("red", 6, 9)]
    pieces = Vocabulary(["", "▁", "▁a", "b"], word_gap="▁")
    decoder = Decoder(pieces, lexicon={"Abe": [["▁a", "b"]], "Bee": [["▁", "b"]]})
    assert decoder.decode(saying(["▁a", "b", "▁a", "b", "▁", "b"], pieces)).text == "Abe Abe Bee"


def test_a_stream_a_pickle_and_replace_give_one_result(tmp_path):
    model = NGramModel(ngrams.write(tmp_path / "model", ngrams.random_grams(np.random.default_rng(0), list(READ))))
    decoder, logits = Decoder(PHONES, model, lexicon=READ), speech_like(0, 3000, 6)
    want, stream = decoder.decode(logits), decoder.stream()
    for chunk in np.array_split(logits, 40):
        assert set(stream.feed(chunk).text.split()) <= READ.keys()
    other = Decoder(PHONES, lexicon={"x": [["R"]]}).replace(language_model=model, lexicon=READ)
    for best in stream.finish(), pickle.loads(pickle.dumps(decoder)).decode(logits), other.decode(logits):
        assert (summary(best), best.words()) == (summary(want), want.words())
    assert decoder.replace(language_model=None, lexicon=None).decode(saying("RD", PHONES)).text == "RD"


def test_a_model_over_the_phones_guides_the_words(tmp_path):
    grams = {(phone,): (-3 if phone == "IY" else -1, 0) for phone in list(PHONES)[1:]}
    model = NGramModel(ngrams.write(tmp_path / "model", grams), unit="token")
    decoder = Decoder(PHONES, model, lexicon={"reed": [["R", "IY", "D"]], "red": READ["red"]})
    assert decoder.decode(saying(["R", "IY/EH", "D"], PHONES)).text == "red"


def test_a_word_with_marks_does_not_get_the_score_of_the_plain_one(tmp_path):
    model = NGramModel(ngrams.write(tmp_path / "model", {("red",): (-3, 0), ("<unk>",): (-5, 0)}))
    decoder = Decoder(PHONES, model, lexicon=dict.fromkeys([".", "'red", "red.", "red"], READ["red"]))
    assert decoder.decode(saying(["R", "EH", "D"], PHONES)).text == "red"


def test_a_small_lexicon_takes_a_general_model_and_hotwords_in_any_case(tmp_path):
    grams = {(word,): (-1 if word == "red" else -2, 0) for word in ["red", "read", *"fghijklmnopqstuvwxyz"]}
    decoder = Decoder(PHONES, NGramModel(ngrams.write(tmp_path / "model", grams)), lexicon=READ | {"I": [["IY"]]})
    logits = saying(["R", "EH", "D"], PHONES)
    assert (decoder.decode(logits).text, decoder.replace(hotwords=["Read"]).decode(logits).text) == ("red", "read")
    with pytest.raises(ValueError, match="the lexicon has no word 'ride' for the hotword 'red ride'"):
        decoder.replace(hotwords=["red ride"])
    with pytest.warns(UserWarning, match="none of the lexicon's words"):
        decoder.replace(lexicon={"dee": [["D", "IY"]]})


def test_tokens_that_the_vocabulary_lacks_are_named():
    with pytest.warns(UserWarning, match=r"1 of the lexicon's words, such as \['!SIL'\]: it lacks .* \['SIL'\]"):
        Decoder(PHONES, lexicon=READ | {"!SIL": [["SIL"]]})
    with pytest.raises(ValueError, match=r"none of the lexicon's words.* \['EH1'\]"):
        Decoder(PHONES, lexicon={"red": [["R", "EH1", "D"]]})
    for spellings in ["R", "EH", "D"], ["R EH D"]:
        with pytest.raises(TypeError, match=r"lexicon\['red'\] must be a list of spellings"):
            Decoder(PHONES, lexicon={"red": spellings})


def test_a_mapping_of_counts_is_a_list_of_words():
    assert Decoder(PHONES, lexicon=Counter(["RD"])).decode(saying("RD", PHONES)).text == "RD"
