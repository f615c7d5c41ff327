"""Train a NumPy network to read strips of handwritten digits, and try it on images that it hasn't seen."""

from digits import DigitReader, make_strips

from ctcfast.metrics import label_error_rate


def draw(strip):
    return "\n".join("".join(" .+#"[round(3 * pixel)] for pixel in row) for row in strip.T.tolist())


def main():
    reader = DigitReader(verbose=True).fit(*make_strips(2000))
    strips, texts = make_strips(500, unseen=True)
    readings = reader.predict(strips)
    for strip, text, reading in zip(strips[:3], texts, readings, strict=False):
        print(f"\n{draw(strip)}\nwritten {text}, read {reading}")
    print(f"\ndigit error rate on {len(strips)} unseen strips: {label_error_rate(texts, readings):.1%}")


if __name__ == "__main__":
    main()
