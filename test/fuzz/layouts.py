"""The ways to lay out one table over the coordinator and the shards."""

from dataclasses import dataclass, field

import data
from datatypes import FIRST_REGULAR_RANK, RANKS, quote
from dice import Dice

# A test of the code that rewrites remote SQL. None needs escaping in a name.
_NAME_SUFFIXES = ("", "", "", " $1", "'s", " -- /*", "\\")
# Autovacuum would change plans between a run and its rerun.
KEPT = "WITH (autovacuum_enabled = off)"


@dataclass
class Table:
    name: str
    types: data.Types
    indexed: list[str]
    partition_keys: list[str] = field(default_factory=list)
    # What INSERT, UPDATE and DELETE name to change this table's rows.
    write_targets: list[str] = field(default_factory=list)
    latin1: bool = False
    is_union: bool = False
    # Whether its remote tables have partitions or children of their own.
    split_on_shards: bool = False
    # Whether its columns may have other names on the shards.
    renamed: bool = True
    partitions: list[str] = field(default_factory=list)
    # The shard and the quoted remote name of each of its foreign tables.
    remote_parts: list[tuple[int, str]] = field(default_factory=list)
    # The quoted names of their columns, by remote name.
    remote_columns: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def stored_types(self) -> data.Types:
        return {column: type.stored or type for column, type in self.types.items()}


@dataclass(frozen=True)
class Sharding:
    """A partitioning that several tables can share."""

    strategy: str
    key: str
    bounds: list[str]
    # The shard of each partition, or None for the coordinator.
    homes: list[int | None]


@dataclass
class Definition:
    """Statements that build a schema, by the database that runs them."""

    # The last shard's encoding is LATIN1.
    shards: list[list[str]]
    coordinator: list[str] = field(default_factory=list)
    # Run on the shards once the coordinator has loaded them.
    after_load: list[list[str]] = field(default_factory=list)
    # What the twin runs in place of a statement about a foreign table.
    stand_ins: dict[str, list[str]] = field(default_factory=dict)
    # The indexes that only the shards have, as "table (column)" of the twin.
    shard_indexes: list[str] = field(default_factory=list)

    def add_foreign(self, statement: str, *stand_ins: str) -> None:
        self.coordinator.append(statement)
        self.stand_ins[statement] = list(stand_ins)

    @property
    def twin(self) -> list[str]:
        return [s for sql in self.coordinator for s in self.stand_ins.get(sql, [sql])]

    @property
    def utf8_shards(self) -> int:
        return len(self.shards) - 1


