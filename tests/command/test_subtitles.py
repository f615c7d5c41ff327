"""Subtitles as people have them, and their retiming."""

import re

import pysubs2
import pytest
from tones import say

TIMES = r"\d+(?::\d+)+[.,]\d+"
WORDS = ["Cab", "2", "ca.", "Abc,", "ba!"]


def srt(*cues):
    blocks = (f"00:00:{start:06.3f} --> 00:00:{end:06.3f}".replace(".", ",") + f"\n{text}" for start, end, text in cues)
    return "".join(f"{number}\n{block}\n\n" for number, block in enumerate(blocks, 1))


def times_in(path):
    return [time / 1000 for cue in pysubs2.load(path) for time in (cue.start, cue.end)]


FILES = {
    "unsorted.srt": srt((5, 6, "Abc, ba!"), (1, 2, "Cab 2 ca.")),
    "joined.srt": "\ufeff" + srt((1, 2, "Cab 2 ca.")) + "\ufeff" + srt((3, 4, "Abc, ba!")),
    "marked.srt": re.sub(r"(?m)^(?=\d)", "\u200f", srt((1, 2, "Cab 2 ca."), (3, 4, "Abc, ba!"))),
    "layers.srt": srt((1, 2, "<b>Cab 2 ca.</b>"), (1, 2, "Cab 2 ca."), (3, 4, "{\\an8}Abc,<br>ba!")),
    "growing.srt": srt((1, 2, "Cab"), (2, 3, "Cab 2 ca."), (5, 6, "Abc,"), (6, 7, "Abc, ba!")),
    "sloppy.srt": "0:0:1.5 -> 0:0:2 X1:5\rCab 2\r\rca.\r2\r00:00:03:000-->00:00:02,000\rAbc, ba!",
    "comma.vtt": "WEBVTT\n\n00:00.500 --> 00:02.000\nCab 2 ca.\n\n00:00:03,000 --> 00:00:04,000\nAbc, ba!\n",
    "rolling.vtt": "WEBVTT\nKind: captions\n\n00:00.000 --> 00:02.000\n \nCab<00:00:00.500><c> 2 ca.</c>\n\n"
    "00:02.000 --> 00:02.010\nCab 2 ca.\n \n\n00:02.010 --> 00:04.000\nCab 2 ca.\nAbc, ba!\n",
    "ruby.vtt": "WEBVTT\n\nSTYLE\n::cue {}\n\n00:01.000 --> 00:02.000\n<ruby>Cab<rp>(</rp><rt>bac</rt></ruby> 2 ca.\n\n"
    "NOTE\nab ab\n\nlast\n00:03.000 --> 00:04.000 line:0\n<c.red>Abc,</c> ba!\n",
    "layers.ssa": "[Events]\nFormat: Marked, Start, End, Style, Text\n"
    "Dialogue: Marked=0,0:00:01.00,0:00:02.00,A,{\\p1}m 0 0 l 9 9\n"
    "Dialogue: Marked=0,0:00:01.00,0:00:02.00,A,Cab 2 ca.\n"
    "Dialogue: Marked=0,0:00:01.00,0:00:02.00,B,{\\p1}m 0 0{\\p0\\bord2}Cab 2 ca.\n"
    "Dialogue: Marked=0,0:00:03.00,0:00:04.00,A,Abc, ba!",
    "song.lrc": "[ti:Some Song]\n[00:04.50]Abc, ba!\n[00:03]\n[00:01:00]<00:01.00>Cab <00:01.50>2 ca.\n",
}


