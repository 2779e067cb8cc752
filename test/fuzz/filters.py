"""Queries of the event tables, with filters that postgres_fdw would keep local.

The two sides run at different moments, so no answer may depend on the time: the
clock is either far from every row, or cancels out.
"""

import sqlstates
from clocks import DAY, UNZONED, ZONED
from datatypes import RANKS, Type
from mismatches import RELABELLED, UNKNOWN_LABEL
from scope import Context, Scan, Source

_COMPARISONS = ["=", "<", "<=", ">", ">=", "<>"]
_TIMES = {"a": ZONED, "b": UNZONED, "day": DAY}


def _literal(context: Context, type: Type) -> str:
    text = type.literal(context.dice, context.dice.randrange(RANKS))
    return f"{text}::{type.name}"


def _moment(context: Context) -> str:
    """A date or a timestamp of either kind, which uses no column."""
    dice = context.dice
    fixed = _literal(context, dice.choice(list(_TIMES.values())))
    day = DAY.regular(dice.randrange(RANKS))
    hours = dice.randrange(-30, 30)
    return dice.weighted(
        {
            fixed: 6,
            f"{fixed} + interval '{hours} hours'": 1,
            f"{fixed} - interval '1 day'": 1,
            f"{fixed} + (now() - current_timestamp)": 2,
            f"current_date - (current_date - date '{day}')": 2,
            f"to_date('{day}', 'YYYY-MM-DD')": 1,
            f"to_timestamp('{day} 0{dice.randrange(8)}', 'YYYY-MM-DD HH24')": 1,
            f"date_trunc('day', {fixed})": 1,
            "now() - interval '7 days'": 0.7,
            dice.choice(["current_date", "localtimestamp", "NULL::date"]): 0.7,
        }
    )


def _time_test(context: Context, row: Source) -> str:
    dice = context.dice
    column = row[dice.choice(list(_TIMES))]
    operand = dice.weighted(
        {
            column: 8,
            f"{column}::date": 4,
            f"{column}::{dice.choice(['timestamp', 'timestamptz'])}": 1,
            f"date_trunc('day', {column})": 0.5,
            f"coalesce({column}, {_moment(context)})": 1,
        }
    )
    first, second = _moment(context), _moment(context)
    return dice.weighted(
        {
            f"{operand} {dice.choice(_COMPARISONS)} {first}": 6,
            f"{first} {dice.choice(_COMPARISONS)} {operand}": 2,
            f"{operand} BETWEEN SYMMETRIC {first} AND {second}": 1,
            f"{operand} IN ({first}, {second})": 1,
        }
    )


def _stable_number(context: Context) -> str:
    dice = context.dice
    number = dice.choice([dice.randrange(4), dice.randrange(RANKS)])
    choices = [
        f"stable_sql({number})",
        f"stable_plpgsql({number})",
        f"(current_setting('fuzz.mark')::int + {number})",
        f"coalesce(current_setting('fuzz.unset', true)::int, {number})",
        f"(length(current_setting('TimeZone')) + {number})",
        f"(strpos(date '2001-01-01'::text, '.') + {number})",
    ]
    if context.has_parameter:
        choices += ["stable_plpgsql($1)"] * 3
    return dice.choice(choices)


def _number_test(context: Context, row: Source) -> str:
    dice = context.dice
    x, y = (row[column] for column in dice.sample(["id", "k", "z"], 2))
    other = dice.choice([y, str(dice.randrange(4)), _stable_number(context)])
    function = dice.choice(["coalesce", "nullif", "least", "greatest"])
    operands = dice.choice([f"{x}, {other}", f"{other}, {x}"])
    operand = dice.choice([x, f"{function}({operands})"])
    bound = dice.choice([str(dice.randrange(RANKS)), _stable_number(context)])
    return dice.weighted(
        {
            f"{operand} {dice.choice(_COMPARISONS)} {bound}": 8,
            f"{operand} IN ({bound}, {_stable_number(context)})": 1,
            f"{operand} IS {dice.choice(['', 'NOT '])}NULL": 1,
            f"{operand} IS DISTINCT FROM {bound}": 1,
        }
    )


