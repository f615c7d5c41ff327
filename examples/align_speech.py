"""Find when each word of a transcript is spoken in an English recording, and which words probably aren't.

Needs ctcfast's extras torch, plot and examples, and the packages transformers and soundfile.
"""

import argparse
from pathlib import Path

import transformers
from speech import HOP, MODEL, RATE, count_frames, hear, load_processor, read_audio, read_text, spell

import ctcfast
from ctcfast.plot import plot_alignment


def align(audio, transcript):
    samples, text = read_audio(audio), spell(read_text(transcript), transcript)
    processor, vocabulary = load_processor(MODEL)
    labels = vocabulary.encode(text)
    if ctcfast.min_frames(labels) > count_frames(samples):
        raise ValueError(f"{transcript} is too long to be spoken in the {len(samples) / RATE:.1f} s of {audio}")
    logits = hear(samples, processor, transformers.Wav2Vec2ForCTC.from_pretrained(MODEL))
    return logits, ctcfast.forced_align(logits, labels, blank=vocabulary.blank), vocabulary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a WAV, FLAC, Ogg or MP3 file, at any sample rate")
    parser.add_argument("transcript", type=Path, help="a text file")
    parser.add_argument("--threshold", type=float, default=0.5, help="flag words of lower confidence (default: 0.5)")
    parser.add_argument("--plot", type=Path, help="save a picture here")
    parser.add_argument("--plot-start", type=float, default=0, help="the second from which it shows 12 (default: 0)")
    args = parser.parse_args()
    if args.plot and not args.plot.parent.is_dir():
        parser.error(f"there is no folder {args.plot.parent} for the plot")
    try:
        logits, alignment, vocabulary = align(args.audio, args.transcript)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")

    print("   start      end  confidence  word")
    for text, start, end, confidence in alignment.words(vocabulary, HOP / RATE):
        print(f"{start:8.2f} {end:8.2f}  {confidence:10.2f}  {text}{'  <- doubtful' * (confidence < args.threshold)}")
    if args.plot:
        ax = plot_alignment(logits, alignment, vocabulary=vocabulary, frame_seconds=HOP / RATE)
        if ax.get_xlim()[1] > 12:
            ax.set_xlim(args.plot_start, args.plot_start + 12)
        ax.figure.savefig(args.plot, dpi=110)


if __name__ == "__main__":
    main()
