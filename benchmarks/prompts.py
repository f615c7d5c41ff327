"""Real speech for the benchmarks: a model's logits on a folder of recordings, clean and with noise."""

import argparse
import string
import sys
from pathlib import Path

import numpy as np

import ctcfast

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

LETTERS, SUBWORDS = "facebook/wav2vec2-base-960h", "nvidia/parakeet-ctc-0.6b"
FEWEST_WORDS = 5
FRAME_SECONDS = 0.02
INTRO, CHAPTER = 30, 40  # in prompts, of which there are 15 in a minute
DECIBELS = {"clean": np.inf, "noisy": 15, "very noisy": 8}  # from the speech down to white noise


def add_arguments(parser, cache):
    """Those that `load` takes."""
    parser.add_argument("folder", type=Path, help="of WAV files")
    parser.add_argument("transcripts", type=Path, help="with a line 'name: text' for each recording")
    parser.add_argument("--cache", type=Path, default=Path(cache), help="keeps the logits for later runs")


def listen(folder, transcripts, kinds, name):
    """Arrays of the tokens, the texts, each text's frames, and all the logits of each kind of audio."""
    from finetune_head import read_listing, transcript_of
    from tqdm import tqdm

    from ctcfast.speech import SpeechModel, read_audio

    model = SpeechModel(name)
    listing, rng = read_listing(transcripts), np.random.default_rng(0)
    texts, logits = [], {kind: [] for kind in kinds}
    for path in tqdm(sorted(folder.glob("*.wav")), "listening", unit="recording"):
        try:
            text = transcript_of(path, folder, listing)
        except ValueError:  # it has digits, or no words
            continue
        if len(text.split()) >= FEWEST_WORDS:
            samples = read_audio(path, model.rate)
            texts.append(text)
            for kind in kinds:
                noise = rng.standard_normal(len(samples)) * samples.std() * 10 ** (-DECIBELS[kind] / 20)
                logits[kind].append(model.logits((samples + noise, model.rate)))
    joined = {kind: np.concatenate(items) for kind, items in logits.items()}
    return {"tokens": list(model.vocabulary), "texts": texts, "frames": list(map(len, logits["clean"])), **joined}


def load(folder, transcripts, cache, kinds=("clean", "noisy"), model=LETTERS):
    """The tokens, the texts, and for each kind of audio a list of logits."""
    if not cache.exists():
        np.savez(cache, **listen(folder, transcripts, kinds, model))
    saved = np.load(cache)
    logits = {kind: np.split(saved[kind], saved["frames"].cumsum()[:-1]) for kind in kinds}
    return saved["tokens"].tolist(), saved["texts"].tolist(), logits


def from_command_line(description):
    """The vocabulary of the model of letters, the texts, and the logits of every kind of audio."""
    parser = argparse.ArgumentParser(description=description)
    add_arguments(parser, "transcripts.npz")
    args = parser.parse_args()
    tokens, texts, speech = load(args.folder, args.transcripts, args.cache, list(DECIBELS))
    return ctcfast.Vocabulary(tokens, word_gap="|", trailing_gap=True), texts, speech


def recording(minutes, has_faults, items, texts, tokens):
    """The prompts again and again, each time with other letters in the place of theirs, so that no passage repeats."""
    letters, rng = [tokens.index(letter) for letter in string.ascii_uppercase], np.random.default_rng(0)
    logits = np.empty((round(60 * minutes / FRAME_SECONDS), len(tokens)), np.float32)
    written, frames, index = [], 0, 0
    while frames + len(item := items[index % len(items)]) <= len(logits):
        if index % len(items) == 0:
            order = rng.permutation(letters)
            cipher = str.maketrans(string.ascii_uppercase, "".join(tokens[letter] for letter in order))
        if not (has_faults and (index < INTRO or index % 10 == 0)):
            written.append(texts[index % len(items)].translate(cipher))
        if not (has_faults and index // CHAPTER % 8 == 4):
            own = logits[frames : frames + len(item)]
            own[:], own[:, order] = item, item[:, letters]
            frames += len(item)
        index += 1
    return logits[:frames], written
