"""What `Decoder` finds, against a search of every path."""

import itertools
import pickle
import re

import ngrams
import numpy as np
import pytest
from texts import EXACT, assert_ranks, every_text, noise, saying, speech_like, summary

import ctcfast
from ctcfast import Decoder, NGramModel, Vocabulary
from ctcfast._text.words import split_words
from ctcfast._vocabulary import table_of

LETTERS = Vocabulary("_|ab", word_gap="|")
VOCABULARIES = {
    "letters": LETTERS,
    "no gaps": Vocabulary("ab_", blank=2),
    "spaces as characters": Vocabulary("_ \u3000ab"),
    "sentencepiece": Vocabulary(["▁", "▁a", "a", "b", "ab"], blank=5, word_gap="▁"),
    "wordpiece": Vocabulary(["", "a", "b", "##b", "ab"], continuation="##"),
    "special and repeated": Vocabulary(["", "|", "a", "<unk>", "a", "b"], word_gap="|", special=["<unk>"]),
    "bytes": Vocabulary(["", "|", "a", "<0xC3>", "<0xA9>", "é"], word_gap="|"),
    "unspaced": Vocabulary(["", "|", "a", "山", "水", "山水"], word_gap="|", unspaced=True),
    "thai": Vocabulary(["", "|", "ก", "า", "าก", "a"], word_gap="|"),
    "han in bytes": Vocabulary(["", "a", "<0xE5>", "<0xB1>", "水"], unspaced=True),
}
WORDS = ["a", "b", "ab", "aa", "aba", "é", "山", "水"]


def frames_for(vocabulary):
    return 6 if len(vocabulary) <= 4 else 5


@pytest.fixture
def model(tmp_path):
    return NGramModel(ngrams.write(tmp_path / "words.arpa", ngrams.random_grams(np.random.default_rng(0), WORDS)))


def guidance(grams, words):
    return 0.7 * ngrams.score(grams, words) + 0.4 * len(words)


def best_cut(text, grams, has_gaps):
    """Into the model's words. Han and Thai can make no unknown word but one letter, or the start of a known word."""

    def adjoins(character):
        return "\u0e00" <= character <= "\u9fff"

    def cuts(run):
        if not run:
            yield []
        for end in range(1, len(run) + 1):
            word = run[:end]
            is_start = any(gram[0].startswith(word) for gram in grams)
            if end > 1 and not is_start and any(map(adjoins, word[-2:])):
                return
            if end == len(run) or not has_gaps or any(map(adjoins, run[end - 1 : end + 1])):
                yield from ([word, *rest] for rest in cuts(run[end:]))

    ways = ([word for run in way for word in run] for way in itertools.product(*map(cuts, text.split())))
    return max(ways, key=lambda words: guidance(grams, words))


@pytest.mark.parametrize("name", VOCABULARIES)
@pytest.mark.parametrize("seed", range(3))
def test_an_unpruned_search_is_exact(name, seed, tmp_path):
    grams = ngrams.random_grams(np.random.default_rng(seed), [*WORDS, "山水", "水山水", "กา", "ากา"])
    model = NGramModel(ngrams.write(tmp_path / "words.arpa", grams))
    vocabulary = VOCABULARIES[name]
    logits = noise(seed, frames_for(vocabulary), vocabulary)
    acoustic = every_text(logits, vocabulary)
    plain = Decoder(vocabulary, word_bonus=5, **EXACT)
    assert_ranks(plain.n_best(logits, 20), acoustic, 20)

    words = {text: split_words(text, table_of(vocabulary).style.unspaced) for text in acoustic}
    cuts = {text: best_cut(text, grams, has_gaps=name != "no gaps" and name != "han in bytes") for text in acoustic}
    totals = {text: acoustic[text] + guidance(grams, cuts[text]) for text in acoustic}
    decoder = plain.replace(language_model=model, lm_weight=0.7, word_bonus=0.4)
    found = decoder.n_best(logits, 20)
    assert_ranks(found, totals, 20)
    assert summary(decoder.decode(logits)) == summary(found[0])
    for best in found:
        assert best.acoustic_score == pytest.approx(acoustic[best.text], abs=1e-9)
        assert best.lm_score == pytest.approx(model.score(cuts[best.text]))
        assert vocabulary.decode(best.labels) == best.text
        assert [word.text for word in best.words()] == words[best.text]


@pytest.mark.parametrize("gap, name, trailing_gap", [("|", "|", False), ("|", "|", True), (" ", "<space>", False)])
def test_a_model_over_characters(tmp_path, gap, name, trailing_gap):
    vocabulary = Vocabulary(["", gap, "A", "B"], word_gap=gap, trailing_gap=trailing_gap)
    grams = ngrams.random_grams(np.random.default_rng(1), ["a", "b", name], 4)
    model = NGramModel(ngrams.write(tmp_path / "letters.arpa", grams), unit="token")
    logits = noise(2, 6, vocabulary)
    totals = every_text(logits, vocabulary)
    for text in totals:
        tokens = [name if label == 1 else vocabulary[label].lower() for label in vocabulary.encode(text)]
        totals[text] += 0.5 * model.score(tokens) + 2 * len(text.split())
    assert_ranks(Decoder(vocabulary, model, lm_weight=0.5, word_bonus=2, **EXACT).n_best(logits, 20), totals, 20)


