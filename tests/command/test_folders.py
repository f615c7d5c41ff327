"""The command for a folder: its outputs, its clips, and a second run."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tones import TALK, TALK_TEXT, say, tones

NAMES = "ann/1", "ann/2", "test/dev.1"


@pytest.fixture(autouse=True)
def corpus(run):
    for name in NAMES:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        say(f"in/{name}.wav", TALK)
        Path(f"in/{name}.txt").write_text(TALK_TEXT)


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def shown_in(folder):
    return sorted(name for name in files_in(folder) if not name.startswith("."))


def rows_in(folder):
    return [json.loads(line) for line in Path(folder, "metadata.jsonl").read_text().splitlines()]


def test_the_output_mirrors_the_folder(run):
    Path("in/ann/._1.wav").write_text("what macOS leaves behind")
    Path("in/ann/loop").symlink_to("..")
    say("in/ann/2.flac", TALK)
    status, _, said = run("align in --output-dir out --format srt .TextGrid")
    assert status == 0 and "4 recordings: 4 done" in said
    names = "ann/1", "ann/2.flac", "ann/2.wav", "test/dev.1"
    assert shown_in("out") == [name + suffix for name in names for suffix in (".TextGrid", ".srt")]
    run("align talk.wav talk.txt -o alone.srt")
    assert Path("out/ann/1.srt").read_text() == Path("alone.srt").read_text()
    assert run("transcribe in --output-dir heard --format txt")[0] == 0
    assert Path("heard/test/dev.1.txt").read_text() == "CAB AB CA\nABC BA\n"


def test_bad_files_are_named_and_passed_over(run):
    Path("in/ann/1.wav").write_text("no sound")
    Path("in/ann/2.txt").write_bytes(b"caf\xe9")
    say("in/alone.wav", TALK)
    soundfile.write("in/nan.wav", np.full(8000, np.nan), 8000, "FLOAT")
    Path("in/nan.txt").write_text("Ab.")
    status, _, said = run("align in --output-dir out")
    assert (
        status == 1 and shown_in("out") == ["test/dev.1.srt"] and "1 done (0.00 hours), 0 up to date, 4 failed" in said
    )
    for message in "1.wav can't be read", "2.txt is not UTF-8", "alone.wav: it has no text", "nan.wav holds NaN":
        assert message in said


def test_a_second_run_does_only_what_is_missing_or_stale(run, monkeypatch):
    def done(options=""):
        return int(run(f"align in --output-dir out --clips clips {options}")[2].partition(" done")[0].split()[-1])

    assert done() == 3
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "ctcfast.speech._network", None)
        assert done() == 0
    Path("out/ann/1.srt").unlink()
    Path("in/ann/2.txt").write_text("Abc ba?")
    Path("clips", rows_in("clips")[-1]["file_name"]).unlink()
    assert [done(), done()] == [3, 0] and "Abc ba?" in Path("out/ann/2.srt").read_text()
    assert len(rows_in("clips")) == len(shown_in("clips")) - 1 == 5
    say("in/ann/1.wav", f"__{TALK}")
    counts = [done(options) for options in ("", "--format srt vtt", "", "--lines", "--lines --min-score 0.9")]
    assert counts == [1, 3, 0, 3, 3]


def test_outputs_among_the_inputs(run):
    for _ in range(2):
        assert run("align in --output-dir in --clips in/clips")[0] == 0
    assert len(rows_in("in/clips")) == 6
    before = files_in("in")
    assert "also an input" in run("align in --output-dir in --format txt")[2]
    assert "would be lost" in run("transcribe in/ann --output-dir in/ann --format txt")[2]
    assert "folder of their own" in run("align in --clips in")[2]
    assert before.items() <= files_in("in").items()


@pytest.mark.parametrize(
    "line",
    ["{name}: {text}", "{name}.wav\t{text}", "{stem} {text}", "{stem}|Other words|{text}", "{stem}\t{text}\tann"],
)
def test_texts_in_a_listing(run, line):
    lines = [line.format(name=name, stem=Path(name).name, text="Cab 2 ca: abc, ba!") for name in NAMES]
    Path("texts.gz").write_bytes(gzip.compress("\r\n".join(["\ufeff; a comment", *lines[1:], "other: Ab."]).encode()))
    status, _, said = run("align in texts.gz --output-dir out --format txt")
    assert status == 1 and "1.wav: it has no text in texts.gz" in said
    assert Path("out/ann/2.txt").read_text() == Path("out/test/dev.1.txt").read_text() == "Cab 2 ca: abc, ba!\n"


def test_its_own_outputs_are_not_taken_for_inputs(run):
    Path("in/ann/1.txt").unlink()
    Path("in/ann/1.en.srt").write_text("1\n00:01:00,000 --> 00:01:02,000\nAbc, ba!\n")
    assert "3 done" in run("align in --output-dir in --clips in/clips")[2]
    assert "3 recordings: 0 done (0.00 hours), 3 up to date" in run("align in --output-dir in")[2]


def test_no_other_subtitles_are_lost(run):
    shutil.copytree("in", "more")
    run("align in --output-dir out")
    Path("more/ann/1.txt").write_text("Abc, ba!")
    Path("more/ann/1.srt").write_text("made by hand")
    before = files_in("out"), Path("more/ann/1.srt").read_text()
    for command in (
        "more --output-dir out",
        "in more --output-dir more",
        "in/ann/1.wav more/ann/1.txt --output-dir more/ann",
    ):
        status, _, said = run(f"align {command}")
        assert status == 1 and "would be lost" in said
    assert before == (files_in("out"), Path("more/ann/1.srt").read_text())


@pytest.mark.parametrize("other", ["1.intro", "1.en"])
def test_a_recording_does_not_take_the_text_of_another(run, other):
    say(f"in/ann/{other}.wav", TALK)
    Path("in/ann/1.txt").rename(f"in/ann/{other}.txt")
    assert "1.wav: it has no text" in run("align in --output-dir out")[2]


def test_a_recording_has_one_set_of_clips_however_it_is_reached(run):
    run("align in/ann/1.wav in/ann/1.txt --clips clips")
    run("align in --clips clips")
    for suffix in "wav", "txt":
        Path(f"in/ann/2.{suffix}").rename(f"in/3.{suffix}")
    run("align in --clips clips")
    assert len(rows_in("clips")) == 6 and all(Path(row["source"]).exists() for row in rows_in("clips"))

    Path("in/ann/1.wav").unlink()  # its clips outlast it, even if another takes its name
    say("1.wav", f"_{TALK}")
    run("align 1.wav talk.txt --clips clips")
    assert len(rows_in("clips")) == 8


def test_a_number_alone_makes_no_clip(run):
    Path("talk.txt").write_text("12\n\nAbc, ba!")
    run("align talk.wav talk.txt --clips clips")
    assert [row["text"] for row in rows_in("clips")] == ["Abc, ba!"]


def test_subtitles_in_another_folder(run):
    Path("old").mkdir()
    for name in "1.en.srt", "2.SRT":
        Path("old", name).write_text("1\n00:01:00,000 --> 00:01:02,000\n<i>Abc, ba!</i>\n")
    assert run("align in/ann old --output-dir out")[0] == 0
    assert (
        Path("out/1.srt").read_text()
        == Path("out/2.srt").read_text()
        == "1\n00:00:02,290 --> 00:00:03,300\n<i>Abc, ba!</i>\n"
    )


def test_clips_say_what_their_texts_say(run):
    Path("in/ann/1.txt").write_text("BOB: Cab 2\nca. Baba caba. Abc, ba!")
    Path("in/ann/2.txt").write_text("Cab 2 ca. Acc, ba!")
    assert "clips has 5 clips: kept 0.002 hours, and dropped 0.000 hours" in run("align in --clips clips")[2]
    rows = rows_in("clips")
    assert [row["text"] for row in rows] == ["Cab 2 ca.", "Abc, ba!", "Cab 2 ca.", "Cab 2 ca.", "Abc, ba!"]
    for row in rows:
        samples, rate = soundfile.read(f"clips/{row['file_name']}")
        whole, _ = soundfile.read(row["source"])
        np.testing.assert_array_equal(samples, whole[round(row["start"] * rate) : round(row["end"] * rate)])
        assert (rate, row["duration"]) == (8000, len(samples) / rate)


def test_several_commands_add_to_one_folder_of_clips(run):
    shutil.copytree("in", "more")
    for given in "in", "more", "talk.wav talk.txt", "more", "talk.wav talk.txt":
        assert run(f"align {given} --clips clips")[0] == 0
    assert len(rows_in("clips")) == 14
    run(f"align {shutil.move('in', 'moved')} --clips clips")
    assert len(rows_in("clips")) == len(shown_in("clips")) - 1 == 14
    Path("clips/.ctcfast-journal").unlink()
    assert "belongs to another data set" in run("align more --clips clips")[2]


def test_no_clip_is_named_like_a_split(run):
    """The library `datasets` would load only a part of them. `tools/check_corpus.sh` runs it."""
    run("align in --clips clips")
    assert [bool(re.search("test|dev", row["file_name"])) for row in rows_in("clips")] == [False] * 6


def test_a_run_that_dies_at_any_write_is_finished_by_the_next(run, monkeypatch):
    """What a process leaves when it is killed is copied at each write, half way through."""
    write_bytes, copies = Path.write_bytes, []

    def write(path, data):
        write_bytes(path, data[: len(data) // 2])
        copies.append(shutil.copytree("whole", f"killed{len(copies)}"))
        return write_bytes(path, data)

    shutil.rmtree("in/ann")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write)
        run("align in --output-dir whole/out --clips whole/clips")
    whole = files_in("whole")
    assert len(copies) > 8
    for copy in copies:
        left = {name: data for name, data in files_in(copy).items() if name.endswith((".srt", ".wav"))}
        assert left.items() <= whole.items()
        assert run(f"align in --output-dir {copy}/out --clips {copy}/clips")[0] == 0 and files_in(copy) == whole


def test_a_long_recording_is_read_as_it_is_needed(run):
    soundfile.write("in/ann/1.wav", tones("_AB CA____" * 50, 8000), 8000)
    Path("in/ann/1.txt").write_text("Ab ca. " * 50)
    assert run("align in --clips clips")[0] == 0
    assert [int(row["start"]) for row in rows_in("clips")[1:50]] == list(range(49))


@pytest.mark.slow
def test_the_example_for_dask(model):
    pytest.importorskip("distributed")
    Path("in/ann/1.txt").unlink()
    Path("in/broken.wav").write_text("no sound")
    example = Path(__file__).parents[2] / "examples" / "dask_folder.py"
    done = subprocess.run([sys.executable, example, "in", "out", "--model", model], capture_output=True, text=True)
    assert done.returncode == 1 and "broken.wav failed" in done.stderr
    assert "CAB AB CA" in Path("out/ann/1.wav.srt").read_text() and "Abc, ba!" in Path("out/ann/2.wav.srt").read_text()
