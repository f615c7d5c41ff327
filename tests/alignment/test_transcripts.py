"""`align_text`, on logits that spell a string with a frame for each character, in which "_" is the blank."""

import pickle
import re
import string

import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from texts import saying

from ctcfast import Transcript, Vocabulary, Word, align_text, log_softmax
from ctcfast.plot import plot_transcript

LETTERS = Vocabulary("_ ABCDEFGHIJKLMNOPQRSTUVWXYZ'")
PAUSE = "_" * 10


def align(sounds, text, vocabulary=LETTERS, **options):
    return align_text(saying(list(sounds), vocabulary), text, vocabulary, **{"frame_seconds": 0.1} | options)


def under(sounds, spans):
    """What is heard in each span."""
    return ["".join(sounds[round(start * 10) : round(end * 10)]) for start, end in spans]


def heard(sounds, text, vocabulary=LETTERS, **options):
    return under(sounds, [word[1:3] for word in align(sounds, text, vocabulary, **options).words])


def test_words_keep_their_typing():
    text = "\ufeff\u201cC\u00e6sar\u2019s\u00a0cafe\u0301,\u201d \u2014 ill-dis\u00adposed\r\n_\ufb01ne_"
    sounds = "_CAESAR'S CAFE IL_L DISPOSED FINE_"
    assert [word.text for word in align(sounds, text).words] == text[1:].split()
    assert heard(sounds, text) == ["CAESAR'S", "CAFE", "", "IL_L DISPOSED", "FINE"]
    assert min(word.confidence for word in align(sounds, text).words) > 0.99


def test_a_vocabulary_keeps_the_marks_that_it_has():
    vocabulary = Vocabulary("_ abcefC\u00e9-,.")
    assert heard("Caf\u00e9, a-b_c.", "Caf\u00e9, a\u2011bc.", vocabulary) == ["Caf\u00e9,", "a-b_c."]
    assert heard("cafe abc", "Cafe, ABC!", vocabulary) == ["cafe", "abc"]


@pytest.mark.parametrize("typed", ["1995", "&", "$5", "50%", "\u041c\u0438\u0440", "R2D2", "*", "(3.5)"])
def test_a_wildcard_takes_the_speech_between_its_neighbours(typed):
    assert heard("IN ___SO MUCH___ TO_", f"In {typed} to") == ["IN", "SO MUCH", "TO"]


def test_a_wildcard_stops_at_a_pause_at_the_edge_of_its_segment():
    sounds = f"INTRO{PAUSE}TWO MEN DIAL SIX_ TEN{PAUSE}ASIDE{PAUSE}ONE GO"
    text = ["2 men dial 610.", "1 go"]
    assert heard(sounds, text) == ["TWO", "MEN", "DIAL", "SIX_ TEN", "ONE", "GO"]
    assert under(sounds, align(sounds, text).untranscribed) == ["INTRO", "ASIDE"]


def test_neighbouring_wildcards_share_their_speech():
    assert heard("DIAL ONE TWO SIX NOW", "Dial 1, 2, 6 now") == ["DIAL", "ONE", "TWO", "SIX", "NOW"]
    assert heard("DIAL ONE ___TWO GO", ["Dial 1.", "2 go"]) == ["DIAL", "ONE", "TWO", "GO"]
    assert heard(f"GO{PAUSE}TEN{PAUSE}UP", ["Go.", "10", "Up."]) == ["GO", "TEN", "UP"]


def test_a_wildcard_takes_no_silence_and_lowers_the_score():
    (segment,) = align(f"DIAL {PAUSE}NOW", "Dial 2 now").segments
    assert segment.words[1][1:] == (0.4, 0.4, 0) and segment.score < 0.1


def test_spell_overrides_wildcards():
    spell = {"21": "twenty-one", "&": ["and"], "[noise]": ""}.get
    assert heard("TWENTY ONE AND UP", "21 & [noise] up", spell=spell) == ["TWENTY ONE", "AND", "", "UP"]
    assert align("THIRTY SIX", "21", spell=spell).segments[0].score < 0.1


