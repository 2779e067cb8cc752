"""A schema: which tables there are, how big, and what is known about them."""

from dataclasses import dataclass
from typing import Callable

import data
from datatypes import ENUM_DEFINITION, FAMILIES, INT2, INT4, INT8, INTEGERS, TEXT
from dice import Dice
from layouts import Definition, Layout, Table

# Not inlined and not built in, so postgres_fdw must evaluate it locally.
_UNSHIPPABLE = """CREATE FUNCTION unshippable(n int8) RETURNS int8
  IMMUTABLE STRICT LANGUAGE plpgsql AS 'BEGIN RETURN n; END'"""


@dataclass
class Schema:
    definition: Definition
    local: list[Table]
    small_foreign: Table
    remote: list[Table]

    @property
    def unsplit(self) -> Table:
        return self.remote[0]


class _Builder:
    def __init__(self, dice: Dice, shard_count: int) -> None:
        self.dice = dice
        self.families = dice.weighted(FAMILIES), dice.weighted(FAMILIES)
        self.definition = Definition(
            shards=[[ENUM_DEFINITION] for _ in range(shard_count)],
            coordinator=[ENUM_DEFINITION, _UNSHIPPABLE, "CREATE TABLE sink (v text)"],
            after_load=[[] for _ in range(shard_count)],
        )

    def table(
        self,
        name: str,
        lay_out: Callable[[Layout], None],
        foreign_share: float,
        driving: bool,
    ) -> Table:
        dice = self.dice
        types = {
            "id": dice.choice([INT4, INT8]),
            "k": dice.choice(INTEGERS),
            "z": dice.choice([INT2, INT4]),
            "a": dice.choice(self.families[0]),
            "b": dice.choice(self.families[1]),
            "w": TEXT,
        }
        index_share = 0.3 if driving else 0.85
        indexed = [c for c in ("id", *data.KEYS) if dice.chance(index_share)]
        table = Table(name, types, indexed)
        lay_out(Layout(dice, self.definition, table, foreign_share))
        self._load(table, driving)
        return table

    def _load(self, table: Table, driving: bool) -> None:
        dice, sql = self.dice, self.definition.coordinator
        count = dice.randint(5, 12) if driving else dice.choice([250, 300, 400, 700])
        # A few wide rows are enough to overflow the smallest work_mem.
        width = dice.choice([0, 0, 0, 1500, 9000])
        rows = data.rows(dice, table.types, range(1, count + 1), driving, width)
        step = len(table.write_targets)
        analyzed = dice.chance(0.9 if driving else 0.7)
        for i, target in enumerate(table.write_targets):
            sql.append(data.insert(target, table.types, rows[i::step]))
            if analyzed:
                sql.append(f"ANALYZE {target}")


def generate_schema(dice: Dice, shard_count: int) -> Schema:
    builder = _Builder(dice, shard_count)
    second_local = dice.choice([Layout.plain, Layout.partitioned])
    third_remote = dice.choice(
        [Layout.plain, Layout.partitioned, Layout.inherited, Layout.union_view]
    )
    return Schema(
        builder.definition,
        local=[
            builder.table("d1", Layout.plain, 0, driving=True),
            builder.table("d2", second_local, 0, driving=True),
        ],
        small_foreign=builder.table("d3", Layout.plain, 1, driving=True),
        remote=[
            builder.table("r1", Layout.plain, 1, driving=False),
            builder.table("r2", Layout.partitioned, 0.85, driving=False),
            builder.table("r3", third_remote, 0.9, driving=False),
        ],
    )
