"""Lexicons and patterns."""

import re

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from test_search import LETTERS, VOCABULARIES, frames_for
from texts import EXACT, assert_ranks, every_text, noise, saying

import ctcfast
from ctcfast import Decoder, Vocabulary
from ctcfast._vocabulary import table_of

PATTERNS = [r"a{2} ?b|b+a", r"^\w+ \w$", r"[^a]*", r"(?:a|ab|é|山)(?:\s+.)?", r".{2,3}?", r"(a*)*b?|^水$", r"(?i:A)\D"]


@pytest.mark.parametrize("name", VOCABULARIES)
def test_constraints_leave_exactly_the_texts_that_obey_them(name):
    vocabulary = VOCABULARIES[name]
    logits = noise(1, frames_for(vocabulary), vocabulary)
    texts = {text: score for text, score in every_text(logits, vocabulary).items() if "\ufffd" not in text}
    lexicons = {"wordpiece": ["a", "ab", "ab a"], "spaces as characters": None}
    lexicon = lexicons.get(name, ["a", "aa", "a aa"] if table_of(vocabulary).merges_gaps else ["a", "aa"])
    checked = 0
    for pattern in [None, *PATTERNS]:
        for words in None, lexicon:
            allowed = {
                text: score
                for text, score in texts.items()
                if re.fullmatch(pattern or "(?s).*", text) and (not words or set(text.split(" ")) <= {"", *words})
            }
            if allowed and (pattern or words):
                found = Decoder(vocabulary, pattern=pattern, lexicon=words, **EXACT).n_best(logits, 10)
                assert_ranks(found, allowed, 10)
                checked += 1
    assert checked > 5


ATOMS = st.sampled_from(["a", "b", " ", ".", "[ab]", "[^b]", r"\w"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("({}|{})".format, inner, inner)
        | st.builds("({}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}"]))
    ),
    max_leaves=6,
)
SURE = noise(4, 5, LETTERS, scale=25)
SURE_TEXTS = every_text(SURE, LETTERS)


@settings(max_examples=300)
@given(EXPRESSIONS, st.sampled_from(["", "|b{200}"]))  # the second makes the automaton a large one
def test_the_narrowest_search_finds_a_match_if_there_is_one(pattern, padding):
    if any(re.fullmatch(pattern, text) for text in SURE_TEXTS):
        best = Decoder(LETTERS, pattern=pattern + padding, beam_width=1, margin=0).decode(SURE)
        assert re.fullmatch(pattern, best.text) and best.acoustic_score <= SURE_TEXTS[best.text] + 1e-9
    else:
        with pytest.raises(ValueError, match=r"5 frames|no text"):
            Decoder(LETTERS, pattern=pattern + padding).decode(SURE)


@pytest.mark.parametrize("repeats", [3, 300])
def test_a_match_that_needs_every_frame(repeats):
    decoder = Decoder(LETTERS, pattern=f"b{{{repeats}}}", beam_width=1)
    logits = saying("a" * (2 * repeats - 1), LETTERS, height=50)
    best = decoder.decode(logits)
    assert best.text == "b" * repeats and best.tokens.confidence.max() < 1e-20
    with pytest.raises(ValueError, match=f"item 1 has {2 * repeats - 2} frames, .* needs {2 * repeats - 1}"):
        decoder.decode([logits, logits[1:]])


def test_a_date_with_a_sure_wrong_character_and_a_faint_one():
    vocabulary = Vocabulary("_0123456789-O")
    logits = saying("1_O_-_0_3__2_4", vocabulary, height=40)
    logits[2, 1] = logits[9, 11] = 10
    assert Decoder(vocabulary, pattern=r"\d\d-\d\d-\d\d").decode(logits).text == "10-03-24"


@pytest.mark.parametrize("height", [6, 16], ids=["unsure", "sure of a wrong start"])
def test_a_large_lexicon_gives_nearly_always_its_most_probable_word(height):
    vocabulary, rng = Vocabulary("_abcdefghij"), np.random.default_rng(0)
    lexicon = sorted({"".join(rng.choice(list("abcdefghij"), rng.integers(3, 8))) for _ in range(3000)})
    candidates = [vocabulary.encode(word) for word in lexicon]
    items = []
    for word in rng.choice(lexicon, 50):
        item = saying("_".join(word if height < 10 else rng.choice(list("abcdefghij")) + word[1:]), vocabulary, height)
        items.append(item + 2 * rng.standard_normal(item.shape))
    found = Decoder(vocabulary, lexicon=lexicon, pattern=".+").decode(items)
    wanted = [lexicon[ctcfast.score_candidates(item, candidates).argmax()] for item in items]
    assert {best.text for best in found} <= set(lexicon)
    assert sum(best.text == word for best, word in zip(found, wanted, strict=True)) >= 47