def test_a_wildcard_does_not_swallow_speech_that_goes_on_without_a_pause():
    aside = "AND SO ON AND ON AND ON AND ON"
    sounds = f"{aside} __ONE DIAL TWO__ {aside}"
    assert heard(sounds, "1 dial 2.") == ["ONE", "DIAL", "TWO"]
    assert under(sounds, align(sounds, "1 dial 2.").untranscribed) == [aside, aside]


@pytest.mark.parametrize("skip_unspoken", [None, False, True])
@pytest.mark.parametrize(
    "aside",
    [
        "JOHN:",
        "Speaker 2:",
        "[music]",
        "(she laughs)",
        "[00:01:15] Dr. Fox:",
        "[7]",
        "<beep>",
        "Speaker 1  0:03\n",
        "Dr. Ann Lee (00:03):\n",
        "[Ann] 10:02:03\n",
        "0:03\n",
        "Ann Lee\n0:03\n",
        "0:03",
        "00:00:03 Ann:",
        "Chapter One\n",
    ],
)
def test_a_name_or_a_remark_that_nobody_says_takes_no_time(aside, skip_unspoken):
    sounds = f"THE CAT SAT{PAUSE * 3}A DOG RAN_"
    first, second = align(sounds, f"The cat sat.\n{aside} A dog ran.", skip_unspoken=skip_unspoken).segments
    plain = align(sounds, "The cat sat. A dog ran.").segments
    assert (first, second.start, second.score, second.words[-3:]) == (
        plain[0],
        plain[1].start,
        plain[1].score,
        plain[1].words,
    )
    assert {word[1:3] for word in second.words[:-3]} == {(second.words[-3].start,) * 2}


def test_a_name_or_a_remark_that_is_said_is_aligned():
    assert heard("NOTE GO OR RUN ON TEN", "Note: go (or run) on.[1] (10)") == ["NOTE", "GO", "OR", "RUN", "ON", "TEN"]


@pytest.mark.parametrize("sounds", ["hi don't dial five now", "HI DON'T DIAL FIVE NOW", "Hi don't dial five now"])
def test_only_the_capitals_digits_and_marks_that_the_model_writes_count(sounds):
    vocabulary = Vocabulary("_ '-" + string.ascii_letters + string.digits)
    transcript = align(sounds, "HI, Don't-dial 5 NOW", vocabulary)
    assert under(sounds.lower(), [word[1:3] for word in transcript.words]) == ["hi", "don't dial", "five", "now"]
    assert transcript.segments[0].score > 0.99
    scores = [align("dial 56", text, vocabulary).segments[0].score for text in ("dial 56", "dial 57")]
    assert scores[0] > 0.99 and scores[1] < 0.5


def test_the_gaps_that_the_model_writes_hold_misheard_words_in_place():
    assert heard("UP C _ _ XABD", "Up cabd", skip_unspoken=False) == ["UP", "XABD"]
    assert heard("UP __XX ___GO ", ["Up or", "go"], skip_unspoken=False) == ["UP", "XX", "GO"]


def test_turkish_capitals():
    vocabulary = Vocabulary("_ i\u0131lkz")
    assert align("\u0131l\u0131k iz", "Il\u0131k \u0130z", vocabulary).segments[0].score > 0.99


@pytest.mark.parametrize("style", ["bytes", "wordpiece", "metaspace", "suffix"])
def test_tokenizers(style):
    from small_tokenizers import train, wrapped

    vocabulary = Vocabulary.from_tokenizer(wrapped(train(style)))
    labels = vocabulary.encode("she sells three shells by the sea")
    path = np.c_[labels, np.zeros_like(labels)].ravel()
    logits = 20 * np.eye(len(vocabulary))[path]
    transcript = align_text(logits, "Sh\u00e8 sells 3 shells, BY the sea!", vocabulary, frame_seconds=0.1)
    found = [vocabulary.decode(labels[round(word.start * 5) : round(word.end * 5 + 0.4)]) for word in transcript.words]
    assert found == ["she", "sells", "three", "shells", "by", "the", "sea"] and transcript.segments[0].score > 0.99