@pytest.mark.parametrize("name", FILES)
def test_what_is_spoken_is_read_once_and_in_order(run, tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    status, _, said = run(f"align talk.wav {name} -o a.ctm new{name}")
    assert status == 0 and "not spoken" not in said and "warning" not in said
    assert [row.split()[4] for row in (tmp_path / "a.ctm").read_text().splitlines()] == WORDS
    old, new = FILES[name].removeprefix("\ufeff"), (tmp_path / f"new{name}").read_bytes().decode()
    assert re.sub(r"\d+(:\d+)+([.,]\d+)?", "", new) == re.sub(r"\d+(:\d+)+([.,]\d+)?", "", old)


def test_retiming_changes_nothing_but_the_times(run, tmp_path):
    old = srt((10, 10.4, "{\\an8}BACA, 1944"), (10.6, 11.7, "<i>Cab 2\nca.</i>"), (11.9, 12.3, "[door slams]"),
              (12.5, 13.4, "- Abc,\n- ba!"), (14, 15, "\u266a")).replace("\n", "\r\n")  # fmt: skip
    (tmp_path / "old.srt").write_bytes(old.encode())
    say("talk.wav", "_" * 10 + "CAB AB CA _________ABC BA" + "_" * 30)
    assert "moved with its neighbours at 0.0 s: BACA, 1944" in run("align talk.wav old.srt -o new.srt")[2]
    assert re.sub(TIMES, "", (tmp_path / "new.srt").read_bytes().decode()) == re.sub(TIMES, "", old)
    assert times_in("new.srt") == pytest.approx([0.3, 0.7, 0.9, 2, 2.2, 2.6, 2.8, 3.7, 4.3, 5.3], abs=0.02)


def test_a_cue_stays_with_the_nearer_neighbour_when_a_break_is_put_in(run, tmp_path):
    (tmp_path / "old.srt").write_text(srt((1, 2, "Cab"), (2.2, 3, "[ab]"), (5, 5.8, "[ba]"), (6, 7, "Abc")))
    say("talk.wav", "_" * 11 + "CAB" + "_" * 147 + "ABC" + "_" * 10)
    run("align talk.wav old.srt -o new.srt")
    assert times_in("new.srt") == pytest.approx([1, 2, 2.2, 3, 15, 15.8, 16, 17], abs=0.02)


def test_the_cues_of_a_scene_that_was_cut(run, tmp_path):
    (tmp_path / "old.srt").write_text(srt((1, 2, "Cab 2 ca."), (12, 22, "Baba caba"), (32, 33, "Abc, ba!")))
    run("align talk.wav old.srt -o new.srt")
    assert len(times := times_in("new.srt")) == 6 and times == sorted(times)
    assert "left out" in run("align talk.wav old.srt -o new.srt --skip-unspoken")[2]
    assert re.findall(r"(?m)^\w+$|^Abc", (tmp_path / "new.srt").read_text()) == ["1", "2", "Abc"]


def test_the_times_of_words_move_with_their_cue(run, tmp_path):
    (tmp_path / "old.vtt").write_text("WEBVTT\n\n01:00.000 --> 01:02.000\nAbc, <01:01.000>ba!\n")
    (tmp_path / "old.lrc").write_text("[offset:500]\n[01:00.00]Abc, <01:00.40>ba!\n")
    run("align talk.wav old.vtt -o new.vtt")
    assert re.findall(TIMES, (tmp_path / "new.vtt").read_text()) == ["00:00:02.290", "00:00:03.300", "00:00:02.795"]
    run("align talk.wav old.lrc -o new.lrc")
    assert re.findall(TIMES, (tmp_path / "new.lrc").read_text()) == ["00:02.79", "00:03.19"]


def test_a_cue_may_start_as_the_one_before_did(run, tmp_path):
    (tmp_path / "old.srt").write_text(srt((1, 2, "Cab."), (2, 3, "Cab. Ab.")))
    say("talk.wav", "___CAB ______CAB AB___")
    run("align talk.wav old.srt -o new.txt")
    assert (tmp_path / "new.txt").read_text() == "Cab.\nCab. Ab.\n"


def test_lyrics_that_nobody_sings_go_with_all_their_times(run, tmp_path):
    (tmp_path / "old.lrc").write_text(
        "[ti:A]\n[00:01.00]Cab 2 ca.\n[00:02.00][00:03.00]Baba caba\n[00:04.00]Abc, ba!\n"
    )
    run("align talk.wav old.lrc -o new.lrc --skip-unspoken")
    assert (tmp_path / "new.lrc").read_text() == "[ti:A]\n[00:00.39]Cab 2 ca.\n[00:02.29]Abc, ba!\n"


def test_a_line_that_is_said_twice_is_timed_twice(run, tmp_path):
    (tmp_path / "old.srt").write_text(srt((1, 2, "Cab!"), (2, 3, "Cab!")))
    (tmp_path / "old.lrc").write_text("[00:09.00][00:07.00]Cab!")
    say("talk.wav", "___CAB " + "_" * 20 + "CAB___")
    run("align talk.wav old.srt -o new.srt")
    assert times_in("new.srt")[::2] == pytest.approx([0.19, 2.59])
    run("align talk.wav old.lrc -o new.lrc")
    assert (tmp_path / "new.lrc").read_text() == "[00:02.59][00:00.19]Cab!"


@pytest.mark.parametrize(("name", "rest"), [("a.srt", srt((1, 2, "Abc, ba!"))), ("a.lrc", "[00:01.00]Abc, ba!")])
def test_text_without_a_time_is_named(run, tmp_path, name, rest):
    (tmp_path / name).write_text(f"Cab 2 ca.\n\n{rest}")
    assert re.search(f"warning: line 1 of {name} .* isn't aligned: Cab 2 ca.", run(f"align talk.wav {name}")[2])
