"""Cut clips from real speech with a faulty text, and write into docs/benchmarks.md how many of them are right.

Needs ctcfast's extra speech, soundfile, and NLTK's sample of TIMIT.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from shapes import publish, table

from ctcfast.speech import read_audio

RATE = 16000
TRIALS = 4  # a sentence has a fault in one of them
FAULTS = "A word missing", "A wrong word", "A word too many", "Another sentence", "Not in the text", "Not spoken"
TOLERANCE = 0.03  # seconds of a word that a clip may lack


class Sentence(NamedTuple):
    samples: np.ndarray
    text: str
    speech: np.ndarray  # the start of its first word and the end of its last, in seconds


def read_sentence(path):
    rows = [line.split() for line in path.with_suffix(".wrd").read_text().splitlines()]
    text = path.with_suffix(".txt").read_text().split(maxsplit=2)[2].strip()
    return Sentence(read_audio(path, RATE), text, np.array([rows[0][0], rows[-1][1]], float) / RATE)


def damage(text, fault, other, rng):
    words = text.split()
    at = rng.integers(len(words))
    new = rng.choice([word for word in other.split() if word.lower() != words[at].lower()])
    changes = {"A word missing": [], "A wrong word": [new], "A word too many": [new, words[at]]}
    if fault in changes:
        return " ".join(words[:at] + changes[fault] + words[at + 1 :])
    return {"Another sentence": other, "Not in the text": ""}.get(fault, text)


def write_recording(path, sentences, faults, others, rng):
    """Gives each line's fault and text, and each spoken sentence's text and span."""
    lines, spoken, parts, now = [], [], [], 0
    for (samples, text, speech), fault in zip(sentences, faults, strict=True):
        lines.append((fault, damage(text, fault, rng.choice(others), rng)))
        if fault != "Not spoken":
            spoken.append((text, *(now + speech)))
            parts.append(samples)
            now += len(samples) / RATE
    soundfile.write(path.with_suffix(".wav"), np.concatenate(parts), RATE)
    path.with_suffix(".txt").write_text("\n".join(text for _, text in lines))
    return lines, spoken


def flaws(clip, spoken):
    """Whether it holds any speech but that of its text, and else whether it lacks some of that."""
    heard = [each for each in spoken if each[1] + TOLERANCE < clip["end"] and clip["start"] < each[2] - TOLERANCE]
    if [text for text, _, _ in heard] != [clip["text"]]:
        return True, False
    [(_, start, end)] = heard
    return False, max(clip["start"] - start, end - clip["end"]) > TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timit", type=Path, help="the folder of NLTK's sample")
    folders = sorted(parser.parse_args().timit.glob("dr?-*"))
    speakers = [list(map(read_sentence, sorted(folder.glob("s[ix]*.wav")))) for folder in folders]
    texts, rng, recordings = {each.text for own in speakers for each in own}, np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as work:
        for own in speakers:
            others = sorted(texts - {each.text for each in own})
            for trial in range(TRIALS):
                faults = [rng.choice(FAULTS) if at % TRIALS == trial else "None" for at in range(len(own))]
                name = str(len(recordings))
                recordings[name] = write_recording(Path(work, name), own, faults, others, rng)
        subprocess.run(
            [sys.executable, "-m", "ctcfast", "align", work, "--lines", "--clips", f"{work}/out"], check=True
        )
        clips = list(map(json.loads, Path(work, "out", "metadata.jsonl").read_text().splitlines()))

    given = Counter(fault for lines, _ in recordings.values() for fault, _ in lines)
    counts = {fault: np.zeros(3, int) for fault in ("None", *FAULTS)}
    for clip in clips:
        lines, spoken = recordings[Path(clip["source"]).stem]
        fault = next(fault for fault, text in lines if set(clip["text"].split()) <= set(text.split()))
        counts[fault] += 1, *flaws(clip, spoken)
    rows = [
        {"Fault": fault, "Sentences": given[fault], "Clips": kept, "With a wrong text": wrong, "Cut short": short}
        for fault, (kept, wrong, short) in counts.items()
    ]
    publish("clips", table(rows))


if __name__ == "__main__":
    main()
