"""`align` and `transcribe`. Each checks all that it can before it loads the model, whose import alone takes seconds."""

import re
import warnings
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from .._arguments.warn import warn
from .._decoding.decoder import Decoder
from .._decoding.language_model import NGramModel
from .._decoding.pretrained import ModelOptions, load_language_model
from .._extras import needs_extra
from .._text.files import read_text
from .._transcripts.align import align_text
from .._transcripts.files import check_place, writer_for
from .._transcripts.records import DOUBTFUL_BELOW, Transcript, transcript_of
from .audio import Recording
from .report import print_table, say, summary
from .texts import read_transcript


def align(options: Namespace) -> None:
    _check_outputs(options.output, options.plot, inputs=[options.audio, options.text])
    _check_model(options.model)
    with Recording(options.audio) as recording:
        text = read_transcript(options.text)
        from .model import load_model, load_vocabulary

        vocabulary, model = load_vocabulary(options.model), load_model(options.model)
        logits = model.logits_of(recording)
    transcript = align_text(
        logits, text, vocabulary, frame_seconds=model.frame_seconds, skip_unspoken=options.skip_unspoken
    )
    _deliver(transcript, options.output)
    if options.plot:
        _plot(transcript, options.plot)
    confidences = [word.confidence for word in transcript.words if word.end > word.start]
    if sum(confidence >= DOUBTFUL_BELOW for confidence in confidences) <= len(confidences) / 2:
        warn("the model hears little of the text: check that it is this recording's, and in the model's language")


def transcribe(options: Namespace) -> None:
    _check_outputs(options.output, None, inputs=[options.audio, options.lm, options.hotwords])
    _check_model(options.model)
    with Recording(options.audio) as recording:
        hotwords = read_text(options.hotwords).splitlines() if options.hotwords else []
        language_model = NGramModel(options.lm) if options.lm else None
        from .model import load_model, load_vocabulary

        vocabulary = load_vocabulary(options.model)
        guidance = ModelOptions(language_model=language_model) if language_model else load_language_model(options.model)
        decoder, model = Decoder(vocabulary, hotwords=hotwords, **guidance), load_model(options.model)
        logits = model.logits_of(recording)
    words = decoder.decode(logits).words(model.frame_seconds)
    _deliver(transcript_of(words, len(logits) * model.frame_seconds), options.output)
    if not words:
        warn(f"the model hears no speech in {options.audio}")


def _check_outputs(outputs: list[Path], plot: Path | None, inputs: list[Path | None]) -> None:
    for path in outputs:
        writer_for(path)
    if plot:
        if plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
            raise ValueError(f"{plot} must end in a picture's suffix: .png, .jpg, .svg or .pdf")
        with needs_extra("speech", "--plot"):
            import_module("matplotlib")
    for path in [*outputs, plot] if plot else outputs:
        check_place(path)
        if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"{path} is also an input, which would be lost: choose another name")


def _check_model(name: str) -> None:
    is_a_hub_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name)
    if not is_a_hub_name and not Path(name).is_dir():
        raise FileNotFoundError(f"there is no folder {name} for the model")


def _deliver(transcript: Transcript, outputs: list[Path]) -> None:
    for path in outputs:
        transcript.save(path)
    if outputs:
        say(f"wrote {', '.join(map(str, outputs))}: {summary(transcript)}")
    else:
        print_table(transcript)


def _plot(transcript: Transcript, path: Path) -> None:
    from matplotlib import pyplot

    from ..plot import plot_transcript

    plot_transcript(transcript)
    warnings.filterwarnings("ignore", "Glyph")  # there would be one for each character that the font lacks
    pyplot.savefig(path)
    pyplot.close()
