"""How `Decoder` takes its input: forms, streams, threads, pickles and errors."""

import copy
import pickle
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import ngrams
import numpy as np
import pytest
from texts import saying, speech_like, summary

import ctcfast
from ctcfast import Decoder, NGramModel, Vocabulary
from ctcfast._arguments.batch import read_batch
from ctcfast._decoding import _search

VOCABULARY = Vocabulary("_|abcd", word_gap="|")
ITEMS = [speech_like(seed, frames, 6) for seed, frames in enumerate([300, 0, 17, 2500, 1])]
WORDS = ["a", "b", "c", "d", "ab", "cad", "bad"]


@pytest.fixture
def decoder(tmp_path):
    model = NGramModel(ngrams.write(tmp_path / "words.arpa", ngrams.random_grams(np.random.default_rng(0), WORDS)))
    return Decoder(VOCABULARY, model, lm_weight=0.3, hotwords=["dab"])


def summaries(hypotheses):
    return list(map(summary, hypotheses))


def test_every_form_of_a_batch_gives_one_result(decoder):
    wanted, lengths = summaries(map(decoder.decode, ITEMS)), list(map(len, ITEMS))
    padded = np.full((5, 2500, 6), np.nan, np.float32)
    for row, item in zip(padded, ITEMS, strict=True):
        row[: len(item)] = item
    assert summaries(decoder.decode(ITEMS)) == wanted
    assert summaries(decoder.decode(padded, lengths, batch_first=True)) == wanted
    assert summaries(decoder.decode(np.asfortranarray(padded.swapaxes(0, 1)), lengths)) == wanted
    assert summaries(decoder.decode([item[::-1, ::-1].astype(">f4")[::-1, ::-1] for item in ITEMS])) == wanted
    assert decoder.decode([]) == [] and decoder.n_best([], 2) == []
    with pytest.raises(ValueError, match="batch_first"):
        decoder.decode(padded)


def test_a_tracked_tensor_gives_that_result_too(decoder):
    tensor = pytest.importorskip("torch").tensor(ITEMS[0], requires_grad=True)
    assert summaries(decoder.decode(tensor[None], [300], batch_first=True)) == [summary(decoder.decode(ITEMS[0]))]


@pytest.mark.parametrize("classes", [3, 16, 37, 65, 700])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_each_dtype_and_instruction_set_agrees_with_float64(cpu, dtype, classes):
    decoder = Decoder(Vocabulary([f"{label}," for label in range(classes)]))
    logits = speech_like(0, 50, classes).astype(dtype)
    logits[3, 1], logits[4, 1] = -np.inf, 1e-6
    best, want = decoder.decode(logits), decoder.decode(logits.astype(np.float64))
    assert (best.text, best.score) == (want.text, pytest.approx(want.score, abs=1e-4))
    assert summary(decoder.decode(np.asfortranarray(logits))) == summary(best)


def test_of_thousands_of_classes_within_reach_the_best_are_tried():
    logits = np.random.default_rng(0).random((1, 3000))
    logits[0, 0] = -50
    found = Decoder(Vocabulary([f"{label}," for label in range(3000)])).n_best(logits, 32)
    assert [best.labels[0] for best in found] == (-logits[0]).argsort()[:32].tolist()


def test_without_a_softmax_scores_are_taken_as_they_are():
    best = Decoder(Vocabulary("_a")).decode(np.log([[1.0, 3.0], [2.0, 4.0]]), use_softmax=False)
    assert (best.text, best.score) == ("a", pytest.approx(np.log(4 + 6 + 12)))
    assert best.tokens.confidence.tolist() == pytest.approx([3.5])


@pytest.mark.parametrize("value", [-100, -np.inf])
def test_frames_of_padding_are_blank(decoder, value):
    padded = np.r_[ITEMS[0], np.full((40, 6), value, np.float32)]
    assert decoder.stream().feed(padded).score == pytest.approx(
        decoder.decode(ITEMS[0]).score - 40 * np.log(6), abs=0.1
    )
    assert decoder.decode(padded).tokens.tolist() == decoder.decode(ITEMS[0]).tokens.tolist()
    assert Decoder(Vocabulary("ab_", blank=2)).decode(np.zeros((5, 3))).text == ""


