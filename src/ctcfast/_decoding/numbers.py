"""A decoder's weights and the size of its search."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from .._arguments.integers import read_integer
from .._text.letters import Letters
from .._text.words import is_unspaced

MAX_WEIGHT = 1e6
MAX_WIDTH = 2**24


class InUse(NamedTuple):
    lm_weight: float
    word_bonus: float
    beam_width: int
    margin: float
    hotword_weight: float


@dataclass(frozen=True)
class Numbers:
    """As they were given, with None for a default."""

    lm_weight: float | None
    word_bonus: float | None
    beam_width: int | None
    margin: float | None
    hotword_weight: float

    def with_defaults(self, weights: tuple[float, float], is_constrained: bool) -> InUse:
        """A constraint has to overrule a model that is sure of a wrong character, which takes a wider search."""
        width, margin = (100, 25.0) if is_constrained else (32, 10.0)
        return InUse(
            weights[0] if self.lm_weight is None else self.lm_weight,
            weights[1] if self.word_bonus is None else self.word_bonus,
            self.beam_width or width,
            margin if self.margin is None else self.margin,
            self.hotword_weight,
        )


def default_weights(letters: Letters) -> tuple[float, float]:
    """`lm_weight` and `word_bonus`.

    A model that spells speech a letter at a time is too sure of itself, and needs a heavy language model. Where one
    frame can hold a whole word, or in OCR, that much weight would delete words.
    """
    return (0.5, 0.0) if letters.has_subwords or letters.has_both_cases or _is_han(letters) else (0.9, -1.0)


def _is_han(letters: Letters) -> bool:
    return 2 * sum(map(is_unspaced, letters.written)) > len(letters.written)


def read_numbers(
    lm_weight: float | None,
    word_bonus: float | None,
    beam_width: int | None,
    margin: float | None,
    hotword_weight: float,
) -> Numbers:
    if beam_width is not None and read_integer(beam_width, "beam_width") < 1:
        raise ValueError(f"beam_width must be at least 1, got {beam_width}")
    return Numbers(
        None if lm_weight is None else _read_real(lm_weight, "lm_weight", 0, MAX_WEIGHT),
        None if word_bonus is None else read_weight(word_bonus, "word_bonus"),
        None if beam_width is None else min(int(beam_width), MAX_WIDTH),
        None if margin is None else _read_real(margin, "margin", 0, math.inf),
        read_weight(hotword_weight, "hotword_weight"),
    )


def read_weight(value: object, name: str) -> float:
    return _read_real(value, name, -MAX_WEIGHT, MAX_WEIGHT)


def _read_real(value: object, name: str, lowest: float, highest: float) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be from {lowest:g} to {highest:g}, got {value}")
    return float(value)
