"""The sound of an audio or video file, a little at a time."""

import operator
import os
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments.warn import warn
from .._extras import needs_extra
from ._chunks import Floats
from ._clock import Clock

with needs_extra("speech", "ctcfast.speech"):
    import av

# A file's tags needn't be UTF-8. From release 19 on, PyAV allows for that by itself, and has no such argument.
_open = av.open if int(av.__version__.partition(".")[0]) >= 19 else partial(av.open, metadata_errors="ignore")

LOWEST_RATE, HIGHEST_RATE = 1000, 768_000
_BLOCK = 2**16  # samples of an array that are resampled at a time
# As FFmpeg mixes down: speech is in the centre, and the bass channel has none. Any other channel counts half.
_WEIGHTS = {"FC": 1.0, "FL": 0.5**0.5, "FR": 0.5**0.5, "LFE": 0.0, "LFE2": 0.0}


def read_audio(path: str | os.PathLike[str], rate: int, *, track: int | None = None) -> Floats:
    """Read the sound of any audio or video file that FFmpeg can read.

    A sample's time is the one that a player shows, so a track that starts late or has holes is filled with silence.

    Parameters
    ----------
    path : str or path-like
        The file.
    rate : int
        The samples in a second of the result.
    track : int, optional
        Which of the file's sound tracks to read, counted from 0. The default is the one that the file marks as its
        default, or else the first.

    Returns
    -------
    array of float32
        Mono samples, on which full scale is 1.

    Raises
    ------
    ValueError
        If the file can't be read, or has no such track.

    Warns
    -----
    UserWarning
        If a part of the file can't be decoded. That part is silent, or left out if the format stores no times.

    Examples
    --------
    >>> from ctcfast.speech import read_audio
    >>> len(read_audio("talk.wav", 16000)) / 16000
    3.3
    """
    with Recording(path, track) as recording:
        return np.concatenate([np.zeros(0, np.float32), *recording.samples(_read_rate(rate))])


class _Placed(NamedTuple):
    frame: av.AudioFrame
    hole: float  # the seconds that are missing before it
    share: float  # of its length that it keeps


class Recording:
    """One sound track of a file. `seconds` is the length that the file states, if it does."""

    def __init__(self, path: str | os.PathLike[str], track: int | None = None, warns: bool = True) -> None:
        self.path, self._warns, self._damaged = Path(path), warns, 0
        try:
            # FFmpeg would take a relative name with a colon for an address.
            self._container = _open(str(self.path.absolute()))
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged, or not audio or video"
            raise ValueError(f"{path} can't be read: {cause}") from None
        try:
            self._track = self._choose(track)
        except (TypeError, ValueError):
            self._container.close()
            raise
        self.rate: int = self._track.codec_context.sample_rate
        self.seconds = self._container.duration and self._container.duration / av.time_base

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._container.close()
        if self._damaged and self._warns and not failure:
            warn(f"{self.path} is damaged: {self._damaged} of its packets can't be decoded")

    def samples(self, rate: int) -> Iterator[Floats]:
        """Blocks of mono samples."""
        try:
            # Files that were joined may differ in kind.
            for _, frames in groupby(self._placed(), lambda placed: _kind(placed.frame)):
                resampler = av.AudioResampler("flt", rate=rate)
                for frame, hole, share in frames:
                    yield from _silence(round(hole * rate), rate)
                    yield from (_shortened(_mono(each), share) for each in resampler.resample(frame))
                yield from map(_mono, resampler.resample(None))
        except av.FFmpegError as error:
            raise ValueError(f"the sound of {self.path} can't be decoded: {error.strerror}") from None

    def _choose(self, track: int | None) -> av.AudioStream:
        tracks = self._container.streams.audio
        if not tracks:
            raise ValueError(f"{self.path} has no sound track")
        if track is None:
            chosen = max(tracks, key=lambda each: av.stream.Disposition.default in each.disposition)
        elif 0 <= operator.index(track) < len(tracks):
            chosen = tracks[track]
        else:
            listed = ", ".join(f"{n} ({each.language or 'no language'})" for n, each in enumerate(tracks))
            raise ValueError(f"{self.path} has no sound track {track}, only {listed}")
        if chosen.codec_context is None:
            raise ValueError(f"the sound of {self.path} is in a codec that FFmpeg can't decode")
        return chosen

    def _placed(self) -> Iterator[_Placed]:
        flags = av.format.Flags(self._container.format.flags)
        may_restart = av.format.Flags.ts_discont in flags
        # A raw stream stores no times. FFmpeg counts them at one rate, so they are wrong if that changes.
        is_raw = av.format.Flags.generic_index in flags and not may_restart
        clock = Clock((self._container.start_time or 0) / av.time_base, may_restart)
        has_times = True
        for frame in self._frames():
            has_times &= not is_raw or frame.rate == self.rate
            yield _Placed(frame, *clock.place(frame.time if has_times else None, frame.samples / frame.rate))

    def _frames(self) -> Iterator[av.AudioFrame]:
        has_any = False
        for packet in self._container.demux(self._track):
            try:
                frames = [frame for frame in packet.decode() if frame.samples]
            except av.FFmpegError:  # each decoder has error codes of its own
                self._damaged += 1
                continue
            has_any |= bool(frames)
            yield from frames
        if self._damaged and not has_any:
            raise ValueError(f"the sound of {self.path} can't be decoded: every packet is damaged")


