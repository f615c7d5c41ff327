"""Read images of text lines with RapidOCR's model, guided by a pattern or a word list, and flag the doubtful ones.

It needs `pip install rapidocr onnxruntime`. Without arguments it draws some blurred lines and reads those.
"""

import argparse
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import ctcfast

HEIGHT, LEAST_WIDTH = 48, 320  # of the model's input
DOUBTFUL_BELOW = 0.1

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
DATES = ["2026-10-01", "2018-11-30", "2026-101-01", "unknown"]  # the last two aren't dates
SENTENCES = ["John left early, with little luggage.", '"Fill it in," said Millie.', "Millie will visit Zanzibar."]
KNOWN_WORDS = re.findall(r"\w+", " ".join(SENTENCES).lower().replace("zanzibar", ""))  # in lower case, with no marks


class Reader:
    def __init__(self):
        self.session = onnxruntime.InferenceSession(files("rapidocr") / "models" / "PP-OCRv6_rec_small.onnx")
        characters = self.session.get_modelmeta().custom_metadata_map["character"].splitlines()
        self.vocabulary = ctcfast.Vocabulary(["", *characters, " "])

    def look(self, image):
        """A line's scores, and how many of its pixels each frame covers."""
        width = max(round(image.width * HEIGHT / image.height), 1)
        pixels = np.asarray(image.convert("RGB").resize((width, HEIGHT)), np.float32)[..., ::-1] / 127.5 - 1
        padded = np.pad(pixels.transpose(2, 0, 1), [(0, 0), (0, 0), (0, max(LEAST_WIDTH - width, 0))])
        probabilities = self.session.run(None, {"x": padded[None]})[0][0]
        pixels_per_frame = padded.shape[2] / len(probabilities) * image.height / HEIGHT
        return np.log(np.maximum(probabilities, 1e-30)), pixels_per_frame


def draw(text, blur):
    font = ImageFont.load_default(30)
    image = Image.new("L", (round(font.getlength(text)) + 16, HEIGHT), "white")
    ImageDraw.Draw(image).text((8, HEIGHT / 2), text, font=font, anchor="lm")
    return image.filter(ImageFilter.GaussianBlur(blur))


def report(reader, images, **guidance):
    """Prints each line as the model reads it alone, and as it is read with the guidance."""
    free = ctcfast.Decoder(reader.vocabulary)
    guided = free.replace(**guidance)
    for name, image in images:
        scores, pixels_per_frame = reader.look(image)
        best = guided.decode(scores)
        print(f"{name}\n  alone:  {free.decode(scores).text}\n  guided: {best.text}")
        if best.confidence < DOUBTFUL_BELOW:
            print(f"  doubtful: its confidence is {best.confidence:.1g}")
            for word in best.words(pixels_per_frame):
                print(
                    f"    {word.text} from pixel {word.start:.0f} to {word.end:.0f}, confidence {word.confidence:.2f}"
                )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, help="each of one line of text")
    parser.add_argument("--pattern", help="a regular expression that each line has to match")
    parser.add_argument("--words", type=Path, help="a UTF-8 file of the words that may occur, one on each line")
    options = parser.parse_args(arguments)
    reader = Reader()
    if options.images:
        words = options.words and options.words.read_text("utf-8").splitlines()
        report(reader, ((path, Image.open(path)) for path in options.images), pattern=options.pattern, lexicon=words)
    else:
        report(reader, ((text, draw(text, blur=2.4)) for text in DATES), pattern=DATE)
        report(reader, ((text, draw(text, blur=2.9)) for text in SENTENCES), lexicon=KNOWN_WORDS)


if __name__ == "__main__":
    main()
