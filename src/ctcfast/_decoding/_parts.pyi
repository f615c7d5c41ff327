from collections.abc import Callable, Iterable, Iterator

from .characters import CharacterMap
from .lexicon import Entries
from .numbers import InUse
from .pattern import Automaton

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
    def unigram(self, word: int) -> float: ...
    def score(self, words: Iterable[str], by_letter: bool) -> float: ...

class Alphabet:
    def __init__(
        self,
        pieces: list[bytes],
        words: list[bytes],
        blank: int,
        merges_gaps: bool,
        unspaced: bool,
        kinds: CharacterMap,
    ) -> None: ...

class WordReader:
    def __init__(
        self,
        model: Model,
        spelt: Iterable[tuple[str, int, int]],
        kinds: CharacterMap,
        shifts: CharacterMap,
        has_gaps: bool,
        has_choices: bool,
    ) -> None: ...

class TokenReader:
    def __init__(self, model: Model, words: list[int], gap: int, leading_gap: bool, trailing_gap: bool) -> None: ...

class Hotwords:
    def __init__(self, weights: dict[str, float]) -> None: ...

class Constraint:
    def __init__(self, alphabet: Alphabet, entries: Entries | None, automaton: Automaton | None) -> None: ...
    min_frames: int | None

class Settings:
    def __init__(
        self,
        alphabet: Alphabet,
        model: Model | None,
        reader: WordReader | TokenReader | None,
        hotwords: Hotwords | None,
        constraint: Constraint | None,
        numbers: InUse,
    ) -> None: ...