@pytest.mark.parametrize("options", [{}, {"lexicon": WORDS}, {"pattern": "[abc ]*dd"}, {"margin": np.inf}])
@pytest.mark.parametrize("chunks", [1, 7, 3000])
def test_a_stream_gives_the_result_of_decode(decoder, options, chunks):
    decoder = decoder.replace(**options)
    stream = decoder.stream()
    so_far = [stream.feed(chunk) for chunk in np.array_split(ITEMS[3], chunks)]
    assert summary(stream.finish()) == summary(decoder.decode(ITEMS[3])) == summary(stream.finish())
    if not options and chunks == 7:  # a result is not changed by later chunks
        assert summary(so_far[2]) == summary(decoder.decode(np.concatenate(np.array_split(ITEMS[3], 7)[:3])))


@pytest.mark.parametrize("options", [{}, {"pattern": ".*"}, {"pattern": r"(\w+ )*\w+"}, {"lexicon": WORDS}])
def test_a_stream_holds_only_its_text_and_a_few_open_tokens(decoder, options):
    stream = decoder.replace(beam_width=16, **options).stream()
    tracemalloc.start()
    open_tokens = [len(stream.feed(ITEMS[0])._tables[1]) for _ in range(300)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert max(open_tokens) < 500 and held < 100 * len(stream.finish().labels)


def test_a_refused_chunk_leaves_the_stream_as_it_was(decoder):
    stream = decoder.stream()
    stream.feed(ITEMS[0][:100])
    with pytest.raises(ValueError, match="frame 150 of the stream"):
        stream.feed(np.r_[ITEMS[0][:50], np.full((1, 6), np.nan)])
    with pytest.raises(ValueError, match="one item"):
        stream.feed(ITEMS[0][None])
    stream.feed(ITEMS[0][100:])
    assert summary(stream.finish()) == summary(decoder.decode(ITEMS[0]))
    with pytest.raises(ValueError, match="finished"):
        stream.feed(ITEMS[0])
    with pytest.raises(ValueError, match="the stream has 0 frames"):
        decoder.replace(pattern="a").stream().finish()


@pytest.mark.parametrize("options", [{}, {"lexicon": WORDS}, {"pattern": r"\w{40,}"}])
def test_confidence_is_that_of_the_least_likely_frame(options):
    logits = ITEMS[0].astype(np.float64)
    probabilities = np.exp(ctcfast.log_softmax(logits))
    for best in Decoder(VOCABULARY, **options).n_best(np.r_[logits, np.zeros((3, 6))], 5):
        path = np.zeros(len(logits), int)
        for label, start, end, _ in best.tokens:
            path[start:end] = label
        assert best.confidence == pytest.approx(probabilities[np.arange(len(path)), path].min(), rel=1e-6)


def test_confidence_counts_blanks_that_have_no_rival():
    decoder = Decoder(Vocabulary([f"{label}," for label in range(1001)]))
    logits = np.zeros((3, 1001))
    logits[:, 0] = 30, 7, 30
    assert decoder.decode(logits).confidence == pytest.approx(1 / (1 + 1000 * np.exp(-7)))
    assert decoder.decode(logits[:0]).confidence == 1


@pytest.mark.parametrize("doubt", [0.003, 0.02, 0.08])
@pytest.mark.parametrize("options", [{}, {"lexicon": WORDS}])
def test_the_doubts_of_a_long_silence_do_not_add_up_to_letters(doubt, options):
    silence = np.tile(np.log([1 - doubt, 1e-9, doubt, 1e-9, 1e-9, 1e-9]), (3000, 1))
    logits = np.r_[silence, saying("bad|", VOCABULARY), silence, saying("c", VOCABULARY), silence]
    assert Decoder(VOCABULARY, **options).decode(logits).text == "bad c"


@pytest.mark.parametrize("quiet", ["_", "|", "<sil>"])
def test_a_silence_of_any_class_gives_no_letters_and_no_row_of_hotwords(quiet):
    vocabulary = Vocabulary(["_", "|", "<sil>", "山"], word_gap="|", special=["<sil>"])
    silence = saying([quiet] * 3000, vocabulary, height=20)
    silence[:, 3] = 20 + np.log(0.003)
    assert Decoder(vocabulary).decode(silence).text == ""
    assert Decoder(vocabulary, hotwords={"山": 8}).decode(silence).words()[-1].end < 30


def test_an_exact_search_sums_the_paths_of_a_silence_too():
    silence = np.tile(np.log([0.95, 0.05]), (50, 1))
    best = Decoder(Vocabulary("_a"), margin=np.inf).decode(silence)
    assert (best.text, best.score) == ("aa", pytest.approx(-ctcfast.ctc_loss(silence, [1, 1])))


def test_threads_change_no_result(decoder, two_threads):
    wanted = summaries(decoder.decode(ITEMS, num_threads=1))
    search = _search.Search(decoder._engine.settings, read_batch(ITEMS, False), True)
    search.run(2)
    assert search.threads == 2
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: decoder.decode(ITEMS, num_threads=2), range(8)):
            assert summaries(found) == wanted


