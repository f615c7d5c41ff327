"""Each kind of file is read back with another library than the one that wrote it."""

import html
import json
import sys

import av
import numpy as np
import pandas
import pysubs2
import pytest
from hypothesis import given, strategies as st

from ctcfast import Segment, Transcript, Word

SUFFIXES = [".srt", ".vtt", ".ass", ".lrc", ".txt", ".TextGrid", ".ctm", ".json"]
MARKUP = ["<b>x</b>", "R&D", "&amp;", "-->", '"hi"', "{\\an8}", "a\\Nb", "\u5c71", "1<2", "[x]", ";;"]


def spoken(text, start=1.0, step=0.3):
    words = [Word(each, start + step * n, start + step * (n + 0.9), 0.5) for n, each in enumerate(text.split())]
    return Transcript.from_words(words)


def cues(transcript, path):
    """(start, end, lines) as FFmpeg finds them."""
    transcript.save(path)
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux() if packet.size]
        return [(each.pts, each.pts + each.duration, bytes(each).decode().splitlines()) for each in packets]


def tiers(transcript, path):
    """As Praat itself reads them."""
    transcript.save(path)
    parselmouth = pytest.importorskip("parselmouth")  # it has no wheel for Arm Linux
    call = parselmouth.praat.call
    grid, found = parselmouth.read(str(path)), {}
    for tier in range(1, call(grid, "Get number of tiers") + 1):
        questions = "Get start time of interval", "Get end time of interval", "Get label of interval"
        count = call(grid, "Get number of intervals", tier)
        intervals = [tuple(call(grid, question, tier, n) for question in questions) for n in range(1, count + 1)]
        found[call(grid, "Get tier name", tier)] = [interval for interval in intervals if interval[2]]
    return found


@pytest.fixture
def mixed():
    words = [Word("Good", 1, 1.3, 0.75), Word("-", 1.3, 1.3, 1), Word("day.", 1.4, 2.0004, 1)]
    unspoken = Segment("Never.", 2.4, 2.4, 0, False, [Word("Never.", 2.4, 2.4, 0)])
    return Transcript([Segment("Good -\nday.", 0.6, 2.4, 0.5, True, words), unspoken], [(3, 4)], 5)


@pytest.mark.parametrize("name", ["a.srt", "a.VTT"])
def test_subtitles_leave_out_what_is_unspoken(mixed, tmp_path, name):
    assert cues(mixed, tmp_path / name) == [(900, 2400, ["Good - day."])]


def test_textgrid(mixed, tmp_path):
    assert tiers(mixed, tmp_path / "a.textgrid") == {
        "segments": [(0.6, 2.4, "Good - day.")],
        "words": [(1, 1.3, "Good"), (1.4, 2, "day.")],
        "untranscribed": [(3, 4, "speech")],
    }


def test_ctm(mixed, tmp_path):
    mixed.save(str(tmp_path / "my talk.ctm"))
    rows = pandas.read_csv(tmp_path / "my talk.ctm", sep=" ", header=None).to_numpy().tolist()
    assert rows == [["my_talk", 1, 1, 0.3, "Good", 0.75], ["my_talk", 1, 1.4, 0.6, "day.", 1]]


def test_json(mixed, tmp_path):
    mixed.save(tmp_path / "a.json")
    contents = json.loads((tmp_path / "a.json").read_bytes())
    assert (contents["duration"], contents["untranscribed"]) == (5, [{"start": 3, "end": 4}])
    segments = pandas.json_normalize(contents, "segments").drop(columns="words").to_numpy().tolist()
    assert segments == [["Good -\nday.", 0.6, 2.4, 0.5, True], ["Never.", 2.4, 2.4, 0, False]]
    assert contents["segments"][0]["words"][2] == {"text": "day.", "start": 1.4, "end": 2, "confidence": 1}


def test_text_stays_text(tmp_path):
    transcript = spoken(" ".join(MARKUP))
    lines = [line for cue in cues(transcript, tmp_path / "a.vtt") for line in cue[2]]
    assert html.unescape(" ".join(lines)).split() == MARKUP and not any("<" in line for line in lines)
    assert [label for _, _, label in tiers(transcript, tmp_path / "a.TextGrid")["words"]] == MARKUP

    transcript.save(tmp_path / "a.srt")
    shown = " ".join(event.plaintext for event in pysubs2.load(tmp_path / "a.srt"))
    to_ascii = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
    assert shown.translate(to_ascii).split() == MARKUP and "R&D" in shown and "-->" not in shown

    transcript.save(tmp_path / "a.ass")
    assert " ".join(event.plaintext for event in pysubs2.load(tmp_path / "a.ass")).translate(to_ascii).split() == MARKUP


