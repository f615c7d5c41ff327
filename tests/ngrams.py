"""Small n-gram models for the tests, as {words: (log10 probability, back-off)}, and the textbook way to score them."""

import itertools
import math
from collections import Counter

LN10 = math.log(10)


def arpa(grams):
    orders = range(1, max(map(len, grams)) + 1)
    lines = ["\\data\\", *(f"ngram {n}={sum(len(gram) == n for gram in grams)}" for n in orders)]
    for n in orders:
        lines += ["", f"\\{n}-grams:"]
        for gram, (score, backoff) in grams.items():
            if len(gram) == n:
                lines.append(
                    f"{score:.6g}\t{' '.join(gram)}" + (f"\t{backoff:.6g}" if backoff and n < orders[-1] else "")
                )
    return "\n".join([*lines, "", "\\end\\", ""])


def write(path, grams):
    path.write_text(arpa(grams), "utf-8")
    return path


def random_grams(rng, words, order=3, count=30):
    """Pruned carelessly: an n-gram's own start and end may be missing."""
    grams = {(word,) for word in ["<unk>", "<s>", "</s>", *words]}
    for length in range(2, order + 1):
        for _ in range(count):
            middle = rng.choice(words, length - 2).tolist()
            grams.add((str(rng.choice(["<s>", *words])), *middle, str(rng.choice(["</s>", *words]))))
    return {
        gram: (round(-3 * rng.random(), 3), round(rng.choice([0, rng.uniform(-1, 0.3)]), 3)) for gram in sorted(grams)
    }


def counted_grams(sentences, order):
    """A model of a text, with half a count taken off each n-gram."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    counts = Counter(s[at : at + n] for s in padded for n in range(1, order + 1) for at in range(len(s) - n + 1))
    followers = Counter(gram[:-1] for gram in counts)
    counts[()] = sum(map(len, padded))
    return {("<unk>",): (-5, 0)} | {
        gram: (math.log10((count - 0.5) / counts[gram[:-1]]), math.log10((followers[gram] or 2 * count) / 2 / count))
        for gram, count in counts.items()
        if gram
    }


def score(grams, words, by_letter=True):
    order = max(map(len, grams))

    def conditional(gram):
        if gram in grams:
            return grams[gram][0]
        return grams.get(gram[:-1], (0, 0))[1] + conditional(gram[1:])

    sentence = ("<s>", *(word if (word,) in grams else "<unk>" for word in words), "</s>")
    scores = [LN10 * conditional(sentence[max(0, end - order) : end]) for end in range(2, len(sentence) + 1)]
    return with_letters(scores, words, [(word,) not in grams for word in words]) if by_letter else sum(scores)


def with_letters(scores, words, unknown):
    """The total, where a run of unknown words is one <unk> and 2 less for each character of its text."""
    total = scores[-1]
    for is_unknown, run in itertools.groupby(range(len(words)), unknown.__getitem__):
        run = list(run)
        letters = len(" ".join(words[at] for at in run))
        total += scores[run[0]] - 2 * letters if is_unknown else sum(scores[at] for at in run)
    return total
