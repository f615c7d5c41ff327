"""`Vocabulary.load`, on files shaped like those that toolkits ship."""

import pytest

from ctcfast import Vocabulary


@pytest.fixture(params=[("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def load(request, tmp_path):
    def write_and_load(name, text, **options):
        bom, newline = request.param
        (tmp_path / name).write_bytes((bom + text.replace("\n", newline)).encode())
        return Vocabulary.load(str(tmp_path / name), **options)

    return write_and_load


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize(
    "tokens",
    [["a", " ", "", "b", " "], ["1", "2", "3"], ["{", '"', "}"], ["\u2028", "\x85", "\x0c", "p\t", "\u3000", "a 1"]],
)
def test_one_token_a_line(load, tokens, ending):
    vocabulary = load("keys.txt", "\n".join(tokens) + ending, before=[""], after=[" "])
    assert list(vocabulary) == ["", *tokens, " "]


def test_a_lone_string_is_one_token_to_add(load):
    assert list(load("keys.txt", "a\n\n", before="", after="<unk>")) == ["", "a", "", "<unk>"]


@pytest.mark.parametrize(
    ("text", "tokens", "blank"),
    [
        ("<eps> 0\nb 3\n1\t1\n  2\n\n", ["<eps>", "1", " ", "b"], 0),
        (" 0\na   1 \n<blk> 2", [" ", "a", "<blk>"], 2),
        ("a 1\n\u3000 3\n", ["", "a", "", "\u3000"], 0),
        ("_ 0\na 1\na 2\n", ["_", "a", "a"], 0),
    ],
)
def test_token_class_lines(load, text, tokens, blank):
    vocabulary = load("tokens.txt", text)
    assert (list(vocabulary), vocabulary.blank) == (tokens, blank)
    assert load("tokens.txt", text, blank=1).blank == 1


@pytest.mark.parametrize("name", ["vocab.json", "3f9a"])
def test_json(load, name):
    vocabulary = load(name, '{\n "|": 1,\n "a": 0,\n "<pad>": 2\n}\n', blank="<pad>", word_gap="|")
    assert (vocabulary.encode("a a").tolist(), vocabulary.blank) == ([0, 1, 0], 2)
    assert list(load("labels.json", '["a", " "]', before=["_"])) == ["_", "a", " "]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("keys.txt", "", {}, "keys.txt holds no tokens"),
        ("tokens.txt", "_ 0\na 1\nb\nc 3\n", {}, "tokens.txt: line 3 must be a token and its class"),
        ("tokens.txt", "_ 0\na 1\nb 1\n", {}, "line 3 gives class 1 to 'b', but 'a' has it"),
        ("tokens.txt", "_ 0\na 1\na 3\n", {}, "no line for class 2"),
        ("tokens.txt", "_ 0\na 1\n", {"before": [""]}, "gives each token's class"),
        ("dict.ltr.txt", "| 94802\nE 51860\nT 38431\n", {}, "like counts"),
        ("spm.vocab", "<unk>\t0\na\t-2.5\n", {}, "line 2"),
        ("vocab.json", '{"_": 0, "a": 1}', {}, "has to name its blank"),
        ("vocab.json", '{"_": 0,', {}, "vocab.json: it is not valid JSON"),
        ("vocab.json", '{"0": "_"}', {}, "the class of '0' is '_'"),
        ("vocab.json", "[1]", {}, "a list of tokens"),
        ("vocab.json", '{"eng": {"_": 0}}', {}, "each language, such as 'eng'"),
        ("tokenizer.json", '{"version": "1.0", "model": {}}', {}, "from_tokenizer"),
    ],
)
def test_errors_name_their_cause(load, name, text, options, message):
    with pytest.raises(ValueError, match=message):
        load(name, text, **options)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "keys.txt").write_text("a\n\u00e9\n" if encoding == "latin-1" else "a\nb\n", encoding)
    with pytest.raises(ValueError, match=r"keys\.txt is not UTF-8"):
        Vocabulary.load(tmp_path / "keys.txt")
