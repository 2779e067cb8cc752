"""Statements that change rows, and have the same effect under every plan."""

import data
import subqueries
from conditions import correlation, row_filter
from layouts import Table
from queries import query
from scope import Context, Scan

_FIRST_UNUSED_ID = 5000


def local_write(context: Context) -> tuple[str, str]:
    """A write that reads remote tables, and the local table that it changes."""
    dice = context.dice
    kind = dice.choice(["insert", "set", "from", "delete", "using"])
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
        first = _FIRST_UNUSED_ID + 10 * context.serial()
        rows = data.rows(dice, table.types, range(first, first + 6), driving=True)
        return data.insert(target, table.types, rows)
    row = Scan(table, target).row
    where = f"{row['id']} % 7 = {dice.randrange(7)} AND {row['k']} < 100"
    if kind == "delete":
        return f"DELETE FROM {target} WHERE {where}"
    # postgres_fdw cannot move a row to another partition.
    change = "" if "z" in table.partition_keys else ", z = 2 - z"
    return f"UPDATE {target} SET w = 'changed'{change} WHERE {where}"
