"""What `align` and `transcribe` do with one recording, whether it is alone or in a folder."""

import hashlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .._arguments.warn import warn
from .._config import __version__
from .._decoding.decoder import Decoder
from .._decoding.language_model import NGramModel
from .._decoding.pretrained import ModelOptions, load_language_model
from .._text.files import read_text
from .._transcripts.files import writer_for
from .._transcripts.records import DOUBTFUL_BELOW, Transcript
from ..speech._audio import Recording
from ..speech._chunks import CHUNK, Floats
from ..speech._model import Blocks, SpeechModel, find_model, last_change
from .corpus import Source
from .retiming import retime
from .texts import Text, as_prose, read_transcript


class Result(NamedTuple):
    transcript: Transcript
    text: Text | None
    drops_unspoken: bool

    def keeps_cues(self, path: Path) -> bool:
        return bool(self.text and self.text.subtitles and self.text.subtitles.suffix == path.suffix.lower())

    def keeps_unspoken(self, paths: list[Path], has_clips: bool) -> list[bool]:
        """For each output, whether it holds even the cues that nobody says."""
        return [self.keeps_cues(path) and not self.drops_unspoken for path in paths] + [False] * has_clips

    def file(self, path: Path) -> bytes:
        """In the format of the subtitles that were aligned, it is those with new times."""
        if self.text and self.text.subtitles and self.keeps_cues(path):
            segments = self.text.segments_by_cue(self.transcript)
            return retime(self.text.subtitles, segments, self.transcript.duration, self.drops_unspoken).encode()
        return writer_for(path)(self.transcript, path.stem).encode()


class Work:
    """It reads what it can before it loads the model, whose import alone takes seconds."""

    def __init__(self, options: Namespace) -> None:
        self.options, self._name = options, find_model(options.model)
        self._hotwords = read_text(options.hotwords).splitlines() if options.hotwords else []
        self._language_model = NGramModel(options.lm) if options.lm else None

    @cached_property
    def model(self) -> SpeechModel:
        return SpeechModel(self.options.model, device=self.options.device, language=self.options.language)

    @cached_property
    def decoder(self) -> Decoder | None:
        if self.options.command == "align":
            return None
        given = self._language_model
        guidance = ModelOptions(language_model=given) if given else load_language_model(self._name)
        return Decoder(self.model.vocabulary, hotwords=self._hotwords, **guidance)

    @cached_property
    def _settings(self) -> list[object]:
        """All that a result depends on but its own recording and text."""
        options = self.options
        files = [(str(path.resolve()), _stamp(path)) for path in (options.lm, options.hotwords) if path]
        chosen = [options.language, options.track, options.encoding, options.lines, options.skip_unspoken]
        return [__version__, options.command, self._name, last_change(self._name), *files, *chosen]

    def made_from(self, source: Source, *more: object) -> str:
        text = (source.text.name, _stamp(source.text)) if isinstance(source.text, Path) else source.text
        return hashlib.sha256(ascii([*self._settings, _stamp(source.audio), text, *more]).encode()).hexdigest()[:16]

    def read_text(self, source: Source) -> Text | None:
        if isinstance(source.text, str):
            return as_prose(source.text, "its text", self.options.lines)
        if isinstance(source.text, Path):
            return read_transcript(source.text, self.options.encoding, self.options.lines)
        return None

    def start_reading(self, recording: Recording) -> Iterator[Floats]:
        """Its samples, of which the first are read at once."""
        blocks, first, count = recording.samples(self.model.rate), [], 0
        while count < 2 * CHUNK * self.model.rate and (block := next(blocks, None)) is not None:
            first.append(block)
            count += len(block)
        return chain(first, blocks)

    def run(
        self, path: Path, samples: Iterator[Floats], text: Text | None, advance: Callable[[float], object]
    ) -> Result:
        audio = Blocks(f"the sound of {path}", samples, advance)
        if text is None:
            transcript = self.model.transcribe(audio, self.decoder)
            if not transcript.words:
                warn(f"the model hears no speech in {path}")
        else:
            transcript = self.model.align(audio, text.to_align, skip_unspoken=self.options.skip_unspoken)
            confidences = [word.confidence for word in transcript.words if word.end > word.start]
            if sum(confidence >= DOUBTFUL_BELOW for confidence in confidences) <= len(confidences) / 2:
                warn(
                    "the model hears little of the text: check that it is this recording's, and in the model's language"
                )
        return Result(transcript, text, drops_unspoken=bool(self.options.skip_unspoken))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
