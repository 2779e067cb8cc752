"""Expressions over a row of a tenant's table, or of a subtree. None can fail."""

import reports
from clocks import DAY, ZONED, ZONES
from conditions import row_filter
from datatypes import FIRST_REGULAR_RANK, RANKS
from reach import Reach
from scope import Context, Source

_SPREADS = ("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp")


def conjunction(conditions: list[str]) -> str:
    return " AND ".join(conditions) or "true"


def _is_table(row: Source) -> bool:
    return "doc" in row.columns


def period(context: Context, row: Source) -> str:
    """A day or the like, which mostly depends on the session's time zone."""
    dice, a, b = context.dice, row["a"], row["b"]
    unit = dice.choice(["hour", "day", "day", "week", "month"])
    return dice.weighted(
        {
            f"date_trunc('{unit}', {a})": 4,
            f"{a}::date": 4,
            f"date_trunc('{unit}', {b})": 1,
            f"date_trunc('{unit}', {b}::timestamptz)": 0.5,
            f"({a} AT TIME ZONE '{dice.choice(ZONES)}')::date": 1,
        }
    )


def number(context: Context, row: Source) -> str:
    """A small integer."""
    dice, k, z = context.dice, row["k"], row["z"]
    choices = {
        z: 6,
        k: 2,
        f"coalesce({z}, {k}, 7)": 1,
        f"CASE WHEN {z} > 0 THEN {k} WHEN {z} IS NULL THEN -1 END": 1,
        f"CASE {z} WHEN 1 THEN 5 WHEN 2 THEN {k} ELSE 0 END": 0.5,
        f"({row['id']} % {dice.randint(2, 5)})": 1,
    }
    if _is_table(row):
        choices[f"({row['doc']} ->> 'n')::int"] = 1
        choices[f"{row['flag']}::int"] = 0.5
        hour = f"date_part('hour', {row['a']})::int"
        choices[f"CASE WHEN isfinite({row['a']}) THEN {hour} END"] = 0.5
    return dice.weighted(choices)


def _table_tests(context: Context, row: Source) -> dict[str, float]:
    dice, doc = context.dice, row["doc"]
    rank = dice.randrange(FIRST_REGULAR_RANK, RANKS)
    day, moment = DAY.literal(dice, rank), ZONED.literal(dice, rank)
    truth = dice.choice(["TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "NOT UNKNOWN"])
    kind = dice.choice(["'k0'", "'k1'", "'it''s'"])
    return {
        f"{doc} ->> 'kind' {dice.choice(['=', '<>'])} {kind}": 3,
        f"({doc} -> 'in' ->> 'n')::int > {rank}": 1,
        f"coalesce({doc} ->> 'kind', 'k0') = {kind}": 1,
        f"({doc} @> '{{\"n\": 1}}' OR NOT {doc} ? 'in')": 0.5,
        f"{row['flag']} IS {truth}": 3,
        f"{period(context, row)} {dice.choice(['=', '<', '>=', '<>'])} {day}": 3,
        f"({row['a']}, {row['id']}) < ({moment}::timestamptz, 60)": 1,
        f"{row['a']} < now() - interval '7 days'": 0.5,
        f"{dice.randrange(4)} = ANY ({row['tags']})": 0.5,
    }


def test(context: Context, row: Source) -> str:
    dice, value = context.dice, number(context, row)
    bound = "$1" if context.has_parameter and dice.chance(0.5) else dice.randrange(4)
    operator = dice.choice(["<", "<=", ">", ">=", "<>"])
    choices = {
        f"{value} {operator} {bound}": 4,
        f"({row['z']}, {row['id']}) {operator} ({bound}, {dice.randrange(120)})": 3,
        f"({value} > {bound}) IS {dice.choice(['', 'NOT '])}TRUE": 1,
        f"{value} IS DISTINCT FROM {bound}": 1,
        f"CASE WHEN {row['z']} = {bound} THEN {row['k']} > 9 ELSE true END": 1,
        row_filter(context, row): 1.5,
    }
    return dice.weighted(
        choices | (_table_tests(context, row) if _is_table(row) else {})
    )


def tests(context: Context, row: Source) -> list[str]:
    count = context.dice.weighted({0: 5, 1: 4, 2: 1})
    return [test(context, row) for _ in range(count)]


def match(reach: Reach, a: Source, b: Source) -> str:
    """Mostly on the shard key. The rest must not be taken for it."""
    dice = reach.context.dice
    same = f"{a['tenant']} = {b['tenant']}"
    k, z, id = (f"{a[column]} = {b[column]}" for column in ("k", "z", "id"))
    return dice.weighted(
        {
            f"{same} AND {k}": 8,
            f"{z} AND {same}": 4,
            f"{same} AND {id}": 2,
            f"{same} AND {a['id']} = {b['k']}": 1,
            same: 3 if _is_table(a) and _is_table(b) else 0,
            id: 1,
            f"{a['tenant']} IS NOT DISTINCT FROM {b['tenant']} AND {k}": 0.5,
            f"{a['tenant']} = {reach.tenant_of(b['z'])} AND {k}": 0.5,
        }
    )


def key(context: Context, row: Source) -> str:
    """Something to group by, other than the shard key."""
    choices = {row["z"]: 3.0, f"({number(context, row)} + 1)": 3}
    if _is_table(row):
        choices |= {period(context, row): 4, f"({row['doc']} ->> 'kind')": 1}
        choices[row["flag"]] = 1
    return context.dice.weighted(choices)


def whole_aggregate(context: Context, row: Source) -> str:
    """One whose value is a small integer."""
    dice, value = context.dice, number(context, row)
    return dice.choice(
        [
            "count(*) % 50",
            f"count(DISTINCT {value})",
            f"{dice.choice(['min', 'max'])}({value})",
            f"(sum({value}) % 50)::int",
            f"(count(*) FILTER (WHERE {test(context, row)})) % 50",
            f"({dice.choice(_SPREADS)}({value}) % 50)::int",
        ]
    )


def aggregate(context: Context, row: Source) -> str:
    """Takes the spread only of exact numbers, since rounding depends on the plan."""
    dice, value = context.dice, number(context, row)
    exact = dice.choice([value, value, f"{value}::int8", f"{value} * 1.25"])
    fraction = dice.choice(["0.5", "0.9"])
    return dice.weighted(
        {
            reports.aggregate(context, row): 4,
            whole_aggregate(context, row): 2,
            f"{dice.choice(['sum', 'avg'])}({exact})": 2,
            f"{dice.choice(_SPREADS)}({exact})": 3,
            f"count(DISTINCT {dice.choice([row['tenant'], key(context, row)])})": 2,
            f"array_agg({value} ORDER BY {value} DESC)": 0.5,
            f"string_agg({row['id']}::text, ',' ORDER BY {row['id']})": 0.5,
            f"percentile_disc({fraction}) WITHIN GROUP (ORDER BY {value})": 0.5,
        }
    )
