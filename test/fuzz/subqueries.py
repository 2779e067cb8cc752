"""Correlated subqueries that have one right value and cannot fail."""

from typing import Sequence

import calls
import data
from conditions import correlation, key_column, key_value, row_filter
from scope import Context, Scan, Source

_NESTING_SHARE = 0.08
_MAX_DEPTH = 2


def total_order(context: Context, row: Source) -> str:
    dice = context.dice
    tie_breaker = row["id"] + dice.choice(["", " DESC"])
    if dice.chance(0.3):
        return tie_breaker
    direction = dice.choice(["", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    return f"{context.column(row)}{direction}, {tie_breaker}"


def aggregate(context: Context, row: Source) -> str:
    """Ordered where order matters, and never a sum of floats."""
    column = context.dice.choice(row.sound_columns)
    value, type = row[column], row.types[column]
    choices = {
        "count(*)": 2,
        f"sum({row['k']})": 1,
        f"avg({row['id']})": 1,
        f"count(DISTINCT {value})": 1,
        f"sum({row['id']}) FILTER (WHERE {row['z']} > 0)": 1,
        f"string_agg({value}::text, '|' ORDER BY {row['id']}, {value}::text)": 1,
    }
    if type.has_min_max and not type.respell:
        choices[f"{context.dice.choice(['min', 'max'])}({value})"] = 3
    return context.dice.weighted(choices)


def _nests(context: Context, depth: int) -> bool:
    return (
        not context.pinned
        and depth < _MAX_DEPTH
        and context.dice.chance(_NESTING_SHARE)
    )


def test_after_match(context: Context, row: Source, outer: Source, depth: int) -> str:
    """A subquery on a remote row, which stock runs only once the key has matched.

    Were the driving row not mentioned, a join would run it for the whole table.
    """
    return f"({test(context, [row, row, outer], depth)} OR {outer['id']} < 0)"


def body(context: Context, inner: Scan, outers: list[Source], depth: int = 0) -> str:
    """The FROM and WHERE clauses of a subquery over `inner`."""
    dice = context.dice
    tables = inner.sql
    if _nests(context, depth):
        outer = dice.choice(outers)
        nested = test_after_match(context, inner.row, outer, depth + 1)
        return (
            f"FROM {tables} WHERE {correlation(context, inner, [outer])} AND {nested}"
        )
    where = correlation(context, inner, outers)
    if (
        inner.table is context.schema.unsplit
        and not context.pinned
        and dice.chance(0.08)
    ):
        # A join that postgres_fdw can push down.
        other = Scan(inner.table, context.alias("t"))
        tables += f" JOIN {other.sql} ON {other.row['id']} = {inner.row['id']}"
        where += f" AND {other.row['z']} <> 1"
    return f"FROM {tables} WHERE {where}"


def number(context: Context, outers: list[Source], depth: int = 0) -> str:
    """A subquery, or a function that holds one, whose value is an integer."""
    if calls.is_drawn(context):
        return calls.number(context, context.dice.choice(outers))
    inner = context.remote_scan()
    row, rest = inner.row, body(context, inner, outers, depth)
    if context.dice.chance(0.3):
        return (
            f"(SELECT {row['id']} {rest} ORDER BY {total_order(context, row)} LIMIT 1)"
        )
    if context.dice.chance(0.05):
        # The aggregate belongs to the subquery, though it reads only a parameter.
        return f"(SELECT sum(x) FROM (SELECT {outers[0]['z']} AS x {rest}) copies)"
    output = context.dice.choice(["count(*)", f"sum({row['z']})", f"max({row['id']})"])
    return f"(SELECT {output} {rest})"


def _output(context: Context, row: Source, outers: list[Source], depth: int) -> str:
    if _nests(context, depth):
        return value(context, [row], depth + 1)
    if context.dice.chance(0.15):
        outer = context.dice.choice(outers)
        return f"ROW({context.column(row)}, {context.column(outer)})::text"
    return context.column(row)


def value(context: Context, outers: list[Source], depth: int = 0) -> str:
    """A subquery of any type, or a function that holds one."""
    dice = context.dice
    if calls.is_drawn(context):
        return calls.value(context, dice.choice(outers))
    kind = dice.weighted({"aggregate": 3, "first": 3, "id": 2, "array": 2, "test": 3})
    if kind == "test":
        return test(context, outers, depth)
    inner = context.remote_scan()
    row = inner.row
    if kind == "aggregate":
        rest = body(context, inner, outers, depth)
        having = " HAVING count(*) > 1" if dice.chance(0.1) else ""
        return f"(SELECT {aggregate(context, row)} {rest}{having})"
    output = _output(context, row, outers, depth)
    if kind == "id":
        key = key_value(context, "id", dice.choice(outers))
        if not context.pinned and dice.chance(0.25):
            key = number(context, outers, _MAX_DEPTH)
        return f"(SELECT {output} FROM {inner.sql} WHERE {row['id']} = {key})"
    rest = f"{body(context, inner, outers, depth)} ORDER BY {total_order(context, row)}"
    if kind == "first":
        return f"(SELECT {output} {rest} LIMIT 1{dice.choice(['', '', ' OFFSET 1'])})"
    # ARRAY() rejects arrays of unequal shape. The alias keeps ORDER BY off the cast.
    limit = dice.choice(["", " LIMIT 3"])
    return f"ARRAY(SELECT ({output})::text AS element {rest}{limit})"


def exists(context: Context, outers: list[Source], depth: int = 0) -> str:
    rest = body(context, context.remote_scan(), outers, depth)
    # OFFSET keeps it from being joined or hashed.
    fence = " OFFSET 0" if context.pinned else ""
    return f"{context.dice.choice(['', 'NOT '])}EXISTS (SELECT 1 {rest}{fence})"


def exists_in_exists(context: Context, outer: Source) -> str:
    """Both levels can become joins."""
    inner = context.remote_scan()
    where = correlation(context, inner, [outer])
    where += " AND " + exists(context, [inner.row], _MAX_DEPTH)
    return f"EXISTS (SELECT 1 FROM {inner.sql} WHERE {where})"


def uncorrelated_in(
    context: Context, outer: Source, operators: Sequence[str] = ("IN", "NOT IN")
) -> str:
    inner = context.uncorrelated_scan()
    column = key_column(context, inner, outer)
    # One NULL in the list would make every NOT IN unknown or false.
    where = context.dice.choice(
        [f"{inner.row[column]} IS NOT NULL", row_filter(context, inner.row)]
    )
    return (
        f"{key_value(context, column, outer)} {context.dice.choice(operators)}"
        f" (SELECT {inner.row[column]} FROM {inner.sql} WHERE {where})"
    )


def test(context: Context, outers: list[Source], depth: int = 0) -> str:
    """A boolean expression around one subquery."""
    dice = context.dice
    outer = dice.choice(outers)
    kind = dice.weighted(
        {"exists": 4, "compare": 3, "quantified": 3, "row in": 1, "row": 1}
        | {"in": 1 if context.may_hash else 0}
    )
    if kind == "exists":
        return f"({exists(context, outers, depth)})"
    if kind == "in":
        return f"({uncorrelated_in(context, outer)})"
    if kind == "compare":
        operator = dice.choice(["<", ">=", "<>"])
        return f"({outer['z']} {operator} {number(context, outers, depth)})"
    inner = context.remote_scan()
    row, rest = inner.row, body(context, inner, outers, depth)
    column = dice.choice([c for c in ("z", *data.KEYS) if c in outer.columns])
    if kind == "quantified":
        operator = dice.choice(["IN", "NOT IN", "<= ANY", "<> ANY", ">= ALL", "= ALL"])
        return f"({outer[column]} {operator} (SELECT {row[column]} {rest}))"
    pair = f"({outer[column]}, {outer['z']})"
    select = f"SELECT {row[column]}, {row['z']} {rest}"
    if kind == "row in":
        return f"({pair} {dice.choice(['IN', 'NOT IN'])} ({select}))"
    operator = dice.choice(["=", "<", ">=", "<>"])
    return (
        f"({pair} {operator} ({select} ORDER BY {total_order(context, row)} LIMIT 1))"
    )
