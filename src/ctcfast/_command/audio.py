"""The sound of an audio or video file, a little at a time."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._arguments.slips import warn
from .._extras import needs_extra

with needs_extra("speech", "the command"):
    import av
    from av.filter import Graph


class Recording:
    """The first audio track of a file. `seconds` is the length that the file states, if it does."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # FFmpeg would take a relative name with a colon for an address.
            self._container = av.open(str(path.absolute()), metadata_errors="ignore")
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is no audio or video file"
            raise ValueError(f"{path} can't be read: {cause}") from None
        if not self._container.streams.audio:
            self._container.close()
            raise ValueError(f"{path} has no sound track")
        self.seconds = self._container.duration and self._container.duration / av.time_base

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def samples(self, rate: int) -> Iterator[NDArray[np.float32]]:
        """Blocks of mono samples, on a player's clock: a track that starts late or has holes is filled with silence."""
        graph = None
        try:
            for frame in chain(self._frames(), [None]):
                if frame is not None and graph is None:
                    graph = _converter(frame, rate)
                if graph is not None:
                    graph.push(frame)
                    yield from _converted(graph)
        except av.FFmpegError as error:
            raise ValueError(f"the sound of {self.path} can't be decoded: {error.strerror}") from None

    def _frames(self) -> Iterator[av.AudioFrame]:
        start, damaged = (self._container.start_time or 0) / av.time_base, 0
        for packet in self._container.demux(self._container.streams.audio[0]):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged += 1
                continue
            for frame in frames:
                if frame.pts is not None and frame.time_base:
                    frame.pts -= round(start / frame.time_base)
                yield frame
        if damaged:
            warn(f"{self.path} is damaged: {damaged} of its packets were taken for silence")


def _converter(like: av.AudioFrame, rate: int) -> Graph:
    graph = Graph()
    source = graph.add_abuffer(
        sample_rate=like.sample_rate, format=like.format.name, layout=like.layout.name, time_base=like.time_base
    )
    resampler = graph.add("aresample", f"{rate}:async=1:first_pts=0")
    to_mono = graph.add("aformat", "sample_fmts=flt:channel_layouts=mono")
    graph.link_nodes(source, resampler, to_mono, graph.add("abuffersink")).configure()
    return graph


def _converted(graph: Graph) -> Iterator[NDArray[np.float32]]:
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield np.asarray(graph.pull().to_ndarray()[0], np.float32)
