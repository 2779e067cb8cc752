"""Queries whose grouping or joins could be done on the shards."""

from typing import Callable

from conditions import row_filter
from scope import Context, Scan, Source

# The SQL, and whether its rows come in a defined order.
Report = tuple[str, bool]


def _remote_scan(context: Context) -> Scan:
    """Mostly of a table in several parts, since stock itself sends the work on one."""
    tables = context.remote_tables
    weights = [6 if len(table.remote_parts) > 1 else 1 for table in tables]
    return Scan(context.dice.choices(tables, weights)[0], context.alias("t"))


def aggregate(context: Context, row: Source) -> str:
    """Sums floats only if they are whole, since rounding depends on the plan."""
    dice = context.dice
    column = dice.choice(row.sound_columns)
    value, type = row[column], row.types[column]
    number, z = row[dice.choice(["id", "k", "z"])], row["z"]
    choices = {
        "count(*)": 3,
        f"count({value})": 1,
        f"{dice.choice(['sum', 'avg'])}({number})": 4,
        f"{dice.choice(['sum', 'avg'])}({number} * 1.50 - {z})": 2,
        f"sum(CASE WHEN {z} > 0 THEN {number} ELSE 0 END)": 1.5,
        f"count(CASE {z} WHEN 1 THEN 1 WHEN 2 THEN {number} END)": 0.5,
        f"avg({row['id']} * interval '1 day 7 hours')": 0.5,
        f"{dice.choice(['bool_and', 'bool_or'])}({number} > 1)": 1,
        f"{dice.choice(['bit_and', 'bit_or', 'bit_xor'])}({number})": 1,
        f"{dice.choice(['count', 'sum'])}(DISTINCT {z})": 1,
        f"count(DISTINCT {value})": 0.5,
        f"max(unshippable({z}))": 0.3,
        f"{dice.choice(['count', 'sum', 'avg'])}(unshippable({z}))": 1.5,
        f"{dice.choice(['count', 'avg'])}(DISTINCT {number})": 1.5,
        f"{dice.choice(['sum', 'avg'])}({z}::{dice.choice(['real', 'float8'])})": 1,
        f"sum(coalesce({z}, 1))": 0.5,
        f"stddev({number})": 0.2,
    }
    if type.has_min_max and not type.respell:
        choices[f"{dice.choice(['min', 'max'])}({value})"] = 3
    call = dice.weighted(choices)
    test = dice.choice([f"{z} <> 1", f"{z} < length(current_user) - 7"])
    if dice.chance(0.05):
        test = row_filter(context, row)
    return f"{call} FILTER (WHERE {test})" if dice.chance(0.2) else call


def _key(context: Context, row: Source) -> str:
    z = row["z"]
    choices = {z: 9, row["k"]: 1, f"{row['id']} % 3": 1, f"unshippable({z})": 1}
    choices[f"({z} IS NULL)"] = 1
    choices[row["id"]] = 1
    column = context.dice.choice(row.sound_columns)
    if not row.types[column].respell:
        choices[row[column]] = 1
    return context.dice.weighted(choices)


def _where(context: Context, row: Source) -> str:
    choices = {"true": 6, row_filter(context, row): 2, f"{row['id']} < 0": 0.5}
    if context.has_parameter:
        choices[f"{row[context.dice.choice(['k', 'z'])]} >= $1"] = 8
    return context.dice.weighted(choices)


def grouped(context: Context, tables: str, rows: list[Source]) -> Report:
    """The aggregates are mostly of the first row."""
    dice = context.dice
    count = dice.weighted({0: 3, 1: 6, 2: 1})
    keys = [_key(context, dice.choice(rows)) for _ in range(count)]
    outputs = keys + [
        aggregate(context, rows[0] if dice.chance(0.85) else dice.choice(rows))
        for _ in range(dice.randint(0 if keys else 1, 3))
    ]
    sql = f"SELECT {', '.join(outputs)} FROM {tables} WHERE {_where(context, rows[0])}"
    positions = ", ".join(str(i + 1) for i in range(count))
    if keys:
        sql += f" GROUP BY {positions}"
    if dice.chance(0.3):
        sql += f" HAVING count(*) > {dice.choice([0, 1, 3, 60])}"
    if keys and dice.chance(0.4):
        limit = dice.choice(["", " LIMIT 3", " LIMIT 2 OFFSET 1"])
        z = rows[0]["z"]
        first = dice.choice(["count(*) DESC", f"avg({z}) NULLS FIRST", "1 DESC"])
        return f"{sql} ORDER BY {first}, {positions}{limit}", True
    return sql, False


def _one_table(context: Context) -> Report:
    scan = _remote_scan(context)
    return grouped(context, scan.sql, [scan.row])


def _distinct(context: Context) -> Report:
    scan = _remote_scan(context)
    keys = [_key(context, scan.row) for _ in range(context.dice.randint(1, 2))]
    where = _where(context, scan.row)
    return f"SELECT DISTINCT {', '.join(keys)} FROM {scan.sql} WHERE {where}", False


def _for_each_key(context: Context) -> Report:
    outer, inner = context.local_scan(), _remote_scan(context)
    value = (
        f"SELECT {aggregate(context, inner.row)} FROM {inner.sql}"
        f" WHERE {inner.row['z']} = {outer.row['z']}"
    )
    return f"SELECT {outer.row['id']}, ({value}) FROM {outer.sql}", False


def _with_dimension(context: Context) -> Report:
    dice = context.dice
    fact, dimension = _remote_scan(context), context.local_scan()
    kind = dice.weighted({"": 6, "LEFT": 2, "RIGHT": 1, "FULL": 0.5})
    on = f"{fact.row['z']} = {dimension.row[dice.choice(['z', 'id'])]}"
    tables = f"{fact.sql} {kind} JOIN {dimension.sql} ON {on}"
    return grouped(context, tables, [fact.row, dimension.row])


def self_join(context: Context, kind: str) -> tuple[str, Scan, Scan]:
    """A table is sharded as it is itself."""
    left = _remote_scan(context)
    right = Scan(left.table, context.alias("t"))
    columns = dict.fromkeys(["id", *left.table.partition_keys])
    on = [f"{left.row[column]} = {right.row[column]}" for column in columns]
    on.append(_where(context, right.row))
    return f"{left.sql} {kind} JOIN {right.sql} ON {' AND '.join(on)}", left, right


def _sharded_alike(context: Context) -> Report:
    tables, left, right = self_join(context, context.dice.choice(["", "", "LEFT"]))
    if context.dice.chance(0.7):
        return grouped(context, tables, [left.row, right.row])
    outputs = f"{left.row['id']}, {context.column(right.row)}"
    return f"SELECT {outputs} FROM {tables} WHERE {_where(context, left.row)}", False


def _keys_into_join(context: Context) -> Report:
    outer = context.local_scan()
    tables, left, right = self_join(context, "")
    column = context.dice.choice(["id", "k"])
    return (
        f"SELECT {outer.row['id']}, {left.row['id']}, {context.column(right.row)}"
        f" FROM {tables} JOIN {outer.sql} ON {left.row[column]} = {outer.row['k']}"
    ), False


_SHAPES: dict[Callable[[Context], Report], float] = {
    _one_table: 6,
    _distinct: 1.5,
    _for_each_key: 1.5,
    _with_dimension: 4,
    _sharded_alike: 3,
    _keys_into_join: 2,
}


def query(context: Context) -> Report:
    return context.dice.weighted(_SHAPES)(context)