def test_pickles_and_copies(decoder):
    decoder = decoder.replace(lexicon=iter(WORDS), pattern="(?s).*", margin=7)
    best = decoder.decode(ITEMS[0])
    assert summary(pickle.loads(pickle.dumps(decoder)).decode(ITEMS[0])) == summary(best)
    assert pickle.loads(pickle.dumps(best)).words(0.02) == best.words(0.02)
    assert copy.deepcopy(decoder) is decoder


def test_replace_shares_what_it_can_and_leaves_the_original(decoder):
    before, other = repr(decoder), decoder.replace(hotwords=None, lm_weight=2)
    assert other._reader is decoder._reader and repr(decoder) == before
    assert "hotwords" not in repr(other) and "lm_weight=2.0" in repr(other)
    assert decoder.replace(language_model=None).decode(ITEMS[0]).lm_score == 0
    with pytest.raises(TypeError, match="no option 'alpha'"):
        decoder.replace(alpha=1)


@pytest.mark.parametrize("tokens, weights", [
    ("_|ab", "lm_weight=0.9, word_bonus=-1.0"),
    ("_|กา", "lm_weight=0.9, word_bonus=-1.0"),
    ("_|aA", "lm_weight=0.5, word_bonus=0.0"),
    ("_|山水火", "lm_weight=0.5, word_bonus=0.0"),
    (["", "|", "|a", "b"], "lm_weight=0.5, word_bonus=0.0"),
])  # fmt: skip
def test_the_default_weights_follow_the_vocabulary(tokens, weights):
    decoder = Decoder(Vocabulary(tokens, word_gap="|"), word_bonus=3)
    assert "word_bonus=3.0" in repr(decoder) and weights in repr(decoder.replace(word_bonus=None))


def test_a_progress_bar(decoder, capsys):
    assert summaries(decoder.decode(ITEMS, progress=True)) == summaries(decoder.decode(ITEMS))
    assert "100%" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_stops_a_long_call(python):
    printed = python("""
        import signal, numpy as np, ctcfast
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        decoder = ctcfast.Decoder(ctcfast.Vocabulary("_abcdefgh"), beam_width=2000, margin=np.inf)
        logits = np.broadcast_to(np.linspace(0, 1, 9), (2**24, 9))  # days of work
        stream = decoder.stream()
        for call in decoder.decode, lambda item: decoder.decode([item, item], num_threads=2), stream.feed:
            signal.setitimer(signal.ITIMER_REAL, 2 if call == stream.feed else 0.1)
            try:
                call(logits[: 2**20])
            except KeyboardInterrupt:
                print(decoder.decode(9 * np.eye(9)[[1, 2]]).text)
        try:
            stream.finish()
        except RuntimeError as error:
            print(error)
    """)
    assert printed.startswith("ab\nab\nab\nthe stream was interrupted")


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("use_softmax", [True, False])
def test_a_bad_frame_is_named(cpu, value, use_softmax):
    for classes in 6, 300:
        item = speech_like(0, 40, classes)
        item[21, 4] = value
        with pytest.raises(ValueError, match="frame 21 of item 1 holds NaN"):
            Decoder(Vocabulary(list(map(str, range(classes))))).decode([item[:21], item], use_softmax=use_softmax)


