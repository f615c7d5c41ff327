"""`NGramModel`: its scores, the files that it takes, and those that it refuses."""

import copy
import gzip
import os
import pickle
import re
import sys
from pathlib import Path

import ngrams
import numpy as np
import pytest

from ctcfast import Decoder, NGramModel, Vocabulary

# KenLM's binary forms of `PETS`, from its `build_binary probing`, `build_binary trie` and `build_binary -v`.
BINARY = Path(__file__).with_name("kenlm_files")
PETS = ngrams.counted_grams([text.split() for text in ["a cat sat", "a cat acts", "cats act", "a café cat"]], 3)
ENDS_IN_UNK = ngrams.counted_grams([["a", "cat<unk>", "sat"]], 2)  # and its form from `build_binary probing`
TEXT = ngrams.arpa(PETS)
SENTENCES = [text.split() for text in ["a cat sat", "", "cats sat a café", "a tact cat", "act act"]]


def load(tmp_path, data, **options):
    (tmp_path / "model").write_bytes(data.encode() if isinstance(data, str) else data)
    return NGramModel(tmp_path / "model", **options)


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9])
@pytest.mark.parametrize("seed", range(3))
def test_scores_back_off_as_in_the_textbook(tmp_path, order, seed):
    rng = np.random.default_rng(seed)
    grams = ngrams.random_grams(rng, ["a", "b", "cc"], order, count=200)
    model = load(tmp_path, ngrams.arpa(grams))
    assert model.order == order
    for _ in range(100):
        words = rng.choice(["a", "b", "cc", "odd"], rng.integers(12), p=[0.4, 0.3, 0.25, 0.05]).tolist()
        assert model.score(words) == pytest.approx(ngrams.score(grams, words), abs=1e-4)


@pytest.mark.parametrize("order", [2, 3, 5])
def test_scores_are_kenlm_s_on_a_model_of_real_text(tmp_path, order):
    kenlm = pytest.importorskip("kenlm")
    text = (Path(__file__).parents[2] / "LICENSE").read_text().lower()
    sentences = [re.findall("[a-z]+", sentence) for sentence in text.split(".")]
    path = ngrams.write(tmp_path / "model.arpa", ngrams.counted_grams(sentences[::2], order))
    ours, theirs = NGramModel(path), kenlm.Model(str(path))
    for words in sentences:
        scores = [score * ngrams.LN10 for score, _, _ in theirs.full_scores(" ".join(words))]
        want = ngrams.with_letters(scores, words, [word not in theirs for word in words])
        assert ours.score(words) == pytest.approx(want, rel=1e-5)


