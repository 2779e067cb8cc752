"""Cases that make an upsert, a MERGE or a change of shard key, as on the twin.

Stock refuses these or does harm. The tables are unique by tenant and id, and at first
by id alone, so whether a statement fails does not depend on the order of its writes.
"""

import sqlstates
import terms
from layouts import Table
from scope import Context, Scan
from steps import Case, Step, Yardstick, do

_ERRORS = frozenset(
    [
        sqlstates.MORE_THAN_ONE_ROW,
        sqlstates.NOT_UNIQUE,
        sqlstates.NOT_SUPPORTED,
        sqlstates.DIVISION_BY_ZERO,
    ]
)
_RETURNED = "t.tableoid::regclass, t.tenant, t.id, t.z, t.w, t.tags, t.a"


class _Write:
    def __init__(self, context: Context, table: Table) -> None:
        self.context, self.dice, self.table = context, context.dice, table
        self.tenancy = context.schema.tenancy
        self.row = Scan(table, "t").row
        # Whether RETURNING must keep the order of the input.
        self.ordered = False

    def _tenant(self, number: str) -> str:
        return self.tenancy.tenant_of(f"({number}) % 9")

    def _source(self, may_repeat: bool) -> str:
        """Rows of tenant, id, z and w, of which some are the table's own."""
        dice, name = self.dice, self.table.name
        count = dice.weighted({1: 2, 3: 2, 40: 4, 900: 1})
        repeat = f" % {max(count - 1, 1)}" if may_repeat and dice.chance(0.2) else ""
        id = f"(n{repeat}) * {dice.choice([1, 3])} + {dice.choice([0, 100])}"
        own = f"(SELECT o.tenant FROM {name} o WHERE o.id = {id})"
        tenant = self._tenant(id)
        tenant = dice.choice([tenant, f"coalesce({own}, {tenant})"])
        made = (
            f"SELECT {tenant} AS tenant, {id} AS id, nullif(n % 5, 4) AS z,"
            f" repeat('\"\\w', n % 3 * {dice.choice([1, 60])}) AS w"
            f" FROM generate_series(1, {count}) n"
        )
        if dice.chance(0.65):
            self.ordered = True
            return made
        other = dice.choice([self.table, *self.context.schema.matching])
        step = dice.choice([1, 2, 7])
        return (
            f"SELECT tenant, id + {dice.choice([0, 0, 1])} AS id, max(z) AS z,"
            f" min(left(w, 5)) AS w FROM {other.name} WHERE id % {step} = 0"
            " GROUP BY tenant, id"
        )

    def _change(self, new: str) -> str:
        return self.dice.choice(
            [
                f"z = {new}.z, w = {new}.w",
                f"z = t.z + {new}.z",
                f"(z, tags) = (1, t.tags || {new}.z)",
                f"z = 6 / {new}.z",
                f"w = left(t.w, 3) || {new}.id, flag = now() > t.a",
                f"b = {terms.period(self.context, self.row)}",
                "z = stable_plpgsql(2), w = current_user",
                "z = (SELECT count(*) FROM d1), doc = NULL",
            ]
        )

    def _condition(self, new: str) -> str:
        return self.dice.choice(
            [f"{new}.z > 1", f"t.z IS DISTINCT FROM {new}.z", "t.id % 3 = 0", "t.flag"]
        )

    def upsert(self) -> str:
        dice = self.dice
        sets_key = dice.chance(0.08)
        action = f"UPDATE SET {self._change('excluded')}"
        if sets_key:
            action += f", tenant = {self._tenant('t.id + 1')}"
        if dice.chance(0.35):
            action += f" WHERE {self._condition('excluded')}"
        target = dice.choice(["tenant, id", "id, tenant"])
        return (
            f"INSERT INTO {self.table.name} AS t (tenant, id, z, w)"
            f" {self._source(not sets_key)}\nON CONFLICT ({target})"
            f" DO {dice.weighted({action: 4, 'NOTHING': 1})}"
        )

    def _clauses(self, kind: str, actions: list[str], conditions: list[str]) -> str:
        dice = self.dice
        chosen = dice.sample([*actions, "DO NOTHING"], dice.randint(1, 2))
        tests = [f" AND {dice.choice(conditions)}" for _ in chosen]
        tests[-1] = dice.choice([tests[-1], ""])
        return "".join(f"\nWHEN {kind}{t} THEN {a}" for t, a in zip(tests, chosen))

    def merge(self) -> str:
        dice, source = self.dice, self._source(may_repeat=True)
        self.ordered = False
        on = dice.weighted({"t.tenant = s.tenant AND t.id = s.id": 4, "t.id = s.id": 1})
        move = f"UPDATE SET tenant = {self._tenant('t.id + 1')}, z = 0"
        updates = [f"UPDATE SET {self._change('s')}", move, "DELETE"]
        insert = "INSERT (tenant, id, z, w) VALUES (s.tenant, s.id + 5000, s.z, s.w)"
        clauses = "\nWHEN MATCHED AND t.z = 3 AND s.z = 3 THEN DELETE"
        if dice.chance(0.85):
            clauses += self._clauses("MATCHED", updates, [self._condition("s")])
        if dice.chance(0.7):
            clauses += self._clauses("NOT MATCHED", [insert], ["s.z > 1", "s.id < 150"])
        if self.context.version >= 17 and dice.chance(0.25):
            clauses += self._clauses("NOT MATCHED BY SOURCE", updates[1:], ["t.flag"])
        return f"MERGE INTO {self.table.name} t USING ({source}) s ON {on}{clauses}"

    def move(self) -> str:
        dice, row = self.dice, self.row
        fixed = self._tenant(str(dice.randrange(9)))
        tenant = dice.choice(
            [fixed, "NULL", "t.tenant", self._tenant("t.id + t.z")]
            + [self._tenant("unshippable(t.id)")]
        )
        match = dice.choice(
            [
                f"WHERE t.id = {dice.randint(1, 120)}",
                f"WHERE t.tenant = {fixed}",
                f"WHERE {terms.conjunction(terms.tests(self.context, row))}",
                "FROM generate_series(1, 60) n WHERE t.id = n / 2 * 3",
                f"WHERE t.id IN (SELECT id + 1 FROM {self.table.name} WHERE flag)",
            ]
        )
        return f"UPDATE {self.table.name} t SET tenant = {tenant}, z = t.z + 1 {match}"


def upsert_case(context: Context) -> Case:
    dice = context.dice
    sharded, single = context.schema.unique
    write = _Write(context, dice.choices([sharded, single], [4, 1])[0])
    merges = context.has_merge and write.table is sharded
    kind = dice.weighted({write.upsert: 5, write.merge: 4 * merges, write.move: 3})
    sql = kind()
    returning = f"{sql}\nRETURNING {_RETURNED}"
    if kind != write.merge or context.version >= 17:
        sql = dice.weighted(
            {sql: 3, returning: 3, f"WITH w AS ({returning}) TABLE w": 1}
        )
    step = Step([sql, "SAVEPOINT mark"], write.ordered and sql == returning, _ERRORS)
    columns = ", ".join(["tableoid::regclass", *write.table.types])
    steps = [do("BEGIN", "SAVEPOINT mark"), step, do("ROLLBACK TO mark")]
    steps += [do(f"SELECT {columns} FROM {write.table.name}"), do("ROLLBACK")]
    return Case(steps, None, yardstick=Yardstick.TWIN, is_change=True)