def test_a_model_over_subwords_chooses_the_split(tmp_path):
    vocabulary = Vocabulary(["", "▁", "▁a", "a", "b", "ab"], word_gap="▁")
    grams = {("▁",): (-1, 0), ("▁a",): (-3, 0), ("b",): (-3, 0), ("ab",): (-0.5, 0)}
    model = NGramModel(ngrams.write(tmp_path / "pieces.arpa", grams), unit="token")
    best = Decoder(vocabulary, model).decode(saying(["▁a/▁", "b/ab"], vocabulary))
    assert (best.text, best.labels.tolist()) == ("ab", [1, 5])
    assert best.lm_score == pytest.approx(model.score(["▁", "ab"]))


def test_two_normal_forms_are_one_text(tmp_path):
    vocabulary = Vocabulary(["", "e", "\u0301", "é"])
    logits = noise(0, 4, vocabulary)
    assert_ranks(Decoder(vocabulary, **EXACT).n_best(logits, 10), every_text(logits, vocabulary), 10)
    split = np.log([[0.01, 0.6, 0.01, 0.38], [0.5, 0.01, 0.48, 0.01]])
    assert Decoder(vocabulary).decode(split).text == Decoder(vocabulary).stream().feed(split).text == "é"
    model = NGramModel(ngrams.write(tmp_path / "model", {("ée",): (-1, 0)}))
    best = Decoder(vocabulary, model).decode(saying(["e", "\u0301", "e"], vocabulary))
    assert (best.text, best.lm_score) == ("ée", pytest.approx(-ngrams.LN10))


@pytest.mark.parametrize("name", ["letters", "no gaps", "sentencepiece", "unspaced"])
def test_hotwords_add_their_weight_for_each_occurrence(name):
    vocabulary = VOCABULARIES[name]
    hotwords = {"no gaps": ["ab", "aba", "b"], "unspaced": ["山水", "水a", "a"]}.get(name, ["ab", "a b", "b", "a b a"])
    logits = noise(3, frames_for(vocabulary), vocabulary)
    units = list if name == "no gaps" else lambda text: split_words(text, unspaced=True)
    totals = every_text(logits, vocabulary)
    for text in totals:
        for phrase in map(units, hotwords):
            totals[text] += 1.5 * sum(units(text)[at : at + len(phrase)] == phrase for at in range(len(text)))
    decoder = Decoder(vocabulary, hotwords=hotwords, hotword_weight=1.5, **EXACT)
    assert_ranks(decoder.n_best(logits, 30), totals, 30)


def test_each_hotword_may_have_its_own_weight():
    weights = {"ab": 2.5, "a b": -1, "B": 0.5, "aa": -3}
    logits = noise(3, 6, LETTERS)
    totals = every_text(logits, LETTERS)
    for text in totals:
        for phrase, weight in weights.items():
            totals[text] += weight * len(re.findall(f"(?= {phrase.lower()} )", f" {text} "))
    decoder = pickle.loads(pickle.dumps(Decoder(LETTERS, hotwords=weights, **EXACT)))
    assert_ranks(decoder.replace(hotword_weight=9).n_best(logits, 30), totals, 30)
    assert Decoder(LETTERS, hotwords={"a": 1, "ba": 40}).decode(saying("ab", LETTERS, height=15)).text == "ba"


def test_a_hotword_wins_though_the_model_lacks_it(model):
    logits = saying(["a/b", "_", "b", "_", "a/b", "|", "a"], LETTERS)
    decoder = Decoder(LETTERS, model)
    assert decoder.decode(logits).text == "aba a"
    for hotword in "BBB", " bbb  a\n":
        best = decoder.replace(hotwords=[hotword]).decode(logits)
        assert (best.text, best.lm_score) == ("bbb a", pytest.approx(model.score(["bbb", "a"])))
    unfinished = decoder.replace(hotwords=["bbb b"], lm_weight=0.01).decode(saying("b_b_b|a", LETTERS))
    assert unfinished.score == pytest.approx(unfinished.acoustic_score + 0.01 * unfinished.lm_score - 2)


def test_a_negative_weight_counts_against_an_unknown_hotword(model):
    logits = saying("b_b_b", LETTERS, height=40)
    decoder = Decoder(LETTERS, model, lm_weight=2, hotwords=["bbb"], hotword_weight=-1)
    assert decoder.decode(logits).score == pytest.approx(decoder.replace(hotwords=[]).decode(logits).score - 1)


