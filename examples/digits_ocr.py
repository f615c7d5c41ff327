"""Train a NumPy network to read strips of handwritten digits, and try it on images that it hasn't seen."""

import numpy as np
from digits import VOCABULARY, DigitReader, make_strips

import ctcfast
from ctcfast.metrics import label_error_rate


def draw(strip):
    return "\n".join("".join(" .+#"[round(3 * pixel)] for pixel in row) for row in strip.T.tolist())


def show_samples(reader):
    strips, texts = make_strips(500, unseen=True)
    readings = reader.predict(strips)
    is_right = np.equal(texts, readings)
    for heading, chosen, count in ("read right", is_right, 2), ("misread", ~is_right, 1):
        print(f"\n{chosen.sum()} of {len(strips)} strips are {heading}, such as:")
        for index in np.flatnonzero(chosen)[:count]:
            print(f"\n{draw(strips[index])}\nwritten {texts[index]}, read {readings[index]}")
    print(f"\ndigit error rate on {len(strips)} unseen strips: {label_error_rate(texts, readings):.1%}")


def show_constraints(reader):
    """What is known of the text beforehand rules out most misreadings."""
    strips, codes = make_strips(1000, sizes=(6, 6), unseen=True)
    catalogue = codes + [f"{number:06}" for number in np.random.default_rng(0).integers(10**6, size=9000)]
    logits = reader.decision_function(strips)
    decoders = {
        "with the pattern [0-9]{6}": ctcfast.Decoder(VOCABULARY, pattern="[0-9]{6}"),
        f"with a lexicon of {len(catalogue):,} codes": ctcfast.Decoder(VOCABULARY, lexicon=catalogue),
    }
    readings = {"greedily": reader.predict(strips)}
    readings |= {name: [best.text for best in decoder.decode(logits)] for name, decoder in decoders.items()}
    print(f"\nof {len(codes):,} six-digit codes, misread")
    for name, read in readings.items():
        print(f"{np.not_equal(codes, read).sum():5} {name}")


def main():
    reader = DigitReader(verbose=True).fit(*make_strips(2000))
    show_samples(reader)
    show_constraints(reader)


if __name__ == "__main__":
    main()