def test_speech_that_the_text_leaves_out_moves_no_word():
    sounds = f"THE CAP IS OF{PAUSE}THE CAT SAT{PAUSE}SAD AND GOLD{PAUSE}A DOG RAN{PAUSE}RUN ALONG"
    transcript = align(sounds, "The cat sat. A dog ran.")
    assert under(sounds, [each.words[0][1:2] + each.words[-1][2:3] for each in transcript.segments]) == [
        "THE CAT SAT",
        "A DOG RAN",
    ]
    assert under(sounds, transcript.untranscribed) == ["THE CAP IS OF", "SAD AND GOLD", "RUN ALONG"]
    assert min(segment.score for segment in transcript.segments) > 0.99


@pytest.mark.parametrize("unspoken", [[0], [2], [4], [0, 1], [1, 2, 3], [0, 1, 2, 3, 4]])
def test_text_that_nobody_said(unspoken):
    texts = ["The cat sat.", "Dogs run 2 far.", "Why jump?", "Quick, bring milk!", "Six old men."]
    sounds = ["THE CAT SAT", "DOGS RUN TWO FAR", "WHY JUMP", "QUICK BRING MILK", "SIX OLD MEN"]
    sounds = "_" + "___".join(np.delete(sounds, unspoken))
    segments = align(sounds, texts, skip_unspoken=True).segments
    assert [segment for segment in segments if segment.spoken] == align(sounds, np.delete(texts, unspoken)).segments
    for index in unspoken:
        segment = segments[index]
        assert (segment.spoken, segment.score, segment.start) == (False, 0, segment.end)
        assert [word.text for word in segment.words] == texts[index].split()


def test_segments_are_cut_in_the_pauses():
    segments = align(f"{PAUSE}UP{PAUSE}GO_____ON_", ["Up.", "Go.", "On."]).segments
    times = [(segment.start, segment.end) for segment in segments]
    np.testing.assert_allclose(times, [(0.6, 1.6), (1.8, 2.7), (2.7, 3.2)])


@pytest.mark.parametrize(
    "text", ["The old cat sat down", "The big cat", "Old cat sat", "The cat sat", "The red cat sat", "The old cat"]
)
def test_a_missing_or_wrong_word_lowers_only_its_own_score(text):
    sounds = "".join(letter + "_" for letter in f"GO ON{PAUSE * 2}THE OLD CAT SAT{PAUSE * 2}BY NOW")
    before, segment, after = align(sounds, ["Go on", text, "By now"], frame_seconds=0.02).segments
    assert segment.score < 0.5 and min(before.score, after.score) > 0.99
    assert segment.start <= segment.words[0].start and segment.end >= segment.words[-1].end


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Oak paid $3.50 \u2014 twice.", '"Why?" he asked.', "Nobody\nknows"],
        ["J. R. Oak, Ph.D. of the U.S. navy, etc. came.", "So did I.", "Wait... no!", "(Yes.)", "End"],
        ["1. Dial 2.", "It is 9 a.m.", "Go"],
        ["\u03a4\u03b9;", "\u1000\u104b", "\u1780\u17d4", "\u0915\u0964", "\u201eJa.\u201c", "Go"],
        ["\u00ab Oui ! \u00bb", "\u00bfNo?", "Fin"],
        ["The U.S. Army is 5 ft. tall.[1]", "It fell.\u00b2", "Wait . . . what?!", "Yes. \U0001f600", "\u266a La"],
        ["all in lower case.", "it is still cut."],
    ],
)
@pytest.mark.filterwarnings("ignore:the vocabulary can't spell")
def test_sentences(sentences):
    assert [each.text for each in align("_" * 99, "  ".join(sentences)).segments] == sentences


@pytest.mark.parametrize("blank_line", ["\n\n", "\r\n \t\r\n", "\r\r", "\u2029"])
def test_a_blank_line_ends_a_segment(blank_line):
    assert [each.text for each in align("_" * 20, f"Title{blank_line}a\r\nb").segments] == ["Title", "a\r\nb"]


