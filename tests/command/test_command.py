"""The command for one recording, with a model that hears a tone as a letter."""

import json
import shutil
import subprocess
import sys

import ngrams
import numpy as np
import pysubs2
import pytest
import soundfile
from tones import TIMES, record, save_model, tones

from ctcfast import Decoder

transformers = pytest.importorskip("transformers")


def words_in(path):
    with open(path, "rb") as file:
        words = [word for segment in json.load(file)["segments"] for word in segment["words"]]
    return [word["text"] for word in words], np.array([(word["start"], word["end"]) for word in words])


def test_align_writes_each_file(run, tmp_path):
    status, printed, said = run(
        "align talk.wav talk.txt -o a.srt a.json -o a.vtt a.ctm a.TextGrid a.ass a.lrc a.txt --plot a.png"
    )
    assert (status, printed) == (0, "") and said.endswith("a.txt: 2 segments in 3.3 s\n")
    assert [(cue.start, cue.text) for cue in pysubs2.load("a.srt")] == [(390, "Cab 2 ca."), (2290, "Abc, ba!")]
    np.testing.assert_allclose(words_in("a.json")[1], TIMES, atol=0.05)
    assert len(list(tmp_path.glob("a.*"))) == 9


def test_align_prints_a_table(run, tmp_path):
    (tmp_path / "talk.txt").write_text("Abc, ba! " + "Acacacac " * 9)
    assert run("align talk.wav talk.txt --skip-unspoken")[1].splitlines() == [
        "   start      end  score  text",
        "    0.49     1.51         (speech that the text leaves out)",
        "    1.99     3.30   1.00  Abc, ba!",
        "    3.30     3.30         (not spoken)" + " Acacacac" * 9,
    ]


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout", "late_by"),
    [
        ("a:b.wav", "pcm_s24le", 44100, "5.1", 0),
        ("a.mp3", "mp3", 44100, "stereo", 0),
        ("a.m4a", "aac", 48000, "stereo", 0),
        ("a.ogg", "libopus", 48000, "mono", 0),
        ("a.mkv", "flac", 22050, "stereo", 2),
    ],
)
def test_any_audio_or_video_gives_a_players_times(run, tmp_path, name, codec, rate, layout, late_by):
    record(tmp_path / name, "_____CAB AB CA _________ABC BA___", codec, rate, layout, late_by)
    assert run(f"align {name} talk.txt -o a.json")[0] == 0
    np.testing.assert_allclose(words_in("a.json")[1], TIMES + late_by, atol=0.07)


@pytest.mark.parametrize(("suffix", "codec", "second_rate"), [("ogg", "libopus", 48000), ("aac", "aac", 22050)])
def test_files_that_were_joined_are_heard_whole(run, tmp_path, suffix, codec, second_rate):
    first, second, both = (tmp_path / f"{name}.{suffix}" for name in ("first", "second", "both"))
    record(first, "_____CAB AB CA _____", codec, 48000, "mono")
    record(second, "____ABC BA___", codec, second_rate, "mono")
    both.write_bytes(first.read_bytes() + second.read_bytes())
    assert run(f"align {both} talk.txt -o a.json")[0] == 0
    np.testing.assert_allclose(words_in("a.json")[1], TIMES, atol=0.16)  # a codec adds silence to each


def test_the_rate_and_the_frames_are_the_models_and_times_do_not_drift(run, tmp_path):
    soundfile.write("long.wav", tones("_AB CA____" * 130, 44100), 44100)
    (tmp_path / "long.txt").write_text("ab ca!\n" + "ab ca\n" * 129)
    assert run(f"align long.wav long.txt -o a.json a.srt --model {save_model(tmp_path / 'm', 8000, 200)}")[0] == 0
    np.testing.assert_allclose(words_in("a.json")[1][::2], np.arange(130)[:, None] + [0.1, 0.35], atol=0.051)
    assert len(pysubs2.load("a.srt")) == 130  # a text with hardly a sentence has a segment on each line


