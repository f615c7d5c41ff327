"""KenLM's binary files, which the `kenlm` package reads and scores."""

import math
import mmap
from pathlib import Path

from .._extras import needs_extra
from .._text.files import read_text
from . import _parts

MAGIC = b"mmap lm http://kheafield.com/code"
MAX_ORDER = 6  # one more than a `Context` holds
_HAS_WORDS = 100  # the byte of the header that says so


def load(path: Path, listed: Path | tuple[str, ...] | None) -> _parts.Model:
    with needs_extra("kenlm", f"{path.name}, which is one of KenLM's binary files,"):
        import kenlm

    config = kenlm.Config()
    config.show_progress = False
    try:
        model = kenlm.Model(str(path), config)
    except OSError as error:
        raise ValueError(f"KenLM can't read {path}: {error}") from None
    if model.order > MAX_ORDER:
        raise ValueError(
            f"{path} has order {model.order}, above the limit of {MAX_ORDER} for binary files: use its ARPA"
        )

    if listed is None:
        listed = _stored_words(path)
    elif isinstance(listed, Path):
        listed = tuple(read_text(listed).split("\n"))
    known = [word for word in (each.strip(" \t\r\n") for each in listed) if word in model]
    if not known:
        raise ValueError(f"words has none of the words of {path}; it starts with {list(listed[:5])}")
    words = list(dict.fromkeys(["<unk>", "<s>", "</s>", *known]))

    def ask(context: list[int], word: int) -> tuple[float, int]:
        state, after = kenlm.State(), kenlm.State()
        model.NullContextWrite(state)
        for earlier in context:
            model.BaseScore(state, words[earlier], after)
            state, after = after, state
        answer = model.BaseFullScore(state, words[word], after)
        return answer.log_prob * math.log(10), answer.ngram_length

    unigrams = [ask([], word)[0] for word in range(len(words))]
    return _parts.Model(ask, model.order, [word.encode() for word in words], unigrams)


def lacks_words(path: Path) -> bool:
    """Whether it is a binary file that was built without the list of its words."""
    with path.open("rb") as file:
        header = file.read(_HAS_WORDS + 1)
    return header.startswith(MAGIC) and header[_HAS_WORDS:] == b"\0"


def _stored_words(path: Path) -> tuple[str, ...]:
    """The file ends with its words, each followed by a zero byte. <unk> is the first, and others may end like it."""
    if lacks_words(path):
        raise ValueError(f"{path} doesn't list its words: pass them as words, a list or a unigrams.txt")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return tuple(data[data.find(b"<unk>\0") :].decode(errors="replace").split("\0"))