@pytest.mark.parametrize(
    ("tokens", "options"),
    [
        (["\u2581the", "\u2581cat", "s", "\u2581two", "\u2581run"], {"word_gap": "\u2581"}),
        (["the", "cat", "##s", "two", "run"], {"continuation": "##"}),
    ],
)
def test_subwords(tokens, options):
    vocabulary = Vocabulary(["_", *tokens], **options)
    the, cat, s, two, run = tokens
    sounds = [run, run, *PAUSE, the, two, "_", cat, s, "_", run]
    assert heard(sounds, "The 2 cats run.", vocabulary) == [the, two, cat + s, run]
    assert align(sounds, "The 2 cats run.", vocabulary).untranscribed == [(0, 0.2)]


def test_unspaced_characters_are_words():
    mountain, water, person, three, stop = "\u5c71\u6c34\u4eba\u4e09\u3002"
    vocabulary = Vocabulary(["_", mountain, water, person, three, mountain + water, "o", "k"], unspaced=True)
    sounds = [mountain + water, mountain + water, "_", three, person, *PAUSE, "o", "k", water]
    transcript = align(sounds, f"{mountain}{water}3{person}{stop}{stop}OK{water}", vocabulary)
    assert [len(segment.words) for segment in transcript.segments] == [6, 2]
    assert [word.text for word in transcript.words] == [mountain, water, "3", person, stop, stop, "OK", water]
    frames = [(round(word.start * 10), round(word.end * 10)) for word in transcript.words]
    assert frames == [(0, 1), (1, 2), (3, 4), (4, 5), (5, 5), (5, 5), (15, 17), (17, 18)]


def test_any_form_of_logits_gives_the_same_times():
    logits, text = saying(list(f"HI{PAUSE}DIAL TWO NOW"), LETTERS), "Dial 2 now"
    masked = np.where(logits > 0, 0, -np.inf)
    forms = [logits.tolist(), logits.astype(np.float16), np.asfortranarray(logits), logits - 1000, masked]
    found = [align_text(form, text, LETTERS, frame_seconds=0.5) for form in forms]
    found.append(align_text(log_softmax(logits), text, LETTERS, frame_seconds=0.5, use_softmax=False))
    for transcript in found:
        assert [word[:3] for word in transcript.words] == [("Dial", 6, 8), ("2", 8.5, 10), ("now", 10.5, 12)]
        assert transcript.segments[0].score > 0.99


def test_a_tensor_gives_the_same_times():
    logits = pytest.importorskip("torch").tensor(saying(list("DIAL TWO"), LETTERS))
    words = align_text(logits, "Dial 2", LETTERS, frame_seconds=0.5).words
    assert [word[:3] for word in words] == [("Dial", 0, 2), ("2", 2.5, 4)]


def test_nothing_to_align():
    assert align("HEY", " \n") == Transcript([], [(0, pytest.approx(0.3))], pytest.approx(0.3))
    assert align("", []) == Transcript([], [], 0)
    assert [(each.end, each.words) for each in align("HI", ["", "..."]).segments] == [(0, []), (0, [("...", 0, 0, 0)])]


@settings(max_examples=300)
@given(
    st.lists(st.text("abB 1-.:()\u5c71\n'", max_size=12), max_size=6),
    st.text("__ AB", max_size=60),
    st.sampled_from([None, False, True]),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore:the vocabulary can't spell")
def test_times_are_always_in_order(texts, sounds, skip_unspoken, unspaced):
    vocabulary = Vocabulary("_ AB", unspaced=unspaced)
    sounds += "" if skip_unspoken else "_" * 2 * sum(map(len, texts))
    transcript = align(sounds, texts, vocabulary, skip_unspoken=skip_unspoken)
    assert "".join(word.text for word in transcript.words) == re.sub(r"\s", "", "".join(texts))
    times = [0]
    for segment in transcript.segments:
        times += [segment.start, *(time for word in segment.words for time in word[1:3]), segment.end]
        assert 0 <= segment.score <= 1 and all(0 <= word.confidence <= 1 + 1e-9 for word in segment.words)
    assert np.all(np.diff([*times, len(sounds) * 0.1]) >= 0)
    for start, end in transcript.untranscribed:
        assert not any(max(start, word.start) < min(end, word.end) for word in transcript.words)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"text": "Hello there"}, ValueError, "at least 12 frames, but the audio has 5"),
        ({"text": "1 2 3 4 5 6"}, ValueError, "at least 6 frames"),
        ({"text": b"hi"}, TypeError, "decode the bytes"),
        ({"text": ["hi", 3]}, TypeError, "segments of text"),
        ({"text": "H\0I\0"}, ValueError, "UTF-16"),
        ({"logits": np.zeros((5, 1, 29))}, ValueError, r"one \(T, V\) item"),
        ({"logits": np.zeros((5, 30))}, ValueError, "30 classes"),
        ({"logits": np.full((5, 29), np.nan)}, ValueError, "NaN"),
        ({"vocabulary": "abc"}, TypeError, "Vocabulary"),
        ({"frame_seconds": 0}, ValueError, "frame_seconds"),
        ({"frame_seconds": None}, ValueError, "frame_seconds"),
        ({"spell": {"2": "two"}}, TypeError, "spell must be a function"),
        ({"spell": len}, TypeError, "gave 2 for 'hi'"),
    ],
)
def test_bad_input(change, error, message):
    with pytest.raises(error, match=message):
        align_text(**{"logits": np.zeros((5, 29)), "text": "hi", "vocabulary": LETTERS, "frame_seconds": 1} | change)


