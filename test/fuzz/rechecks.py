"""Cases that lock or write local rows which a second client has just changed.

The statement waits for that client, and then runs its plan again for each such row.
"""

import re
from dataclasses import replace

import subqueries
from queries import add_part
from scope import Context
from sources import Select
from steps import Case, Step, Yardstick, do
from writes import local_write

_TABLE = "contested"

# A recheck keeps the first row that matched, and plans differ in which that is.
_KEEPS_ONE_MATCH = re.compile(r"\b(EXISTS|USING|LEFT)\b|\b(IN|ANY) \(SELECT")


def _locking_read(context: Context) -> str:
    dice, scan = context.dice, context.local_scan()
    row = scan.row
    select = Select(scan.sql, [row], [], [row["id"], row["k"], row["w"]])
    for _ in range(dice.randint(1, 2)):
        add_part(context, select)
    order = f"\nORDER BY {subqueries.total_order(context, select.rows[-1])}"
    lock = dice.choice(["UPDATE", "NO KEY UPDATE", "SHARE"])
    return select.sql(f"{dice.choice(['', order])}\nFOR {lock} OF {scan.alias}")


def _statement(context: Context) -> str:
    """Core rechecks with any row of a UNION ALL that matches, on one machine too."""
    views = [table.name for table in context.schema.remote if table.is_union]
    # Functions and views are named after the tables that they read.
    union = re.compile(rf"(\b|_)({'|'.join(['UNION', *views])})(\b|_)")
    while True:
        sql, written = local_write(context)
        if written != _TABLE or context.dice.chance(0.3):
            sql = _locking_read(context)
        if not union.search(sql):
            return sql


def _rival(context: Context, statement: str) -> str:
    dice = context.dice
    update = f"UPDATE {_TABLE} SET"
    writes = {f"{update} w = concat(w, '+')": 4.0, f"DELETE FROM {_TABLE}": 0.5}
    if not _KEEPS_ONE_MATCH.search(statement):
        writes |= {f"{update} k = k % 1000 + 1": 4, f"{update} z = 2 - z": 2}
    step = dice.randint(1, 3)
    return f"{dice.weighted(writes)} WHERE id % {step} = {dice.randrange(step)}"


def recheck_case(context: Context) -> Case:
    """The rival commits, so the table is a copy."""
    original = context.dice.choice(context.local_tables)
    context.local_tables = [replace(original, name=_TABLE)]
    sql = _statement(context)
    rows = f"SELECT {', '.join(original.types)} FROM {original.name}"
    copy = do(f"CREATE TABLE {_TABLE} AS {rows}", f"ANALYZE {_TABLE}")
    drop = do(f"DROP TABLE {_TABLE}")
    steps = [copy, Step([sql], rival=_rival(context, sql)), do(f"TABLE {_TABLE}"), drop]
    return Case(steps, None, yardstick=Yardstick.TWIN, cleanup=[drop])
