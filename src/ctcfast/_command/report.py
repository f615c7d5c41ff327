"""What the command prints."""

import sys

from .._transcripts.records import DOUBTFUL_BELOW, Transcript


def say(message: str) -> None:
    print("ctcfast:", *message.split(), file=sys.stderr)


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
    if doubtful := sum(segment.score < DOUBTFUL_BELOW for segment in spoken):
        parts.append(f"{doubtful} with a score below {DOUBTFUL_BELOW}")
    if unspoken := len(transcript.segments) - len(spoken):
        parts.append(f"{unspoken} more not spoken")
    if transcript.untranscribed:
        parts.append(f"{sum(end - start for start, end in transcript.untranscribed):.1f} s of speech not in the text")
    return ", ".join(parts)
