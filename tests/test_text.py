"""Vocabularies and greedy decoding."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from backends import GPUS, OnEmulator, OnGpu
from emulator import Emulator
from numpy.testing import assert_equal
from reference import collapse

from ctcfast import Vocabulary, greedy_decode
from ctcfast._decoding import greedy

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
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.fixture(params=["cpu", *GPUS])
def decode(request):
    return {"cpu": greedy_decode, "emulator": OnEmulator().greedy_decode, "gpu": OnGpu().greedy_decode}[request.param]


@pytest.mark.parametrize("piece", [1, 50, 10**6])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, ml_dtypes.bfloat16, np.float32])
def test_greedy_decoding_in_every_layout(decode, dtype, piece, monkeypatch):
    monkeypatch.setattr(greedy, "PIECE", piece)
    x, frames = np.random.default_rng(0).integers(0, 2, (30, 6, 3)).astype(dtype), [0, 30, 1, 0, 17, 0]
    ragged = [x[:count, item] for item, count in enumerate(frames)]
    want = [collapse([row.index(max(row)) for row in item.tolist()], blank=2) for item in ragged]
    assert_equal(decode(x, frames, blank=-1), want)
    assert_equal(decode(x.swapaxes(0, 1), frames, blank=2, batch_first=True), want)
    assert_equal(decode(ragged, blank=2), want)
    assert_equal(decode(list(x.swapaxes(0, 1)), frames, blank=2), want)
    assert decode(x[:, 4], 17, blank=2).tolist() == want[4]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("classes", [1, 15, 17, 64, 65, 1001])
def test_the_lowest_best_class_wins_in_rows_of_any_width(cpu, dtype, classes):
    rng = np.random.default_rng(0)
    x = rng.choice([-np.inf, -1, -0.0, 0.0, 1e-7, 2, np.inf], (50, classes), p=[0.3, 0.3, 0.2, 0.17, 0.01, 0.01, 0.01])
    x[7], x[8, -1], x[9] = -np.inf, np.inf, np.minimum(x[9], 0)
    x = x.astype(dtype)
    for logits in (x, np.asfortranarray(x)):
        assert cpu.greedy_decode(logits).tolist() == collapse(x.astype(float).argmax(1).tolist(), blank=0)
    x[20, -1] = np.nan
    with pytest.raises(ValueError, match="frame 20 of item 0 holds NaN"):
        cpu.greedy_decode(x)


def test_a_repeat_is_not_merged_across_items(decode):
    assert_equal(decode(np.eye(3)[[[1, 1], [1, 1]]], batch_first=True), [[1], [1]])
    assert decode([]) == decode(np.zeros((3, 0, 2)), batch_first=False) == []


def test_nan_is_an_error_only_where_it_counts(decode):
    x = np.zeros((5, 3, 4), np.float32)
    x[3, 2, 1] = np.nan
    assert_equal(decode(x, [5, 0, 3]), [[], [], []])
    for logits in (x, list(x.swapaxes(0, 1))):
        with pytest.raises(ValueError, match="frame 3 of item 2 holds NaN"):
            decode(logits, [5, 0, 4])


def test_only_the_best_classes_leave_a_gpu(monkeypatch):
    device, sizes = Emulator(), []
    download = device.download
    monkeypatch.setattr(device, "download", lambda array: sizes.append(np.prod(array.shape)) or download(array))
    assert greedy_decode(device.put(np.eye(50)[[1, 1, 0, 49]])).tolist() == [1, 49]
    assert max(sizes) == 4


def test_the_layout_is_never_guessed():
    with pytest.raises(ValueError, match="pass batch_first"):
        greedy_decode(np.zeros((5, 3, 4)))
