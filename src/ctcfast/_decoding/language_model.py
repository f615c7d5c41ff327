"""N-gram language models, from their files."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from .._arguments.reduction import check_choice
from .._text.tokens import read_strings
from . import _parts, kenlm_binary

Unit = Literal["word", "token"]
Words = str | os.PathLike[str] | Iterable[str]

_PIECE = 2**18


class NGramModel:
    r"""An n-gram language model for a `Decoder`.

    It is pickled as its path, so the file has to be there when the pickle is opened.

    Parameters
    ----------
    path
        An ARPA file of any order, plain or gzipped, or one of KenLM's binary files, which needs the extra `kenlm`.
    unit
        "word", or "token" for a model over the vocabulary's characters or subwords.
    words
        The words of a binary file, as a list or a `unigrams.txt` with one a line. By default they are read from the
        binary file, which nearly always holds them. An ARPA file's own words are always used.

    Examples
    --------
    >>> import pathlib, ctcfast
    >>> lines = ["\\data\\", "ngram 1=2", "\\1-grams:", "-1 yes", "-2 no", "\\end\\"]
    >>> _ = pathlib.Path("answers.arpa").write_text("\n".join(lines))
    >>> ctcfast.NGramModel("answers.arpa")
    NGramModel('answers.arpa', order 1, unit='word')
    """

    def __init__(self, path: str | os.PathLike[str], *, unit: Unit = "word", words: Words | None = None) -> None:
        check_choice(unit, "unit", get_args(Unit))
        self._path, self._unit = Path(path).absolute(), unit
        self._words: Path | tuple[str, ...] | None = None
        if words is not None:
            self._words = (
                Path(words).absolute() if isinstance(words, str | os.PathLike) else tuple(read_strings(words, "words"))
            )
        with self._path.open("rb") as file:
            start = file.peek()
            if start.startswith(kenlm_binary.MAGIC):
                self._native = kenlm_binary.load(self._path, self._words)
            elif start.startswith(b"\x1f\x8b"):
                with gzip.open(file) as unzipped:
                    self._native = _read_arpa(unzipped, self._path)
            else:
                self._native = _read_arpa(file, self._path)

    @property
    def order(self) -> int:
        r"""The length of its longest n-grams.

        Examples
        --------
        >>> import pathlib, ctcfast
        >>> _ = pathlib.Path("one.arpa").write_text("\\data\\\nngram 1=1\n\\1-grams:\n-1 yes\n\\end\\")
        >>> ctcfast.NGramModel("one.arpa").order
        1
        """
        return self._native.order

    def score(self, words: Iterable[str]) -> float:
        r"""The natural log of a sentence's probability, with its start and end marks.

        A word that the model lacks scores as its <unk>, and in a model over words 2 less for each of its letters.
        There a run of unknown words is one <unk>, in which each gap counts as a letter.

        Examples
        --------
        >>> import pathlib, ctcfast
        >>> _ = pathlib.Path("one.arpa").write_text("\\data\\\nngram 1=1\n\\1-grams:\n-1 yes\n\\end\\")
        >>> round(ctcfast.NGramModel("one.arpa").score(["yes", "yes"]), 3)
        -4.605
        """
        if isinstance(words, str):
            raise TypeError("words must be a list of strings, not one string: pass text.split()")
        return self._native.score(read_strings(words, "words"), by_letter=self._unit == "word")

    def __repr__(self) -> str:
        return f"NGramModel({self._path.name!r}, order {self.order}, unit={self._unit!r})"

    def __reduce__(self) -> tuple[Callable[[], "NGramModel"], tuple[()]]:
        words = str(self._words) if isinstance(self._words, Path) else self._words
        return partial(type(self), str(self._path), unit=self._unit, words=words), ()

    def __deepcopy__(self, memo: object) -> "NGramModel":
        """It never changes, and scikit-learn's `clone` would otherwise load the file again."""
        return self


def _read_arpa(file: io.BufferedIOBase, path: Path) -> _parts.Model:
    reader = _parts.ArpaReader(path.stat().st_size)
    try:
        while piece := file.read1(_PIECE):
            reader.read(piece)
        return reader.finish()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path}, line {reader.line}: the gzip data is damaged or cut off ({error})") from None
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
