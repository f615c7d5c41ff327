"""The sound of an audio or video file, a little at a time."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from .._arguments.warn import warn
from .._extras import needs_extra
from .chunks import Floats

with needs_extra("speech", "the command"):
    import av

_HOLE = 0.05  # seconds by which a frame has to be late. Containers round its time by less.

# A file's tags needn't be UTF-8. From release 19 on, PyAV allows for that by itself, and has no such argument.
_open = av.open if int(av.__version__.partition(".")[0]) >= 19 else partial(av.open, metadata_errors="ignore")


class Recording:
    """The first audio track of a file. `seconds` is the length that the file states, if it does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # FFmpeg would take a relative name with a colon for an address.
            self._container = _open(str(path.absolute()))
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is damaged, or not audio or video"
            raise ValueError(f"{path} can't be read: {cause}") from None
        if not self._container.streams.audio:
            self._container.close()
            raise ValueError(f"{path} has no sound track")
        self.seconds = self._container.duration and self._container.duration / av.time_base

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def samples(self, rate: int) -> Iterator[Floats]:
        """Blocks of mono samples, on a player's clock: a track that starts late or has holes is filled with silence."""
        try:
            # Files that were joined may differ in kind.
            for _, pairs in groupby(self._after_holes(), lambda pair: _kind(pair[1])):
                resampler = av.AudioResampler("flt", rate=rate)
                for hole, frame in pairs:
                    yield from _silence(round(hole * rate), rate)
                    yield from map(_mono, resampler.resample(frame))
                yield from map(_mono, resampler.resample(None))
        except av.FFmpegError as error:
            raise ValueError(f"the sound of {self.path} can't be decoded: {error.strerror}") from None

    def _after_holes(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Each frame, after the seconds that are missing before it."""
        clock = (self._container.start_time or 0) / av.time_base
        for frame in self._frames():
            late = 0.0 if frame.time is None else frame.time - clock
            hole = late if late > _HOLE else 0.0
            yield hole, frame
            clock += hole + frame.samples / frame.rate

    def _frames(self) -> Iterator[av.AudioFrame]:
        damaged = 0
        for packet in self._container.demux(self._container.streams.audio[0]):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                damaged += 1
        if damaged:
            warn(f"{self.path} is damaged: {damaged} of its packets can't be decoded")


def _kind(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.format.name, frame.layout.name


def _mono(frame: av.AudioFrame) -> Floats:
    return np.asarray(frame.to_ndarray().reshape(frame.samples, -1).mean(1, np.float32))


def _silence(count: int, most: int) -> Iterator[Floats]:
    for done in range(0, count, most):
        yield np.zeros(min(most, count - done), np.float32)