def test_logits_have_to_fit_the_vocabulary():
    with pytest.raises(ValueError, match=r"7 classes, but the vocabulary has 6; .* blank=6"):
        Decoder(VOCABULARY).decode(np.zeros((2, 7)))
    with pytest.raises(ValueError, match="5 classes"):
        Decoder(VOCABULARY).decode(np.zeros((2, 5)))
    with_marks = Vocabulary([*VOCABULARY, "<s>", "</s>"], word_gap="|", special=["<s>", "</s>"])
    assert Decoder(with_marks, pattern="a b").decode(saying("a|c", VOCABULARY)).text == "a b"
    with pytest.warns(UserWarning, match="take the log"):
        Decoder(VOCABULARY).decode(np.eye(6))


def test_a_dictionary_that_ends_in_an_empty_line_is_named(tmp_path):
    (tmp_path / "keys.txt").write_text("a\nb\n\n")
    vocabulary = Vocabulary.load(tmp_path / "keys.txt", before=[""], after=[" "])
    logits = 9 * np.eye(5)[[1, 4, 2]]
    assert Decoder(vocabulary).decode(logits).text == "a b"
    with pytest.raises(ValueError, match="class 3 is an empty token: if its file ends in an empty line"):
        Decoder(vocabulary).decode(logits[:, :4])
    with pytest.raises(ValueError, match="empty line"):
        ctcfast.greedy_align(logits[:, :4]).words(vocabulary)


@pytest.mark.parametrize("options, error, message", [
    ({"beam_width": 0}, ValueError, "beam_width"),
    ({"beam_width": 2.5}, TypeError, "beam_width"),
    ({"margin": -1}, ValueError, "margin"),
    ({"lm_weight": np.nan}, ValueError, "lm_weight"),
    ({"word_bonus": "1"}, TypeError, "word_bonus"),
    ({"hotwords": "abc"}, TypeError, "list of words"),
    ({"hotwords": {"abc": "2"}}, TypeError, "weight of the hotword 'abc' must be a number"),
    ({"hotwords": ["ab", "axe"]}, ValueError, "hotword 'axe': no token matches 'x'"),
    ({"language_model": "words.arpa"}, TypeError, "NGramModel"),
])  # fmt: skip
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        Decoder(VOCABULARY, **options)


def test_bad_arguments_of_a_call(decoder, monkeypatch):
    with pytest.raises(ValueError, match="n must"):
        decoder.n_best(ITEMS, 0)
    with pytest.raises(ValueError, match="num_threads"):
        decoder.decode(ITEMS, num_threads=0)
    with pytest.raises(ValueError, match=r"spell only 0 of .* 7 words: the model has \['.*the vocabulary \['x', 'y'\]"):
        Decoder(Vocabulary("_xy"), decoder._model)
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.raises(ImportError, match=r"ctcfast\[decoding\]"):
        decoder.decode(ITEMS, progress=True)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_stops_the_building_of_a_constraint(python):
    printed = python("""
        import itertools, signal, traceback, ctcfast
        from ctcfast._decoding import _parts, builders

        class Interrupted(_parts.Constraint):
            def __init__(self, *parts):
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                super().__init__(*parts)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        builders._parts.Constraint = Interrupted
        words = map("".join, itertools.product("abcdefgh", repeat=5))
        try:
            ctcfast.Decoder(ctcfast.Vocabulary("_ abcdefgh"), lexicon=words, pattern=".{0,9000}")
        except KeyboardInterrupt as error:
            print("Constraint.__init__" in "".join(traceback.format_exception(error)))
    """)
    assert printed == "True"


def test_a_misplaced_blank_is_refused_in_an_empty_batch_too():
    with pytest.raises(ValueError, match="blank=-1 is the token"):
        Decoder(Vocabulary("ab_", blank=-1)).decode(np.zeros((5, 0, 4)), batch_first=False)
