"""Hugging Face tokenizers of each style, trained on a few texts. Without that library, an import of this skips."""

import pytest

transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
decoders, models, splitters = tokenizers.decoders, tokenizers.models, tokenizers.pre_tokenizers

TEXTS = ["the red boats sail", "a caf\u00e9 by the sea", "she sells sea shells", "\u5c71\u6c34 is there"]
SPECIAL = ["<pad>", "<unk>", "<s>"]


def train(style, with_decoder=True):
    bpe, options = tokenizers.trainers.BpeTrainer, {"vocab_size": 50, "special_tokens": SPECIAL, "show_progress": False}
    if style == "bytes":
        model, splitter, decoder = models.BPE(), splitters.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
        trainer = bpe(**options | {"vocab_size": 280}, initial_alphabet=splitters.ByteLevel.alphabet())
    elif style == "wordpiece":
        model, splitter, decoder = models.WordPiece(unk_token="<unk>"), splitters.Whitespace(), decoders.WordPiece()
        trainer = tokenizers.trainers.WordPieceTrainer(**options)
    elif style == "suffix":
        model, splitter, decoder = models.BPE(unk_token="<unk>"), splitters.Whitespace(), decoders.BPEDecoder()
        trainer = bpe(**options, end_of_word_suffix="</w>")
    else:
        model, splitter, decoder = models.BPE(unk_token="<unk>"), splitters.Metaspace(), decoders.Metaspace()
        trainer = bpe(**options)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = splitter
    if with_decoder:
        tokenizer.decoder = decoder
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer


def wrapped(tokenizer):
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")