@pytest.mark.parametrize("margin", [10, 30])
def test_unknown_words_are_not_glued_together(tmp_path, margin):
    model = NGramModel(ngrams.write(tmp_path / "model", {("a",): (-1, 0), ("<unk>",): (-10, 0)}))
    logits = saying("a|b_bab|bab_b|a", LETTERS)
    assert Decoder(LETTERS, model, margin=margin).decode(logits).text == "a bbab babb a"


def test_a_gap_that_is_not_named_gets_a_warning(model):
    with pytest.warns(UserWarning, match="no word_gap"):
        Decoder(Vocabulary("_|ab"), model)


def test_a_hotword_has_to_come_back_as_it_was_typed():
    with pytest.raises(ValueError, match="would be written as 'a b'"):
        Decoder(LETTERS, hotwords=["a|b"])
    turkish = Vocabulary("_i\u0131z")
    assert Decoder(turkish, hotwords=["\u0130Z"]).decode(saying(["\u0131/i", "z"], turkish)).text == "iz"


def test_a_heavy_hotword_reaches_past_the_margin():
    logits = saying("ab", LETTERS, height=15)
    assert Decoder(LETTERS, hotwords=["bab"]).decode(logits).text == "ab"
    assert Decoder(LETTERS, hotwords=["ba", "b"], hotword_weight=40).decode(logits).text == "b"


def test_case_matters_only_where_the_vocabulary_has_both(tmp_path):
    grams = {("AB",): (-1, 0), ("Ab",): (-0.5, 0), ("ab",): (-2, 0), ("Ba",): (-1, 0), ("bA",): (-3, 0)}
    model = NGramModel(ngrams.write(tmp_path / "cased.arpa", grams))

    def word_scored(tokens, text):
        vocabulary = Vocabulary([*tokens, " "])
        return Decoder(vocabulary, model, lm_weight=0).decode(saying(text, vocabulary)).lm_score

    assert word_scored("_ab", "ab") == model.score(["ab"])
    assert word_scored(["", "<unk>", "A", "B"], "AB") == model.score(["AB"])
    assert word_scored("_ab", "ba") == model.score(["Ba"])
    assert word_scored("_abAB", "ba") == model.score(["ba"])


@pytest.mark.parametrize("seed", range(3))
def test_a_pruned_search_keeps_its_promises(seed, model):
    vocabulary = Vocabulary("_|abcdef", word_gap="|")
    logits = speech_like(seed, 2000, 8)
    decoder = Decoder(vocabulary, model, lm_weight=0.3, word_bonus=0.5)
    found = decoder.n_best(logits, 10)
    assert len({best.text for best in found}) == 10
    assert summary(decoder.decode(logits)) == summary(found[0])
    assert [best.score for best in found] == sorted((best.score for best in found), reverse=True)
    for best in found:
        words = best.text.split()
        assert best.lm_score == pytest.approx(model.score(words))
        assert best.score == pytest.approx(best.acoustic_score + 0.3 * best.lm_score + 0.5 * len(words))
    assert decoder.replace(beam_width=500, margin=20).decode(logits).score >= found[0].score
    assert len(decoder.replace(beam_width=3).n_best(logits, 10)) <= 3
    assert np.ptp([best.score for best in decoder.replace(margin=3).n_best(logits, 99)]) <= 3


@pytest.mark.parametrize("options, frames", [(EXACT, 6), ({"margin": 20}, 1500)])
def test_times_and_confidences_are_those_of_forced_alignment(options, frames):
    vocabulary = Vocabulary("_abcd")
    for seed in range(5):
        logits = speech_like(seed, frames, 5).astype(np.float64)
        for best in Decoder(vocabulary, **options).n_best(logits, 3):
            tokens = ctcfast.forced_align(logits, best.labels).tokens
            assert best.tokens[["label", "start", "end"]].tolist() == tokens[["label", "start", "end"]].tolist()
            np.testing.assert_allclose(best.tokens.confidence, tokens.confidence)
            assert best.acoustic_score <= 1e-9 - ctcfast.ctc_loss(logits, best.labels)


def test_tuning_lowers_the_errors_and_keeps_the_rest(model, capsys):
    items = [saying(["a", "|", "a/b"], LETTERS), saying(["b", "_/|", "a"], LETTERS)]
    decoder = Decoder(LETTERS, model, lm_weight=3, word_bonus=-20, beam_width=9)
    assert [best.text for best in decoder.decode(items)] != ["a a", "b a"]
    tuned = decoder.tune(items, ["A A", "b a"], progress=True)
    assert [best.text for best in tuned.decode(items)] == ["a a", "b a"]
    assert "beam_width=9" in repr(tuned) and "tuning" in capsys.readouterr().err
    assert repr(tuned.tune(items, ["a a", "b a"])) == repr(tuned)
    with pytest.raises(ValueError, match="texts has 1 items"):
        decoder.tune(items, ["a"])
    with pytest.raises(ValueError, match="has none"):
        Decoder(LETTERS).tune(items, ["a", "b"])
