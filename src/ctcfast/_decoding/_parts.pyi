from collections.abc import Callable, Iterable, Iterator

from .numbers import Numbers
from .pattern import Automaton, CharacterMap

class ArpaReader:
    def __init__(self, file_size: int) -> None: ...
    line: int
    def read(self, piece: bytes) -> None: ...
    def finish(self) -> Model: ...

class Model:
    def __init__(
        self, ask: Callable[[list[int], int], tuple[float, int]], order: int, words: list[bytes], unigrams: list[float]
    ) -> None: ...
    order: int
    size: int
    def words(self) -> Iterator[tuple[int, str]]: ...
    def score(self, words: Iterable[str], by_letter: bool) -> float: ...

class Alphabet:
    def __init__(
        self, pieces: list[bytes], blank: int, merges_gaps: bool, unspaced: bool, kinds: CharacterMap
    ) -> None: ...

class Dictionary:
    def __init__(self, model: Model, spelt: Iterable[tuple[str, int]]) -> None: ...

class Units:
    def __init__(self, words: list[int | None], gap: int | None, leading_gap: bool, trailing_gap: bool) -> None: ...

class Hotwords:
    def __init__(self, phrases: Iterable[str]) -> None: ...

class Constraint:
    def __init__(
        self, alphabet: Alphabet, entries: list[tuple[str, bool, bool]] | None, automaton: Automaton | None
    ) -> None: ...
    min_frames: int | None

class Settings:
    def __init__(
        self,
        alphabet: Alphabet,
        model: Model | None,
        reader: Dictionary | Units | None,
        hotwords: Hotwords | None,
        constraint: Constraint | None,
        numbers: Numbers,
    ) -> None: ...
