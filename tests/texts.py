"""The decoder's oracle, which tries every path, and inputs for it."""

import itertools
from collections import defaultdict

import numpy as np

import ctcfast

EXACT = {"beam_width": 100_000, "margin": np.inf}


def every_text(logits, vocabulary):
    """Each text's log-probability."""
    scores = ctcfast.log_softmax(np.asarray(logits, np.float64)).tolist()
    by_labels, by_text = defaultdict(float), defaultdict(float)
    for path in itertools.product(range(len(vocabulary)), repeat=len(scores)):
        labels = tuple(label for label, _ in itertools.groupby(path) if label != vocabulary.blank)
        by_labels[labels] += np.exp(sum(row[label] for row, label in zip(scores, path, strict=True)))
    for labels, probability in by_labels.items():
        by_text[vocabulary.decode(labels)] += probability
    return {text: np.log(probability) for text, probability in by_text.items() if probability}


def assert_ranks(hypotheses, totals, n):
    """They are the `n` best of {text: score}."""
    assert [best.text for best in hypotheses] == sorted(totals, key=totals.get, reverse=True)[:n]
    np.testing.assert_allclose(
        [best.score for best in hypotheses], [totals[best.text] for best in hypotheses], atol=1e-4
    )


def noise(seed, frames, vocabulary, scale=1.5):
    return scale * np.random.default_rng(seed).standard_normal((frames, len(vocabulary)))


def saying(tokens, vocabulary, height=12.0):
    """Logits whose best token in each frame is given. "a/b" puts b one nat behind a."""
    logits = np.zeros((len(tokens), len(vocabulary)), np.float32)
    for row, rivals in zip(logits, tokens, strict=True):
        for behind, token in enumerate(rivals.split("/")):
            row[list(vocabulary).index(token)] = height - behind
    return logits


def speech_like(seed, frames, classes):
    """Mostly blanks, and mostly sure."""
    rng = np.random.default_rng(seed)
    path = np.where(rng.random(frames) < 0.5, 0, rng.integers(1, classes, frames))
    return (2 * rng.standard_normal((frames, classes)) + 9 * np.eye(classes)[path]).astype(np.float32)


def summary(best):
    return best.text, best.score, best.acoustic_score, best.lm_score, best.tokens.tolist()
