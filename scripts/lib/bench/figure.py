"""Measurements that may be known only as bounds, because slow runs are cut off."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Iterable


@dataclass(frozen=True)
class Figure:
    """A positive quantity between low and high."""

    low: float
    high: float

    @staticmethod
    def exactly(value: float) -> Figure:
        return Figure(value, value)

    @staticmethod
    def above(value: float) -> Figure:
        return Figure(value, math.inf)

    @property
    def is_exact(self) -> bool:
        return self.low == self.high

    def __add__(self, other: Figure) -> Figure:
        return Figure(self.low + other.low, self.high + other.high)

    def __truediv__(self, other: Figure) -> Figure:
        high = self.high / other.low if other.low else math.inf
        return Figure(self.low / other.high, high)

    def __str__(self) -> str:
        if self.is_exact:
            return format_number(self.low)
        if self.high == math.inf:
            return f"> {format_number(self.low)}" if self.low else "unknown"
        return f"< {format_number(self.high)}"


def format_number(value: float) -> str:
    """A count as it is; else three significant digits, but all of the whole part."""
    whole = isinstance(value, int) or round(value, 1) >= 100
    return f"{value:,.0f}" if whole else f"{value:#.3g}"


def largest(figures: Iterable[Figure]) -> Figure:
    lows, highs = zip(*((each.low, each.high) for each in figures))
    return Figure(max(lows), max(highs))


def smallest(figures: Iterable[Figure]) -> Figure:
    lows, highs = zip(*((each.low, each.high) for each in figures))
    return Figure(min(lows), min(highs))


def geometric_mean(figures: Iterable[Figure]) -> Figure:
    lows, highs = zip(*((each.low, each.high) for each in figures))
    root = 1 / len(lows)
    return Figure(math.prod(lows) ** root, math.prod(highs) ** root)
