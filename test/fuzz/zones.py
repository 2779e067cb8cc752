"""Queries that compute with times, wherever a shard could be asked to do it.

A shard's session has a time zone of its own. Each query has one such expression,
since stock sends some and keeps others. None needs a shard newer than version 11.
"""

from clocks import ZONED, ZONES
from datatypes import FIRST_REGULAR_RANK, RANKS
from scope import Context, Scan, Source

_ABBREVIATIONS = ("UTC", "EST", "CST", "IST", "NST", "NZDT")


def _expression(context: Context, row: Source) -> str:
    dice = context.dice
    column = row[dice.choice(["a", "a", "b"])]
    # Some of these functions fail on infinity.
    time = f"(CASE WHEN isfinite({column}) THEN {column} END)"
    literal = ZONED.literal(dice, dice.randrange(FIRST_REGULAR_RANK, RANKS))
    moment = f"{literal}::{dice.choice(['timestamptz', 'timestamptz', 'timestamp'])}"
    zone = dice.choice([*ZONES, *_ABBREVIATIONS])
    unit = dice.choice(["hour", "day", "month"])
    return dice.choice(
        [
            f"({time} AT TIME ZONE '{zone}')",
            f"({time} + interval '1 {unit}')",
            f"({time} - {moment})",
            f"{time}::{dice.choice(['date', 'time', 'timestamp', 'timestamptz'])}",
            f"age({time}, {moment})",
            f"date_trunc('{unit}', {time})",
            f"date_part('{unit}', {time})",
            f"to_char({time}, 'DD HH24:MI')",
            f"(({time}, interval '1 {unit}') OVERLAPS ({moment}, {moment}))::int",
        ]
    )


def query(context: Context) -> str:
    dice, local = context.dice, context.dice.choice(context.local_tables)
    # Stock itself sends the work on the first, which is in one part.
    events = Scan(dice.choices(context.schema.events, [1, 4])[0], "e")
    value, rows = _expression(context, events.row), events.sql
    key = dice.choice(["e.z", "e.id % 9"])
    return dice.weighted(
        {
            f"SELECT {value}::text, count(*) FROM {rows} GROUP BY 1": 1,
            f"SELECT count(DISTINCT {value}) FROM {rows}": 0.5,
            f"SELECT {key}, min({value}), max({value}) FROM {rows} GROUP BY 1": 4,
            f"SELECT count(*), sum(e.id) FROM {rows} GROUP BY {value}": 1,
            f"SELECT id, (SELECT max({value}) FROM {rows} WHERE {key} = o.z)"
            f" FROM {local.name} o": 1,
        }
    )