def test_times_are_rounded_once(tmp_path):
    transcript = Transcript.from_words([("late", 3599.9996 + 0.1, 3659.9996, 1), ("on", 35999.9996, 36000.2, 1)])
    assert cues(transcript, tmp_path / "a.srt") == cues(transcript, tmp_path / "a.vtt")
    assert "01:00:00,100 --> " in (tmp_path / "a.srt").read_text()
    assert tiers(transcript, tmp_path / "a.TextGrid")["words"] == [(3600.1, 3660, "late"), (36000, 36000.2, "on")]


def test_cues_break_at_punctuation_and_pauses(tmp_path):
    first, second = "When the rain had stopped at last,", "we walked down along the river and into the old town."
    lines = [cue[2] for cue in cues(spoken(f"{first} {second}"), tmp_path / "a.srt")]
    assert lines == [[first], ["we walked down along the river", "and into the old town."]]
    words = [Word("word", n / 4 + (n > 11) / 2, n / 4 + 0.2 + (n > 11) / 2, 1) for n in range(20)]
    assert [" ".join(cue[2]).count("word") for cue in cues(Transcript.from_words(words), tmp_path / "a.srt")] == [12, 8]


def test_two_speakers_keep_their_lines(tmp_path):
    words = [Word(text, n, n + (text != "-"), 1) for n, text in enumerate(["-", "Hi?", "-", "Yes."])]
    transcript = Transcript([Segment("- Hi?\n- Yes.", 0, 4, 1, True, words)], [], 4)
    assert cues(transcript, tmp_path / "a.srt") == [(0, 4000, ["- Hi?", "- Yes."])]


@pytest.mark.parametrize(("later", "lines"), [(5, [["a"], ["[music]"], ["b"]]), (2, [["a"], ["[music] b"]])])
def test_a_segment_without_time_is_shown_in_its_pause(tmp_path, later, lines):
    spans = {"a": (0, 1), "[music]": (1.4, 1.4), "b": (later, later + 1)}
    segments = [Segment(text, *span, 1, True, [Word(text, *span, 1)]) for text, span in spans.items()]
    assert [cue[2] for cue in cues(Transcript(segments, [], 9), tmp_path / "a.srt")] == lines


def test_a_long_word_is_not_cut_before_a_combining_mark(tmp_path):
    letter = "\u0e17\u0e35\u0e48"
    assert cues(spoken("x" + letter * 61), tmp_path / "a.srt")[0][2] == ["x" + letter * 30, letter * 31]


@pytest.mark.parametrize("word", ["\ud55c\uad6d\uc5b4", "\u304d\u3087\u3046", "\uff21" * 50])
def test_lines_are_limited_by_their_width_on_screen(tmp_path, word):
    lines = [line for cue in cues(spoken(f"{word} " * 19), tmp_path / "a.srt") for line in cue[2]]
    assert "".join(lines).replace(" ", "") == word * 19
    assert max(2 * len(line) - line.count(" ") for line in lines) <= 42
    assert not any(line.startswith("\u3087") for line in lines)


def test_karaoke_lyrics_and_plain_text(mixed, tmp_path):
    for suffix in "ass", "lrc", "txt":
        mixed.save(tmp_path / f"a.{suffix}")
    assert cues(mixed, tmp_path / "a.ass") == [(90, 240, [r"0,0,Default,,0,0,0,,{\k10}{\k30}Good {\k10}- {\k60}day."])]
    assert cues(mixed, tmp_path / "a.lrc")[0][2] == ["Good - day."]
    assert (tmp_path / "a.txt").read_text() == "Good - day.\n"


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "word,", "longer", "end.", "-", "(", "x" * 41, "y" * 100]),
            st.sampled_from([0, 0.0004, 0.1, 0.69, 3]),
            st.sampled_from([0, 0.0004, 0.3, 2, 9]),
        ),
        min_size=1,
        max_size=40,
    )
)
def test_cues_can_always_be_read(tmp_path, words):
    times = np.cumsum([word[1:] for word in words]).reshape(-1, 2)
    transcript = Transcript.from_words((word[0], *span, 1) for word, span in zip(words, times, strict=True))
    found = cues(transcript, tmp_path / "a.vtt")
    assert "".join(line for cue in found for line in cue[2]).replace(" ", "") == "".join(word[0] for word in words)
    assert np.all(np.diff([time for cue in found for time in cue[:2]]) >= 0)
    for start, end, lines in found:
        assert 0 < end - start <= 7000 and len(lines) <= 2 and max(map(len, lines)) <= 42


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    Transcript.from_words([]).save(path)
    spoken("old").save(path)
    before = path.read_bytes()
    with pytest.raises(UnicodeEncodeError):
        spoken("half a character: \ud83d").save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_mistakes_are_named(mixed, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"\.srt, \.vtt"):
        mixed.save(tmp_path / "a.docx")
    with pytest.raises(FileNotFoundError, match="no folder"):
        mixed.save(tmp_path / "missing" / "a.srt")
    monkeypatch.setitem(sys.modules, "pysubs2", None)
    with pytest.raises(ImportError, match=r"ctcfast\[subtitles\]"):
        mixed.save(tmp_path / "a.ass")
