"""The command line."""

import argparse
from pathlib import Path
from typing import NoReturn

from .._config import __version__

MODEL = "facebook/wav2vec2-base-960h"

_ALIGN_EXAMPLES = """examples:
  ctcfast align talk.wav talk.txt                             print when each sentence is spoken
  ctcfast align talk.mp4 talk.txt -o talk.srt talk.json       write subtitles, and every word's times
  ctcfast align film.mkv old.srt -o new.srt --skip-unspoken   retime subtitles for a shorter cut
"""
_TRANSCRIBE_EXAMPLES = """examples:
  ctcfast transcribe talk.mp3
  ctcfast transcribe talk.mp3 -o talk.vtt --lm english.arpa --hotwords names.txt
"""
_EXAMPLES = """examples:
  ctcfast align talk.wav talk.txt -o talk.srt
  ctcfast transcribe talk.mp3 -o talk.vtt
  ctcfast align --help
"""


class _Parser(argparse.ArgumentParser):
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
    align.usage = "%(prog)s AUDIO TEXT [-o FILE ...] [--model NAME_OR_FOLDER] [--skip-unspoken] [--plot FILE]"
    _add_shared_arguments(align)
    align.add_argument("text", type=Path, metavar="TEXT", help="UTF-8 text, or .srt, .vtt or .ass subtitles to retime")
    align.add_argument("--skip-unspoken", action="store_true", help="leave out the sentences that nobody says")
    align.add_argument("--plot", type=Path, metavar="FILE", help="draw the result in a .png, .svg or .pdf file")

    transcribe = add_command("transcribe", "write down what is spoken", _TRANSCRIBE_EXAMPLES)
    transcribe.usage = "%(prog)s AUDIO [-o FILE ...] [--model NAME_OR_FOLDER] [--lm FILE] [--hotwords FILE]"
    _add_shared_arguments(transcribe)
    transcribe.add_argument("--lm", type=Path, metavar="FILE", help="an ARPA or KenLM file (default: the model's own)")
    transcribe.add_argument("--hotwords", type=Path, metavar="FILE", help="words or phrases to favour, one a line")

    add_command("config", "show the version, and what it runs on")
    return parser


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", type=Path, metavar="AUDIO", help="an audio or video file")
    parser.add_argument(
        "-o", "--output", type=Path, nargs="+", action="extend", default=[], metavar="FILE",
        help="write .srt, .vtt, .TextGrid, .ctm or .json files; without any, the result is printed",
    )  # fmt: skip
    parser.add_argument(
        "--model", default=MODEL, metavar="NAME_OR_FOLDER",
        help=f"a Hugging Face CTC model (default: {MODEL}, for English)",
    )  # fmt: skip
