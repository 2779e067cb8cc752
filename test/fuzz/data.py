"""Rows.

Every table has the same columns, so that any can stand anywhere in a query:

    id    unique and never NULL: the tie-breaker of every total order
    k     an integer key
    z     a small integer, often zero: for filters, groups and divisors
    a, b  keys of two families of types that the schema picks
    w     a text payload, sometimes wide

The event tables have times in a and b, and a date and enums besides.
"""

from typing import Iterable

from datatypes import FIRST_REGULAR_RANK, RANKS, Type
from dice import Dice

Types = dict[str, Type]

KEYS = ("k", "a", "b")
SMALL_VALUES = ("0", "1", "2", "3", "-1", "NULL")
_HOT_RANK = 20


def draw_rank(dice: Dice, driving: bool) -> int | None:
    """Driving rows are few, so they need more NULLs and repeats to have any."""
    roll = dice.random() / (4 if driving else 1)
    if roll < 0.02:
        return None
    if roll < 0.035:
        return _HOT_RANK
    if roll < 0.1:
        return dice.randrange(FIRST_REGULAR_RANK + 4)
    return dice.randrange(RANKS)


def _row(dice: Dice, types: Types, row_id: int, driving: bool, width: int) -> list[str]:
    row = {"id": str(row_id), "z": dice.choice(SMALL_VALUES)}
    rank = draw_rank(dice, driving)
    for key in (key for key in types if key not in ("id", "z", "w")):
        # Independent columns would leave a key of several columns no match.
        own_rank = rank if dice.chance(0.75) else draw_rank(dice, driving)
        row[key] = types[key].literal(dice, own_rank)
    if width and dice.chance(0.2):
        row["w"] = f"repeat('{row_id % 10}', {width})"
    else:
        row["w"] = types["w"].literal(dice, draw_rank(dice, driving))
    return [row[column] for column in types]


def rows(
    dice: Dice, types: Types, ids: Iterable[int], driving: bool, width: int = 0
) -> list[list[str]]:
    """Literals in the order of `types`. Shuffled, so that scans are not in order."""
    result = [_row(dice, types, row_id, driving, width) for row_id in ids]
    dice.shuffle(result)
    return result


def values(literals: list[list[str]]) -> str:
    return "VALUES\n  " + ",\n  ".join(f"({', '.join(row)})" for row in literals)


def insert(table: str, types: Types, literals: list[list[str]]) -> str:
    return f"INSERT INTO {table} ({', '.join(types)}) {values(literals)}"
