"""Spread a folder of recordings over the workers of a Dask cluster, and write subtitles for each.

A recording is aligned with the .txt file of its name, or transcribed if it has none. The workers need the two folders
at the same paths as this machine has them, and ctcfast's extra speech. This needs the package distributed too.
"""

import argparse
import sys
from pathlib import Path

from distributed import Client, as_completed
from tqdm import tqdm

from ctcfast.speech import SpeechModel

AUDIO = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".mp4", ".mkv"}


def write_subtitles(model, audio, output):
    """On a worker. The model arrives as its name, and is loaded by the worker's first task."""
    text = audio.with_suffix(".txt")
    transcript = model.align(audio, text.read_text("utf-8")) if text.exists() else model.transcribe(audio)
    output.parent.mkdir(parents=True, exist_ok=True)
    transcript.save(output)


def spread(client, model, folder, output_dir):
    """Gives the number of recordings that failed. One that has its subtitles already is passed over."""
    recordings = {}
    for audio in sorted(path for path in folder.rglob("*") if path.suffix.lower() in AUDIO):
        output = output_dir / f"{audio.relative_to(folder)}.srt"
        if not output.exists():
            recordings[client.submit(write_subtitles, model, audio, output, pure=False)] = audio

    failures = 0
    for task in tqdm(as_completed(recordings), total=len(recordings), unit="recording"):
        if error := task.exception():
            tqdm.write(f"{recordings[task]} failed: {error}", sys.stderr)
            failures += 1
    return failures


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h", help="(default: %(default)s)")
    parser.add_argument("--scheduler", help="the address of a cluster (default: one on this machine)")
    parser.add_argument("--workers", type=int, default=2, help="for one on this machine (default: %(default)s)")
    args = parser.parse_args(arguments)
    if not args.folder.is_dir():
        parser.error(f"there is no folder {args.folder}")

    model = SpeechModel(args.model)
    local = {"n_workers": args.workers, "threads_per_worker": 1, "dashboard_address": None}
    with Client(args.scheduler) if args.scheduler else Client(**local) as client:
        return int(spread(client, model, args.folder.resolve(), args.output_dir.resolve()) > 0)


if __name__ == "__main__":
    sys.exit(main())
