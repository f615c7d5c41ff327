"""What fine-tuning and the benchmarks share: reading recordings and transcripts, and running wav2vec2."""

import contextlib
import re
import unicodedata

import numpy as np
import soundfile
import torch
import transformers
from scipy.signal import resample_poly
from tqdm import tqdm

import ctcfast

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


def read_text(path):
    with contextlib.suppress(UnicodeDecodeError):
        text = path.read_text("utf-8-sig")
        if "\0" not in text:  # UTF-16 can pass for UTF-8, with a NUL after each letter
            return text
    raise ValueError(f"{path} is not UTF-8 text: save it as that")


def spell(text, source):
    """Capitals without accents, and no punctuation but the apostrophes inside words."""
    text = unicodedata.normalize("NFKD", text.upper().translate(SPELLINGS))
    text = "".join(character for character in text if unicodedata.category(character) not in ("Mn", "Cf"))
    words = re.findall(r"\w+(?:'\w+)*", text)
    if unknown := dict.fromkeys(word for word in words if not re.fullmatch("[A-Z']+", word)):
        listed = ", ".join(unknown)
        raise ValueError(f"the model knows only the letters A to Z, so spell these out in {source}: {listed}")
    if not words:
        raise ValueError(f"{source} has no words")
    return " ".join(words)


def count_frames(samples):
    return (len(samples) - WINDOW) // HOP + 1


@torch.inference_mode()
def hear(samples, processor, model, quiet=False):
    """The logits of every frame. Attention's memory grows with the square of the length, hence the chunks."""
    frames, parts = count_frames(samples), []
    for start in tqdm(range(0, frames, CHUNK), "listening", unit="chunk", disable=quiet):
        first = max(start - CONTEXT, 0)
        heard = samples[first * HOP : (start + CHUNK + CONTEXT - 1) * HOP + WINDOW]
        logits = model(**processor(heard, sampling_rate=RATE, return_tensors="pt")).logits[0]
        parts.append(logits[start - first :][:CHUNK].numpy())
    return np.concatenate(parts)


def load_processor(name):
    """The model's processor, and its tokens as a `Vocabulary`."""
    transformers.logging.set_verbosity_error()  # it would report a weight that only training needs as missing
    processor = transformers.AutoProcessor.from_pretrained(name)
    tokenizer = processor.tokenizer
    vocabulary = ctcfast.Vocabulary(tokenizer.get_vocab(), blank=tokenizer.pad_token, word_gap="|", trailing_gap=True)
    return processor, vocabulary
