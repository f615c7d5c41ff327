"""A decoder's weights and the size of its search."""

import math
from dataclasses import dataclass, replace
from numbers import Real

from .._arguments.integers import read_integer

MAX_WEIGHT = 1e6
MAX_WIDTH = 2**24


@dataclass(frozen=True)
class Numbers:
    lm_weight: float
    word_bonus: float
    beam_width: int | None
    margin: float | None
    hotword_weight: float

    def with_defaults(self, is_constrained: bool) -> "Numbers":
        """A constraint has to overrule a model that is sure of a wrong character, which takes a wider search."""
        width, margin = (100, 25.0) if is_constrained else (32, 10.0)
        return replace(self, beam_width=self.beam_width or width, margin=margin if self.margin is None else self.margin)


def read_numbers(
    lm_weight: float, word_bonus: float, beam_width: int | None, margin: float | None, hotword_weight: float
) -> Numbers:
    if beam_width is not None and read_integer(beam_width, "beam_width") < 1:
        raise ValueError(f"beam_width must be at least 1, got {beam_width}")
    return Numbers(
        _read_real(lm_weight, "lm_weight", 0, MAX_WEIGHT),
        read_weight(word_bonus, "word_bonus"),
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
