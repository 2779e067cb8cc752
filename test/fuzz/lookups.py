"""Correlated subqueries for pinned cases.

Plans differ in how many of a scan's rows they read, and in their order. So nothing
that fails or has an effect depends on an inner row, or runs while a scan is open.
"""

from typing import Callable

import operands
import subqueries
from conditions import correlation, row_filter, styled
from guards import nonzero
from hazards import Hazard
from scope import Context, Scan, Source

_MAX_DEPTH = 2


def _mismatched_term(context: Context, row: Source, outer: Source, sent: bool) -> str:
    dice = context.dice
    column = dice.weighted({"a": 3, "b": 3, "k": 1, "id": 0.5})
    key, value = row[column], outer[column] if sent else f"opaque({outer[column]})"
    expressions = row.types[column].expressions
    # On a shard these can overflow, in rows that depend on its plan.
    if expressions and not sent and dice.chance(0.5):
        expression = dice.choice(expressions)
        key, value = expression.format(key), expression.format(value)
    return f"{key} {dice.weighted({'=': 6, '<': 1, '>=': 1})} {value}"


def mismatched(context: Context, row: Source, outer: Source, may_send: bool) -> str:
    """Conditions of which stock sends some and keeps others."""
    dice = context.dice
    return " AND ".join(
        _mismatched_term(context, row, outer, may_send and dice.chance(0.45))
        for _ in range(dice.weighted({1: 3, 2: 2}))
    )


def _condition(context: Context, inner: Scan, outer: Source, whole: bool) -> str:
    """`whole` says that the scan is read to its end."""
    dice, hazards, row = context.dice, context.hazards, inner.row
    key = row[dice.choice(["id", "k"])]
    choices = {
        correlation(context, inner, [outer]): 3.0,
        f"{key} = {outer['k']}": 10 if Hazard.WRITE in hazards else 2,
        f"{key} = {operands.steady(context, outer)}": 3,
        f"{key} = (SELECT {operands.operand(context, outer)})": 0.7,
    }
    if whole:
        # Finds more rows than the smallest work_mem can hold.
        broad = dice.choice([f"{row['id']} > {outer['id']} +", f"{row['z']} ="])
        choices[f"{broad} {styled(outer)} AND opaque({row['w']}) <> ''"] = 1
    if Hazard.MISMATCH in hazards and "a" in outer.columns:
        choices[mismatched(context, row, outer, may_send=True)] = 25
    if Hazard.SEQUENCE in hazards and whole:
        choices[f"{row['id']} = ticked({outer['id']})"] = 0.5
    if Hazard.ERROR in hazards and inner.table is context.schema.unsplit:
        # Stock computes such a key only once a row has arrived.
        sent = dice.choice([f"{row['id']} < 0", f"{row['k']} = {outer['k']}"])
        failing = operands.failing(context, outer, shippable=False)
        choices[f"{sent} AND {row['id']} = {failing}"] = 3
    return dice.weighted(choices)


def _from_view(context: Context, outer: Source) -> str:
    """Reads at most one row, or all that match, so that its traces are fixed."""
    dice = context.dice
    inner = Scan(dice.choice(context.schema.views), context.alias("v"))
    row, key = inner.row, operands.plain(context, outer)
    if dice.chance(0.7):
        return f"SELECT {row['w']} FROM {inner.sql} WHERE {row['id']} = {key}"
    return (
        f"SELECT string_agg({row['w']}, '' ORDER BY {row['id']})"
        f" FROM {inner.sql} WHERE {row['k']} = {key}"
    )


