"""Scripts: transactions, savepoints and cursors, with writes that really commit.

The generator follows the session's state, so that each statement is valid and has one
right answer. After a statement that may fail it rolls back, whether or not it did.
"""

from dataclasses import dataclass
from typing import Callable

import scans
from blocks import Program
from dice import Dice
from ledgers import SERVER, SHARDS, WRITABLE, Ledger, settlement
from owners import by_stock
from scope import Context
from sqlstates import DIVISION_BY_ZERO
from steps import Case, Step, Yardstick, do
from workload import Workload

_MAY_FAIL = frozenset([DIVISION_BY_ZERO])
_COUNTS = (1, 1, 2, 5, 10, 45, 100, 101, 500)
_SERVER_OPTIONS = {
    "keep_connections 'off'": 3,
    "use_remote_estimate 'on'": 1,
    "async_capable 'on'": 1,
}


@dataclass
class _Cursor:
    name: str
    tables: list[Ledger]
    # The nesting level whose rollback ends it; 0 once it has outlived its transaction.
    level: int
    held: bool = False
    scrolls: bool = False
    # How many more rows it gives before it fails, if it does.
    safe_rows: int | None = None
    # It may or may not see a write that came after it, so its rows are not compared.
    blurred: bool = False


class _Script:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.workload = Workload(dice)
        self.steps = [do("; ".join(self.workload.preparation()))]
        self.cleanup = ["ROLLBACK", "CLOSE ALL; DEALLOCATE ALL"]
        # 0 in autocommit, 1 in a transaction, and one more for each savepoint.
        self.level = 0
        self.cursors: list[_Cursor] = []
        self.written: list[Ledger] = []
        self.unaltered = list(SHARDS)

    def run(self, *statements: str) -> None:
        self.steps.append(do(*statements))

    def name(self, prefix: str) -> str:
        return f"{prefix}{len(self.steps)}"

    def begin(self) -> None:
        level = self.dice.weighted({"": 2, " ISOLATION LEVEL SERIALIZABLE": 1})
        self.run(f"BEGIN{level}")
        self.level = 1

    def savepoint(self) -> None:
        self.level += 1
        self.run(f"SAVEPOINT level{self.level}")

    def _keep(self, level: int) -> None:
        self.run(f"RELEASE level{level}" if level > 1 else "COMMIT")
        self.level = level - 1
        self.cursors = [c for c in self.cursors if c.held or level > 1]
        for cursor in self.cursors:
            cursor.level = min(cursor.level, self.level)

    def _undo(self, level: int) -> None:
        self.run(f"ROLLBACK TO level{level}" if level > 1 else "ROLLBACK")
        self.level = level if level > 1 else 0
        self.cursors = [cursor for cursor in self.cursors if cursor.level < level]

    def commit(self) -> None:
        self._keep(1)

    def rollback(self) -> None:
        self._undo(1)

    def release(self) -> None:
        self._keep(self.dice.randint(2, self.level))

    def rollback_to(self) -> None:
        self._undo(self.dice.randint(2, self.level))

    def _recover(self) -> None:
        if self.level:
            self._undo(self.dice.randint(min(2, self.level), self.level))

    def _note_writes(self, tables: list[Ledger]) -> None:
        self.written += tables
        for cursor in self.cursors:
            cursor.blurred |= cursor.level > 0 and bool({*tables} & {*cursor.tables})

    def read(self) -> None:
        dice = self.dice
        locks = dice.chance(0.05)
        read = (
            scans.locking_read(dice)
            if locks
            else scans.read(dice, self.workload.tables)
        )
        self.steps.append(Step([read.sql], read.ordered))

    def read_prepared(self) -> None:
        dice, name = self.dice, self.name("plan")
        read = scans.parameterized_read(dice, self.workload.tables)
        self.run(f"PREPARE {name} (int, int) AS {read.sql}")
        for _ in range(2):
            count, start = dice.choice([*_COUNTS, 0, "NULL"]), dice.choice([0, 3, 99])
            self.steps.append(Step([f"EXECUTE {name} ({count}, {start})"], True))

    def read_fragile(self) -> None:
        sql, fails = scans.fragile_read(self.dice, self.workload.fetch_sizes)
        self.steps.append(Step([sql], True, _MAY_FAIL if fails else frozenset()))
        if fails:
            self._recover()

    def write(self) -> None:
        table = self.dice.choice(self.workload.writable)
        self.run(
            self.workload.write(table) + self.dice.choice(["", " RETURNING id, k"])
        )
        self._note_writes([table])

    def truncate(self) -> None:
        table = self.dice.choice(self.workload.writable)
        for cursor in [c for c in self.cursors if table in c.tables]:
            self._close(cursor)
        self.run(f"TRUNCATE {table.name}")
        self._note_writes([table])

    def fail(self) -> None:
        sql = self.workload.failure()
        self.steps.append(Step([sql], errors=_MAY_FAIL))
        if sql.startswith("UPDATE"):
            self._note_writes(self.workload.writable)
        self._recover()

    def call(self) -> None:
        program = Program(self.workload)
        self.steps.append(program.step())
        self._note_writes(program.written)

    def declare(self) -> None:
        dice = self.dice
        cursor = _Cursor(self.name("cur"), [], self.level)
        if self.level and dice.chance(0.25):
            scan = scans.fragile_scan(dice, self.workload.fetch_sizes)
            sql, cursor.safe_rows = scan.sql, scan.safe_rows
        else:
            read = scans.ordered_read(dice, self.workload.tables)
            sql, cursor.tables = read.sql, read.tables
            cursor.held = not self.level or dice.chance(0.15)
            cursor.scrolls = dice.chance(0.15)
        self.run(
            f"DECLARE {cursor.name} {'' if cursor.scrolls else 'NO '}SCROLL CURSOR"
            f" {'WITH HOLD ' if cursor.held else ''}FOR {sql}"
        )
        self.cursors.append(cursor)

    def fetch(self) -> None:
        self._fetch(self.dice.choice(self.cursors))

    def _fetch(self, cursor: _Cursor) -> None:
        dice = self.dice
        if cursor.safe_rows is not None:
            self._fetch_fragile(cursor, cursor.safe_rows)
            return
        moves = [
            *_COUNTS,
            "ALL",
            "ALL",
            *(["BACKWARD 3", "FIRST"] * 2 * cursor.scrolls),
        ]
        verb = "MOVE" if cursor.blurred else "FETCH"
        self.steps.append(Step([f"{verb} {dice.choice(moves)} {cursor.name}"], True))

    def _fetch_fragile(self, cursor: _Cursor, safe_rows: int) -> None:
        count = self.dice.choice(
            [*_COUNTS[:4], *[max(safe_rows, 1)] * 3, safe_rows + 1]
        )
        cursor.safe_rows = safe_rows - count
        errors = _MAY_FAIL if count > safe_rows else frozenset()
        self.steps.append(Step([f"FETCH {count} {cursor.name}"], True, errors))
        if errors:
            # On the shard, it has failed at the cursor's level, and not at this one.
            self._undo(cursor.level)

    def straddle(self) -> None:
        """A cursor that is first read in a savepoint, and outlives it."""
        self.declare()
        cursor = self.cursors[-1]
        for _ in range(self.dice.weighted({1: 3, 2: 1})):
            self.savepoint()
        self._fetch(cursor)
        if cursor in self.cursors:
            self.dice.choice([self._undo, self._undo, self._keep])(cursor.level + 1)
            self._fetch(cursor)

    def _close(self, cursor: _Cursor) -> None:
        self.run(f"CLOSE {cursor.name}")
        self.cursors.remove(cursor)

    def close(self) -> None:
        self._close(self.dice.choice(self.cursors))

    def disconnect(self) -> None:
        shard = self.dice.choice(SHARDS)
        calls = ["disconnect_all()", *[f"disconnect('{SERVER}{shard}')"] * 3]
        self.run(f"SELECT FROM public.postgres_fdw_{self.dice.choice(calls)}")

    def evict(self) -> None:
        """Leaves a connection that has died while idle."""
        self.run(by_stock(f"TABLE evict{self.dice.choice(SHARDS)}"))

    def alter_server(self) -> None:
        shard = self.unaltered.pop(self.dice.randrange(len(self.unaltered)))
        option = self.dice.weighted(_SERVER_OPTIONS)
        alter = f"ALTER SERVER {SERVER}{shard} OPTIONS"
        self.run(f"{alter} ({option})")
        self.cleanup.append(
            f"DO $$BEGIN {alter} (DROP {option.split()[0]});"
            " EXCEPTION WHEN undefined_object THEN END$$"
        )

    def switch(self) -> None:
        """Stock has no such setting, and then this updates no row."""
        self.run(
            f"UPDATE pg_settings SET setting = '{self.dice.choice(['on', 'off'])}'"
            " WHERE name = 'pxrescan.enable_pipelining'"
        )

    def choices(self) -> dict[Callable[[], None], float]:
        idle, nested, cursors = self.level == 0, self.level > 1, len(self.cursors)
        return {
            self.begin: 25 * idle,
            self.savepoint: 6 * (0 < self.level < 5),
            self.commit: 0.8 * (not idle),
            self.rollback: 0.3 * (not idle),
            self.release: 2 * nested,
            self.rollback_to: 4 * nested,
            self.read: 5,
            self.read_prepared: 0.5,
            self.read_fragile: 1.2,
            self.write: 2.5,
            self.truncate: 0.8,
            self.fail: 1.5 if nested or idle else 0.2,
            self.call: 1.2,
            self.declare: 0.5 if idle else 6 / (1 + cursors),
            self.fetch: 6 * min(cursors, 2),
            self.straddle: 4 * (0 < self.level < 3) / (1 + cursors),
            self.close: 0.5 * cursors,
            self.disconnect: 3 * idle,
            self.evict: 1.5 * idle,
            self.alter_server: (3 if idle else 0.1) * bool(self.unaltered),
            self.switch: 0.2,
        }


def script_case(context: Context) -> Case:
    dice = context.dice
    script = _Script(dice)
    for _ in range(dice.randint(6, 22)):
        dice.weighted(script.choices())()
    if script.cursors:
        script.fetch()
    if script.level:
        dice.weighted({script.commit: 4, script.rollback: 1})()
    cleanup = script.cleanup + [settlement(t) for t in WRITABLE if t in script.written]
    return Case(
        [*script.steps, *map(do, cleanup)],
        scans.read(dice, script.workload.tables).sql,
        yardstick=Yardstick.ONLY_STOCK,
        cleanup=[do(*cleanup)],
        new_backend=dice.chance(0.1),
        is_script=True,
    )