class Layout:
    """Adds the statements for one table to a definition."""

    def __init__(
        self, dice: Dice, definition: Definition, table: Table, foreign_share: float
    ) -> None:
        self.dice = dice
        self.definition = definition
        self.table = table
        self.foreign_share = foreign_share
        self.sql = definition.coordinator

    def plain(self) -> None:
        self._leaf(self.table.name)
        self.table.write_targets = [self.table.name]

    def partitioned(self) -> None:
        self._partitioned(self.table.name, levels=self.dice.choice([1, 1, 1, 2]))
        self.table.write_targets = [self.table.name]

    def on_shard(self, shard: int) -> None:
        self._foreign(self.table.name, shard)
        self.table.write_targets = [self.table.name]

    def sharded(self, sharding: Sharding) -> None:
        name = self.table.name
        self._parent(name, sharding.strategy, [sharding.key])
        for i, (bound, home) in enumerate(zip(sharding.bounds, sharding.homes)):
            child = f"{name}_{i}"
            if home is None:
                self._local(child)
            else:
                self._foreign(child, home)
            self._attach(name, child, bound)
        self.table.write_targets = [name]

    def inherited(self) -> None:
        self._local(self.table.name)
        for child in self._members():
            self.sql.append(f"ALTER TABLE {child} INHERIT {self.table.name}")
        self.table.write_targets.append(self.table.name)

    def union_view(self) -> None:
        self.table.is_union = True
        columns = ", ".join(self.table.types)
        arms = [f"SELECT {columns} FROM {member}" for member in self._members()]
        self.sql.append(f"CREATE VIEW {self.table.name} AS {' UNION ALL '.join(arms)}")

    def _members(self) -> list[str]:
        names = [f"{self.table.name}_{i}" for i in range(2)]
        for name in names:
            self._leaf(name)
        self.table.write_targets += names
        return names

    def _parent(self, name: str, strategy: str, keys: list[str]) -> None:
        self.table.partition_keys += keys
        clause = f"PARTITION BY {strategy} ({', '.join(keys)})"
        self.sql += self._create("TABLE", name, self._columns(), clause)

    def _attach(self, parent: str, child: str, bound: str) -> None:
        self.table.partitions.append(child)
        self.sql.append(f"ALTER TABLE {parent} ATTACH PARTITION {child} {bound}")

    def _partitioned(self, name: str, levels: int, listed: str | None = None) -> None:
        """`listed` is the key of its parent, if that is partitioned by LIST."""
        strategy, keys, bounds = self._partitioning()
        # Core can lose the default partition of a list's partition on the same key.
        while listed in keys and "DEFAULT" in bounds:
            strategy, keys, bounds = self._partitioning()
        self._parent(name, strategy, keys)
        # Core prunes a default partition's own default wrongly if a list has NULL.
        choices = len(bounds) - (strategy == "LIST" and bounds[-1] == "DEFAULT")
        nested = self.dice.randrange(choices) if levels > 1 else None
        for i, bound in enumerate(bounds):
            child = f"{name}_{i}"
            if i == nested:
                self._partitioned(
                    child, levels - 1, keys[0] if strategy == "LIST" else None
                )
            else:
                self._leaf(child)
            self._attach(name, child, bound)

    def _partitioning(self) -> tuple[str, list[str], list[str]]:
        """Every partitioning has a place for every row, so no INSERT can fail."""
        dice, types = self.dice, self.table.types
        # An enum hashes by OID, which a rerun would not reproduce.
        key = dice.choice([c for c in ("k", "id", *data.KEYS) if types[c].built_in])
        kind = dice.weighted({"hash": 4, "hash2": 0.5, "range": 3, "list": 2, "z": 0.5})
        if kind in ("hash", "hash2"):
            count = dice.randint(2, 4)
            bounds = [
                f"FOR VALUES WITH (MODULUS {count}, REMAINDER {i})"
                for i in range(count)
            ]
            return "HASH", [key] if kind == "hash" else [key, "z"], bounds
        if kind == "z":
            values = dice.sample(data.SMALL_VALUES, len(data.SMALL_VALUES))
            return "LIST", ["z"], _lists(values)
        count = dice.randint(1, 2) if kind == "range" else 80
        ranks = dice.sample(range(FIRST_REGULAR_RANK + 1, RANKS), count)
        if kind == "list":
            values = [types[key].literal(dice, rank) for rank in ranks]
            return "LIST", [key], _lists(values + ["NULL"]) + ["DEFAULT"]
        edges = ["MINVALUE", *(types[key].literal(dice, r) for r in sorted(ranks))]
        if dice.chance(0.5):
            edges.append("MAXVALUE")
        bounds = [f"FOR VALUES FROM ({a}) TO ({b})" for a, b in zip(edges, edges[1:])]
        return "RANGE", [key], bounds + ["DEFAULT"]

    def _leaf(self, name: str) -> None:
        if self.dice.chance(self.foreign_share):
            self._foreign(name)
        else:
            self._local(name)

    def _local(self, name: str) -> None:
        self.sql += self._create("TABLE", name, self._columns(), KEPT)
        self.sql += [f"CREATE INDEX ON {name} ({c})" for c in self.table.indexed]

    def _foreign(self, name: str, shard: int | None = None) -> None:
        dice = self.dice
        count, stored = self.definition.utf8_shards, self.table.stored_types
        if shard is None:
            shard = count if self.table.latin1 else dice.randrange(count)
        remote_name = name + dice.choice(_NAME_SUFFIXES)
        self.table.remote_parts.append((shard, f'"{remote_name}"'))
        suffixes = _NAME_SUFFIXES if self.table.renamed else ("",)
        remote = {c: c + dice.choice(suffixes) for c in self.table.types}
        quoted = {column: f'"{remote[column]}"' for column in remote}
        self.table.remote_columns[f'"{remote_name}"'] = quoted
        columns = ", ".join(f"{quoted[c]} {t.name}" for c, t in stored.items())
        self._store(shard, name, f'"{remote_name}"', columns, quoted["id"])
        after_load = self.definition.after_load[shard]
        for column in self.table.indexed:
            after_load.append(f'CREATE INDEX ON "{remote_name}" ("{remote[column]}")')
            self.definition.shard_indexes.append(f"{name} ({column})")
        if dice.chance(0.85):
            after_load.append(f'ANALYZE "{remote_name}"')
        create, *alterations = self._create(
            "FOREIGN TABLE",
            name,
            [
                f"{c} {t.name} OPTIONS (column_name {quote(remote[c])})"
                for c, t in self.table.types.items()
            ]
            if self.table.renamed
            else self._columns(),
            f"SERVER shard{shard} OPTIONS (table_name {quote(remote_name)})",
        )
        local = f"CREATE TABLE {name} ({', '.join(self._columns())}) {KEPT}"
        self.definition.add_foreign(create, local)
        for alteration in alterations:
            self.definition.add_foreign(alteration)

    def _store(self, shard: int, name: str, remote: str, columns: str, id: str) -> None:
        """A remote table does not know the bounds of the partition that it holds."""
        sql, create = (
            self.definition.shards[shard],
            f"CREATE TABLE {remote} ({columns})",
        )
        if not self.table.split_on_shards:
            sql.append(f"{create} {KEPT}")
        elif self.dice.chance(0.5):
            sql.append(f"{create} PARTITION BY LIST (({id} % 2))")
            sql += [
                f"CREATE TABLE {name}_part{i} PARTITION OF {remote} {bound} {KEPT}"
                for i, bound in enumerate(["FOR VALUES IN (0)", "DEFAULT"])
            ]
        else:
            sql.append(f"{create} {KEPT}")
            self.definition.after_load[shard] += [
                f"CREATE TABLE {name}_child () INHERITS ({remote}) {KEPT}",
                f"WITH moved AS (DELETE FROM {remote} WHERE {id} % 3 = 0 RETURNING *)"
                f" INSERT INTO {name}_child TABLE moved",
            ]

    def _columns(self) -> list[str]:
        return [f"{column} {type.name}" for column, type in self.table.types.items()]

    def _create(
        self, kind: str, name: str, columns: list[str], clause: str
    ) -> list[str]:
        """Attribute numbers often differ between a parent and its children."""
        if self.dice.chance(0.3):
            self.dice.shuffle(columns)
        dropped = self.dice.chance(0.25)
        if dropped:
            columns.insert(self.dice.randrange(len(columns)), "gone int")
        create = f"CREATE {kind} {name} ({', '.join(columns)}) {clause}"
        return [create, *[f"ALTER {kind} {name} DROP COLUMN gone"] * dropped]


def _lists(values: list[str]) -> list[str]:
    return [f"FOR VALUES IN ({', '.join(values[i::2])})" for i in range(2)]
