"""Real speech for the benchmarks: wav2vec2's logits on a folder of recordings, clean and with noise."""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))

FEWEST_WORDS = 5
DECIBELS = {"clean": np.inf, "noisy": 15, "very noisy": 8}  # from the speech down to white noise


def listen(folder, transcripts, kinds):
    """Arrays of the tokens, the texts, each text's frames, and all the logits of each kind of audio."""
    from finetune_head import MODEL, load_model, read_audio, read_listing, run_model, transcript_of
    from tqdm import tqdm

    model, processor, vocabulary = load_model(MODEL)
    listing, rng = read_listing(transcripts), np.random.default_rng(0)
    texts, logits = [], {kind: [] for kind in kinds}
    for path in tqdm(sorted(folder.glob("*.wav")), "listening", unit="recording"):
        try:
            text = transcript_of(path, folder, listing)
        except ValueError:  # it has digits, or no words
            continue
        if len(text.split()) >= FEWEST_WORDS:
            samples = read_audio(path)
            texts.append(text)
            for kind in kinds:
                noise = rng.standard_normal(len(samples)) * samples.std() * 10 ** (-DECIBELS[kind] / 20)
                logits[kind].append(run_model(model, processor, samples + noise))
    joined = {kind: np.concatenate(items) for kind, items in logits.items()}
    return {"tokens": list(vocabulary), "texts": texts, "frames": list(map(len, logits["clean"])), **joined}


def load(folder, transcripts, cache, kinds=("clean", "noisy")):
    """The tokens, the texts, and for each kind of audio a list of logits."""
    if not cache.exists():
        np.savez(cache, **listen(folder, transcripts, kinds))
    saved = np.load(cache)
    logits = {kind: np.split(saved[kind], saved["frames"].cumsum()[:-1]) for kind in kinds}
    return saved["tokens"].tolist(), saved["texts"].tolist(), logits
