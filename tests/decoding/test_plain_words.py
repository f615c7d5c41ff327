"""Language models, lexicons and hotwords whose case and punctuation aren't the vocabulary's."""

# ruff: noqa: RUF001

import re
import string

import ngrams
import numpy as np
import pytest
from texts import EXACT, assert_ranks, every_text, noise, saying

from ctcfast import Decoder, NGramModel, Vocabulary

CASED = Vocabulary(["", *string.ascii_letters, *string.digits, *" .,?()'\u2019-\""])
TURKISH = "abcçdeghıiklmoprstuyz"
TURKISH_CAPITALS = "ABCÇDEGHIİKLMOPRSTUYZ"
WORDS = ["john", "left", "the", "cat", "don't", "well", "known", "email", "mr.", "o'clock", "mcdonald"]


def hear(text, vocabulary=CASED):
    """In "l[ce]ft" the c is a nat ahead of the e."""
    frames = ["/".join(each.strip("[]")) for each in re.findall(r"\[.+?\]|.", text)]
    return saying([token for frame in frames for token in (frame, vocabulary[0])], vocabulary, height=30)


@pytest.fixture
def model_of(tmp_path):
    def write(words, **options):
        scores = words if isinstance(words, dict) else dict.fromkeys(words, -2)
        grams = {(word,): (score, 0) for word, score in scores.items()} | {("<unk>",): (-6, 0)}
        return NGramModel(ngrams.write(tmp_path / "model.arpa", grams), **options)

    return write


@pytest.fixture(params=["language_model", "lexicon"])
def read(request, model_of):
    def decode(text, words, vocabulary=CASED):
        guidance = {request.param: model_of(words) if request.param == "language_model" else words}
        return Decoder(vocabulary, **guidance).decode(hear(text, vocabulary)).text

    return decode


@pytest.mark.parametrize("change", [str.lower, str.upper])
@pytest.mark.parametrize("heard, wanted", [
    ("[Jj]ohn l[ce]ft[.,]", "John left."),
    ("[jJ]ohn L[FE]FT", "john LEFT"),
    ('("Th[ce] cat?")', '("The cat?")'),
    ("John,l[ce]ft", "John,left"),
    ("John - the c[oa]t", "John - the cat"),
    ("'D[ao]n't'", "'Don't'"),
    ("D[ao]n\u2019t", "Don\u2019t"),
    ("w[ce]ll-kn[ao]wn", "well-known"),
    ("E-m[oa]il", "E-mail"),
    ("Mr. McD[ao]nald l[ce]ft.", "Mr. McDonald left."),
])  # fmt: skip
def test_plain_words_mend_letters_and_leave_case_and_marks(read, change, heard, wanted):
    assert read(heard, list(map(change, WORDS))) == wanted


def test_words_with_case_keep_their_capitals_and_may_gain_some(read):
    words = ["John", "left", "iPhone"]
    assert read("[jJ]ohn l[ce]ft i[pP]hone.", words) == "John left iPhone."
    assert read("L[ce]ft, J[QO]HN", words) == "Left, JOHN"
    assert read("Well-Kn[ao]wn O'Cl[ao]ck", [*words, "well-known", "o'clock"]) == "Well-Known O'Clock"


def test_words_that_end_in_an_apostrophe_need_no_gap(read):
    assert read("l'h[ao]mme", ["l'", "homme"], Vocabulary(["", *string.ascii_lowercase, *" '"])) == "l'homme"


def test_a_zero_width_space_parts_words(read):
    assert read("j[ao]hn\u200bl[ce]ft", WORDS, Vocabulary([*CASED, "\u200b"])) == "john\u200bleft"


@pytest.mark.parametrize("tokens", [list(CASED), ["", *string.ascii_lowercase, *" '"]], ids=["ocr", "speech"])
@pytest.mark.parametrize("words", [["cant", "can", "johns"], ["can", "t", "john", "s"]])
def test_words_without_apostrophes(read, tokens, words):
    assert read("c[oa]n't j[ao]hn's", words, Vocabulary(tokens)) == "can't john's"


def test_marks_that_the_vocabulary_lacks_are_left_out_of_the_words(read):
    vocabulary = Vocabulary(["", *string.ascii_uppercase, *" '"])
    assert read("M[NR] D[AO]N'T EM[OA]IL", ["mr.", "don\u2019t", "e-mail"], vocabulary) == "MR DON'T EMAIL"


@pytest.mark.parametrize("tokens, words, heard, wanted", [
    (TURKISH, ["ISPARTA", "İZMİR"], "ıs[bp]arta [ıi]zmir", "ısparta izmir"),
    (TURKISH, ["Isparta", "Istakoz"], "ıs[bp]arta is[dt]akoz", "ısparta istakoz"),
    (TURKISH_CAPITALS, ["ısparta", "izmir"], "[İI]SPARTA İZM[Lİ]R", "ISPARTA İZMİR"),
    (TURKISH + TURKISH_CAPITALS, ["ısparta", "izmir"], "Is[bp]arta İZM[Lİ]R izm[ıi]r", "Isparta İZMİR izmir"),
    ("οδςσα", ["ΟΔΟΣ", "ΣΑΣ"], "ο[αδ]ος σ[οα]ς", "οδος σας"),
    ("οδςσαΟΔΣΑ", ["οδος", "σας"], "Ο[ΑΔ]ΟΣ Σ[οα]ς", "ΟΔΟΣ Σας"),
    ("οόδςσΟΌΑΔΣ", ["οδός"], "Ο[ΑΔ]ΟΣ", "ΟΔΟΣ"),
    ("straßeo", ["STRASSE"], "str[oa]ße", "straße"),
    ("straßeSTRAEO", ["straße"], "STR[OA]SSE", "STRASSE"),
])  # fmt: skip
def test_a_capital_matches_each_letter_that_it_is_the_capital_of(read, tokens, words, heard, wanted):
    vocabulary = Vocabulary(["", " ", *tokens])
    assert read(heard, words, vocabulary) == wanted
    assert Decoder(vocabulary, hotwords=words).decode(hear(heard, vocabulary)).text == wanted


