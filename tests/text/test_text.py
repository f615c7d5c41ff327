"""Vocabularies: their tokens and options, encoding, decoding and words."""

import pickle
import random
import unicodedata
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from ctcfast import Vocabulary, greedy_align
from ctcfast._text.words import split_words
from ctcfast._vocabulary import table_of
from ctcfast.metrics import ctc_log_loss

WORDS = Vocabulary(["_", "|", "a", "b", "\u00e9", "ab", "\u4e2d"], word_gap="|")


@pytest.mark.parametrize(
    "typed", ["ab \u00e9 \u4e2d", " ab  \u00e9\t\u4e2d\r\n", "ab\u00a0e\u0301\u3000\u4e2d", "ab|\u00e9|\u4e2d"]
)
def test_text_as_typed_encodes_like_clean_text(typed):
    assert WORDS.encode(typed).tolist() == [5, 1, 4, 1, 6]
    assert WORDS.decode(WORDS.encode(typed)) == "ab \u00e9 \u4e2d"


def test_gaps():
    trailing = Vocabulary("_|a", word_gap="|", trailing_gap=True)
    assert trailing.encode("a a\n").tolist() == [2, 1, 2, 1]
    assert trailing.encode(" ").tolist() == WORDS.encode("").tolist() == []
    assert trailing.decode([1, 2, 2, 1, 1, 2, 1, -100]) == "aa a"
    assert Vocabulary("_ a").encode("a  a").tolist() == [2, 1, 1, 2]


@pytest.mark.parametrize("gap", ["\u2581", " "])
def test_subwords_carry_their_gap(gap):
    vocabulary = Vocabulary(["_", gap, gap + "the", gap + "c", "at", "s"], word_gap=gap)
    assert vocabulary.encode("the\tcats  at\n").tolist() == [2, 3, 4, 5, 1, 4]
    assert vocabulary.decode([2, 3, 4, 5, 1, 4]) == "the cats at"
    with pytest.raises(ValueError, match=r"'x' .* position 7 "):
        vocabulary.encode("  the cx")


def test_a_stray_space_in_a_token_adds_no_gap():
    assert Vocabulary(["_", "|", "a", " b"], word_gap="|").encode("a b").tolist() == [2, 3]
    assert Vocabulary(["_", " a", "b "]).encode("ab").tolist() == [1, 2]


def test_a_character_can_be_spelt_in_parts():
    vocabulary = Vocabulary(["_", "e", "\u0301", "\u1112", "\u1161", "\u11ab"])
    assert vocabulary.encode("\u00e9\ud55c").tolist() == [1, 2, 3, 4, 5]
    assert vocabulary.decode([1, 2, 3, 4, 5]) == "\u00e9\ud55c"


def test_the_blank_can_be_anywhere_and_is_never_matched():
    for blank in ("ab", 2, -1):
        vocabulary = Vocabulary({"b": 1, "ab": 2, "a": 0}, blank=blank)
        assert (vocabulary.blank, vocabulary.encode("ab").tolist()) == (2, [0, 1])
    assert Vocabulary(["", "a"]).encode("a").tolist() == Vocabulary("__").encode("_").tolist() == [1]


def test_tokens_are_compared_in_nfc():
    assert Vocabulary(["_", "e\u0301"]).encode("\u00e9").tolist() == [1]
    assert Vocabulary(["_", "\u212b", "\u00c5"]).encode("\u212b\u00c5").tolist() == [2, 2]


