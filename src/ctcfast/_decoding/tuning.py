"""The search for the language model's weights."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

_LM_WEIGHTS = 0, 0.25, 0.5, 1, 1.5, 2.5
_WORD_BONUSES = -4, -2, 0, 2, 5
_STEPS = (0.25, 1), (0.125, 0.5)
_MOST_MOVES = 10  # at each size of step


class Weights(NamedTuple):
    lm_weight: float
    word_bonus: float


def best_weights(start: Weights, count_errors: Callable[[Weights], int]) -> Weights:
    """A coarse grid, then steps downhill. Errors come in flat stretches, on which it stays nearest to `start`."""
    errors: dict[Weights, int] = {}

    def rank(weights: Weights) -> tuple[int, float]:
        return errors[weights], 4 * abs(weights.lm_weight - start.lm_weight) + abs(
            weights.word_bonus - start.word_bonus
        )

    def best_after(candidates: Iterable[tuple[float, float]]) -> Weights:
        for weights in map(Weights._make, candidates):
            if weights not in errors and weights.lm_weight >= 0:
                errors[weights] = count_errors(weights)
        return min(errors, key=rank)

    best = best_after([start, *product(_LM_WEIGHTS, _WORD_BONUSES)])
    for lm_step, bonus_step in _STEPS:
        for _ in range(_MOST_MOVES):
            centre = best
            lm_weights = (centre.lm_weight + lm_step * move for move in (-1, 0, 1))
            best = best_after(product(lm_weights, (centre.word_bonus + bonus_step * move for move in (-1, 0, 1))))
            if best == centre:
                break
    return best