def test_a_word_of_many_open_capitals_has_few_forms():
    vocabulary = Vocabulary(["", " ", *TURKISH])
    decoder = Decoder(vocabulary, hotwords=["I" * 60], lexicon=["I" * 60])
    assert decoder.decode(hear("\u0131" * 60, vocabulary)).text == "\u0131" * 60


def test_capitals_and_apostrophes_that_come_in_bytes():
    vocabulary = Vocabulary(["", " ", "<0xC3>", "<0x89>", "<0xA9>", *"EeTtcC."])
    logits = saying(["<0xC3>", "<0x89>", "c/t", "<0xC3>", "<0xA9>", "."], vocabulary, height=30)
    assert Decoder(vocabulary, lexicon=["été"]).decode(logits).text == "Été."
    vocabulary = Vocabulary(["", " ", "<0xE2>", "<0x80>", "<0x99>", *"donts'"])
    logits = saying([*"don", "<0xE2>", "<0x80>", "<0x99>", "s/t"], vocabulary, height=30)
    assert Decoder(vocabulary, lexicon=["don't"]).decode(logits).text == "don\u2019t"


def test_a_plain_model_scores_the_plain_words(tmp_path):
    vocabulary = Vocabulary("_ aAb.", word_gap=" ")
    grams = ngrams.random_grams(np.random.default_rng(0), ["a", "b", "ab", "aa"])
    logits = noise(0, 5, vocabulary)
    totals = every_text(logits, vocabulary)
    for text in totals:
        words = re.findall(r"\w+", text.lower())
        totals[text] += 0.5 * ngrams.score(grams, words) + len(words)
    model = NGramModel(ngrams.write(tmp_path / "model", grams))
    assert_ranks(Decoder(vocabulary, model, lm_weight=0.5, word_bonus=1, **EXACT).n_best(logits, 30), totals, 30)


@pytest.mark.parametrize("tokens", [["a", "A", "b", "."], ["b", "a", "Ab", "b.", ". a"]], ids=["letters", "subwords"])
def test_a_plain_lexicon_allows_exactly_its_words_among_marks(tokens):
    vocabulary = Vocabulary(["", " ", *tokens], word_gap=" ")
    logits, lexicon = noise(1, 5, vocabulary), {"a", "ab", "abb"}
    allowed = {
        text: score
        for text, score in every_text(logits, vocabulary).items()
        if not text or set() < set(re.findall(r"\w+", text.lower())) <= lexicon
    }
    assert_ranks(Decoder(vocabulary, lexicon=lexicon, **EXACT).n_best(logits, 40), allowed, 40)


def test_an_apostrophe_of_a_speech_model_is_no_free_mark():
    vocabulary = Vocabulary(["", *string.ascii_lowercase, *" '"])
    assert Decoder(vocabulary, lexicon=["we", "go"]).decode(hear("'we go'", vocabulary)).text == "we go"
    assert "'" not in Decoder(vocabulary, lexicon=["we", "re", "i'm"]).decode(hear("we're", vocabulary)).text


@pytest.mark.parametrize("words", [["John", "left", "left."], ["John", "left", "."]], ids=["attached", "apart"])
def test_a_model_of_punctuated_text_chooses_the_marks_that_it_knows(model_of, words):
    model = model_of(dict.fromkeys(words, -1) | {",": -4, "left,": -5})
    best = Decoder(CASED, model).decode(hear("(John left[,.])"))
    assert best.text == "(John left.)"
    assert best.lm_score == pytest.approx(model.score(["John", "left."] if "left." in words else words))


def test_numbers_cost_a_plain_model_no_more_for_being_long(model_of):
    decoder = Decoder(CASED, model_of([*WORDS, "to"]))
    long, short = (decoder.decode(hear(f"John left {number}")) for number in ("[1t][0o],450.25", "1"))
    assert (long.text, long.lm_score) == ("John left 10,450.25", short.lm_score)
    assert decoder.decode(hear("J[0o]hn [1l]eft")).text == "John left"


def test_a_plain_model_over_characters_leaves_capitals_marks_and_digits(model_of):
    model = model_of(dict.fromkeys("john|", -1) | {"a": -4}, unit="token")
    best = Decoder(CASED, model).decode(hear("[Jj][ao]hn[,n] - [4n][.n]"))
    assert (best.text, best.lm_score) == ("John, - 4.", pytest.approx(model.score(list("john")) - ngrams.LN10))


def test_hotwords_are_found_among_marks_and_with_capitals():
    decoder = Decoder(CASED, hotwords=["Nguyen", "call forwarding", "don't"])
    for wanted in "(Nguyen's),", "NGUYEN.", "Call Forwarding?", "Don\u2019t":
        assert decoder.decode(hear(re.sub("([eEo])", r"[x\1]", wanted))).text == wanted
    assert decoder.decode(hear("Nguy[xe]ns")).text == "Nguyxns"
