"""Measure how far the starts and ends of words are from their true times, and write that into docs/benchmarks.md.

Needs ctcfast's extra speech, NLTK's sample of TIMIT, and the program festival with the voices in VOICES.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from prompts import LETTERS, SUBWORDS
from shapes import publish, table
from tqdm import tqdm

import ctcfast
from ctcfast.speech import SpeechModel, read_audio

RATE = 16000
HELD_OUT = "dr[5-8]-*/s[ix]*.wav"  # the other speakers chose the rule, and everyone reads the sentences sa1 and sa2
VOICES = "kal_diphone", "ked_diphone", "cmu_us_slt_arctic_hts"
DECIBELS = 15  # from the speech down to white noise

SPEAK = """(voice_{voice})
(set! said (utt.synth (Utterance Text "{text}")))
(utt.save.wave said "{path}" 'riff)
(mapcar (lambda (w) (format t "%s %s %s\\n" (item.feat w "word_start") (item.feat w "word_end") (item.name w)))
        (utt.relation.items said 'Word))
"""


class Sentence(NamedTuple):
    samples: np.ndarray
    words: list
    times: np.ndarray  # (words, 2), in seconds


def read_sentence(path, rows, seconds):
    """Each row has a start and an end, in units of so many seconds, and a word."""
    starts, ends, words = zip(*map(str.split, rows.splitlines()), strict=True)
    return Sentence(read_audio(path, RATE), list(words), seconds * np.array([starts, ends], float).T)


def synthesise(words, voice):
    """A synthesiser knows when it starts and ends each word."""
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "said.wav"), Path(folder, "speak.scm")
        script.write_text(SPEAK.format(voice=voice, text=" ".join(words), path=path))
        rows = subprocess.run(["festival", "--batch", script], capture_output=True, text=True, check=True).stdout
        return read_sentence(path, rows, 1)


def with_noise(sentences):
    rng = np.random.default_rng(0)
    for samples, words, times in sentences:
        yield Sentence(samples + rng.normal(0, samples.std() * 10 ** (-DECIBELS / 20), len(samples)), words, times)


def errors(model, sentences):
    found = {"`align_text`": [], "`SpeechModel`": []}
    for samples, words, times in tqdm(sentences, leave=False):
        audio, text = (samples, RATE), [" ".join(words)]
        spikes = ctcfast.align_text(model.logits(audio), text, model.vocabulary, frame_seconds=model.frame_seconds)
        for offsets, transcript in zip(found.values(), (spikes, model.align(audio, text)), strict=True):
            offsets.append(abs(np.array([word[1:3] for word in transcript.words]) - times))
    means = {name: 1000 * np.concatenate(offsets).mean(0) for name, offsets in found.items()}
    return {
        f"{edge}, {name}": f"{mean[at]:.0f}" for name, mean in means.items() for at, edge in enumerate(["Start", "End"])
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timit", type=Path, help="the folder of NLTK's sample")
    paths = sorted(parser.parse_args().timit.glob(HELD_OUT))
    people = [read_sentence(path, path.with_suffix(".wrd").read_text(), 1 / RATE) for path in paths]
    plain = [each.words for each in people if "".join(each.words).isalpha()]  # Festival parts words at apostrophes
    speech = {"TIMIT": people, "TIMIT with noise": list(with_noise(people))}
    speech["Festival"] = [synthesise(words, voice) for voice in VOICES for words in plain]

    rows = []
    for name, kinds in {LETTERS: list(speech), SUBWORDS: ["TIMIT"]}.items():
        model = SpeechModel(name)
        for kind in kinds:
            words = sum(len(each.words) for each in speech[kind])
            rows.append({"Model": name.partition("/")[2], "Speech": kind, "Words": words} | errors(model, speech[kind]))
    publish("word edges", table(rows))


if __name__ == "__main__":
    main()