TEXTS = {
    "a.txt": "\ufeffCab 2\r\nca.\r\n\r\nAbc,\u00a0ba!\r\n",
    "a.SRT": "\ufeff1\r\n00:01:00,000 --> 00:01:02,000\r\n<i>Cab 2\r\nca.</i>\r\n\r\n"
    "2\r\n00:01:03,000 --> 00:01:04,000\r\n{\\an8}Abc, ba!\r\n",
    "a.vtt": "WEBVTT\n\nNOTE no cue\n\nfirst\n01:00.000 --> 01:02.000 line:0\n<v Bab>Cab 2 ca.\n\n"
    "second\n01:03.000 --> 01:04.000\nAbc,&nbsp;<b>ba!</b>\n",
    "a.ass": "[Events]\nDialogue: 0,0:01:03.00,0:01:04.00,Default,,0,0,0,,{\\i1}Abc,\\Nba!\n"
    "Comment: 0,0:01:00.00,0:01:02.00,Default,,0,0,0,,no\nDialogue: 0,0:01:00.00,0:01:02.00,Default,,0,0,0,,Cab 2 ca.",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_and_subtitles_as_they_are_saved(run, tmp_path, name):
    (tmp_path / name).write_bytes(TEXTS[name].encode())
    assert run(f"align talk.wav {name}") == run("align talk.wav talk.txt")


def test_retiming_loses_no_text(run, tmp_path):
    text = "Cab < b or c > <a@b.c> {ca} C:\\n 10:30:00.5 to 11:30:00.5"
    (tmp_path / "a.srt").write_text(f"1\n00:01:00,000 --> 00:01:02,000\n<font color=red>{text}</font>\n")
    assert run("align talk.wav a.srt")[1].count(text) == 1


def test_what_is_left_out_is_named(run, tmp_path):
    (tmp_path / "talk.txt").write_text("Cab 2 ca. Baba caba. Abc, ba!")
    assert "not spoken, and left out at 1.9 s: Baba caba.\n" in run("align talk.wav talk.txt -o a.txt")[2]
    assert (tmp_path / "a.txt").read_text() == "Cab 2 ca.\nAbc, ba!\n"
    assert "not spoken" not in run("align talk.wav talk.txt --no-skip-unspoken")[1]


def test_lines_and_an_encoding(run, tmp_path):
    (tmp_path / "song.txt").write_text("C\u00e4b.  Ab,\r\n\r\nca. Abc\r\nba", "cp1252")
    assert run("align talk.wav --lines song.txt --encoding cp1252 -o a.txt")[0] == 0
    assert (tmp_path / "a.txt").read_text("utf-8") == "C\u00e4b. Ab,\nca. Abc\nba\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("align talk.wav talk.txt --encoding runes", "no encoding runes"),
        ("align talk.wav talk.txt --format srt", "--format needs --output-dir"),
        ("align talk.wav talk.txt --min-score 0.1", "--min-score needs --clips"),
        ("align . --clips c --min-score nan", "from 0 to 1"),
        ("align . --output-dir out --format docx", "docx is none of"),
        ("align . -o a.srt", "takes --output-dir"),
        ("align missing --clips c", "no folder missing"),
        ("transcribe .", "needs --output-dir"),
    ],
)
def test_options_that_cannot_be_used(run, command, message):
    status, _, said = run(command)
    assert status == 2 and message in said


def test_a_long_silence_does_not_add_up_to_letters(run, monkeypatch):
    logits = np.tile(np.log([0.05, 1e-9, 1e-9, 1e-9, 0.95, 1e-9], dtype=np.float32), (2000, 1))
    monkeypatch.setattr("ctcfast.speech._model.run_in_chunks", lambda *_: [logits])
    assert "no speech" in run("transcribe talk.wav")[2]