def _label_test(context: Context, row: Source) -> str:
    dice = context.dice
    name = dice.choice(list(RELABELLED))
    column, type = row[name], row.types[name]
    labels = [_literal(context, type) for _ in range(3)]
    if name == "shorter" and dice.chance(0.4):
        labels[0] = f"'{UNKNOWN_LABEL}'::{type.name}"
    return dice.weighted(
        {
            f"{column} {dice.choice(['=', '=', *_COMPARISONS])} {labels[0]}": 5,
            f"{column} {dice.choice(['', 'NOT '])}IN ({', '.join(labels)})": 3,
            f"{column} = ANY (ARRAY[{labels[0]}, NULL])": 0.5,
            f"{column} = ({labels[0]}::text || '')::{type.name}": 1,
            f"coalesce({column}, {labels[1]}) = {labels[0]}": 0.5,
        }
    )


def _pattern_test(context: Context, row: Source) -> str:
    dice = context.dice
    pattern = dice.choice(["'V00%'", "'%1_'", "'É%'", "'IT''S'", "'%\\\\%'", "'null'"])
    if dice.chance(0.2):
        pattern = f"concat('V0', {_stable_number(context)}, '%')"
    return f"{row['w']} {dice.choice(['', '', 'NOT '])}ILIKE {pattern}"


def _test(context: Context, row: Source) -> str:
    kinds = {_time_test: 5, _number_test: 4, _label_test: 2, _pattern_test: 1}
    return context.dice.weighted(kinds)(context, row)


def _condition(context: Context, row: Source) -> str:
    first, second = _test(context, row), _test(context, row)
    return context.dice.weighted(
        {
            first: 8,
            f"{first} AND {second}": 2,
            f"({first} OR {second})": 1,
            f"NOT ({first})": 1,
            f"({first}) IS NOT TRUE": 0.5,
            "true": 1,
        }
    )


def _events(context: Context) -> Scan:
    return Scan(context.dice.choice(context.schema.events), context.alias("e"))


def query(context: Context) -> tuple[str, bool]:
    """A query, and whether its rows are in a total order."""
    dice = context.dice
    events, local = _events(context), context.local_scan()
    row, where = events.row, _condition(context, events.row)
    rows, shown = f"{events.sql} WHERE {where}", row[dice.choice(list(row.columns))]
    key = f"{row[dice.choice(['id', 'k'])]} = {local.row['k']}"
    order = f"{shown}{dice.choice(['', ' DESC', ' NULLS FIRST'])}, {row['id']}"
    limit = f"LIMIT {dice.choice([1, 3, 20, 150])}{dice.choice(['', '', ' OFFSET 2'])}"
    paged = f"SELECT {row['id']}, {shown} AS shown FROM {rows} ORDER BY {order} {limit}"
    sql = dice.weighted(
        {
            f"SELECT {row['id']}, {shown} AS shown FROM {rows}": 4,
            paged: 4,
            f"SELECT count(*), max({row['a']}), sum({row['id']}) FROM {rows}": 2,
            f"SELECT {row['z']}, count(*) FROM {rows} GROUP BY 1": 1,
            f"SELECT count(*) FROM (SELECT FROM {rows} {limit}) page": 1,
            f"SELECT {local.row['id']}, {shown} AS shown FROM {local.sql}"
            f" {dice.choice(['', 'LEFT '])}JOIN {events.sql} ON {key} AND {where}": 3,
            f"SELECT id, (SELECT count(*) FROM {rows} AND {key}) FROM {local.sql}": 2,
        }
    )
    return sql, sql == paged


def fallible_query(context: Context) -> tuple[str, str]:
    """A query with a stable expression that fails, and its SQLSTATE.

    Under any plan, either some row is sure to reach it or none is.
    """
    dice = context.dice
    events = _events(context)
    failing, sqlstate = dice.choice(
        [
            ("checked_sql(1, 0)", sqlstates.DIVISION_BY_ZERO),
            ("1 / stable_plpgsql(0)", sqlstates.DIVISION_BY_ZERO),
            ("current_setting('TimeZone')::int", sqlstates.INVALID_TEXT),
        ]
    )
    # The planner would compute a bare one for its estimate, and fail there.
    failing = dice.choice([failing, f"({failing} + (SELECT 0))"])
    id, k = events.row["id"], events.row["k"]
    where = dice.choice(
        [
            f"{id} = {failing}",
            f"{id} < 0 AND {k} = {failing}",
            f"({id} > 0 OR {k} = {failing})",
            f"coalesce({id}, {failing}) < 9",
            f"CASE WHEN {id} = {dice.choice([0, 7])} THEN {k} = {failing} END",
        ]
    )
    # A count goes whole, without the estimate in which stock fails on these.
    is_estimated = " AND " in where or " OR " in where
    output = id if is_estimated else dice.choice([id, "count(*)"])
    return f"SELECT {output} FROM {events.sql} WHERE {where}", sqlstate