VARIANTS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "spaces and no blank lines": lambda text: text.replace("\t", "  ").replace("\n\n", "\n"),
    "padded counts": lambda text: text.replace("ngram 1=", "ngram  1 =   "),
    "text around": lambda text: "\\made\\ by ngram 1=2\n\n" + text + "\xff the end",
    "no last newline": str.rstrip,
    "back-offs on the top order": lambda text: re.sub(r"(?m)^(\S+\t\S+ \S+ \S+)$", r"\1\t-0.5", text),
    "exponents": lambda text: re.sub(r"-\d\.\d+", lambda match: f"{float(match[0]) / 10:.8f}E+01", text),
    "capital unknown": lambda text: text.replace("<unk>", "<UNK>"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("piece", [7, 2**18])
def test_variants_of_a_file_score_alike(tmp_path, monkeypatch, variant, piece):
    monkeypatch.setattr("ctcfast._decoding.language_model._PIECE", piece)
    model = load(tmp_path, VARIANTS[variant](TEXT))
    for words in SENTENCES:
        assert model.score(words) == pytest.approx(ngrams.score(PETS, words), abs=1e-4)


@pytest.mark.parametrize("repeated", ["-99\t</s>\t-1", "-0.01\tcat\t-2", "-0.01\ta cat\t-2"])
def test_of_an_n_gram_that_is_listed_twice_the_first_counts(tmp_path, repeated):
    order = repeated.count(" ") + 1
    text = re.sub(rf"(?<=ngram {order}=)\d+", lambda count: str(int(count[0]) + 1), TEXT)
    model = load(tmp_path, text.replace(f"\n\n\\{order + 1}-grams", f"\n{repeated}\n\n\\{order + 1}-grams"))
    assert model.score(["a", "cat", "sat"]) == pytest.approx(ngrams.score(PETS, ["a", "cat", "sat"]), abs=1e-4)
    theirs = pytest.importorskip("kenlm").Model(str(tmp_path / "model"))
    for words in SENTENCES[:3]:
        assert model.score(words) == pytest.approx(theirs.score(" ".join(words)) * ngrams.LN10, abs=1e-4)


def test_a_model_without_marks(tmp_path):
    model = load(tmp_path, ngrams.arpa({("a",): (-1, -0.5), ("b",): (-2, 0), ("a", "b"): (-0.25, 0)}))
    assert model.score(["a", "b"]) == pytest.approx(-1.25 * ngrams.LN10)
    assert model.score(["a", "odd"]) == pytest.approx(-1.5 * ngrams.LN10 - 5 - 2 * 3)
    assert model.score([]) == 0


def test_unknown_words_stay_possible_where_the_file_rules_them_out(tmp_path):
    model = load(tmp_path, ngrams.arpa({("a",): (-1, 0), ("b",): (-5, 0), ("<unk>",): (-np.inf, 0)}))
    assert model.score(["odd"]) == pytest.approx(np.log(3e-5) - 2 * 3)


def test_an_unknown_token_costs_nothing_for_its_length(tmp_path):
    model = load(tmp_path, TEXT, unit="token")
    assert model.score(["longish"]) == pytest.approx(ngrams.score(PETS, ["longish"], by_letter=False))


GOOD = "\\data\\\nngram 1=2\nngram 2=2\n\n\\1-grams:\n-1 a -1\n-1 b\n\n\\2-grams:\n-1 a b\n-1 b a\n\n\\end\\\n"


@pytest.mark.parametrize("old, new, message", [
    ("-1 b\n", "x b\n", "line 7: expected a log-probability"),
    ("-1 b\n", "nan b\n", "line 7: expected a log-probability"),
    ("-1 b\n", "0.5 b\n", "line 7: expected a log-probability of at most 0"),
    ("-1 b\n", "-1 b\udce9\n", "line 7: .* isn't UTF-8"),
    ("a -1", "a -1 -1", "line 6: expected a back-off"),
    ("a -1", "a 1e999", "line 6: expected a back-off"),
    ("-1 a b", "-1 a", "line 10: too few words"),
    ("-1 a b", "-1 a c", "line 10: the word 'c' isn't among the unigrams"),
    ("\\data\\", "iARPA\n\n\\data\\", "line 1: .* iARPA"),
    ("ngram 2=2", "ngram 2=1", "line 11: .* there are more"),
    ("ngram 2=2", "ngram 2=2000000000", "line 13: .* but there are 2"),
    ("ngram 2=2", "ngram 2=" + "9" * 30, "line 3: .* limit"),
    ("ngram 2=2", "ngram 2=-2", "line 3: expected 'ngram 2="),
    ("ngram 2=2", "ngram 3=2", "line 3: expected 'ngram 2="),
    ("ngram 1=2\nngram 2=2\n", "", "line 3: .* no unigrams"),
    ("\\2-grams:", "\\3-grams:", r"line 9: expected \\2-grams:"),
    ("\\end\\\n", "", "line 13: .* cut off"),
    ("\\data\\", "data", r"no \\data\\"),
    ("-1 b\n", "-1 " + "b" * 10**6, "line 7: it is longer than"),
], ids=lambda value: value[:20].encode("unicode_escape").decode())  # fmt: skip
def test_a_fault_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=f"model, .*{message}"):
        load(tmp_path, GOOD.replace(old, new).encode(errors="surrogateescape"))


def test_a_file_cut_anywhere_is_refused(tmp_path):
    for whole in GOOD.rstrip().encode(), gzip.compress(GOOD.encode()):
        for size in range(len(whole)):
            with pytest.raises(ValueError, match=r"line \d+"):
                load(tmp_path, whole[:size])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_absurd_files_take_little_memory(tmp_path, python):
    (tmp_path / "counts").write_text(GOOD.replace("ngram 2=2", "ngram 2=2000000000"))
    (tmp_path / "line").write_bytes(gzip.compress(bytes(2**20)) * 4096)  # one line of 4 GiB
    growth = python(f"""
        import re, ctcfast, pytest
        def peak():
            return int(re.search(r"VmPeak:\\s+(\\d+)", open("/proc/self/status").read())[1])
        before = peak()
        for name in "counts", "line":
            pytest.raises(ValueError, ctcfast.NGramModel, {str(tmp_path)!r} + "/" + name)
        print(peak() - before)
    """)
    assert int(growth) < 32 * 1024


def mutated(rng, data):
    at, other = rng.integers(len(data), size=2).tolist()
    size = int(rng.choice([1, 1, 3, 20, 200]))
    words = (
        b"\n",
        b" ",
        b"\\",
        b"-",
        b"e",
        b"=",
        b"\0",
        b"\xf0",
        b"9" * 400,
        b"<s>",
        b"1e-999",
        b"\\end\\\n",
        b"ngram 4=1\n",
    )
    insert = [b"", words[rng.integers(len(words))], data[other : other + size], rng.bytes(size)][rng.integers(4)]
    return data[:at] + insert + data[at + size * rng.integers(2) :]


def test_fuzzed_files_load_or_name_a_line(tmp_path):
    """`tools/sanitize.sh` runs many more rounds."""
    rng, vocabulary = np.random.default_rng(0), Vocabulary("_|abcst", word_gap="|")
    originals = [TEXT.encode(), ngrams.arpa(ngrams.random_grams(rng, ["a", "b", "at"], 6, 40)).encode()]
    logits, loaded = rng.standard_normal((8, 7)), 0
    rounds = int(os.environ.get("FUZZ_ROUNDS", 1000))
    for _ in range(rounds):
        data = originals[rng.integers(2)]
        for _ in range(rng.integers(1, 4)):
            data = mutated(rng, data)
        try:
            model = load(tmp_path, data)
        except ValueError as error:
            assert re.search(r", line \d+: ", str(error))
        else:
            loaded += 1
            assert np.isfinite([model.score(["a", "cat", "b"]), Decoder(vocabulary, model).decode(logits).score]).all()
    assert 0.01 * rounds < loaded < 0.5 * rounds


