"""What makes it matter when, where and how often a part of a query is evaluated.

Stock's plans disagree on all of these. So a case that has any is *pinned*: it is
written so that stock can evaluate it in one order only. Its driving rows come in a
fixed order, and remote tables are read in subqueries that cannot become joins.
"""

from enum import Enum

import sqlstates
from dice import Dice


class Hazard(Enum):
    ERROR = "expressions that fail for some rows"
    SEQUENCE = "calls of nextval()"
    SETTING = "a setting that is changed and read"
    WRITE = "writes to the remote table that is being read"
    VIEW = "remote views that call a volatile function"
    MISMATCH = "columns that mean something else on the shard"


_WEIGHTS = {
    Hazard.ERROR: 3,
    Hazard.SEQUENCE: 2,
    Hazard.SETTING: 3,
    Hazard.WRITE: 4,
    Hazard.VIEW: 2,
    Hazard.MISMATCH: 5,
}

_ERRORS = {
    Hazard.ERROR: [sqlstates.DIVISION_BY_ZERO, sqlstates.INVALID_TEXT],
    Hazard.MISMATCH: [
        sqlstates.OUT_OF_RANGE,
        sqlstates.INVALID_TEXT,
        sqlstates.UNTRANSLATABLE,
        sqlstates.NO_SUCH_OPERATOR,
    ],
}


def draw_hazards(dice: Dice) -> list[Hazard]:
    """Few at a time: each is a reason not to batch, which would hide the others."""
    drawn = {dice.weighted(_WEIGHTS) for _ in range(dice.weighted({1: 7, 2: 3}))}
    if Hazard.VIEW in drawn and dice.chance(0.5):
        drawn.add(Hazard.ERROR)
    if Hazard.MISMATCH in drawn:
        # The tables with mismatches are read-only.
        drawn.discard(Hazard.WRITE)
    return [hazard for hazard in Hazard if hazard in drawn]


def errors_of(hazards: list[Hazard]) -> frozenset[str]:
    return frozenset(error for hazard in hazards for error in _ERRORS.get(hazard, []))