def test_a_vocabulary_pickles():
    copy = pickle.loads(pickle.dumps(Vocabulary({"a": 0, "|": 1, "_": 2}, blank="_", word_gap="|", trailing_gap=True)))
    assert (copy.blank, copy.encode("a").tolist()) == (2, [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WORDS.encode("  e\u0301e\u0301 7"), r"'7' \(U\+0037\) at position 7 of the text$"),
        (lambda: WORDS.encode("aB"), "'B' .* position 1 .* case would help"),
        (lambda: Vocabulary(["_", "a", "bc"]).encode("aB"), "'B' .* position 1 of the text$"),
        (lambda: Vocabulary("_|a", word_gap="|", trailing_gap=True).encode("a  ?a"), "position 3 "),
        (lambda: Vocabulary("_e").encode("\u00e9"), r"U\+00E9"),
        (lambda: WORDS.encode("\ufeffa"), r"U\+FEFF"),
        (lambda: WORDS.encode("a_"), "it is the blank"),
        (lambda: Vocabulary("_a").encode("a\n"), r"'\\n' .* word_gap"),
        (lambda: WORDS.decode([2, 0]), "position 1 is the vocabulary's blank"),
        (lambda: WORDS.decode([2, 7]), "label 7 at position 1 has no token"),
        (lambda: WORDS.decode([[2]]), "one sequence"),
        (lambda: Vocabulary({"_": 0, "a": 1}), "has to name its blank"),
        (lambda: Vocabulary("_a", blank="b"), "'b' is not one of the tokens"),
        (lambda: Vocabulary("_a", blank=3), "blank = 3"),
        (lambda: Vocabulary("_aa"), "classes 1 and 2 have the same token"),
        (lambda: Vocabulary("_a", word_gap="_"), "word_gap must be"),
        (lambda: Vocabulary("_a", trailing_gap=True), "needs a word_gap"),
        (lambda: Vocabulary([]), "empty"),
        (lambda: Vocabulary("vocab.json"), "looks like a file name.*load"),
        (lambda: Vocabulary("_a", special=["<s>"]), "'<s>', which is not one of the tokens"),
        (lambda: Vocabulary("_a", continuation=""), "continuation must be"),
        (lambda: Vocabulary(["", "a", "##b"], continuation="##").encode("a b"), "'b' .* position 2 "),
        (lambda: Vocabulary(["", "|a", "b"], word_gap="|").encode("a b"), "position 2 .* no token starts a word"),
        (lambda: Vocabulary(["", "|a"], word_gap="|", trailing_gap=True).encode("a"), "the gap alone"),
        (lambda: Vocabulary(["", "t", "ts", "sh", "a"]).encode("atshax"), "'x' .* position 5 "),
        (lambda: Vocabulary(["", "a", "<0xC3>"]).encode("a\u00e9"), "U.00E9.* position 1 "),
        (lambda: Vocabulary(["", "<0xC3>"]).encode("\udcc3"), "U.DCC3"),
        (lambda: Vocabulary("ab", blank=-1).decode([0, 2]), "no token.* blank=2"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def words(vocabulary, path):
    logits = 30 * np.eye(len(vocabulary))[path]
    return [word[:3] for word in greedy_align(logits, blank=vocabulary.blank).words(vocabulary)]


def test_length_and_tokens_as_given():
    vocabulary = Vocabulary(["", "e\u0301", "|"], blank=3, word_gap="|")
    assert (len(vocabulary), vocabulary[np.int64(1)], vocabulary[-2]) == (4, "e\u0301", "|")
    assert list(vocabulary) == ["", "e\u0301", "|", ""]
    assert list(Vocabulary({"b": 3, "a": 1}, blank=0)) == ["", "a", "", "b"]
    with pytest.raises(IndexError, match="class 4"):
        vocabulary[4]
    with pytest.raises(TypeError, match="integer"):
        vocabulary["|"]


def test_each_repeated_token_decodes_and_the_first_encodes():
    vocabulary = Vocabulary(["", "o", "|", "", "k", "|", "o"], word_gap="|")
    assert vocabulary.decode([6, 2, 3, 5, 4, 3, 1]) == "o ko"
    assert vocabulary.encode("o k").tolist() == [1, 2, 4]
    assert words(vocabulary, [3, 6, 5, 4, 3]) == [("o", 1, 2), ("k", 3, 4)]


def test_a_negative_blank_refuses_logits_one_class_wider():
    logits = 30 * np.eye(4)[[3, 0, 3, 1]]
    assert ctc_log_loss(["no"], [logits], vocabulary=Vocabulary("no'", blank=3)) < 1e-6
    negative = pickle.loads(pickle.dumps(Vocabulary("no'", blank=-1)))
    for call in (
        lambda: ctc_log_loss(["no"], [logits], vocabulary=negative),
        lambda: greedy_align(logits, blank=-1).words(negative),
        lambda: greedy_align(logits, blank=negative.blank).words(negative),
    ):
        with pytest.raises(ValueError, match=r"blank=3, which is len\(tokens\)"):
            call()
    for classes in (3, 5):
        ctc_log_loss(["no"], [np.zeros((4, classes))], vocabulary=negative)


def test_special_tokens_encode_but_are_left_out():
    vocabulary = Vocabulary(["_", "|", "<s>", "<unk>", "a"], word_gap="|", special=["_", "|", "<s>", "<unk>"])
    assert vocabulary.encode("a <unk> a").tolist() == [4, 1, 3, 1, 4]
    assert vocabulary.decode([2, 4, 1, 3, 1, 4]) == "a a"
    assert words(vocabulary, [2, 4, 3, 4, 1, 3, 1, 4, 2]) == [("aa", 1, 4), ("a", 7, 8)]
    assert Vocabulary(["_", "<s>", "a"], special="<s>").decode([1, 2]) == "a"


def test_a_special_token_is_no_part_of_a_words_confidence():
    logits = np.log([[0.1, 0.1, 0.8], [0.3, 0.4, 0.3], [0.2, 0.2, 0.6]])
    (word,) = greedy_align(logits).words(Vocabulary("_?a", special="?"))
    assert word == ("aa", 0, 3, pytest.approx(0.7))


def test_wordpiece():
    vocabulary = Vocabulary(["", "red", "boat", "##s", "s", "#", "###", "[UNK]"], continuation="##", special=["[UNK]"])
    assert vocabulary.encode(" red  boats s ## [UNK]").tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert vocabulary.decode([3, 1, 7, 2, 3, 4, 5, 6]) == "s red boats s ##"
    assert words(vocabulary, [1, 0, 2, 3, 4]) == [("red", 0, 1), ("boats", 2, 4), ("s", 4, 5)]


def test_bytes_spell_only_what_no_token_does():
    tokens = ["", "\u2581", "t", "ts", "sh", "e", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = Vocabulary(tokens, word_gap="\u2581")
    labels = vocabulary.encode("tsh e\u0301e")
    assert [vocabulary[label] for label in labels] == ["t", "sh", "\u2581", "<0xC3>", "<0xA9>", "e"]
    assert words(vocabulary, labels) == [("tsh", 0, 2), ("\u00e9e", 3, 6)]
    assert vocabulary.decode(vocabulary.encode("<0x41> \U0001f600")) == "<0x41> \U0001f600"
    assert words(vocabulary, labels[[3, 2, 0]]) == [("\ufffd", 0, 1), ("t", 2, 3)]


def test_unspaced_words():
    vocabulary = Vocabulary(["", "\u5c71", "\u6c34\u5c71", "\u304b", "\u3099", "o", " ", "\ud55c"], unspaced=True)
    path = [1, 2, 3, 4, 5, 7, 6, 5]
    want = [("\u5c71", 0, 1), ("\u6c34", 1, 2), ("\u5c71", 1, 2), ("\u304c", 2, 4), ("o\ud55c", 4, 6), ("o", 7, 8)]
    assert words(vocabulary, path) == want
    assert vocabulary.decode(path) == "\u5c71\u6c34\u5c71\u304co\ud55c o"
    pieces = Vocabulary(["", "\u5c71", "\u6c34", "ok"], continuation="##", unspaced=True)
    assert pieces.decode(pieces.encode("\u5c71\u6c34 ok")) == "\u5c71\u6c34 ok"


def test_a_long_text_backtracks_in_one_pass():
    assert Vocabulary(["", "t", "ts", "sh", "a"]).encode("atsha" * 2000).tolist() == [4, 1, 3, 4] * 2000
    with pytest.raises(ValueError, match="position 5000"):  # every split of the a's is a dead end
        Vocabulary(["", "a", "aa", "aaa"]).encode("a" * 5000 + "b")
    accents = "".join(map(chr, range(0x5B0, 0x5BE)))  # each of another combining class
    with pytest.raises(ValueError, match="'b'"):
        Vocabulary("_a" + accents).encode("a" + accents * 20 + "b")


@pytest.mark.parametrize("seed", range(20))
def test_the_split_is_the_first_by_longest_tokens(seed):
    rng = random.Random(seed)
    tokens = ["", *sorted({"".join(rng.choices("ab", k=rng.randint(1, 3))) for _ in range(5)}, key=lambda t: -len(t))]
    first_splits = {}
    for labels in sorted(labels for size in range(7) for labels in product(range(1, len(tokens)), repeat=size)):
        first_splits.setdefault("".join(tokens[label] for label in labels), list(labels))
    vocabulary = Vocabulary(tokens)
    for text in map("".join, product("ab", repeat=6)):
        if text in first_splits:
            assert vocabulary.encode(text).tolist() == first_splits[text]
        else:
            with pytest.raises(ValueError, match="no token matches"):
                vocabulary.encode(text)


PARTS = [*"ae\u00ea\u1eb9\u0301\u0302\u0323\u1112\u1161\u11ab\ud558\u5c71\u304b\u3099"]
STYLES = [("", {}), (" ", {}), ("\u2581", {"word_gap": "\u2581"}), ("##", {"continuation": "##"})]


@pytest.mark.parametrize("unspaced", [False, True])
@pytest.mark.parametrize(("mark", "options"), STYLES)
def test_whatever_is_decoded_encodes_in_any_form_and_has_its_words(mark, options, unspaced):
    rng = random.Random(0)
    for _ in range(150):
        tokens = [rng.choice(["", mark]) + "".join(rng.choices(PARTS, k=rng.randint(1, 2))) for _ in range(7)]
        vocabulary = Vocabulary(["", mark + "a", *tokens], unspaced=unspaced, **options)
        labels = rng.choices(range(1, 9), k=4)
        text = vocabulary.decode(labels)
        for form in ("NFC", "NFD"):
            assert vocabulary.decode(vocabulary.encode(unicodedata.normalize(form, text))) == text
        pieces = table_of(vocabulary).pieces()
        assert unicodedata.normalize("NFC", b"".join(pieces[label] for label in labels).decode()).strip() == text
        path = [step for label in labels for step in (label, 0)]
        assert [word[0] for word in words(vocabulary, path)] == split_words(text, unspaced)


@pytest.mark.parametrize(
    ("tokens", "remedy"),
    [
        (["<b>\n", "a\n"], "strip"),
        (["", "a\r\n", "b\r\n", "c"], "strip"),
        (["<b> 0", "a 1", "b\t2\n"], "load"),
        (set("_ab"), "pass a list"),
        (["", "\u2581a", "b"], 'word_gap="\u2581"'),
        (["", "\u2581", "b"], 'word_gap="\u2581"'),
        ("map.json", "load"),
    ],
)
def test_likely_slips_warn_once_at_the_callers_line(tokens, remedy):
    with pytest.warns(UserWarning, match=remedy) as caught:
        pickle.loads(pickle.dumps(Vocabulary(tokens)))
    assert [warning.filename for warning in caught] == [__file__]


def test_what_only_resembles_a_slip_does_not_warn():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for tokens in (["", "\n", "a"], ["", "a 1", "b", "c"], ["", "\u2581", " "], "_0123456789", ["\n"]):
            Vocabulary(tokens)
        assert Vocabulary(["", "\u2581a", "b"], word_gap="\u2581").decode([1, 2, 1]) == "ab a"


def test_a_path_is_not_tokens():
    with pytest.raises(TypeError, match=r"Vocabulary\.load"):
        Vocabulary(Path("keys.txt"))


def test_every_option_pickles():
    vocabulary = Vocabulary(["a", "##b", "<s>", "\u5c71"], blank=4, special=["<s>"], continuation="##", unspaced=True)
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert (repr(copy), table_of(copy).pieces()) == (repr(vocabulary), [b" a", b"b", b"", "\u5c71".encode(), b""])
