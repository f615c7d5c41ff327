"""Measure align_text's time and memory on long recordings, and write them into docs/benchmarks.md."""

import argparse
import string
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import prompts
from shapes import describe_machine, publish, significant, table

import ctcfast

FRAME_SECONDS = 0.02
LENGTHS = {"20 min": 20, "200 min": 200, "10 hours": 600}
INTRO, CHAPTER = 30, 40  # in prompts, of which there are 15 in a minute
SCENES = {"Exact text": False, "Intro, omissions and unspoken chapters": True}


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


def mebibytes(field):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def measure(args, kind, minutes, has_faults):
    """Seconds of CPU time, and the MiB by which the process grows."""
    tokens, texts, speech = prompts.load(args.folder, args.transcripts, args.cache, list(prompts.DECIBELS))
    logits, written = recording(minutes, has_faults, speech[kind], texts, tokens)
    vocabulary = ctcfast.Vocabulary(tokens, word_gap="|", trailing_gap=True)
    ctcfast.align_text(speech[kind][0], texts[0], vocabulary, frame_seconds=FRAME_SECONDS)
    before, start = mebibytes("VmRSS"), time.process_time()
    ctcfast.align_text(logits, written, vocabulary, frame_seconds=FRAME_SECONDS, num_threads=1)
    return time.process_time() - start, mebibytes("VmHWM") - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    prompts.add_arguments(parser, "transcripts.npz")
    args = parser.parse_args()
    rows = []
    with get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:  # so that each has its own peak
        for kind in "clean", "very noisy":
            for scene, has_faults in SCENES.items():
                rows.append({"Audio": kind, "Text": scene})
                for length, minutes in LENGTHS.items():
                    seconds, memory = fresh.apply(measure, (args, kind, minutes, has_faults))
                    rows[-1] |= {f"Seconds for {length}": significant(seconds), f"MiB for {length}": round(memory)}
    publish("long texts", f"{table(rows)}\n\n{describe_machine()}")


if __name__ == "__main__":
    main()
