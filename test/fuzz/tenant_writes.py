"""Writes to the tenants' tables, with stable values and subqueries.

Through postgres_fdw a statement can see its own writes, so none reads what it changes.
None changes a shard key, or depends on the time.
"""

from dataclasses import replace

import subtrees
import terms
from clocks import ZONED
from datatypes import FIRST_REGULAR_RANK, RANKS
from layouts import Table
from reach import Reach
from scope import Scan
from writes import FIRST_UNUSED_ID


class Write:
    def __init__(self, reach: Reach, table: Table) -> None:
        self.context, self.dice = reach.context, reach.context.dice
        self.target = Scan(table, "target")
        self.row = self.target.row
        self.others = replace(reach, tables=[t for t in reach.tables if t is not table])

    def _stable_values(self) -> dict[str, str]:
        dice = self.dice
        moment = ZONED.literal(dice, dice.randrange(FIRST_REGULAR_RANK, RANKS))
        later = f"{moment}::timestamptz + interval '1 day'"
        return {
            "z": dice.choice(["length(current_user)", "stable_plpgsql(2)", "3"]),
            "a": f"{later} + (now() - current_timestamp)",
            "b": f"date_trunc('day', {later})",
            "flag": f"now() > {moment}",
            "w": dice.choice(["current_setting('TimeZone')", "current_user"]),
        }

    def _where(self) -> str:
        dice, row = self.dice, self.row
        where = self.others.confine(row) + terms.tests(self.context, row)
        if dice.chance(0.4):
            where.append(subtrees.membership(self.others, row))
        elif dice.chance(0.2):
            where.append(f"{row['z']} < {subtrees.scalar(self.others, row)}")
        elif dice.chance(0.25):
            # Each row is its own only match.
            same = Scan(self.target.table, "same")
            chosen = [*self.others.confine(same.row), "same.id % 3 = 0"]
            ids = f"SELECT same.id FROM {same.sql} WHERE {terms.conjunction(chosen)}"
            where.append(f"{row['id']} IN ({ids})")
        return terms.conjunction(where)

    def insert(self) -> str:
        dice, others = self.dice, self.others
        into = f"INSERT INTO {self.target.table.name} AS target"
        values = dict(dice.sample(list(self._stable_values().items()), 2))
        tenant = others.tenant or others.tenant_of(str(dice.randrange(9)))
        if dice.chance(0.35):
            rows = [
                f"({tenant}, {FIRST_UNUSED_ID + i}, {', '.join(values.values())})"
                for i in range(dice.choice([1, 1, 3]))
            ]
            return f"{into} (tenant, id, {', '.join(values)}) VALUES {', '.join(rows)}"
        found = subtrees.rows(others, dice.choice([0, 0, 1]))
        copied = {column: found.row[column] for column in subtrees.COLUMNS} | values
        copied["id"] += f" + {FIRST_UNUSED_ID}"
        if dice.chance(0.25):
            copied["tenant"] = dice.choice([tenant, others.tenant_of(found.row["z"])])
        outputs = ", ".join(copied.values())
        return f"{into} ({', '.join(copied)}) SELECT {outputs} FROM {found.sql}"

    def update(self) -> str:
        context, dice, row = self.context, self.dice, self.row
        column, value = dice.choice(list(self._stable_values().items()))
        if dice.chance(0.2):
            # Only a join on id finds at most one row to take the new value from.
            other = subtrees.item(self.others, 0)
            shared = dice.choice([["id"], ["id", "tenant"]])
            other.where += [f"{other.row[c]} = {row[c]}" for c in shared]
            change = f"doc = {other.row['doc']} FROM {other.sql} AND {self._where()}"
            return f"UPDATE {self.target.sql} SET {change}"
        inner = subtrees.related(self.others, row)
        pair = f"SELECT count(*), max({inner.row['k']}) FROM {inner.sql}"
        change = dice.weighted(
            {
                f"{column} = {value}": 5,
                f"z = {terms.number(context, row)} + 1": 2,
                f"z = {subtrees.scalar(self.others, row)}": 3,
                f"b = {terms.period(context, row)}": 1.5,
                f"doc = jsonb_build_object('was', {row['doc']} ->> 'kind')": 1,
                f"(z, k) = ({dice.choice([pair, 'SELECT 100, 200'])})": 1.5,
                f"z = {row['k']}, k = {row['z']}": 0.5,
                "tags[1] = 8, tags[3] = 9": 0.5,
            }
        )
        return f"UPDATE {self.target.sql} SET {change} WHERE {self._where()}"

    def delete(self) -> str:
        if self.dice.chance(0.25):
            other = subtrees.related(self.others, self.row)
            return (
                f"DELETE FROM {self.target.sql} USING {other.sql} AND {self._where()}"
            )
        return f"DELETE FROM {self.target.sql} WHERE {self._where()}"

    def _move(self) -> str:
        where = self.others.confine(self.row) + terms.tests(self.context, self.row)
        columns = ", ".join(self.row.columns)
        return (
            f"WITH moved AS (DELETE FROM {self.target.sql}"
            f" WHERE {terms.conjunction(where)} RETURNING *)"
            f" INSERT INTO {self.others.scan().table.name} ({columns})"
            f" SELECT {columns} FROM moved"
        )

    def statement(self) -> str:
        dice = self.dice
        if dice.chance(0.06):
            return self._move()
        sql = dice.weighted({self.insert: 3, self.update: 5, self.delete: 2})()
        returning = f"{sql}\nRETURNING target.id, target.tenant, target.z, target.a"
        counted = f"WITH w AS ({returning}) SELECT tenant, count(*) FROM w GROUP BY 1"
        return dice.weighted({sql: 3, returning: 1.5, counted: 1})
