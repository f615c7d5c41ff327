"""The command for a folder of recordings."""

import math
import warnings
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..speech._audio import Recording
from ..speech._chunks import Floats
from .clips import Clips
from .corpus import Source, add_text_files, find_sources
from .listing import add_listed_texts
from .outputs import OutputFolder
from .report import describe, name_unspoken, progress_bar, say
from .work import Result, Work

_BAR = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}<{remaining}]"
_MOST_NAMED = 10  # failures that the summary names again


class _Job(NamedTuple):
    source: Source
    files: list[str]  # those that it lacks
    made_from: str  # for those files
    clips: str | None  # what they are to be made from, if it lacks them


class _Opened(NamedTuple):
    recording: Recording
    samples: Iterator[Floats]


def run_folder(options: Namespace) -> int:
    folder = _Folder(options)
    try:
        folder.run()
    finally:
        folder.tidy()
    folder.report()
    return int(bool(folder.failures))


class _Folder:
    def __init__(self, options: Namespace) -> None:
        self._options, self._work = options, Work(options)
        self._files = options.output_dir and OutputFolder(options)
        self._sources = _find(options, self._files)
        self._clips = options.clips and Clips(options.clips, options.min_score, options.track)
        self.failures: list[Source] = []
        self._done, self._seconds = 0, 0.0

    def run(self) -> None:
        self.tidy()
        jobs = [job for job in map(self._plan, self._sources) if job]
        if not jobs:
            return
        _ = self._work.model, self._work.decoder  # a fault of theirs is no recording's
        if self._clips:
            self._clips.write_metadata(without=[self._clips.name_of(job.source) for job in jobs if job.clips])

        with ThreadPoolExecutor(1) as reader, progress_bar(len(jobs), _BAR) as self._bar:
            opened = reader.submit(self._open, jobs[0])
            for number, job in enumerate(jobs, 1):
                own = opened
                if number < len(jobs):
                    opened = reader.submit(self._open, jobs[number])
                self._attempt(job, own)
                self._show(number)

    def tidy(self) -> None:
        """Before and after the work, since the last run may have been killed."""
        if self._files:
            self._files.journal.tidy()
        if self._clips:
            self._clips.tidy()

    def report(self) -> None:
        total, failed = len(self._sources), len(self.failures)
        counts = f"{self._done} done ({self._seconds / 3600:.2f} hours), {total - self._done - failed} up to date"
        names = ", ".join(
            [str(source.audio) for source in self.failures[:_MOST_NAMED]] + ["..."] * (failed > _MOST_NAMED)
        )
        say(f"{total} recording{'s' * (total != 1)}: {counts}, {failed} failed{': ' * bool(failed)}{names}")
        if self._clips:
            say(self._clips.summary())

    def _plan(self, source: Source) -> _Job | None:
        try:
            if isinstance(source.text, ValueError):
                raise source.text
            made_from, files, clips = self._work.made_from(source), [], None
            for name in self._files.names_for(source) if self._files else ():
                if not self._files.journal.is_done(name, made_from):
                    self._files.check(name, source)
                    files.append(name)
            if self._clips:
                clips = self._work.made_from(source, self._options.min_score)
                clips = None if self._clips.journal.is_done(self._clips.name_of(source), clips) else clips
        except (OSError, ValueError) as error:
            self._fail(source, error)
            return None
        return _Job(source, files, made_from, clips) if files or clips else None

    def _open(self, job: _Job) -> _Opened:
        """On another thread, while the model runs."""
        with ExitStack() as on_failure:
            recording = on_failure.enter_context(Recording(job.source.audio, self._options.track))
            samples = self._work.start_reading(recording)
            on_failure.pop_all()
        return _Opened(recording, samples)

    def _attempt(self, job: _Job, opened: Future[_Opened]) -> None:
        path = job.source.audio
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {_about(path, str(message))}")
            try:
                recording, samples = opened.result()
                with recording:
                    text = self._work.read_text(job.source)
                    result = self._work.run(path, samples, text, lambda seconds: self._advance(seconds, recording))
                self._write(job, result)
            except (MemoryError, OSError, RuntimeError, ValueError) as error:  # PyTorch raises the third
                self._fail(job.source, error)
                return
        is_kept = result.keeps_unspoken(list(map(Path, job.files)), bool(job.clips))
        name_unspoken(result.transcript, is_kept, f"{path}: ")
        self._done += 1

    def _write(self, job: _Job, result: Result) -> None:
        for name in job.files:
            self._files.write(name, result.file(Path(name)), job.source, job.made_from)
        if job.clips:
            self._clips.cut(job.source, result.transcript, job.clips)

    def _advance(self, seconds: float, recording: Recording) -> None:
        self._seconds += seconds
        self._show(min(self._bar.n + seconds / (recording.seconds or math.inf), int(self._bar.n) + 0.999))

    def _show(self, recordings: float) -> None:
        counts = f"{int(recordings)}/{self._bar.total} recordings, {self._seconds / 3600:.2f} hours"
        self._bar.set_description_str(counts, refresh=False)
        self._bar.update(recordings - self._bar.n)
        self._bar.n = recordings  # the sum may be rounded down

    def _fail(self, source: Source, error: Exception) -> None:
        self.failures.append(source)
        say(f"error: {_about(source.audio, describe(error))}")


def _find(options: Namespace, files: OutputFolder | None) -> list[Source]:
    outputs = [path for path in (options.output_dir, options.clips) if path]
    if options.clips and options.clips.resolve() in [
        path.resolve() for path in [options.audio, options.output_dir] if path
    ]:
        raise ValueError(f"the clips need a folder of their own, and not {options.clips}")
    sources = find_sources(options.audio, outputs)
    if options.command == "transcribe":
        return sources
    if options.text and not options.text.is_dir():
        return add_listed_texts(sources, options.audio, options.text, options.encoding)
    written = [options.output_dir / name for name in files.journal.entries] if files else []
    return add_text_files(sources, options.audio, options.text or options.audio, outputs, written)


def _about(path: Path, message: str) -> str:
    return message if str(path) in message else f"{path}: {message}"