def test_transcribe(run, tmp_path):
    assert run("transcribe talk.wav -o a.json")[0] == 0
    texts, times = words_in("a.json")
    assert texts == ["CAB", "AB", "CA", "ABC", "BA"]
    np.testing.assert_allclose(times, TIMES, atol=0.05)

    soundfile.write("both.wav", tones("_A_", 8000) + 0.995 * tones("_B_", 8000), 8000)
    (tmp_path / "hot.txt").write_bytes(b"\xef\xbb\xbfb\r\n\r\n")
    ngrams.write(tmp_path / "lm.arpa", {("a",): (-5, 0), ("b",): (-0.1, 0)})
    options = "", "--hotwords hot.txt", "--lm lm.arpa"
    assert [run(f"transcribe both.wav {option}")[1].split()[-1] == "B" for option in options] == [False, True, True]


def test_silence_gets_a_warning(run):
    soundfile.write("quiet.wav", np.zeros(8000), 8000)
    for command, message in ("align quiet.wav talk.txt", "little of the text"), ("transcribe quiet.wav", "no speech"):
        status, _, said = run(command)
        assert status == 0 and said.startswith(f"ctcfast: warning: the model hears {message}")


def assert_refused(result, message):
    status, printed, said = result
    assert (status, printed, said.count("\n")) == (1, "", 1) and said.startswith("ctcfast: error: ") and message in said


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("align talk.wav talk.txt -o a.docx", "must end in .srt"),
        ("align talk.wav talk.txt -o a.srt missing/a.vtt", "no folder missing"),
        ("align talk.wav talk.txt --plot a.srt", "picture's suffix"),
        ("align talk.wav talk.txt --plot missing/a.png", "no folder missing"),
        ("align talk.wav old.srt -o ./old.srt", "also an input"),
        ("align talk.wav old.srt -o missing/../old.srt", "also an input"),
        ("align talk.wav talk.txt --output-dir . --format txt", "also an input"),
        ("align talk.wav talk.txt --track 1", "no sound track 1, only 0"),
        ("align missing.wav talk.txt", "missing.wav can't be read: No such file"),
        ("align talk.wav missing.txt", "missing.txt: No such file"),
        ("align talk.txt talk.wav", "talk.txt"),
        ("align old.srt talk.txt", "old.srt has no sound track"),
        ("align talk.wav talk.wav", "talk.wav is not UTF-8"),
        ("transcribe talk.wav --model ./missing", "no folder ./missing"),
        ("transcribe talk.wav --lm talk.txt", "talk.txt"),
        ("transcribe talk.wav --hotwords missing.txt", "missing.txt: No such file"),
    ],
)
def test_mistakes_are_reported_before_the_model_is_imported(run, tmp_path, monkeypatch, command, message):
    (tmp_path / "old.srt").write_bytes(TEXTS["a.SRT"].encode())
    monkeypatch.setitem(sys.modules, "ctcfast.speech._network", None)
    assert_refused(run(command), message)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        *(("a.txt", "caf\u00e9".encode(each), "not UTF-8") for each in ("cp1252", "utf-16")),
        *(("a.txt", "HELLO".encode(each), "not UTF-8") for each in ("utf-16-le", "utf-16-be", "utf-32-le")),
        ("a.txt", "\u043c\u0438\u0440".encode("utf-16-le"), "not UTF-8"),
        ("a.rtf", rb"{\rtf1\ansi hello}", "a .rtf file is neither"),
        ("a.txt", rb"{\rtf1\ansi hello}", "rich text"),
        ("a.json", b'{"text": "ab"}', "a .json file is neither"),
        ("a.txt", b' [{"text": "ab"}]', "but JSON"),
        ("a", b"<?xml version='1.0'?><tt>ab</tt>", "but XML"),
        ("a.txt", b"0:00:01.000,0:00:02.000\nab", "but subtitles"),
        ("a.srt", b"1\n00:00:0l,000 --> 00:00:02,000\nab", "times in line 2"),
        ("a.srt", b"1\n00.00.07,000 --> 00.00.08,000\nab", "times in line 2"),
        ("a.txt", b"[00:05.00]ab", "but lyrics"),
        ("a.ass", b"[Events]\nDialogue: 0,soon,later,,,0,0,0,,ab", "times in line 2"),
        ("a.txt", b" \n...", "no words"),
        ("a.srt", b"Just words.", "not a valid .srt file"),
        ("a.txt", TEXTS["a.SRT"].encode(), "give it the suffix .srt"),
        ("a.vtt", b"Just words.", "not a valid .vtt file"),
        ("a.txt", b"abc " * 99, "395 frames"),
    ],
)
def test_a_text_that_cannot_be_used(run, tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    assert_refused(run(f"align talk.wav {name}"), message)


def test_a_model_or_audio_that_cannot_be_used(run, model, tmp_path, capsys):
    soundfile.write("empty.wav", np.zeros(10), 8000)
    assert_refused(run("transcribe empty.wav"), "shorter than a frame")
    assert_refused(run("transcribe talk.wav --device abacus"), "the device 'abacus' can't be used")
    assert_refused(run("transcribe talk.wav --language deu"), "no adapters for languages")
    assert_refused(run("transcribe talk.wav --model ."), f"{tmp_path.name} can't be loaded as a CTC model")
    transformers.BertConfig().save_pretrained("bert")
    assert_refused(run("transcribe talk.wav --model bert"), "it is a bert model")
    save_model(tmp_path / "headless", 16000, 320)
    transformers.Wav2Vec2Model.from_pretrained(model).save_pretrained("headless")
    capsys.readouterr()
    assert_refused(run("transcribe talk.wav --model headless"), "no weights for lm_head")
    (tmp_path / "headless" / "vocab.json").unlink()
    assert_refused(run("transcribe talk.wav --model headless"), "headless is missing")


def test_python_m_runs_it():
    def run(*arguments):
        return subprocess.run([sys.executable, "-m", "ctcfast", *arguments], capture_output=True, text=True)

    assert "instruction set:" in run("config").stdout
    assert "examples:\n  ctcfast align talk.wav" in run("align", "--help").stdout
    assert run("align", "a.wav").stderr.splitlines() == [
        "ctcfast: error: the following arguments are required: TEXT (see ctcfast align --help)"
    ]


def test_a_missing_extra_is_named(python):
    code = """
        import sys
        sys.modules["av"], sys.stderr = None, sys.stdout
        from ctcfast._command.main import main
        main(["transcribe", "a.wav"])
    """
    assert python(code).endswith("install ctcfast[speech]")


def test_transcribe_uses_the_model_s_own_language_model(run, model, tmp_path):
    soundfile.write("both.wav", tones("_A_", 8000) + 0.995 * tones("_B_", 8000), 8000)
    (shutil.copytree(model, tmp_path / "own") / "language_model").mkdir()
    ngrams.write(tmp_path / "own" / "language_model" / "own.arpa", {("a",): (-5, 0), ("b",): (-0.1, 0)})
    ngrams.write(tmp_path / "other.arpa", {("a",): (-0.1, 0), ("b",): (-5, 0)})
    heard = [run(f"transcribe both.wav --model own {option}")[1].split()[-1] for option in ("", "--lm other.arpa")]
    assert heard == ["B", "A"]


@pytest.mark.parametrize("chunks", [{}, {"chunk_length_s": 2, "stride_length_s": 0.4, "batch_size": 2}])
def test_the_decoder_in_transformers_pipeline(model, chunks):
    """It is here for the sake of the model."""
    pipeline = transformers.pipeline("automatic-speech-recognition", model, decoder=Decoder.from_pretrained(model))
    result = pipeline(tones("_AB CA ___" * 5, 16000), return_timestamps="word", **chunks)
    assert result["text"].split() == [word["text"] for word in result["chunks"]] == ["AB", "CA"] * 5
    starts = [word["timestamp"][0] for word in result["chunks"]]
    np.testing.assert_allclose(starts, (np.arange(5)[:, None] + [0.1, 0.4]).ravel())
