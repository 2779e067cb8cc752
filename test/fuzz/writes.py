"""Statements that change rows, and have the same effect under every plan."""

import data
import subqueries
from conditions import correlation, row_filter
from layouts import Table
from queries import query
from scope import Context, Scan

FIRST_UNUSED_ID = 5000


def _merge(context: Context) -> tuple[str, str]:
    dice = context.dice
    target, other = context.local_scan(), context.local_scan()
    found = subqueries.value(context, [other.row])
    action = dice.choice(
        ["src.found", f"({subqueries.value(context, [target.row])})::text"]
    )
    return (
        f"MERGE INTO {target.sql} USING (SELECT id + 3 AS id, ({found})::text AS found"
        f" FROM {other.sql}) src ON {target.row['id']} = src.id"
        f"\nWHEN MATCHED AND {row_filter(context, target.row)}"
        f" THEN UPDATE SET w = {action}\nWHEN MATCHED THEN DELETE"
        "\nWHEN NOT MATCHED THEN INSERT (id, w) VALUES (src.id, src.found)",
        target.table.name,
    )


def local_write(context: Context) -> tuple[str, str]:
    """A write that reads remote tables, and the local table that it changes."""
    dice = context.dice
    kind = dice.choice(["insert", "set", "from", "delete", "using", "merge"])
    if kind == "merge" and context.has_merge:
        return _merge(context)
    if kind == "insert":
        rows = query(context).sql
        return f"INSERT INTO sink SELECT q::text FROM ({rows}) q RETURNING v", "sink"
    target, inner = context.local_scan(), context.remote_scan()
    row = target.row
    if kind == "set":
        sql = f"UPDATE {target.sql} SET w = {subqueries.value(context, [row])}::text"
        sql += f" WHERE {row_filter(context, row)}"
    elif kind == "from":
        # Only a join on id finds at most one row to take the new value from.
        sql = f"UPDATE {target.sql} SET w = {context.column(inner.row)}::text"
        sql += f" FROM {inner.sql} WHERE {inner.row['id']} = {row['k']}"
    elif kind == "delete":
        sql = f"DELETE FROM {target.sql} WHERE {subqueries.test(context, [row])}"
    else:
        sql = f"DELETE FROM {target.sql} USING {inner.sql}"
        sql += f" WHERE {correlation(context, inner, [row])}"
    returned = f"{target.alias}.*"
    if dice.chance(0.2):
        returned += ", " + subqueries.value(context, [row])
    return f"{sql}\nRETURNING {returned}", target.table.name


def remote_write(context: Context, table: Table) -> str:
    """Changes enough rows that a stale read of `table` is likely to show."""
    dice = context.dice
    target = dice.choice(table.write_targets)
    kind = dice.choice(["insert", "update", "delete"])
    if kind == "insert":
        first = FIRST_UNUSED_ID + 10 * context.serial()
        rows = data.rows(dice, table.types, range(first, first + 6), driving=True)
        return data.insert(target, table.types, rows)
    row = Scan(table, target).row
    where = f"{row['id']} % 7 = {dice.randrange(7)} AND {row['k']} < 100"
    if kind == "delete":
        return f"DELETE FROM {target} WHERE {where}"
    # postgres_fdw cannot move a row to another partition.
    change = "" if "z" in table.partition_keys else ", z = 2 - z"
    return f"UPDATE {target} SET w = 'changed'{change} WHERE {where}"


def contents(table: Table) -> list[str]:
    """Queries for every row, and the partition or child that holds it."""
    return [
        f"SELECT tableoid::regclass, id, k, z, a, b, right(w, 12) FROM {name}"
        for name in table.write_targets
    ]