@pytest.mark.parametrize("name", ["probing.bin", "trie.bin"])
def test_a_binary_file_decodes_as_its_arpa(tmp_path, name):
    pytest.importorskip("kenlm")
    listed = [gram[0] for gram in PETS if len(gram) == 1] + ["tact"]
    (tmp_path / "unigrams.txt").write_text("\r\n".join(listed), "utf-8-sig")
    vocabulary = Vocabulary("_|ACSTFÉ", word_gap="|")
    items = list(2 * np.random.default_rng(0).standard_normal((8, 400, 8)))
    wanted = Decoder(vocabulary, load(tmp_path, TEXT), word_bonus=4).decode(items)
    for words in None, listed, tmp_path / "unigrams.txt":
        model = pickle.loads(pickle.dumps(NGramModel(BINARY / name, words=words)))
        assert [model.score(words) for words in SENTENCES] == pytest.approx(
            [ngrams.score(PETS, s) for s in SENTENCES], abs=1e-4
        )
        for best, want in zip(Decoder(vocabulary, model, word_bonus=4).decode(items), wanted, strict=True):
            assert best.lm_score == pytest.approx(model.score(best.text.lower().split()))
            assert best.score == pytest.approx(want.score, rel=0.01)


def test_a_binary_file_with_a_word_that_ends_in_unk(tmp_path):
    pytest.importorskip("kenlm")
    model = NGramModel(BINARY / "ends_in_unk.bin")
    for words in ["a", "cat<unk>", "sat"], ["sat", "a"]:
        assert model.score(words) == pytest.approx(ngrams.score(ENDS_IN_UNK, words), abs=1e-4)


def test_a_subword_model_of_nemo(tmp_path):
    tokens = ["<unk>", "▁", *(f"▁{letter}" for letter in "abcdefghij"), *map(chr, range(0x61, 0x200))][:128]
    vocabulary, rng = Vocabulary(tokens, blank=128, word_gap="▁", special=["<unk>"]), np.random.default_rng(0)
    grams = ngrams.random_grams(rng, tokens[1:], count=3000)
    shifted = {token: chr(100 + label) for label, token in enumerate(tokens) if label}
    nemo = ngrams.arpa({tuple(shifted.get(token, token) for token in gram): grams[gram] for gram in grams})
    logits = 3 * rng.standard_normal((40, 129))
    want = Decoder(vocabulary, load(tmp_path, ngrams.arpa(grams), unit="token")).decode(logits)
    best = Decoder(vocabulary, pickle.loads(pickle.dumps(load(tmp_path, nemo, unit="nemo")))).decode(logits)
    assert (best.text, best.lm_score) == (want.text, want.lm_score)
    for unit in "word", "token":
        with pytest.raises(ValueError, match="load it with unit='nemo'"):
            Decoder(vocabulary, load(tmp_path, nemo, unit=unit))
    with pytest.raises(ValueError, match="one of the vocabulary's 3 classes"):
        Decoder(Vocabulary("_ab"), load(tmp_path, nemo, unit="nemo"))


def test_binary_files_that_can_t_be_used(tmp_path, monkeypatch):
    pytest.importorskip("kenlm")
    with pytest.raises(ValueError, match=r"unigrams\.txt"):
        NGramModel(BINARY / "wordless.bin")
    assert NGramModel(BINARY / "wordless.bin", words=["cat"]).order == 3
    with pytest.raises(ValueError, match="none of the words"):
        NGramModel(BINARY / "trie.bin", words=["dog"])
    with pytest.raises(ValueError, match="KenLM can't read"):
        load(tmp_path, (BINARY / "trie.bin").read_bytes()[:300])
    monkeypatch.setitem(sys.modules, "kenlm", None)
    with pytest.raises(ImportError, match=r"ctcfast\[kenlm\]"):
        NGramModel(BINARY / "trie.bin")


def test_a_pickle_holds_the_path_and_a_copy_shares_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = NGramModel(ngrams.write(Path("pets.arpa"), PETS), unit="token")
    saved = pickle.dumps(model)
    monkeypatch.chdir(tmp_path.parent)
    assert len(saved) < 500 and pickle.loads(saved).score(["dog"]) == model.score(["dog"])
    assert copy.deepcopy(model) is model


def test_bad_arguments(tmp_path):
    with pytest.raises(FileNotFoundError):
        NGramModel(tmp_path / "missing.arpa")
    with pytest.raises(ValueError, match="git lfs pull"):
        load(tmp_path, "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="unit"):
        load(tmp_path, TEXT, unit="char")
    with pytest.raises(TypeError, match="split"):
        load(tmp_path, TEXT).score("a cat")