def row_query(context: Context, outer: Source) -> str:
    """A SELECT of one text column and at most one row."""
    dice = context.dice
    if Hazard.VIEW in context.hazards and dice.chance(0.5):
        return _from_view(context, outer)
    inner = context.remote_scan()
    row = inner.row
    if dice.chance(0.35):
        where = _condition(context, inner, outer, whole=False)
        tail = f" ORDER BY {row['id']}{dice.choice(['', ' DESC'])} LIMIT 1"
        # Without a limit the scan stays open, and a setting could change its key.
        if (
            where.startswith(f"{row['id']} = ")
            and Hazard.SETTING not in context.hazards
        ):
            tail = ""
        output = f"concat({row['id']}, right({row['w']}, 9))"
        return f"SELECT {output} FROM {inner.sql} WHERE {where}{tail}"
    column = dice.choice(["w", dice.choice(list(row.columns))])
    shown = f"right(opaque({row[column]})::text, 9)"
    output = dice.weighted(
        {
            f"{subqueries.aggregate(context, row)}::text": 2,
            f"concat(count(*), string_agg({shown}, '|' ORDER BY {row['id']}))": 3,
        }
    )
    if dice.chance(0.1):
        output = f"concat({output}, {operands.operand(context, outer)})"
    where = _condition(context, inner, outer, whole="count(*)" in output)
    having = " HAVING count(*) > 0" if dice.chance(0.3) else ""
    return f"SELECT {output} FROM {inner.sql} WHERE {where}{having}"


def arms(context: Context, outer: Source) -> str:
    """A UNION ALL of one text column, whose later arms may never be started."""
    count = context.dice.weighted({2: 4, 3: 1})
    return " UNION ALL ".join(f"({row_query(context, outer)})" for _ in range(count))


def guard(context: Context, outer: Source) -> str:
    choices = {
        row_filter(context, outer): 2.0,
        f"{operands.operand(context, outer)} % 2 = 0": 2,
        f"({row_query(context, outer)}) IS NOT NULL": 1,
    }
    if Hazard.ERROR in context.hazards:
        choices[nonzero(context, outer)] = 12
    return context.dice.weighted(choices)


def _scalar(context: Context, outer: Source, depth: int) -> str:
    return f"({row_query(context, outer)})"


def _ordinary(context: Context, outer: Source, depth: int) -> str:
    return f"({subqueries.value(context, [outer])})::text"


def _hashed(context: Context, outer: Source, depth: int) -> str:
    """Stock reads the table once, when the first row needs it."""
    return f"({subqueries.uncorrelated_in(context, outer)})::text"


def _first_arms(context: Context, outer: Source, depth: int) -> str:
    union = arms(context, outer)
    return context.dice.choice(
        [
            f"(EXISTS ({union}))::text",
            f"({union} LIMIT 1)",
            f"ARRAY({union} LIMIT 2)::text",
        ]
    )


def _guarded(context: Context, outer: Source, depth: int) -> str:
    test, then = guard(context, outer), value(context, outer, depth + 1)
    return context.dice.weighted(
        {
            f"CASE WHEN {test} THEN {then} END": 4,
            f"(NOT ({test}) OR {then} IS NULL)::text": 1,
            # A one-time filter.
            f"(SELECT {then} WHERE {test})": 3,
        }
    )


def _repeated(context: Context, outer: Source, depth: int) -> str:
    """Rescans beneath one driving row."""
    alias = context.alias("g")
    row = Source(outer.types, outer.columns | {"id": f"({outer['id']} + {alias})"})
    if Hazard.WRITE in context.hazards:
        # A scan whose parameters stay the same sees writes or not, by fetch_size.
        columns = {c: f"({row[c]} + 0 * {alias})" for c in ("id", "k", "z")}
        row = Source(outer.types, columns)
    return (
        f"ARRAY(SELECT concat({value(context, row, depth + 1)},"
        f" {operands.operand(context, row)}) FROM generate_series(0, 1) {alias})::text"
    )


def value(context: Context, outer: Source, depth: int = 0) -> str:
    """Text that depends on a remote table."""
    kinds: dict[Callable[[Context, Source, int], str], float] = {
        _scalar: 5,
        _ordinary: 2,
        _first_arms: 2,
    }
    if context.may_hash:
        kinds[_hashed] = 6 if Hazard.WRITE in context.hazards else 0.3
    if depth < _MAX_DEPTH:
        risky = Hazard.ERROR in context.hazards and depth == 0
        kinds |= {_guarded: 16 if risky else 3, _repeated: 0.4}
    return context.dice.weighted(kinds)(context, outer, depth)
