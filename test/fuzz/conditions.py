"""Filters, and conditions that tie a remote scan to a driving row.

None can raise an error, because plans differ in which rows they test. That is
why arithmetic on k, which holds the extremes of its type, is done in int8.
"""

import data
from datatypes import NUMERIC
from routines import IDENTITIES
from scope import Context, Scan, Source


def row_filter(context: Context, row: Source) -> str:
    """A condition on one row that most rows pass."""
    dice = context.dice
    number = str(dice.randint(0, 3))
    if context.has_parameter and dice.chance(0.7):
        number = "$1"
    choices = [
        f"{row['z']} <> {number}",
        f"{row['id']} % 4 <> {number}",
        f"({row['z']} <= {number} OR {row['z']} IS NULL)",
        f"unshippable({row['id']}) % 4 <> {number}",
        f"{context.column(row)} IS NOT NULL",
    ]
    if dice.chance(0.1):
        function = dice.choice(["stable_sql", "volatile_sql"])
        choices.append(f"{function}({row['z']}) <> {number}")
    column = dice.choice([c for c in (*data.KEYS, "w") if c in row.columns])
    type = row.types[column]
    constant = type.literal(dice, dice.randrange(14))
    choices.append(f"{row[column]} <> {constant}::{type.name}")
    if dice.chance(0.5):
        function = dice.choice(["coalesce", "nullif", "least", "greatest"])
        other = f"{type.literal(dice, dice.randrange(14))}::{type.name}"
        choices += [
            f"{function}({row[column]}, {other}) <> {constant}::{type.name}",
            f"{row['id']} > stable_plpgsql({number})",
        ]
    return dice.choice(choices)


def key_column(context: Context, inner: Scan, outer: Source) -> str:
    """Favours keys that prune or use an index, which stock answers fastest."""
    weights = {}
    for column in ("id", *data.KEYS):
        if column in outer.columns:
            weight = 1.0 if inner.table.types[column].built_in else 0.05
            weight *= 1 if column in inner.table.indexed else 0.4
            weight *= 10 if column in inner.table.partition_keys else 1
            weights[column] = weight
    return context.dice.weighted(weights)


def styled(row: Source) -> str:
    """0 or 3 by DateStyle, which postgres_fdw changes to compute a parameter."""
    return f"strpos((date '2001-01-01' + {row['id']}::int)::text, '.')"


def key_value(context: Context, column: str, outer: Source) -> str:
    """An expression over the driving row to compare with the inner `column`."""
    dice = context.dice
    if column == "id" and dice.chance(0.7):
        column = "k"
    value, type = outer[column], outer.types[column]
    if dice.chance(0.8):
        return value
    choices = [
        f"coalesce({value}, {type.literal(dice, dice.randrange(30))}::{type.name})",
        f"({value}::text || '')::{type.name}",
        f"CASE WHEN {outer['z']} <> 1 THEN {value} END",
    ]
    if column in ("id", "k"):
        choices += [
            f"({value}::int8 + {outer['z']})",
            f"({value} % 5)",
            f"{dice.choice(IDENTITIES)}({value})",
            f"({value}::int8 + {styled(outer)})",
            f"(jsonb_build_object('key', {value}) ->> 'key')::int8",
        ]
    return dice.choice(choices)


def _selective(context: Context, inner: Scan, outer: Source) -> str:
    """Matches few rows for a key, which keeps chains and nesting small."""
    row = inner.row
    column = key_column(context, inner, outer)
    key, value = row[column], key_value(context, column, outer)
    return context.dice.weighted(
        {
            f"{key} = {value}": 30,
            f"{value} = {key}": 8,
            f"{key} >= {value} AND {key} <= {value}": 1.5,
            f"{row['id']} > {outer['k']} AND {row['id']} < {outer['k']}::int8 + 4": 1.5,
            f"{row['k']} IN ({outer['k']}, {outer['id']})": 1,
            f"({key} = {value} OR {row['id']} = {outer['id']})": 0.7,
            f"{key} IS NOT DISTINCT FROM {value}": 0.5,
            f"{row['k']}::int8 - 1 = {outer['k']}": 0.5,
        }
    )


def _second_key(context: Context, row: Source, outer: Source) -> str:
    dice = context.dice
    column = dice.choice([c for c in ("z", *data.KEYS) if c in outer.columns])
    operator = dice.choice(["=", "=", "=", "<=", ">=", "<>", "IS NOT DISTINCT FROM"])
    choices = {
        f"{row[column]} {operator} {outer[column]}": 8,
        f"unshippable({row['id']} + {outer['id']}) % 3 <> 0": 1,
    }
    if outer.types[column].respell:
        # Tells equal keys apart, as a cache that compares by equality cannot.
        choices[f"length({outer[column]}::text) % 2 = {row['id']} % 2"] = 4
    if outer.types[column] is NUMERIC:
        choices[f"scale({outer[column]} + {row['id']}) <> 1"] = 4
    return dice.weighted(choices)


def correlation(context: Context, inner: Scan, outers: list[Source]) -> str:
    dice = context.dice
    parts = [_selective(context, inner, dice.choice(outers))]
    if dice.chance(0.3):
        parts.append(_second_key(context, inner.row, dice.choice(outers)))
    if dice.chance(0.6 if context.has_parameter else 0.25):
        parts.append(row_filter(context, inner.row))
    if dice.chance(0.05):
        parts.append(row_filter(context, dice.choice(outers)))
    dice.shuffle(parts)
    return " AND ".join(parts)
