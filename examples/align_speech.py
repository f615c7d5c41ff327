"""Find when each word of a transcript is spoken in an English recording, and which words probably aren't.

Needs ctcfast's extras torch, plot and examples, and the packages transformers and soundfile.
"""

import argparse
import re
import unicodedata
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from scipy.signal import resample_poly
from tqdm import tqdm

import ctcfast
from ctcfast.plot import plot_alignment

MODEL = "facebook/wav2vec2-base-960h"
RATE = 16000
HOP, WINDOW = 320, 400  # samples from one of the model's frames to the next, and under one frame
CHUNK, CONTEXT = 1000, 75  # frames kept from each run of the model, and heard on either side of them


# What Unicode's decomposition leaves to be done.
SPELLINGS = str.maketrans(
    {"\u00c6": "AE", "\u0152": "OE", "\u00d8": "O", "_": " "} | dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'")
)


def read_audio(path):
    with open(path, "rb") as file:
        try:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.SoundFileError:
            raise ValueError(f"{path} is not WAV, FLAC, Ogg or MP3 audio") from None
    if len(samples) * RATE < WINDOW * rate:
        raise ValueError(f"{path} is shorter than one frame")
    return resample_poly(samples.mean(1), RATE, rate)


def read_transcript(path):
    """Capitals without accents, and no punctuation but the apostrophes inside words."""
    try:
        text = unicodedata.normalize("NFKD", path.read_text("utf-8-sig").upper().translate(SPELLINGS))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as that") from None
    text = "".join(character for character in text if unicodedata.category(character) not in ("Mn", "Cf"))
    words = re.findall(r"\w+(?:'\w+)*", text)
    if unknown := dict.fromkeys(word for word in words if not re.fullmatch("[A-Z']+", word)):
        raise ValueError(f"the model knows only the letters A to Z, so spell these out in {path}: {', '.join(unknown)}")
    if not words:
        raise ValueError(f"{path} has no words")
    return " ".join(words)


def count_frames(samples):
    return (len(samples) - WINDOW) // HOP + 1


@torch.inference_mode()
def hear(samples, processor, model):
    """The logits of every frame. Attention's memory grows with the square of the length, hence the chunks."""
    frames, parts = count_frames(samples), []
    for start in tqdm(range(0, frames, CHUNK), "listening", unit="chunk"):
        first = max(start - CONTEXT, 0)
        heard = samples[first * HOP : (start + CHUNK + CONTEXT - 1) * HOP + WINDOW]
        logits = model(**processor(heard, sampling_rate=RATE, return_tensors="pt")).logits[0]
        parts.append(logits[start - first :][:CHUNK].numpy())
    return np.concatenate(parts)


def align(audio, transcript):
    samples, text = read_audio(audio), read_transcript(transcript)
    transformers.logging.set_verbosity_error()  # it would report a weight that only training needs as missing
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    tokenizer = processor.tokenizer
    vocabulary = ctcfast.Vocabulary(tokenizer.get_vocab(), blank=tokenizer.pad_token, word_gap="|", trailing_gap=True)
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
