"""Subqueries that only some driving rows reach, and subqueries that can fail."""

import subqueries
from conditions import correlation, row_filter
from routines import CHECKERS, IDENTITIES
from scope import Context, Source
from sqlstates import DIVISION_BY_ZERO, MORE_THAN_ONE_ROW


def guarded_value(context: Context, outer: Source) -> str:
    guard = row_filter(context, outer)
    kind = context.dice.choice(["then", "both", "coalesce", "chain"])
    if kind == "then":
        return f"CASE WHEN {guard} THEN {subqueries.value(context, [outer])} END"
    first = subqueries.number(context, [outer])
    if kind == "coalesce":
        return f"coalesce(nullif({outer['z']}, 0), {first})"
    second = subqueries.number(context, [outer])
    if kind == "both":
        return f"CASE WHEN {guard} THEN {first} ELSE {second} END"
    return f"coalesce({first}, {second})"


def guarded_test(context: Context, outer: Source) -> str:
    guard = row_filter(context, outer)
    return f"(NOT ({guard}) OR {subqueries.test(context, [outer])})"


def _keyed_by_division(context: Context, outer: Source) -> str:
    """Fails if z is zero: on a shard, or locally when pruning or unshippable."""
    inner = context.remote_scan()
    quotient = f"({outer['id']} + 40) / {outer['z']}"
    if context.dice.chance(0.2):
        quotient = f"unshippable({quotient})"
    elif context.dice.chance(0.15):
        quotient = f"{context.dice.choice(CHECKERS)}({outer['id']}, {outer['z']})"
    # With a second condition, a plan might never get to the division.
    key = inner.row[context.dice.choice(["id", "k"])]
    return f"(SELECT sum({inner.row['id']}) FROM {inner.sql} WHERE {key} = {quotient})"


def nonzero(context: Context, outer: Source) -> str:
    """`z <> 0`, mostly in ways that are hard to evaluate ahead of the row."""
    dice, z = context.dice, outer["z"]
    table = dice.choice([context.local_tables[0], context.schema.small_foreign])
    return dice.weighted(
        {
            f"{z} <> 0": 1,
            f"{dice.choice([*IDENTITIES, 'volatile_sql'])}({z}) <> 0": 2,
            f"(SELECT {z}) <> 0": 1,
            f"(SELECT count(*) * {z} FROM {table.name} counted) <> 0": 2,
        }
    )


def protected_division(context: Context, outer: Source) -> str:
    """A condition that fails only if a key is computed for a row that skips it.

    The planner may reorder a top-level AND, so none of these is one.
    """
    z, division = outer["z"], _keyed_by_division(context, outer)
    return context.dice.choice(
        [
            f"CASE WHEN {z} <> 0 THEN {division} END > 20",
            f"CASE {z} WHEN 0 THEN 0 ELSE {division} END < 50",
            f"({z} = 0 OR {division} > 20)",
            f"({z} <> 0 AND {division} > 20) IS TRUE",
            f"coalesce(CASE WHEN {z} = 0 THEN 0 END, {division}) < 50",
            f"CASE WHEN {nonzero(context, outer)} THEN {division} END > 20",
        ]
    )


def fallible(context: Context, outer: Source) -> tuple[str, str]:
    """A value that fails for some driving rows, and the only SQLSTATE it raises.

    It has one right answer only where every plan evaluates it for the same
    rows: in the outermost select list of a query without LIMIT.
    """
    dice = context.dice
    inner = context.remote_scan()
    row = inner.row
    rest = f"FROM {inner.sql} WHERE {correlation(context, inner, [outer])}"
    value, sqlstate = dice.choice(
        [
            (f"(SELECT {context.column(row)} {rest})", MORE_THAN_ONE_ROW),
            (f"(SELECT sum(60 / {row['z']}) {rest})", DIVISION_BY_ZERO),
            (_keyed_by_division(context, outer), DIVISION_BY_ZERO),
        ]
    )
    if dice.chance(0.6):
        reached = f"{outer['id']} % 4 = {dice.randrange(4)}"
        value = f"CASE WHEN {reached} THEN {value} END"
    return value, sqlstate
