"""Fine-tune the head of an English wav2vec2 model on a folder of recordings, and print its error rates.

A fifth of the recordings is held out. The encoder stays frozen, so it runs once, and its output is kept in
memory at 550 MB an hour. Needs ctcfast's extras speech and examples.
"""

import argparse
import re
import sys
import unicodedata
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

import ctcfast
import ctcfast.torch
from ctcfast._text.files import read_text
from ctcfast.metrics import label_error_rate, word_error_rate
from ctcfast.speech import SpeechModel

MODEL = "facebook/wav2vec2-base-960h"
AUDIO = {".wav", ".flac", ".ogg", ".mp3"}
NOTE = re.compile(r"\[.*?\]|<.*?>|\(.*?\)")  # what stands in brackets, such as [beep], isn't spoken
HELD_OUT = 5  # one recording in so many
BATCH_SIZE = 16

# What Unicode's decomposition leaves to be done.
SPELLINGS = str.maketrans(
    {"\u00c6": "AE", "\u0152": "OE", "\u00d8": "O", "_": " "} | dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'")
)


class Item(NamedTuple):
    hidden: torch.Tensor  # (frames, width)
    labels: torch.Tensor
    text: str


# The mean is over labels. PyTorch's "mean" would give a one-letter recording the weight of a sentence.
def fused_loss(head, hidden, *labels, blank):
    return ctcfast.torch.linear_ctc_loss(hidden, head.weight, head.bias, *labels, blank, "label_mean")


def bridge_loss(head, hidden, *labels, blank):
    return ctcfast.torch.ctc_loss(head(hidden), *labels, blank, "label_mean", use_softmax=True)


def stock_loss(head, hidden, targets, *lengths, blank):
    return torch.nn.functional.ctc_loss(head(hidden).log_softmax(2), targets, *lengths, blank, "sum") / len(targets)


LOSSES = {"fused": fused_loss, "bridge": bridge_loss, "stock": stock_loss}


def spell(text):
    """Capitals without accents, and no punctuation but the apostrophes inside words."""
    text = unicodedata.normalize("NFKD", text.upper().translate(SPELLINGS))
    text = "".join(character for character in text if unicodedata.category(character) not in ("Mn", "Cf"))
    words = re.findall(r"\w+(?:'\w+)*", text)
    if unknown := dict.fromkeys(word for word in words if not re.fullmatch("[A-Z']+", word)):
        listed = ", ".join(unknown)
        raise ValueError(f"the model knows only the letters A to Z, so spell these out in its text: {listed}")
    if not words:
        raise ValueError("its text has no words")
    return " ".join(words)


def read_listing(path):
    lines = (line.partition(":") for line in read_text(path).splitlines())
    return {name.strip(): text for name, _, text in lines}


def transcript_of(audio, folder, listing):
    name = audio.relative_to(folder).with_suffix("").as_posix()
    if listing is None:
        text = read_text(audio.with_suffix(".txt"))
    elif name in listing:
        text = listing[name]
    else:
        raise ValueError(f"no line of the transcripts starts with '{name}:'")
    return spell(NOTE.sub(" ", text))


def read_items(folder, listing, encoder, vocabulary):
    """It says which recordings it skips, and why."""
    items, paths = [], sorted(path for path in folder.rglob("*") if path.suffix.lower() in AUDIO)
    for path in tqdm(paths, "listening", unit="recording"):
        try:
            text = transcript_of(path, folder, listing)
            labels, hidden = vocabulary.encode(text), encoder.logits(path)
            if ctcfast.min_frames(labels) > len(hidden):
                raise ValueError("its text is too long for it")
        except (OSError, ValueError) as error:
            tqdm.write(f"skipping {path.relative_to(folder)}: {error}", sys.stderr)
            continue
        items.append(Item(torch.from_numpy(hidden), torch.from_numpy(labels), text))
    if len(items) < HELD_OUT:
        raise ValueError(f"{folder} has {len(items)} usable recordings, and this needs at least {HELD_OUT}")
    return items


def collate(items):
    hidden, labels = [item.hidden for item in items], [item.labels for item in items]
    return pad_sequence(hidden), torch.cat(labels), list(map(len, hidden)), list(map(len, labels))


def train(head, items, loss_function, blank, epochs):
    order = torch.Generator().manual_seed(0)
    batches = torch.utils.data.DataLoader(items, BATCH_SIZE, shuffle=True, collate_fn=collate, generator=order)
    optimiser = torch.optim.Adam(head.parameters(), lr=1e-3)
    for epoch in range(1, epochs + 1):
        total = 0.0
        for batch in tqdm(batches, f"epoch {epoch} of {epochs}", leave=False, unit="batch"):
            loss = loss_function(head, *batch, blank=blank)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.6f}")


@torch.no_grad()
def error_rates(head, items, vocabulary):
    said = [item.text for item in items]
    found = [vocabulary.decode(ctcfast.greedy_decode(head(item.hidden), blank=vocabulary.blank)) for item in items]
    return f"{word_error_rate(said, found):.1%} of words and {label_error_rate(said, found):.1%} of characters wrong"


def finetune(args):
    listing = args.transcripts and read_listing(args.transcripts)
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
    speech, processor = SpeechModel(args.model, device="cpu"), transformers.AutoProcessor.from_pretrained(args.model)
    model, vocabulary = speech.module, ctcfast.Vocabulary.from_tokenizer(processor.tokenizer, trailing_gap=True)
    head, model.lm_head = model.lm_head, torch.nn.Identity()  # its logits are now the head's input
    items = read_items(args.folder, listing, speech, vocabulary)
    held_out, training = items[::HELD_OUT], [item for index, item in enumerate(items) if index % HELD_OUT]

    print(f"{len(training)} recordings to train on, {len(held_out)} held out")
    parts = {"training": training, "held out": held_out}
    before = {name: error_rates(head, part, vocabulary) for name, part in parts.items()}
    train(head, training, LOSSES[args.loss], vocabulary.blank, args.epochs)
    for name, part in parts.items():
        print(f"{name}, before: {before[name]}\n{name}, after:  {error_rates(head, part, vocabulary)}")
    if args.output:
        model.lm_head = head
        model.save_pretrained(args.output)
        processor.save_pretrained(args.output)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of WAV, FLAC, Ogg or MP3 files, each with a .txt of the same name")
    parser.add_argument("--transcripts", type=Path, help="one file of lines 'name: text', in place of the .txt files")
    parser.add_argument("--output", type=Path, help="save the tuned model in this folder")
    parser.add_argument("--model", default=MODEL, help="a name or a folder (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=20, help="(default: %(default)s)")
    parser.add_argument("--loss", choices=LOSSES, default="fused", help="linear_ctc_loss, ctc_loss or PyTorch's own")
    args = parser.parse_args(arguments)
    if not args.folder.is_dir():
        parser.error(f"there is no folder {args.folder}")
    try:
        finetune(args)
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
