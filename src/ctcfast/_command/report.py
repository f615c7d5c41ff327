"""What the command prints."""

import sys
from typing import TYPE_CHECKING

from .._transcripts.records import DOUBTFUL_BELOW, Transcript

if TYPE_CHECKING:
    from tqdm import tqdm

_bars: list["tqdm"] = []


def say(message: str) -> None:
    if _bars and sys.stderr.isatty():
        _bars[0].clear()
    print("ctcfast:", *message.split(), file=sys.stderr)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def progress_bar(total: float | None, layout: str) -> "tqdm":
    """In a log, it is drawn seldom."""
    from tqdm import tqdm

    pace = 0.2 if sys.stderr.isatty() else 10
    _bars[:] = [tqdm(total=total, bar_format=layout, delay=0.5, mininterval=pace, miniters=0, smoothing=0)]
    return _bars[0]


def name_unspoken(transcript: Transcript, is_kept: list[bool], prefix: str = "") -> None:
    """`is_kept` says for each output whether it holds them."""
    fate = "left out" if not any(is_kept) else "moved with its neighbours" + ", or else left out," * (not all(is_kept))
    for segment in transcript.segments:
        if not segment.spoken:
            text = " ".join(segment.text.split())
            say(f"{prefix}not spoken, and {fate} at {segment.start:.1f} s: {text[:100]}{'...' * (len(text) > 100)}")


def print_table(transcript: Transcript) -> None:
    rows = [(start, end, "", "(speech that the text leaves out)") for start, end in transcript.untranscribed]
    for segment in transcript.segments:
        text = " ".join(segment.text.split())
        score, text = (f"{segment.score:.2f}", text) if segment.spoken else ("", f"(not spoken) {text}")
        rows.append((segment.start, segment.end, score, text))
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows may lack the text's script
    print("   start      end  score  text")
    for start, end, score, text in sorted(rows, key=lambda row: row[0]):
        print(f"{start:8.2f} {end:8.2f}  {score:>5}  {text.encode(encoding, 'backslashreplace').decode(encoding)}")


def summary(transcript: Transcript) -> str:
    """The counts by which a user can tell whether to look closer."""
    spoken = [segment for segment in transcript.segments if segment.spoken]
    parts = [f"{len(spoken)} segment{'s' * (len(spoken) != 1)} in {transcript.duration:.1f} s"]
    if doubtful := sum(each.score < DOUBTFUL_BELOW and each.end > each.start for each in spoken):
        parts.append(f"{doubtful} with a score below {DOUBTFUL_BELOW}")
    if unspoken := len(transcript.segments) - len(spoken):
        parts.append(f"{unspoken} more not spoken")
    if transcript.untranscribed:
        parts.append(f"{sum(end - start for start, end in transcript.untranscribed):.1f} s of speech not in the text")
    return ", ".join(parts)