def resample(samples: ArrayLike, given_rate: int, rate: int) -> Iterator[Floats]:
    """Blocks of mono samples, from an array as a library gives it: of floats or integers, with channels on any axis."""
    array, given_rate = np.asarray(samples), _read_rate(given_rate)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise ValueError(f"samples must be numbers on one or two axes, got {array.dtype} of shape {array.shape}")
    if array.ndim == 2 and array.shape[0] < array.shape[1]:
        array = array.T
    scale = 1 if array.dtype.kind == "f" else 2 ** (8 * min(array.itemsize, 4) - 1)
    resampler = av.AudioResampler("flt", rate=rate)
    for start in range(0, len(array), _BLOCK):
        block = array[start : start + _BLOCK].astype(np.float32) / scale - (array.dtype.kind == "u")
        mono = block.reshape(len(block), -1).mean(1, np.float32)
        frame = av.AudioFrame.from_ndarray(mono[None], "flt", "mono")
        frame.rate = given_rate
        yield from map(_mono, resampler.resample(frame))
    yield from map(_mono, resampler.resample(None))


def _read_rate(rate: int) -> int:
    if not isinstance(rate, int | float | np.number) or rate % 1 or not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise ValueError(f"rate must be a whole number of samples a second, from 1000 to 768000, got {rate!r}")
    return int(rate)


def _kind(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.format.name, frame.layout.name


def _mono(frame: av.AudioFrame) -> Floats:
    channels = frame.to_ndarray().reshape(frame.samples, -1).astype(np.float32, copy=False)
    if channels.shape[1] <= 2:
        return np.asarray(channels.mean(1))
    return np.asarray(channels @ _weights(frame.layout.name, channels.shape[1]))


@cache
def _weights(layout: str, count: int) -> Floats:
    """A file that names no channels has the usual ones for their number."""
    is_named = not layout.endswith("channels")
    names = [each.name for each in av.AudioLayout(layout if is_named else f"{count}c").channels] if count <= 8 else []
    weights = np.array([_WEIGHTS.get(name, 0.5) for name in names] or [1] * count, np.float32)
    return np.asarray(weights / weights.sum())


def _shortened(samples: Floats, share: float) -> Floats:
    if share == 1:
        return samples
    places = np.linspace(0, len(samples) - 1, round(share * len(samples)))
    return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)


def _silence(count: int, most: int) -> Iterator[Floats]:
    for done in range(0, count, most):
        yield np.zeros(min(most, count - done), np.float32)
