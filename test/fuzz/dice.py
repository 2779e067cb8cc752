"""Seeded random choices."""

import random
from typing import Mapping, TypeVar

T = TypeVar("T")


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]


def dice_for(seed: int, purpose: str, number: int) -> Dice:
    """A stream of its own for each schema and case lets any one be rerun alone."""
    return Dice(f"{seed} {purpose} {number}")
