"""Scripts without spaces. test_search.py checks their scores against every way to cut a text."""

import itertools
import re

import ngrams
import numpy as np
import pytest
from texts import EXACT, assert_ranks, every_text, noise, saying

from ctcfast import Decoder, NGramModel, Vocabulary

SCRIPTS = {"Han": "山水火木", "Thai": "กขคง", "Lao": "ກຂຄງ", "Khmer": "កខគឃ", "Myanmar": "ကခဂဃ", "Tibetan": "ཀཁགང"}


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("gap", [[], [" "]])
def test_longer_words_count_in_each_script(tmp_path, script, gap):
    a, b, c, d = SCRIPTS[script]
    vocabulary = Vocabulary(["", a, b, c, d, *gap])
    logits = saying([a, f"{d}/{b}", c, f"{b}/{d}", a, f"{c}/{b}"], vocabulary)
    grams = {(letter,): (-3, 0) for letter in (a, b, c, d)} | {(word,): (-1, 0) for word in (a + b, c + d)}
    model = NGramModel(ngrams.write(tmp_path / "model", grams))
    for options in {"language_model": model}, {"lexicon": [a + b, c + d]}, {"hotwords": [a + b, c + d]}:
        assert Decoder(vocabulary, **options).decode(logits).text == a + b + c + d + a + b


@pytest.mark.parametrize("pattern", [None, ".{3,4}", "[^火]*水"])
def test_a_lexicon_allows_exactly_the_texts_that_can_be_cut_into_its_words(pattern):
    vocabulary = Vocabulary(["", "山", "水", "火", "水山", "。"])
    logits, lexicon = noise(0, 5, vocabulary), ["山", "山水", "水山火", "山水山", "火火"]
    allowed = {
        text: score
        for text, score in every_text(logits, vocabulary).items()
        if re.fullmatch(f"(。*({'|'.join(lexicon)})。*)*", text) and re.fullmatch(pattern or ".*", text)
    }
    assert_ranks(Decoder(vocabulary, lexicon=lexicon, pattern=pattern, **EXACT).n_best(logits, 40), allowed, 40)


def test_a_lexicon_of_a_real_size_fits():
    """An arc from the end of each word to the start of each would be 100 million."""
    rng, characters = np.random.default_rng(0), [chr(0x4E00 + at) for at in range(4000)]
    words = [*characters, *map("".join, rng.choice(characters, (20_000, 3)))]
    vocabulary, text = Vocabulary(["", *characters]), words[-1] + words[0] + words[-2]
    assert Decoder(vocabulary, lexicon=words).decode(saying(text, vocabulary)).text == text


def test_the_best_texts_are_not_crowded_out_by_ways_to_cut_one(tmp_path):
    vocabulary, rng = Vocabulary("_山水火"), np.random.default_rng(0)
    words = ["".join(word) for length in (1, 2, 3) for word in itertools.product("山水火", repeat=length)]
    model = NGramModel(ngrams.write(tmp_path / "model", ngrams.random_grams(rng, words, 2, count=300)))
    logits = saying(
        [frame for _ in range(30) for frame in ("/".join(rng.permutation(list("山水火"))), "_")], vocabulary
    )
    decoder = Decoder(vocabulary, model)
    found = decoder.n_best(logits, 10)
    assert len({best.text for best in found}) == 10 and found[0].text == decoder.decode(logits).text


def test_a_long_token_has_few_readings(tmp_path):
    vocabulary = Vocabulary(["", "a", "a" * 80])
    model = NGramModel(ngrams.write(tmp_path / "model", {("a" * length,): (-1, 0) for length in (1, 2, 4)}))
    best = Decoder(vocabulary, model).decode(saying(["a" * 80], vocabulary, height=200))
    assert best.lm_score == pytest.approx(-20 * ngrams.LN10)
