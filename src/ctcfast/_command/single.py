"""The command for one recording."""

import io
import warnings
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from .._extras import needs_extra
from .._transcripts.files import writer_for
from .._transcripts.records import Transcript
from .._transcripts.writing import check_place, write_whole
from ..speech._audio import Recording
from .clips import Clips
from .corpus import Source
from .report import name_unspoken, print_table, progress_bar, say, summary
from .work import Work, check_output

_BAR = "listening: {percentage:3.0f}%|{bar}| {n:.0f} s [{elapsed}<{remaining}]"


def run_one(options: Namespace) -> int:
    source = Source(options.audio.stem, options.audio, options.text)
    if options.output_dir:
        options.output_dir.mkdir(parents=True, exist_ok=True)
        options.output += [options.output_dir / (source.name + suffix) for suffix in options.format]
    _check_outputs(options)
    work = Work(options)
    clips = options.clips and Clips(options.clips, options.min_score, options.track)
    with Recording(options.audio, options.track) as recording:
        text = work.read_text(source)
        if clips:
            clips.journal.tidy()
        samples, _ = recording.samples(work.model.rate), work.decoder
        with progress_bar(recording.seconds, _BAR) as bar:
            result = work.run(options.audio, samples, text, bar.update)

    for path in options.output:
        write_whole(path, result.file(path))
    if clips:
        clips.write_metadata(without=[clips.name_of(source)])
        clips.cut(source, result.transcript, work.made_from(source, options.min_score))
        clips.tidy()
    if options.output or clips:
        name_unspoken(result.transcript, is_kept=result.keeps_all(options.output) and not clips)
    else:
        print_table(result.transcript)
    if options.output:
        say(f"wrote {', '.join(map(str, options.output))}: {summary(result.transcript)}")
    if clips:
        say(clips.summary())
    if options.plot:
        _plot(result.transcript, options.plot)
    return 0


def _check_outputs(options: Namespace) -> None:
    for path in options.output:
        if not (path.suffix.lower() == ".ssa" and options.text and options.text.suffix.lower() == ".ssa"):
            writer_for(path)
    if options.plot:
        if options.plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
            raise ValueError(f"{options.plot} must end in a picture's suffix: .png, .jpg, .svg or .pdf")
        with needs_extra("speech", "--plot"):
            import_module("matplotlib")
    for path in filter(None, [*options.output, options.plot]):
        check_place(path)
        check_output(path, [options.audio, options.text, options.lm, options.hotwords])


def _plot(transcript: Transcript, path: Path) -> None:
    from matplotlib import pyplot

    from ..plot import plot_transcript

    plot_transcript(transcript)
    warnings.filterwarnings("ignore", "Glyph")  # there would be one for each character that the font lacks
    pyplot.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower())
    pyplot.close()
    write_whole(path, picture.getvalue())
