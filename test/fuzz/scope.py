"""What the parts of one generated case can refer to."""

from dataclasses import dataclass

import data
from dice import Dice
from hazards import Hazard
from layouts import Table
from schemas import Schema


@dataclass
class Source:
    """A row in scope. It always has id, k and z, and may lack the others."""

    types: data.Types
    columns: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.columns[column]

    @property
    def sound_columns(self) -> list[str]:
        """Those that can be sorted, aggregated or fetched on either side alike."""
        return [column for column in self.columns if not self.types[column].stored]


def source(alias: str, types: data.Types) -> Source:
    return Source(types, {column: f"{alias}.{column}" for column in types})


@dataclass
class Scan:
    table: Table
    alias: str

    @property
    def row(self) -> Source:
        return source(self.alias, self.table.types)

    @property
    def sql(self) -> str:
        return f"{self.table.name} {self.alias}"


class Context:
    def __init__(self, dice: Dice, schema: Schema, version: int) -> None:
        self.dice = dice
        self.schema = schema
        self.version = version
        self.has_merge = version >= 15
        self.local_tables = schema.local
        self.remote_tables = schema.remote
        # The remote table that a pinned statement writes to.
        self.written: Table | None = None
        self.hazards: list[Hazard] = []
        # Whether the statement may have an uncorrelated IN or NOT IN.
        self.may_hash = True
        # Whether the statement is being prepared with an integer $1.
        self.has_parameter = False
        self._serial = 0

    @property
    def pinned(self) -> bool:
        return bool(self.hazards)

    @property
    def blind(self) -> bool:
        """Whether only uncorrelated subqueries read what the statement writes."""
        return self.written is not None and self.written not in self.remote_tables

    def serial(self) -> int:
        self._serial += 1
        return self._serial

    def alias(self, prefix: str) -> str:
        return f"{prefix}{self.serial()}"

    def remote_scan(self) -> Scan:
        return Scan(self.dice.choice(self.remote_tables), self.alias("t"))

    def uncorrelated_scan(self) -> Scan:
        return (
            Scan(self.written, self.alias("t")) if self.written else self.remote_scan()
        )

    def local_scan(self) -> Scan:
        return Scan(self.dice.choice(self.local_tables), self.alias("o"))

    def column(self, row: Source) -> str:
        return row[self.dice.choice(row.sound_columns)]
