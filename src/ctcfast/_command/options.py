"""The command line."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from .._config import __version__
from .._transcripts.files import WRITERS

MODEL = "facebook/wav2vec2-base-960h"
MIN_SCORE = 0.5
FORMATS = [suffix[1:] for suffix in WRITERS]

_ALIGN_EXAMPLES = """examples:
  ctcfast align talk.wav talk.txt                         print when each sentence is spoken
  ctcfast align talk.mp4 talk.txt -o talk.srt talk.json   write subtitles, and every word's times
  ctcfast align film.mkv old.srt -o new.srt               correct the times of subtitles
  ctcfast align talks --output-dir out --format srt vtt   do each recording of a folder
  ctcfast align talks --clips clips                       cut them into a training set
"""
_TRANSCRIBE_EXAMPLES = """examples:
  ctcfast transcribe talk.mp3
  ctcfast transcribe talk.mp3 -o talk.vtt --lm english.arpa --hotwords names.txt
  ctcfast transcribe talks --output-dir out --format txt
"""
_EXAMPLES = """examples:
  ctcfast align talk.wav talk.txt -o talk.srt
  ctcfast transcribe talk.mp3 -o talk.vtt
  ctcfast align --help
"""


class _Parser(argparse.ArgumentParser):
    def parse_args(self, args: Sequence[str] | None = None) -> argparse.Namespace:  # type: ignore[override]
        """Before Python 3.12, argparse doesn't find an optional TEXT after an option."""
        options, rest = self.parse_known_args(args)
        if rest and options.command == "align" and not options.text and not rest[0].startswith("-"):
            options.text = Path(rest.pop(0))
        if rest:
            self.error(f"unrecognized arguments: {' '.join(rest)}")
        return options

    def error(self, message: str) -> NoReturn:
        if "required: AUDIO" in message:
            message += ", before any -o"
        self.exit(2, f"ctcfast: error: {message} (see {self.prog} --help)\n")


def make_parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    description = "Subtitles and word times for a recording."
    parser = _Parser("ctcfast", description=description, epilog=_EXAMPLES, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"ctcfast {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def add_command(name: str, summary: str, examples: str | None = None) -> argparse.ArgumentParser:
        description = f"{summary.capitalize()}."
        return commands.add_parser(name, help=summary, description=description, epilog=examples, formatter_class=layout)

    align = add_command("align", "find when each word of a text is spoken", _ALIGN_EXAMPLES)
    align.usage = (
        "%(prog)s AUDIO TEXT [-o FILE ...] [options]\n       %(prog)s FOLDER [TEXTS] --output-dir DIR [options]"
    )
    _add_shared_arguments(align)
    _add_align_arguments(align)
    align.set_defaults(lm=None, hotwords=None)

    transcribe = add_command("transcribe", "write down what is spoken", _TRANSCRIBE_EXAMPLES)
    transcribe.usage = "%(prog)s AUDIO [-o FILE ...] [options]\n       %(prog)s FOLDER --output-dir DIR [options]"
    _add_shared_arguments(transcribe)
    transcribe.add_argument("--lm", type=Path, metavar="FILE", help="an ARPA or KenLM file (default: the model's own)")
    transcribe.add_argument("--hotwords", type=Path, metavar="FILE", help="words or phrases to favour, one a line")
    transcribe.set_defaults(
        **dict.fromkeys(["text", "skip_unspoken", "lines", "encoding", "plot", "clips", "min_score"])
    )

    add_command("config", "show the version, and what it runs on")
    return parser


def check_options(options: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    """Refuses those that don't go together, and fills in the defaults that depend on others."""
    parser.prog = f"ctcfast {options.command}"
    if options.audio.is_dir():
        if options.output or options.plot:
            parser.error(f"{options.audio} is a folder, which takes --output-dir, and not -o or --plot")
        if not (options.output_dir or options.clips):
            parser.error(
                f"{options.audio} is a folder, so it needs --output-dir{' or --clips' * (options.command == 'align')}"
            )
    elif options.command == "align" and not options.text:
        if not options.audio.exists() and (options.output_dir or options.clips):
            parser.error(f"there is no folder {options.audio}")
        parser.error("the following arguments are required: TEXT")
    if options.format and not options.output_dir:
        parser.error("--format needs --output-dir")
    if options.min_score is not None and not options.clips:
        parser.error("--min-score needs --clips")
    options.format = list(dict.fromkeys(options.format or [".srt"]))
    options.min_score = MIN_SCORE if options.min_score is None else options.min_score


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", type=Path, metavar="AUDIO", help="an audio or video file, or a folder of them")
    parser.add_argument(
        "-o", "--output", type=Path, nargs="+", action="extend", default=[], metavar="FILE",
        help="write files, each in the format of its suffix; without any, the result is printed",
    )  # fmt: skip
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write files for each recording into this folder"
    )
    parser.add_argument(
        "--format", type=_suffix, nargs="+", action="extend",
        help=f"of the files in --output-dir: {', '.join(FORMATS)} (default: srt)",
    )  # fmt: skip
    parser.add_argument(
        "--model", default=MODEL, metavar="NAME_OR_FOLDER",
        help=f"a Hugging Face CTC model (default: {MODEL}, for English)",
    )  # fmt: skip
    parser.add_argument("--language", metavar="CODE", help="for a model with an adapter for each language, such as MMS")
    parser.add_argument("--device", help="where the model runs, such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument(
        "--track", type=int, metavar="N", help="the sound track, from 0 (default: the file's own default)"
    )


def _add_align_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "text", type=Path, nargs="?", metavar="TEXT",
        help="plain text, or .srt, .vtt, .ass or .lrc subtitles to retime. A folder's recordings have theirs beside "
        "them, or in this other folder, or in this file of lines 'name: text'.",
    )  # fmt: skip
    parser.add_argument("--lines", action="store_true", help="make each line of a plain text a segment")
    parser.add_argument("--encoding", type=_encoding, help="of the text, such as cp1252 or utf-16 (default: UTF-8)")
    parser.add_argument(
        "--skip-unspoken", action=argparse.BooleanOptionalAction,
        help="leave out every sentence or cue that isn't heard, or none. By default, a sentence is left out unless "
        "other speech stands in its place, and a cue is kept.",
    )  # fmt: skip
    parser.add_argument(
        "--clips", type=Path, metavar="DIR", help="write a WAV file for each segment, and metadata.jsonl"
    )
    parser.add_argument("--min-score", type=_score, metavar="X", help=f"that a clip needs (default: {MIN_SCORE})")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the result in a .png, .svg or .pdf file")


def _suffix(name: str) -> str:
    for each in *FORMATS, "ssa":  # which is only retimed
        if each.lower() == name.lower().removeprefix("."):
            return f".{each}"
    raise argparse.ArgumentTypeError(f"{name} is none of {', '.join(FORMATS)}")


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"Python knows no encoding {name}") from None
    return name


def _score(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a number from 0 to 1")