def test_a_phrase_is_one_entry():
    logits = noise(0, 6, LETTERS)
    allowed = {
        text: score
        for text, score in every_text(logits, LETTERS).items()
        if re.fullmatch("(a b |b )*", text + " ") or not text
    }
    assert_ranks(Decoder(LETTERS, lexicon=["\ufeffA  b\r\n", "", "b"], **EXACT).n_best(logits, 99), allowed, 99)


def test_unspaced_words_follow_each_other_without_gaps():
    vocabulary = VOCABULARIES["unspaced"]
    decoder = Decoder(vocabulary, lexicon=["山水", "山", "a"])
    assert decoder.decode(saying(["山", "水", "山", "a", "山水"], vocabulary)).text == "山水山a山水"
    assert decoder.decode(saying(["a", "", "a/|", "水/山"], vocabulary)).text == "a 山"


def test_masked_classes_are_avoided_or_named():
    logits = np.array([[0, 0, 9, -np.inf], [0, 0, -9, 5]])
    assert Decoder(LETTERS, pattern="ba?|ab").decode(logits).text == "ab"
    with np.errstate(divide="ignore"):
        zeros = np.log([[1e-30, 0, 0, 1], [0, 1e-30, 1e-30, 1], [0, 0, 1, 0]])
    assert Decoder(Vocabulary("_abc"), pattern="ca|b").decode(zeros).text == "b"
    with pytest.raises(ValueError, match=r"item 0 .* -inf"):
        Decoder(LETTERS, pattern="ba").decode(logits)


def test_padding_is_written_on_only_as_a_last_resort():
    logits = np.r_[saying("a", LETTERS), np.full((3, 4), -100, "f4")]
    assert [Decoder(LETTERS, pattern=pattern).decode(logits).text for pattern in ("ab?", "ab")] == ["a", "ab"]


def test_a_compiled_pattern_keeps_its_flags():
    vocabulary = Vocabulary("_aAé")
    logits = saying(["é/A/a"], vocabulary)
    patterns = re.compile(r"\w"), re.compile(r"\w", re.ASCII), re.compile("a # one", re.VERBOSE), "(?i)a"
    assert [Decoder(vocabulary, pattern=pattern).decode(logits).text for pattern in patterns] == ["é", "A", "a", "A"]


def test_words_that_can_t_be_spelt_are_left_out_with_a_warning():
    with pytest.warns(UserWarning, match=r"1 of the lexicon's words, such as \['abc'\]"):
        assert Decoder(LETTERS, lexicon=["abc", "b"]).decode(saying(["a/b"], LETTERS)).text == "b"


@pytest.mark.parametrize("options, error, message", [
    ({"pattern": "(a"}, ValueError, "not a valid regular expression"),
    ({"pattern": b"a"}, TypeError, "regular expression"),
    ({"pattern": "a(?=b)b"}, ValueError, "look-ahead"),
    ({"pattern": r"(a)\1"}, ValueError, "back-reference"),
    ({"pattern": "a^b"}, ValueError, "anchor"),
    ({"pattern": ".*a.{30}"}, ValueError, "too large"),
    ({"pattern": "((a{1000}){1000}){1000}"}, ValueError, "too large"),
    ({"pattern": "(){999999999}"}, ValueError, "too large"),
    ({"pattern": "(" * 400 + "a" + ")+" * 400}, ValueError, "too deeply|too large"),  # by the limit on recursion
    ({"pattern": "(" * 5000 + "a" + ")" * 5000}, ValueError, "nests its groups too deeply"),
    ({"pattern": "c"}, ValueError, "no text that matches the pattern 'c'"),
    ({"pattern": "b", "lexicon": ["a"]}, ValueError, "no text that matches .* and the lexicon"),
    ({"lexicon": []}, ValueError, "empty"),
    ({"lexicon": ["c"]}, ValueError, "none of the lexicon"),
    ({"lexicon": "words.txt"}, TypeError, "list of words"),
])  # fmt: skip
def test_constraints_that_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        Decoder(LETTERS, **options)


@pytest.mark.parametrize("stand_in", ["None", "types.ModuleType('emptied')"])
def test_only_a_pattern_needs_the_private_parser_of_re(python, stand_in):
    printed = python(f"""
        import re, sys, types
        for name in "re._parser", "re._compiler", "sre_parse", "sre_compile":
            sys.modules[name] = {stand_in}
        import ctcfast
        decoder = ctcfast.Decoder(ctcfast.Vocabulary("_ab"), lexicon=["b"])
        print(decoder.decode([[0.0, 9.0, 8.0]]).text)
        try:
            decoder.replace(pattern="b")
        except ImportError as error:
            print(error)
    """)
    assert printed.startswith("b\npattern needs a parser that this Python's re lacks")
