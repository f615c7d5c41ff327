"""`read_audio` gives a player's times, whatever has happened to the file."""

import av
import numpy as np
import pytest
import soundfile

from ctcfast.speech import read_audio
from ctcfast.speech._chunks import run_in_chunks


def beeps(seconds, rate, times):
    samples = np.random.default_rng(0).normal(0, 0.003, round(seconds * rate))
    for time in times:
        samples[round(time * rate) :][: rate // 5] += 0.5 * np.sin(2 * np.pi * 800 * np.arange(rate // 5) / rate)
    return samples.astype(np.float32)


def encode(path, codec, rate, *tracks, stamp=lambda time: time, default=None):
    """`stamp` changes the time of each packet."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream(codec, rate, layout="mono") for _ in tracks]
        if default is not None:
            streams[default].disposition = av.stream.Disposition.default.value
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.rate, frame.pts = rate, 0
            for packet in stream.encode(frame) + stream.encode():
                packet.pts = packet.dts = round(stamp(float(packet.pts * packet.time_base)) / packet.time_base)
                container.mux(packet)
    return path.read_bytes()


def heard_at(path, **options):
    loud = np.flatnonzero(abs(read_audio(path, 8000, **options)) > 0.2)
    return (loud[np.diff(loud, prepend=-9999) > 2000] / 8000).tolist()


@pytest.mark.parametrize(("jump", "second"), [(7200, 4), (8, 9), (0, 4), (-50, 4)])
def test_a_transport_stream_s_clock_may_start_anew(tmp_path, jump, second):
    path, samples = tmp_path / "a.ts", beeps(3, 48000, [1])
    parts = [encode(path, "mp2", 48000, samples, stamp=lambda time, by=by: time + by) for by in (100, 100 + jump)]
    path.write_bytes(b"".join(parts))
    assert heard_at(path) == pytest.approx([1, second], abs=0.05)


def test_a_hole_in_another_format_is_silence(tmp_path):
    encode(tmp_path / "a.mkv", "flac", 8000, beeps(4, 8000, [1, 3]), stamp=lambda time: time + 20 * (time > 2))
    assert heard_at(tmp_path / "a.mkv") == pytest.approx([1, 23], abs=0.01)


@pytest.mark.parametrize("pace", [0.98, 1.02])
def test_a_recorder_s_clock_may_be_off(tmp_path, pace):
    encode(tmp_path / "a.mkv", "mp2", 16000, beeps(40, 16000, [1, 39]), stamp=lambda time: pace * time)
    assert heard_at(tmp_path / "a.mkv") == pytest.approx([pace, 39 * pace], abs=0.09)


@pytest.mark.parametrize(("name", "codec"), [("a.aac", "aac"), ("a.mp2", "mp2"), ("a.ac3", "ac3")])
@pytest.mark.parametrize("rates", [(48000, 32000), (32000, 48000), (48000, 32000, 48000)])
def test_a_raw_stream_may_change_its_rate(tmp_path, name, codec, rates):
    path = tmp_path / name
    path.write_bytes(b"".join(encode(path, codec, rate, beeps(4, rate, [1, 3])) for rate in rates))
    assert heard_at(path) == pytest.approx(range(1, 4 * len(rates), 2), abs=0.15)  # a codec adds silence to each


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize(("name", "codec"), [("a.ac3", "ac3"), ("a.eac3", "eac3"), ("a.flac", "flac"), ("a.ts", "aac")])
def test_damage_is_passed_over(tmp_path, name, codec):
    data = bytearray(encode(tmp_path / name, codec, 48000, beeps(6, 48000, [1, 5])))
    data[len(data) // 2 : len(data) // 2 + 512] = bytes(512)
    (tmp_path / name).write_bytes(data)
    first, *_, last = heard_at(tmp_path / name)
    assert (first, last) == pytest.approx((1, 5), abs=0.1)


@pytest.mark.needs("av", "15")
def test_the_default_track_and_another(tmp_path):
    path = tmp_path / "a.mkv"
    encode(path, "flac", 8000, *(beeps(4, 8000, [time]) for time in (1, 2, 3)), default=1)
    assert heard_at(path) + heard_at(path, track=0) + heard_at(path, track=2) == pytest.approx([2, 1, 3], abs=0.01)
    with pytest.raises(ValueError, match="no sound track -1"):
        read_audio(path, 8000, track=-1)


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "FLAC"])
def test_the_bass_channel_is_left_out(tmp_path, kind):
    channels = np.zeros((32000, 6))
    channels[:, 2], channels[:, 3] = 1.9 * beeps(4, 8000, [1]), 1.9 * beeps(4, 8000, [3])
    soundfile.write(tmp_path / "a", channels, 8000, format=kind)
    samples = read_audio(tmp_path / "a", 8000)
    assert abs(samples[:16000]).max() > 0.25 and abs(samples[16000:]).max() < 0.01


def test_many_channels(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((800, 12), 0.25), 8000)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav", 8000), 0.25, rtol=1e-6)


def test_tags_that_are_not_utf8(tmp_path):
    path = tmp_path / "tagged.wav"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.title = "cafe"
        file.write(np.zeros(1600))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    samples = read_audio(path, 8000)
    assert (samples.dtype, samples.shape) == (np.float32, (800,))
    for rate in 0, 8000.5, None:
        with pytest.raises(ValueError, match="rate must be"):
            read_audio(path, rate)


@pytest.mark.parametrize("frames", [0, 1, 17, 999, 1000, 1001, 1074, 1075, 1076, 2075, 3100])
@pytest.mark.parametrize("block", [999, 10**6])
def test_chunks_join_into_every_frame_once(frames, block):
    def run(samples):  # each frame gives the time of its first sample
        assert len(samples) <= 23 * 16000
        return np.lib.stride_tricks.sliding_window_view(samples, 400)[::320, 0]

    samples = np.arange(320 * frames + 99)
    parts = run_in_chunks((samples[at : at + block] for at in range(0, len(samples), block)), run, 16000, 320)
    assert [time for part in parts for time in part] == list(range(0, 320 * frames, 320))
