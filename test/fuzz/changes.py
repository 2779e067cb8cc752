"""Cases that write to foreign tables, and compare their contents after each write.

Stock's plans must agree on every write. So no join reads the table that an INSERT
fills, a row is matched at most once, and rows whose order matters come in that of id.

What a case writes is read either by functions, which see it as on stock, or by
subqueries, which miss it as on the twin.
"""

import sqlstates
from dice import Dice
from ledgers import CHANGED, FROZEN, REFUSED, SERVER, SHARDS, SKIPPED, WRITABLE, Ledger
from scope import Context
from steps import Case, Step, Yardstick, do

_ERRORS = frozenset([sqlstates.DIVISION_BY_ZERO])


class _Writer:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.table, self.other = dice.sample(WRITABLE, 2)
        self._first_id = 0
        self.blind = dice.chance(0.5)
        # What a scan or a subquery may read.
        self._scanned = [self.table, self.other] if self.blind else []

    def _numbers(self) -> str:
        count = self.dice.weighted({0: 1, 1: 1, 5: 4, 40: 4, 400: 1})
        return f"generate_series(1, {count}) n"

    def _new_id(self) -> str:
        """Below 241 it may be a duplicate, but it reaches every range partition."""
        self._first_id += 10_000
        return self.dice.choice([f"n + {self._first_id}", "1 + n * 7 % 240"])

    def _k(self, n: str, in_order: bool) -> str:
        """A value for k, which now and then wakes the shard's trigger."""
        dice = self.dice
        odd = dice.weighted({"NULL": 4, f"{SKIPPED}": 3, f"{REFUSED}": 1, "0": 3})
        if in_order and dice.chance(0.25):
            odd = f"{CHANGED}"
        return f"CASE WHEN {n} % {dice.randint(2, 9)} = 0 THEN {odd} ELSE {n} % 101 END"

    def _observer(self, n: str) -> str:
        """A number that may depend on what has been written so far."""
        dice = self.dice
        seen = dice.choice([self.table, self.table, self.other, *FROZEN])
        count = f"SELECT count(*) FROM {seen.name} c"
        call = f"size_of('{seen.name}', {n})"
        subqueries = [
            f"({count} WHERE c.z = {n} % 4)",
            f"({count})",
            f"CASE WHEN {n} > 3 THEN ({count}) END",
            f"coalesce(nullif({n}, 3), ({count}))",
            f"(EXISTS ({count}) OR {n} = 0)::int",
        ]
        if seen.frozen:
            return dice.choice([call, *subqueries])
        return dice.choice(subqueries) if self.blind else call

    def _rows(self) -> str:
        dice, numbers = self.dice, self._numbers()
        w = f"repeat('w', n * {dice.choice([0, 1, 30])})"
        if "400" not in numbers and dice.chance(0.3):
            w = f"{self._observer('n')}::text"
        row = f"SELECT {self._new_id()}, {self._k('n', True)}, n % 4, {w}"
        copied = dice.choice([*self._scanned, *FROZEN]).name
        copy = f"SELECT id + {self._first_id}, k % 101, z, 'copied' FROM {copied}"
        copy += f" WHERE id % {dice.choice([11, 97])} = 0"
        values = [f"({self._first_id + i}, {i}, NULL, 'listed')" for i in range(3)]
        return dice.weighted(
            {
                f"{row} FROM {numbers}": 6,
                f"{row} FROM {numbers} UNION ALL {copy}": 1,
                copy: 2,
                f"VALUES {', '.join(values)}": 1,
            }
        )

    def _insert(self) -> str:
        conflict = " ON CONFLICT DO NOTHING" if self.dice.chance(0.2) else ""
        return f"INSERT INTO {self.table.name} AS t {self._rows()}{conflict}"

    def _match(self, join: str) -> str:
        dice, step = self.dice, self.dice.randint(1, 5)
        few = f"SELECT id FROM {dice.choice(FROZEN).name} WHERE id % {step + 9} = 0"
        return dice.choice(
            [
                f"{join} {self._numbers()} WHERE t.id = n * {step}",
                f"WHERE t.id IN (SELECT n * {step} FROM {self._numbers()})",
                f"WHERE unshippable(t.id) % {step + 3} = 0",
                f"WHERE t.id IN ({few})",
                f"WHERE t.id % 9 = 0 AND t.id NOT IN ({few})",
            ]
        )

    def _update(self) -> str:
        changes = f"k = {self._k('t.id', False)}, w = left(t.w, 9) || '+'"
        return f"UPDATE {self.table.name} t SET {changes} {self._match('FROM')}"

    def _delete(self) -> str:
        return f"DELETE FROM {self.table.name} t {self._match('USING')}"

    def _copy(self) -> str:
        first = self.dice.choice([1, SKIPPED - 400])
        last = first + self.dice.choice([0, 30, 400, 401, 402])
        program = f'seq {first} {last} | sed "s/.*/&,&/"'
        return f"COPY {self.table.name} (id, k) FROM PROGRAM '{program}' (FORMAT csv)"

    def write(self) -> Step:
        dice = self.dice
        if dice.chance(0.09):
            return Step([self._copy()], errors=_ERRORS)
        kind = dice.weighted({self._insert: 5, self._update: 3, self._delete: 2})
        sql = kind()
        returning = f"{sql}\nRETURNING t.*"
        form = dice.weighted({"bare": 4, "returning": 3, "unread": 1, "cte": 2})
        if form == "returning":
            sql = returning
        elif form == "unread":
            sql = f"WITH w AS ({sql}) SELECT 1"
        elif form == "cte":
            sql = f"WITH w AS ({returning})\n{self._reader()}"
        from_numbers = "n % 4, " in sql and "'copied'" not in sql
        return Step([sql], ordered=from_numbers and form == "returning", errors=_ERRORS)

    def _reader(self) -> str:
        kept, name = "id, k % 101, z, w", self.table.name
        scan = f"SELECT count(*), (SELECT count(*) FROM {name}) FROM w"
        call = f"SELECT size_of('{name}', 0) FROM (TABLE w LIMIT 3) s"
        return self.dice.choice(
            [
                "TABLE w",
                "SELECT count(*) FROM (TABLE w LIMIT 2) s",
                scan if self.blind else call,
                f"INSERT INTO {self.other.name} SELECT {kept} FROM w",
            ]
        )


def _contents(table: Ledger) -> str:
    return f"SELECT tableoid::regclass, id, k, z, md5(w) FROM {table.name}"


def change_case(context: Context) -> Case:
    """A write that fails is rolled back to its savepoint, and the case goes on."""
    dice = context.dice
    writer = _Writer(dice)
    steps = [do("BEGIN", "SET LOCAL enable_async_append = off")]
    if not writer.blind:
        # These see their own writes as on stock. Sent whole, they rightly see none.
        steps.append(do("SET LOCAL pxrescan.enable_shard_work = off"))
    if dice.chance(0.5):
        options = "OPTIONS (SET batch_size '1')"
        steps.append(do(*(f"ALTER SERVER {SERVER}{i} {options}" for i in SHARDS)))
    for _ in range(dice.randint(1, 3)):
        write = writer.write()
        write.statements = ["SAVEPOINT mark", *write.statements, "SAVEPOINT mark"]
        steps += [write, do("ROLLBACK TO mark")]
        steps += [do(_contents(table)) for table in (writer.table, writer.other)]
    yardstick = Yardstick.EITHER if writer.blind else Yardstick.ONLY_STOCK
    return Case([*steps, do("ROLLBACK")], None, yardstick=yardstick, is_change=True)
