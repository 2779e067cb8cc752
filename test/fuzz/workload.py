"""The tables that one script favours, and the writes that it makes."""

from dice import Dice
from ledgers import FROZEN, LEDGERS, WRITABLE, Ledger
from scans import condition

_IDS_PER_INSERT = 10_000


class Workload:
    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.writable = dice.sample(WRITABLE, 2)
        self.tables = [*self.writable, dice.choice(FROZEN)]
        # Stock takes a round trip for each fetch, so the larger tables get no tiny one.
        self.fetch_sizes = {
            table: dice.choice([*([50] if table.frozen else [3, 10]), 100, 100, 3000])
            for table in LEDGERS
        }
        self._inserts = 0

    def preparation(self) -> list[str]:
        return [
            f"ALTER FOREIGN TABLE {name} OPTIONS (SET fetch_size '{size}')"
            for table, size in self.fetch_sizes.items()
            for name, _ in table.foreign_parts
        ]

    def update(self, table: Ledger) -> str:
        dice = self.dice
        # postgres_fdw sends one of these whole, and the other row by row.
        k = dice.choice(["k + 1", "unshippable(k) + 1"])
        where = f"id % 23 = {dice.randrange(23)}"
        return f"UPDATE {table.name} SET k = {k}, z = 3 - z WHERE {where}"

    def write(self, table: Ledger) -> str:
        """It must run only once, for ids to stay unique."""
        dice, other = self.dice, self.dice.choice(self.tables)
        self._inserts += 1
        first = self._inserts * _IDS_PER_INSERT
        return dice.choice(
            [
                self.update(table),
                f"DELETE FROM {table.name} WHERE id % 7 = {dice.randrange(7)}",
                f"INSERT INTO {table.name} VALUES ({first}, 1, 1, 'new')",
                f"INSERT INTO {table.name} SELECT id + {first}, k, z, 'copied'"
                f" FROM {other.name} a WHERE {condition(dice, other, 'a')}"
                f" AND id < {_IDS_PER_INSERT} ORDER BY id LIMIT 5",
            ]
        )

    def failure(self) -> str:
        """A statement that divides by zero, unless that row has been deleted."""
        dice, table = self.dice, self.dice.choice(self.writable)
        bad = dice.randint(1, table.size)
        return dice.choice(
            [
                "SELECT 1 / 0",
                f"SELECT sum(1 / (id - {bad})) FROM {table.name}",
                f"SELECT sum(1 / (unshippable(id) - {bad})) FROM {table.name}",
                f"UPDATE {table.name} SET k = 1 / (id - {bad}) WHERE z = {bad % 4}",
            ]
        )
