"""Whole queries. Each has exactly one right answer, whatever its plan."""

from dataclasses import dataclass
from typing import Callable

import filters
import guards
import reports
import subqueries
from conditions import correlation
from datatypes import INT8
from scope import Context, Source, source
from sources import (
    Select,
    add_function_join,
    add_join,
    add_lateral,
    add_lookup_column,
    add_semi_join,
    add_view_join,
    driving_side,
)


@dataclass
class Query:
    sql: str
    ordered: bool = False
    # The SQLSTATEs that are a right answer.
    errors: frozenset[str] = frozenset()


def _finish(context: Context, select: Select, first_order: str = "") -> Query:
    dice = context.dice
    # Without aliases, a cast or subquery would make a name in ORDER BY ambiguous.
    select.outputs = [f"{sql} AS c{i}" for i, sql in enumerate(select.outputs)]
    limit = f" LIMIT {dice.randint(1, 12)}{dice.choice(['', '', ' OFFSET 2'])}"
    if first_order or dice.chance(0.35):
        order = [first_order] if first_order else []
        order += [key + dice.choice(["", "", " DESC"]) for key in select.identity]
        tail = f"\nORDER BY {', '.join(order)}{dice.choice(['', limit])}"
        return Query(select.sql(tail), ordered=True)
    if select.where and dice.chance(0.08):
        # Which rows an unordered LIMIT keeps is open, but not how many.
        return Query(f"SELECT count(*) FROM ({select.sql(limit)}) page")
    if dice.chance(0.06):
        how = dice.choice(["MATERIALIZED", "NOT MATERIALIZED"])
        twice = "TABLE shared UNION ALL TABLE shared"
        return Query(f"WITH shared AS {how} ({select.sql()})\n{twice}")
    return Query(select.sql())


def _add_output(context: Context, select: Select) -> None:
    outer = context.dice.choice(select.rows)
    kind = context.dice.weighted({"plain": 7, "guarded": 2, "division": 1})
    if kind == "plain":
        select.outputs.append(subqueries.value(context, select.rows))
    elif kind == "guarded":
        select.outputs.append(guards.guarded_value(context, outer))
    else:
        select.outputs.append(guards.protected_division(context, outer))


def _add_filter(context: Context, select: Select) -> None:
    outer, joined = select.rows[0], select.rows[-1]
    kind = context.dice.weighted({"plain": 6, "guarded": 3, "division": 1})
    if kind == "plain" and joined is outer:
        select.where.append(subqueries.test(context, [outer]))
    elif kind == "plain":
        select.where.append(subqueries.test_after_match(context, joined, outer, 0))
    elif kind == "guarded":
        select.where.append(guards.guarded_test(context, outer))
    else:
        select.where.append(guards.protected_division(context, outer))


def _add_filtered_join(context: Context, select: Select) -> None:
    add_join(context, select, subquery_filter=True)


_Parts = dict[Callable[[Context, Select], None], float]
_JOINS: _Parts = {add_join: 5, add_semi_join: 4, add_lateral: 5}
_PARTS: _Parts = {
    **_JOINS,
    _add_output: 7,
    _add_filter: 3,
    _add_filtered_join: 0.5,
    add_view_join: 1.5,
    add_function_join: 0.7,
    add_lookup_column: 0.7,
}


def add_part(context: Context, select: Select) -> None:
    context.dice.weighted(_PARTS)(context, select)


def _composed(context: Context) -> Select:
    select = driving_side(context)
    for _ in range(context.dice.weighted({1: 16, 2: 3.5, 3: 0.5})):
        add_part(context, select)
    return select


def _plain(context: Context) -> Query:
    return _finish(context, _composed(context))


def _ordered_by_subquery(context: Context) -> Query:
    select = driving_side(context)
    return _finish(context, select, subqueries.number(context, select.rows))


def _aggregated(context: Context) -> Query:
    """Aggregates over joins, or of a subquery."""
    dice = context.dice
    select = driving_side(context)
    if dice.chance(0.4):
        dice.weighted(_JOINS)(context, select)
        output = subqueries.aggregate(context, select.rows[-1])
    else:
        function = dice.choice(["sum", "max", "count"])
        output = f"{function}({subqueries.number(context, select.rows)})"
    z = select.rows[0]["z"]
    tail = dice.choice(["", f"\nGROUP BY {z}", f"\nGROUP BY ROLLUP ({z})"])
    select.outputs = [z, output] if tail else [output]
    return Query(select.sql(tail))


def _above_group_by(context: Context) -> Query:
    select = driving_side(context)
    row = select.rows[0]
    columns = {"id": f"max({row['id']})", "k": row["k"], "z": row["z"]}
    group = Source({column: row.types[column] for column in columns}, columns)
    select.outputs = [row["k"], row["z"], "count(*)"]
    tail = f"\nGROUP BY {row['k']}, {row['z']}"
    if context.dice.chance(0.5):
        select.outputs.append(subqueries.value(context, [group]))
    else:
        tail += f"\nHAVING {subqueries.test(context, [group])}"
    return Query(select.sql(tail))


def _windowed(context: Context) -> Query:
    select = driving_side(context)
    row, number = select.rows[0], subqueries.number(context, select.rows)
    select.outputs.append(
        context.dice.choice(
            [
                f"sum({number}) OVER (ORDER BY {row['id']})",
                f"lag({number}) OVER (PARTITION BY {row['z']} ORDER BY {row['id']})",
                f"rank() OVER (ORDER BY {number})",
                f"row_number() OVER (ORDER BY {row['id']}) + {number}",
            ]
        )
    )
    return _finish(context, select)


def _recursive(context: Context) -> Query:
    dice = context.dice
    start, inner = context.local_scan(), context.remote_scan()
    walk = source("walk", {"id": INT8, "k": INT8, "z": INT8})
    row = inner.row
    step = f"{row['id']}::int8, {row['k']}::int8, {row['z']}::int8, depth + 1"
    if dice.chance(0.5):
        join = f"JOIN {inner.sql} ON {row['id']} = walk.k"
    else:
        join = (
            f"JOIN LATERAL (SELECT * FROM {inner.sql}"
            f" WHERE {correlation(context, inner, [walk])}"
            f" ORDER BY {subqueries.total_order(context, row)} LIMIT 1)"
            f" {inner.alias} ON true"
        )
    return Query(
        "WITH RECURSIVE walk (id, k, z, depth) AS ("
        f"\nSELECT id::int8, k::int8, z::int8, 0 FROM {start.sql}"
        f"\n{dice.choice(['UNION', 'UNION ALL'])}"
        f"\nSELECT {step} FROM walk {join} WHERE depth < {dice.randint(1, 3)})"
        "\nTABLE walk"
    )


def _filtered(context: Context) -> Query:
    return Query(*filters.query(context))


def _report(context: Context) -> Query:
    return Query(*reports.query(context))


_SHAPES: dict[Callable[[Context], Query], float] = {
    _plain: 40,
    _ordered_by_subquery: 1.5,
    _aggregated: 4,
    _above_group_by: 3,
    _windowed: 2,
    _recursive: 1.5,
    _filtered: 14,
    _report: 7,
}


def query(context: Context) -> Query:
    return context.dice.weighted(_SHAPES)(context)


def fallible_query(context: Context) -> Query:
    if context.dice.chance(0.25):
        sql, sqlstate = filters.fallible_query(context)
        return Query(sql, errors=frozenset([sqlstate]))
    select = driving_side(context)
    value, sqlstate = guards.fallible(context, select.rows[0])
    select.outputs.append(value)
    return Query(select.sql(), errors=frozenset([sqlstate]))
