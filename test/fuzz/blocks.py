"""PL/pgSQL that reads, writes and fails in nested exception blocks.

What it reads is noted in a variable, which no rollback undoes.
"""

import scans
from ledgers import Ledger
from steps import Step, do
from workload import Workload

_MAX_DEPTH = 3
_NOTES = "fuzz.notes"


def _note(sql: str) -> str:
    digest = "md5(string_agg(q::text, ',' ORDER BY q::text))"
    return f"notes := concat(notes, ' ', (SELECT left({digest}, 6) FROM ({sql}) q));"


class Program:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.dice = workload.dice
        self.written: list[Ledger] = []

    def step(self) -> Step:
        body = "\n".join(self._block(1, None) for _ in range(self.dice.randint(1, 2)))
        return do(
            f"DO $$DECLARE notes text := ''; r record; BEGIN\n{body}"
            f"\nPERFORM set_config('{_NOTES}', notes, false); END$$",
            f"SHOW {_NOTES}",
        )

    def _block(self, depth: int, looped: list[Ledger] | None) -> str:
        """`looped` has the tables that an enclosing loop reads, if there is one."""
        dice = self.dice
        body = [self._statement(depth, looped) for _ in range(dice.randint(1, 2))]
        if dice.chance(0.5):
            body.append(self._failure(looped))
        handler = self._statement(_MAX_DEPTH, looped) if dice.chance(0.3) else ""
        return "\n".join(
            [
                "BEGIN",
                *body,
                "EXCEPTION WHEN division_by_zero THEN notes := notes || '!';",
                f"{handler} END;",
            ]
        )

    def _failure(self, looped: list[Ledger] | None) -> str:
        if self.dice.chance(0.3):
            return _note(scans.fragile_read(self.dice, self.workload.fetch_sizes)[0])
        if looped is not None:
            return "RAISE division_by_zero;"
        sql = self.workload.failure()
        if sql.startswith("UPDATE"):
            self.written += self.workload.writable
        return sql.replace("SELECT", "PERFORM") + ";"

    def _statement(self, depth: int, looped: list[Ledger] | None) -> str:
        dice, workload = self.dice, self.workload
        targets = [table for table in workload.writable if table not in (looped or [])]
        nests = depth < _MAX_DEPTH
        kind = dice.weighted(
            {
                "read": 4,
                "first row": 1,
                "write": 3 if targets else 0,
                "block": 2 if nests else 0,
                "loop": 1.5 if nests and looped is None else 0,
            }
        )
        if kind == "read":
            return _note(scans.read(dice, workload.tables).sql)
        if kind == "block":
            return self._block(depth + 1, looped)
        if kind == "write":
            self.written.append(table := dice.choice(targets))
            write = workload.write if looped is None else workload.update
            return f"{write(table)};"
        rows = scans.ordered_read(dice, workload.tables)
        if kind == "first row":
            return f"EXECUTE $q${rows.sql}$q$ INTO r; notes := concat(notes, r);"
        every = dice.choice([2, 13, 70])
        return (
            f"DECLARE seen int := 0; BEGIN FOR r IN {rows.sql} LOOP"
            " notes := md5(concat(notes, r)); seen := seen + 1;"
            f" EXIT WHEN seen > {every * 2}; CONTINUE WHEN seen % {every} <> 1;"
            f"\n{self._block(_MAX_DEPTH, rows.tables)}\nEND LOOP; END;"
        )
