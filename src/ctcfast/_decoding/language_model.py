"""N-gram language models, from their files."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from .._arguments.options import check_choice
from .._text.tokens import read_strings
from . import _parts, kenlm_binary

Unit = Literal["word", "token", "nemo"]
Words = str | os.PathLike[str] | Iterable[str]

_PIECE = 2**18


class NGramModel:
    r"""An n-gram language model for a :class:`Decoder`, read from a file.

    It is pickled as its path, so the file has to be there when the pickle is opened. The guide :doc:`/decoding` has the
    rules for the files.

    Parameters
    ----------
    path : str or path-like
        An ARPA file, plain or gzipped, or one of KenLM's binary files, which needs the extra `kenlm`.
    unit : {"word", "token", "nemo"}
        What the n-grams are made of: words, the vocabulary's own characters or subwords, or its subwords as NeMo writes
        them, with `chr(100 + n)` for class n.
    words : iterable of str, str or path-like, optional
        The words of a binary file, as a list or as the path of a `unigrams.txt` with one on each line. By default they
        are read from the binary file, which nearly always holds them. An ARPA file's own words are always used.

    Raises
    ------
    ValueError
        If the file is malformed, or is a binary file that doesn't list its words and `words` isn't given. For an ARPA
        file, the message names the line.
    OSError
        If the file can't be opened.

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
            elif start.startswith(b"version https://git-lfs"):
                raise ValueError(f"{self._path} is only Git LFS's pointer to the model: fetch that with `git lfs pull`")
            elif start.startswith(b"\x1f\x8b"):
                with gzip.open(file) as unzipped:
                    self._native = _read_arpa(unzipped, self._path)
            else:
                self._native = _read_arpa(file, self._path)

    @property
    def order(self) -> int:
        r"""The length of the model's longest n-grams, such as 3 for a trigram model.

        Examples
        --------
        >>> import pathlib, ctcfast
        >>> _ = pathlib.Path("one.arpa").write_text("\\data\\\nngram 1=1\n\\1-grams:\n-1 yes\n\\end\\")
        >>> ctcfast.NGramModel("one.arpa").order
        1
        """
        return self._native.order

    def score(self, words: Iterable[str]) -> float:
        r"""Compute the log-probability of a sentence.

        Parameters
        ----------
        words : iterable of str
            The sentence's words, or its tokens for a model over tokens. Leave out the marks for its start and end,
            which are added. The guide :doc:`/decoding` says how a word that the model lacks is scored.

        Returns
        -------
        float
            The natural log of the probability. ARPA files and KenLM use base 10 instead.

        Raises
        ------
        TypeError
            If `words` is one string. Pass `text.split()`.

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