def test_a_text_in_another_script_warns():
    with pytest.warns(UserWarning, match="can't spell most of the words"):
        assert heard("DA NET", "\u0434\u0430 \u043d\u0435\u0442") == ["DA", "NET"]


def test_from_words():
    words = [("Hi", 1, 2, 0.9), ("you.", 2, 3, 0.4), ("\u5c71", 3, 4, 1), ("\u6c34", 3, 4, 1), Word("up", 5, 6, 1)]
    transcript = pickle.loads(pickle.dumps(Transcript.from_words(iter(words))))
    assert [(each.text, each.score) for each in transcript.segments] == [
        ("Hi you.", 0.4),
        ("\u5c71\u6c34", 1),
        ("up", 1),
    ]
    assert [word[1:3] for word in transcript.words] == [(1, 2), (2, 3), (3, 3.5), (3.5, 4), (5, 6)]
    for bad, message in (words[::-1], "in order"), ([("a", 2, 1, 1)], "start <= end"), ([(" ", 0, 1, 1)], "no text"):
        with pytest.raises(ValueError, match=message):
            Transcript.from_words(bad)


def test_words_without_punctuation_are_cut_at_their_longest_pauses():
    words = [("a", second, second + (0.5 if second % 9 == 8 else 0.75), 1) for second in range(40)]
    assert [len(segment.words) for segment in Transcript.from_words(words).segments] == [9, 9, 9, 13]


def test_the_plot_marks_what_is_untranscribed_and_unspoken(tmp_path):
    sounds = f"INTRO{'_' * 90}THE CAT SAT{PAUSE}"
    transcript = align(sounds, ["Quick brown jumps", "The cat $x^$"], skip_unspoken=True)
    ax = plot_transcript(transcript, ax=matplotlib.figure.Figure().subplots())
    boxes = {each.get_gid(): [path.get_extents() for path in each.get_paths()] for each in ax.collections}
    assert [(box.x0, box.x1, int(box.y0)) for box in boxes["untranscribed"]] == [(0, 0.5, 0)]
    np.testing.assert_allclose([(box.x0, box.x1, int(box.y0)) for box in boxes["segment"]], [(9.1, 10, 0), (0, 1, 1)])
    assert [text.get_text().strip() for text in ax.texts] == ["Quick brown jumps", "The", "cat", "$x^$", "1.00"]
    ax.figure.savefig(tmp_path / "plot.png")
    ax = plot_transcript(transcript, start=9.8, end=10.2, ax=matplotlib.figure.Figure().subplots())
    assert [text.get_text() for text in ax.texts] == ["cat"]
    with pytest.raises(ValueError, match="nothing to draw"):
        plot_transcript(transcript, start=20)


def test_the_plot_of_a_long_transcript_is_an_overview():
    transcript = Transcript.from_words([("word.", second, second + 1, 1) for second in range(3600)])
    ax = plot_transcript(transcript, ax=matplotlib.figure.Figure().subplots())
    assert (ax.get_xlim(), ax.get_ylim(), len(ax.texts)) == ((0, 90), (40, 0), 0)
