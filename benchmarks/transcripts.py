"""Compare align_text's word times, scores and speed with ctc-segmentation's, and write them into docs/benchmarks.md.

Needs the packages ctc-segmentation, scikit-learn, transformers and soundfile.
"""

import logging
from functools import partial
from typing import NamedTuple

import ctc_segmentation as peer
import numpy as np
import prompts
from prompts import FRAME_SECONDS
from shapes import publish, side_by_side, significant, table
from sklearn.metrics import roc_auc_score

import ctcfast

TOLERANCE = 0.2  # seconds
TRIALS, PROMPTS = 20, 48  # about three minutes each


class Result(NamedTuple):
    times: list  # for each sentence, the (start, end) of each word
    scores: list


def with_align_text(logits, texts, vocabulary, skip_unspoken=None):
    options = {"frame_seconds": FRAME_SECONDS, "skip_unspoken": skip_unspoken, "num_threads": 1}
    segments = ctcfast.align_text(logits, texts, vocabulary, **options).segments
    return Result([[word[1:3] for word in each.words] for each in segments], [each.score for each in segments])


def with_forced_align(logits, texts, vocabulary):
    alignment = ctcfast.forced_align(logits, vocabulary.encode(" ".join(texts)), num_threads=1)
    words = iter(alignment.words(vocabulary, FRAME_SECONDS))
    sentences = [[next(words) for _ in text.split()] for text in texts]
    confidences = [min(word.confidence for word in words) for words in sentences]
    return Result([[word[1:3] for word in words] for words in sentences], confidences)


def with_peer(logits, texts, vocabulary, free_blanks=False):
    """It gives the frame at which each label starts. A word ends a frame after its last one does."""
    config = peer.CtcSegmentationParameters(
        char_list=list(vocabulary), index_duration=FRAME_SECONDS, blank_transition_cost_zero=free_blanks
    )
    if len(logits) < 2 * config.min_window_size:  # a window that is shorter than a trial would cost it words
        config.min_window_size = len(logits)
    labels, firsts = peer.prepare_token_list(config, [vocabulary.encode(text) for text in texts])
    starts, frame_scores, _ = peer.ctc_segmentation(config, ctcfast.log_softmax(logits), labels)
    segments = peer.determine_utterance_segments(config, firsts, frame_scores, starts, texts)
    times = []
    for text, first in zip(texts, firsts, strict=False):
        edges = first + 1 + np.cumsum([0, *(len(word) + 1 for word in text.split())])
        times.append(np.c_[starts[edges[:-1]], starts[edges[1:] - 2] + FRAME_SECONDS])
    return Result(times, [score for _, _, score in segments])


ALIGNERS = {
    "`forced_align`": with_forced_align,
    "ctc-segmentation": with_peer,
    "ctc-segmentation, free blanks": partial(with_peer, free_blanks=True),
    "`align_text`": with_align_text,
    "`align_text`, no skipping": partial(with_align_text, skip_unspoken=False),
}

# The places in a trial of the prompts that are left out of the text, and of those that are left out of the audio.
SCENES = {
    "Exact text": ([], []),
    "Intro and outro": ([*range(5), PROMPTS - 2, PROMPTS - 1], []),
    "Omissions": (range(3, PROMPTS, 7), []),
    "Unspoken sentences": ([], range(5, PROMPTS, 7)),
    "All three": ([*range(5), *range(10, PROMPTS, 7), PROMPTS - 2, PROMPTS - 1], range(7, PROMPTS - 2, 7)),
}


def trials(count):
    return [np.random.default_rng(seed).permutation(count)[:PROMPTS] for seed in range(TRIALS)]


def misplaced(aligner, scene, items, texts, truth, vocabulary):
    """The share of the spoken words whose start or end is off."""
    untranscribed, unspoken = SCENES[scene]
    off = []
    for drawn in trials(len(texts)):
        heard, written = np.delete(drawn, unspoken), np.delete(drawn, untranscribed)
        offsets = dict(zip(heard, FRAME_SECONDS * np.cumsum([0, *(len(items[i]) for i in heard)]), strict=False))
        found = aligner(np.concatenate([items[i] for i in heard]), [texts[i] for i in written], vocabulary)
        for i, times in zip(written, found.times, strict=True):
            if i in offsets:
                off += list(abs(np.array(times) - offsets[i] - truth[i]).max(1) > TOLERANCE + 1e-6)
    return np.mean(off)


def word_times(speech, texts, vocabulary):
    alone = zip(speech["clean"], texts, strict=True)
    truth = [np.array(with_forced_align(item, [text], vocabulary).times[0]) for item, text in alone]
    rows = []
    for kind, items in speech.items():
        for scene in SCENES:
            shares = {name: misplaced(each, scene, items, texts, truth, vocabulary) for name, each in ALIGNERS.items()}
            rows.append({"Audio": kind, "Text": scene} | {name: f"{share:.2%}" for name, share in shares.items()})
    return table(rows)


def damage(text, fault, others, rng):
    words, other = text.split(), rng.choice([each for each in others if each != text])
    at = rng.integers(len(words))
    new = [rng.choice([word for word in other.split() if word != words[at]])]
    if fault == "Another sentence":
        return other
    changed = {"A word missing": [], "A wrong word": new, "A word too many": [*new, words[at]]}[fault]
    return " ".join(words[:at] + changed + words[at + 1 :])


def ranking(aligner, fault, items, texts, vocabulary):
    """The chance that a sentence with the fault scores below one without."""
    rng, is_good, scores = np.random.default_rng(0), np.arange(PROMPTS) % 4 != 2, []
    for drawn in trials(len(texts)):
        written = [
            texts[i] if good else damage(texts[i], fault, texts, rng) for i, good in zip(drawn, is_good, strict=True)
        ]
        scores += aligner(np.concatenate([items[i] for i in drawn]), written, vocabulary).scores
    return roc_auc_score(np.tile(is_good, TRIALS), scores)


def segment_scores(speech, texts, vocabulary):
    rows = []
    for kind, items in speech.items():
        for fault in "A word missing", "A wrong word", "A word too many", "Another sentence":
            areas = {name: ranking(each, fault, items, texts, vocabulary) for name, each in ALIGNERS.items()}
            rows.append({"Audio": kind, "Fault": fault} | {name: f"{area:.3f}" for name, area in areas.items()})
    return table(rows)


def speed(items, texts, vocabulary):
    rows = {name: {"Aligner": name} for name in ALIGNERS if "free blanks" not in name}
    for length, seconds in {"10 s": 10, "3 min": 180, "an hour": 3600}.items():
        order = np.random.default_rng(0).integers(len(texts), size=seconds)
        order = order[: 1 + np.cumsum([len(items[i]) for i in order]).searchsorted(seconds / FRAME_SECONDS)]
        problem = np.concatenate([items[i] for i in order]), [texts[i] for i in order], vocabulary
        times = side_by_side({name: partial(ALIGNERS[name], *problem) for name in rows}, rounds=5)
        for name, row in rows.items():
            row[f"ms for {length}"] = significant(1000 * times[name])
            row[f"Times as long as `align_text`, {length}"] = significant(times[name] / times["`align_text`"])
    return table(list(rows.values()))


def main():
    vocabulary, texts, speech = prompts.from_command_line(__doc__)
    logging.getLogger("ctc_segmentation").setLevel(logging.ERROR)
    publish("transcript speed", speed(speech["clean"], texts, vocabulary))
    publish("word times", word_times(speech, texts, vocabulary))
    publish("segment scores", segment_scores(speech, texts, vocabulary))


if __name__ == "__main__":
    main()
