"""Cases that make one write to a sharded table, and compare its rows with the twin's.

Stock can write to the wrong row of a table that is split on its shard, and can leave a
row in a partition to which it does not belong. Elsewhere its answer is right as well.
"""

import data
import joins
import reports
import sqlstates
from conditions import correlation, row_filter
from layouts import Table
from scope import Context, Scan
from steps import Case, Step, Yardstick, do
from writes import FIRST_UNUSED_ID, contents


class _Edit:
    def __init__(self, context: Context, table: Table) -> None:
        dice = context.dice
        self.context, self.dice, self.table = context, dice, table
        self.straight = bool(table.partitions) and dice.chance(0.2)
        self.target = dice.choice(
            table.partitions if self.straight else table.write_targets
        )
        self.row = Scan(table, "target").row
        self.refusals: set[str] = set()

    def _copied(self) -> str:
        context, dice, table = self.context, self.dice, self.table
        if dice.chance(0.4):
            context.remote_tables = [table]
            tables, scan, _ = reports.self_join(context, dice.choice(["", "LEFT"]))
        else:
            tables, scans = joins.rows(context, table)
            scan = dice.choice(scans)
        row = scan.row.columns | {"id": f"{scan.row['id']} + {FIRST_UNUSED_ID}"}
        if scan.table is not table or dice.chance(0.5):
            row = {"id": row["id"], "k": f"{row['k']} % 1000 + 1", "z": row["z"]}
        return f"({', '.join(row)}) SELECT {', '.join(row.values())} FROM {tables}"

    def insert(self) -> str:
        dice, types = self.dice, self.table.types
        if dice.chance(0.3 if self.straight else 0.85):
            return f"INSERT INTO {self.target} AS target {self._copied()}"
        ids = range(FIRST_UNUSED_ID, FIRST_UNUSED_ID + dice.choice([1, 1, 2, 20]))
        rows = data.rows(dice, types, ids, driving=False)
        return data.insert(f"{self.target} AS target", types, rows)

    def _match(self, join: str) -> str:
        context, dice, row = self.context, self.dice, self.row
        if self.table.split_on_shards:
            self.refusals.add(sqlstates.MORE_THAN_ONE_ROW)
        local = context.local_scan()
        on = correlation(context, Scan(self.table, "target"), [local.row])
        tables, scans = joins.rows(context, self.table)
        return dice.choice(
            [
                f"WHERE {row['id']} = {dice.randint(1, 250)}",
                f"WHERE {row['id']} % 9 = 0 AND {row_filter(context, row)}",
                f"WHERE unshippable({row['id']}) % {dice.randint(20, 200)} = 1",
                f"{join} {local.sql} WHERE {on}",
                f"WHERE EXISTS (SELECT FROM {local.sql} WHERE {on})",
                f"WHERE {row['id']} < 40"
                f" AND {row['id']} IN (SELECT {scans[0].row['k']} FROM {tables})",
            ]
        )

    def update(self) -> str:
        dice, keys = self.dice, self.table.partition_keys
        column = dice.choice(["k", "z", "a", "w", *keys, *keys])
        type, old = self.table.types[column], self.row[column]
        literal = type.literal(dice, data.draw_rank(dice, driving=False))
        values = [literal, f"opaque(coalesce({literal}, {old}))", old]
        if column in ("id", "k", "z"):
            values = [f"{old} % 1000 + 1", f"unshippable({old} % 3)", old]
        if column in keys:
            self.refusals |= {sqlstates.OUTSIDE_PARTITION, sqlstates.NOT_SUPPORTED}
        change = f"{column} = {dice.choice(values)}"
        return f"UPDATE {self.target} target SET {change} {self._match('FROM')}"

    def delete(self) -> str:
        return f"DELETE FROM {self.target} target {self._match('USING')}"


def edit_case(context: Context) -> Case:
    dice, schema = context.dice, context.schema
    tables = schema.remote + schema.split_on_shards
    weights = [
        3 if table.partitions or table.split_on_shards else 1 for table in tables
    ]
    edit = _Edit(context, dice.choices(tables, weights)[0])
    sql = dice.weighted({edit.insert: 4, edit.update: 4, edit.delete: 2})()
    returning = f"{sql}\nRETURNING target.id, target.k, target.z"
    sql = dice.weighted({sql: 3, returning: 1, f"WITH w AS ({returning}) TABLE w": 1})
    write = Step(
        [sql, "SAVEPOINT mark"],
        errors=frozenset([sqlstates.OUTSIDE_PARTITION] * edit.straight),
        refusals=frozenset(edit.refusals),
    )
    steps = [do("BEGIN", "SAVEPOINT mark"), write, do("ROLLBACK TO mark")]
    steps += [do(*contents(edit.table)), do("ROLLBACK")]
    may_harm = edit.straight or edit.refusals
    return Case(steps, None, yardstick=Yardstick.TWIN if may_harm else Yardstick.EITHER)
