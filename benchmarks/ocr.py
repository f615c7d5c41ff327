"""Count a real OCR model's errors with a language model and with a word list, and write them into docs/benchmarks.md.

Needs the packages rapidocr, onnxruntime and rapidfuzz.
"""

import argparse
import re
import sys
import textwrap
from functools import partial
from pathlib import Path

from rapidfuzz.distance import Levenshtein
from shapes import publish, side_by_side, table

import ctcfast

ROOT = Path(__file__).resolve().parents[1]
BLURS = 2.6, 3.0
LINES = 150


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arpa", type=Path, help="an English model over words in lower case")
    sys.path.append(str(ROOT / "examples"))
    from read_lines import Reader, draw

    text = " ".join((ROOT / "LICENSE").read_text().split())
    lines, reader = textwrap.wrap(text, 44)[:LINES], Reader()
    free = ctcfast.Decoder(reader.vocabulary)
    decoders = {
        "Nothing": free,
        "The language model": free.replace(language_model=ctcfast.NGramModel(parser.parse_args().arpa)),
        "A list of the text's words, in lower case": free.replace(lexicon=set(re.findall(r"\w+", text.lower()))),
    }
    rows = {name: {"Guided by": name} for name in decoders}
    for blur in BLURS:
        items = [reader.look(draw(line, blur))[0] for line in lines]
        times = side_by_side({name: partial(each.decode, items, num_threads=1) for name, each in decoders.items()})
        for name, decoder in decoders.items():
            errors = map(Levenshtein.distance, lines, (best.text for best in decoder.decode(items)))
            rows[name][f"Character errors, blur {blur}"] = sum(errors)
            rows[name][f"Milliseconds for a line, blur {blur}"] = f"{1000 * times[name] / len(lines):.2f}"
    print(f"{sum(map(len, lines)):,} characters, {len(reader.vocabulary):,} classes")
    publish("ocr", table(list(rows.values())))


if __name__ == "__main__":
    main()
