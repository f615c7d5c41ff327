"""The command for one recording."""

import io
import warnings
from argparse import Namespace
from importlib import import_module
from pathlib import Path

from .._extras import needs_extra
from .._transcripts.records import Transcript
from .._transcripts.writing import check_place, write_whole
from ..speech._audio import Recording
from .clips import Clips
from .corpus import Source
from .outputs import OutputFolder, check_format, check_output
from .report import name_unspoken, print_table, progress_bar, say, summary
from .work import Work

_BAR = "listening: {percentage:3.0f}%|{bar}| {n:.0f} s [{elapsed}<{remaining}]"


def run_one(options: Namespace) -> int:
    source = Source(options.audio.stem, options.audio, options.text)
    _check_outputs(options, source)
    folder = options.output_dir and OutputFolder(options)
    names = folder.names_for(source) if folder else []
    for name in names:
        folder.check(name, source)
    if folder:
        folder.journal.tidy()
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
    for name in names:
        folder.write(name, result.file(Path(name)), source, work.made_from(source))
    written = [*options.output, *(options.output_dir / name for name in names)]
    if clips:
        clips.write_metadata(without=[clips.name_of(source)])
        clips.cut(source, result.transcript, work.made_from(source, options.min_score))
        clips.tidy()
    if written or clips:
        name_unspoken(result.transcript, result.keeps_unspoken(written, bool(clips)))
    else:
        print_table(result.transcript)
    if written:
        say(f"wrote {', '.join(map(str, written))}: {summary(result.transcript)}")
    if clips:
        say(clips.summary())
    if options.plot:
        _plot(result.transcript, options.plot)
    return 0


def _check_outputs(options: Namespace, source: Source) -> None:
    for path in options.output:
        check_format(path, source)
    if options.plot:
        if options.plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
            raise ValueError(f"{options.plot} must end in a picture's suffix: .png, .jpg, .svg or .pdf")
        with needs_extra("speech", "--plot"):
            import_module("matplotlib")
    for path in filter(None, [*options.output, options.plot]):
        check_place(path)
        check_output(path, source, options)


def _plot(transcript: Transcript, path: Path) -> None:
    from matplotlib import pyplot

    from ..plot import plot_transcript

    plot_transcript(transcript)
    warnings.filterwarnings("ignore", "Glyph")  # there would be one for each character that the font lacks
    pyplot.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower())
    pyplot.close()
    write_whole(path, picture.getvalue())
