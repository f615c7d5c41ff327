"""What a Hugging Face model has for a decoder: its vocabulary, and any language model that pyctcdecode saved."""

import json
import os
from functools import partialmethod
from pathlib import Path
from typing import TypedDict, cast

from .._extras import needs_extra
from .._text.files import read_text
from .._text.words import is_unspaced
from .._vocabulary import Vocabulary, padded, without_lacking_gap
from . import kenlm_binary
from .language_model import NGramModel

_CONFIG, _FOLDER = "config.json", "language_model"
_SUFFIXES = ".bin", ".binary", ".klm", ".trie", ".arpa", ".gz"  # binary files first, since they load at once
_UNTUNED = 0.5, 1.5  # pyctcdecode's default weights, which make more errors here than the decoder's own


class ModelOptions(TypedDict, total=False):
    language_model: NGramModel | None
    lm_weight: float
    word_bonus: float


def load_vocabulary(name: str | os.PathLike[str], language: str | None = None) -> Vocabulary:
    with needs_extra("transformers", "Decoder.from_pretrained"):
        import transformers
        from transformers.models.auto.modeling_auto import MODEL_FOR_CTC_MAPPING_NAMES

    config = _read_json(_fetch(name) / _CONFIG)  # a processor's own folder has none
    kind = config.get("model_type")
    if kind and kind not in MODEL_FOR_CTC_MAPPING_NAMES and "CTC" not in str(config.get("architectures")):
        raise ValueError(f"{name} is a {kind} model, and not a CTC model")
    try:
        tokenizer: transformers.PreTrainedTokenizerBase = transformers.AutoTokenizer.from_pretrained(
            name, trust_remote_code=False
        )
    except Exception as error:  # a damaged folder can raise anything
        raise ValueError(f"the tokenizer of {name} is missing or can't be used: {first_line(error)}") from error
    if language is not None:
        languages = [key for key, value in getattr(tokenizer, "vocab", {}).items() if isinstance(value, dict)]
        if language not in languages:
            known = ", ".join(sorted(languages)[:10]) or "none"
            raise ValueError(f"{name} has no vocabulary for the language {language!r}: its first are {known}")
        # In older transformers, `set_target_lang` leaves the special tokens with another language's labels.
        names = "bos_token", "eos_token", "unk_token", "pad_token", "word_delimiter_token", "do_lower_case"
        options = {each: getattr(tokenizer, each) for each in names}
        path = _fetch(name, "vocab.json") / "vocab.json"
        tokenizer = transformers.Wav2Vec2CTCTokenizer(path, target_lang=language, **options)
        config["vocab_size"] = len(tokenizer.encoder)  # its adapter brings a head of that size
    tokens = [token for token in tokenizer.get_vocab() if token]
    unspaced = sum(is_unspaced(token[-1]) for token in tokens) > len(tokens) / 2
    blank, classes = config.get("blank_token_id"), config.get("vocab_size")
    vocabulary = Vocabulary.from_tokenizer(
        tokenizer, blank=blank if isinstance(blank, int) else None, unspaced=unspaced
    )
    return padded(without_lacking_gap(vocabulary, classes), classes) if isinstance(classes, int) else vocabulary


def load_language_model(name: str | os.PathLike[str]) -> ModelOptions:
    folder = _fetch(name, f"{_FOLDER}/*") / _FOLDER
    if not folder.is_dir():
        return {}
    path, unigrams = _model_file(folder), folder / "unigrams.txt"
    # The model's own list is complete, and that in unigrams.txt often isn't.
    words = unigrams if kenlm_binary.lacks_words(path) and unigrams.exists() else None
    options = ModelOptions(language_model=NGramModel(path, words=words))
    saved = _read_json(folder / "attrs.json")
    alpha, beta = saved.get("alpha"), saved.get("beta")
    if (alpha, beta) != _UNTUNED:
        options |= cast(ModelOptions, {"lm_weight": alpha, "word_bonus": beta})  # which the decoder checks
    return options


def _fetch(name: str | os.PathLike[str], *files: str) -> Path:
    """The model's folder, which has at least its configuration and those of its files."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    # Files that are in the cache get no progress bar.
    late_bar = type("tqdm", (tqdm,), {"__init__": partialmethod(tqdm.__init__, delay=1)})
    try:
        return Path(snapshot_download(os.fspath(name), allow_patterns=[_CONFIG, *files], tqdm_class=late_bar))
    except (OSError, ValueError) as error:
        cause = first_line(error)
        raise OSError(f"{name} is not a folder, and can't be fetched from the Hugging Face Hub: {cause}") from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _model_file(folder: Path) -> Path:
    for suffix in _SUFFIXES:
        paths = sorted(path for path in folder.glob(f"*{suffix}") if not path.name.startswith("."))
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise ValueError(
                f"{folder} has several language models, {names}: pass the one to use, or delete the others"
            )
        if paths:
            return paths[0]
    raise ValueError(f"{folder} has no language model, in a file that ends in {', '.join(_SUFFIXES)}")


def _read_json(path: Path) -> dict[str, object]:
    try:
        value = json.loads(read_text(path)) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError(f"{path} must hold a JSON object")
    return value
