"""Time the beam search and count its errors, beside other decoders, and write the figures into docs/benchmarks.md.

Needs the packages ctc-beam-decoder, kenlm, transformers, librosa and soundfile. pyctcdecode is included if it is there;
it runs on NumPy 2 when installed with `pip install --no-deps pyctcdecode pygtrie`.
"""

import argparse
import importlib.util
import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import kenlm
import numpy as np
import prompts
from prompts import FRAME_SECONDS
from shapes import publish, side_by_side, significant, table
from threadpoolctl import threadpool_limits

import ctcfast
from ctcfast.metrics import word_error_rate

SUBWORD_FRAME_SECONDS = 0.08
PEERS = {"ctc-beam-decoder": "ctc_beam_decoder", "pyctcdecode": "pyctcdecode"}

LOADING = """
import re, sys, time, ctcfast, kenlm
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
before, start = peak(), time.perf_counter()
loaded = {}
print(time.perf_counter() - start, peak() - before)
"""


def read(decoder, items):
    return [best.text for best in decoder.decode(items, num_threads=1)]


def errors(texts, heard):
    return f"{word_error_rate(texts, [text.upper() for text in heard]):.1%}"


def beside_peers(decoder, vocabulary, arpa, texts, speech, frame_seconds=FRAME_SECONDS):
    # They want a string for each class, in the model's case, with the blank empty and the gap a space.
    marks = {token: chr(0xE000 + label) for label, token in enumerate(vocabulary) if token.startswith("<")}
    marks |= {vocabulary[vocabulary.blank]: "", "|": " "}
    tokens = [marks.get(token, token.lower()) for token in vocabulary]
    greedy = partial(ctcfast.greedy_decode, blank=vocabulary.blank)
    readers = {"Greedy": lambda items: list(map(vocabulary.decode, greedy(items)))}
    for name, module in PEERS.items():
        if importlib.util.find_spec(module):
            peer = importlib.import_module(module).build_ctcdecoder(tokens, str(arpa))
            readers[name] = lambda items, peer=peer: [peer.decode(item) for item in items]
    readers["ctcfast"] = partial(read, decoder)
    readers["ctcfast, `beam_width=200, margin=20`"] = partial(read, decoder.replace(beam_width=200, margin=20))

    rows = {name: {"Decoder": name} for name in readers}
    for kind, items in speech.items():
        times = side_by_side({name: partial(reader, items) for name, reader in readers.items()}, turn=0.3)
        for name, reader in readers.items():
            rows[name][f"Word error rate, {kind}"] = errors(texts, reader(items))
            rows[name][f"Times real time, {kind}"] = f"{sum(map(len, items)) * frame_seconds / times[name]:,.0f}"
            rows[name][f"Times as long as ctcfast, {kind}"] = significant(times[name] / times["ctcfast"])
    return table(list(rows.values()))


def subwords_beside_peers(model, arguments):
    cache = arguments.cache.with_stem(arguments.cache.stem + "_subwords")
    tokens, texts, logits = prompts.load(arguments.folder, arguments.transcripts, cache, model=prompts.SUBWORDS)
    speech = {kind: list(map(ctcfast.log_softmax, items)) for kind, items in logits.items()}
    vocabulary = ctcfast.Vocabulary(tokens, blank="<pad>", word_gap="▁", special=["<unk>"])
    decoder = ctcfast.Decoder(vocabulary, model)
    return beside_peers(decoder, vocabulary, arguments.arpa, texts, speech, SUBWORD_FRAME_SECONDS)


def loading(arpa):
    letters = 'ctcfast.Vocabulary(list("_\'abcdefghijklmnopqrstuvwxyz"))'
    calls = {
        "`kenlm.Model`": "kenlm.Model(sys.argv[1])",
        "`NGramModel`": "ctcfast.NGramModel(sys.argv[1])",
        "`NGramModel` and a `Decoder`": f"ctcfast.Decoder({letters}, ctcfast.NGramModel(sys.argv[1]))",
    }
    runs = {name: [] for name in calls}
    for _ in range(5):
        for name, call in calls.items():
            done = subprocess.run([sys.executable, "-c", LOADING.format(call), arpa], capture_output=True, check=True)
            runs[name].append(list(map(float, done.stdout.split())))
    medians = {name: np.median(figures, axis=0) for name, figures in runs.items()}
    return table(
        [
            {"What is loaded": name, "Seconds": f"{time:.2f}", "Rise in peak memory (MiB)": f"{peak:.0f}"}
            for name, (time, peak) in medians.items()
        ]
    )


def check_scores(model, arpa, words):
    theirs, rng = kenlm.Model(str(arpa)), np.random.default_rng(0)
    for sentence in rng.choice(words[:300], (5000, 8)).tolist():  # common words meet n-grams of every order
        assert math.isclose(model.score(sentence), theirs.score(" ".join(sentence)) * math.log(10), rel_tol=1e-5)


def subword_speech(texts, words):
    """A vocabulary of 5,000 pieces of the model's common words, and sure logits that say the texts in them."""
    pieces = dict.fromkeys(["", "▁", *"'abcdefghijklmnopqrstuvwxyz"])
    for word in words:
        pieces |= dict.fromkeys(["▁" + word[:5], word[5:] or "a"])
        if len(pieces) >= 5000:
            break
    vocabulary, rng = ctcfast.Vocabulary(list(pieces)[:5000], word_gap="▁"), np.random.default_rng(0)
    items = []
    for text in texts[:40]:
        path = np.outer(vocabulary.encode(text.lower()), [0, 1, 0, 0]).ravel()
        items.append(rng.standard_normal((len(path), 5000), np.float32))
        items[-1][np.arange(len(path)), path] += 15
    return vocabulary, items


def streamed(decoder, item):
    stream = decoder.stream()
    for start in range(0, len(item), 25):
        stream.feed(item[start : start + 25])
    return stream.finish().text


def costs(decoder, model, words, texts, items):
    def row(case, function, beside, other):
        times = side_by_side({"case": function, "other": other})
        return {"Case": case, "Compared with": beside, "Times as long": f"{times['case'] / times['other']:.2f}"}

    said = set(" ".join(texts).lower().split())
    unsaid = [word for word in words if word not in said and word.isalpha() and word.isascii()]
    hotwords = np.random.default_rng(0).choice(unsaid, 1000, replace=False).tolist()
    hot, plain = decoder.replace(hotwords=hotwords), partial(read, decoder, items)
    change = f"{errors(texts, read(hot, items))} word errors, against {errors(texts, plain())} without"
    vocabulary, wide = subword_speech(texts, words)
    subwords, joined = partial(read, ctcfast.Decoder(vocabulary, model), wide), np.concatenate(wide)
    all_speech = np.concatenate(items)
    hour = np.resize(all_speech, (round(3600 / FRAME_SECONDS), all_speech.shape[1]))
    tenths, stream = np.split(hour, 10), partial(streamed, decoder)
    softmax, ten_best = partial(ctcfast.log_softmax, joined), partial(decoder.n_best, items, 10, num_threads=1)
    one_item, ten_items = partial(read, decoder, [hour]), partial(read, decoder, tenths)
    one_stream, ten_streams = partial(stream, hour), lambda: list(map(stream, tenths))
    return table([
        row("Decoding confident logits over 5,000 subwords", subwords, "`log_softmax` of those logits", softmax),
        row(f"1,000 hotwords that aren't said ({change})", partial(read, hot, items), "No hotwords", plain),
        row("Finding the 10 best texts", ten_best, "Finding the best", plain),
        row("An hour in one item", one_item, "That hour as 10 items", ten_items),
        row("An hour in one stream, in chunks of 0.5 s", one_stream, "That hour as 10 streams", ten_streams),
    ])  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arpa", type=Path, help="an English model over words in lower case")
    prompts.add_arguments(parser, "prompts.npz")
    arguments = parser.parse_args()

    tokens, texts, logits = prompts.load(arguments.folder, arguments.transcripts, arguments.cache)
    speech = {kind: list(map(ctcfast.log_softmax, items)) for kind, items in logits.items()}
    vocabulary = ctcfast.Vocabulary(tokens, word_gap="|", special=tokens[1:4])
    model = ctcfast.NGramModel(arguments.arpa)
    decoder = ctcfast.Decoder(vocabulary, model)
    words = [word for _, word in model._native.words()]  # the most probable first
    check_scores(model, arguments.arpa, words)
    seconds = sum(map(len, speech["clean"])) * FRAME_SECONDS
    print(f"{len(texts)} recordings, {seconds:.0f} s, {len(' '.join(texts).split()):,} words")

    with threadpool_limits(1):
        publish("decoders", beside_peers(decoder, vocabulary, arguments.arpa, texts, speech))
        publish("subwords", subwords_beside_peers(model, arguments))
        publish("loading", loading(arguments.arpa))
        publish("searches", costs(decoder, model, words, texts, speech["clean"]))


if __name__ == "__main__":
    main()
