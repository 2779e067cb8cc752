"""A schema: which tables there are, how big, and what is known about them."""

from dataclasses import dataclass, field, replace
from typing import Callable

import data
import functions
import routines
from clocks import DAY, UNZONED, ZONED
from datatypes import ENUM_DEFINITION, FAMILIES, INT2, INT4, INT8, INTEGERS, TEXT, Type
from dice import Dice
from layouts import Definition, Layout, Table
from ledgers import add_ledgers
from mismatches import LATIN1_TEXT, MIGRATED, MISMATCHES, OUTSIDE_LATIN1, RELABELLED
from tenancy import ROWS, Tenancy
from views import add_views

_MISMATCHED_ROWS = 200


@dataclass
class Schema:
    definition: Definition
    local: list[Table]
    small_foreign: Table
    remote: list[Table]
    views: list[Table]
    # Pairs of a driving table and a remote one whose a and b are mismatches.
    mismatched: list[tuple[Table, Table]]
    # Remote tables with times and enums.
    events: list[Table]
    # Views that join a local table to a remote one.
    cards: list[Table] = field(default_factory=list)
    # Remote tables that have partitions or children on their shards.
    split_on_shards: list[Table] = field(default_factory=list)
    # Like `mismatched`, but the shards hold the declared types until a migration.
    migrating: list[tuple[Table, Table]] = field(default_factory=list)
    tenancy: Tenancy = Tenancy(named=False)
    # The tenants' tables: sharded alike, sharded nearly so, and all on one server.
    matching: list[Table] = field(default_factory=list)
    unmatched: list[Table] = field(default_factory=list)
    neighbours: list[Table] = field(default_factory=list)
    # Two more that are unique by tenant and id: one sharded alike, one on one server.
    unique: list[Table] = field(default_factory=list)

    @property
    def unsplit(self) -> Table:
        return self.remote[0]


class _Builder:
    def __init__(self, dice: Dice, shard_count: int) -> None:
        self.dice = dice
        self.families = dice.weighted(FAMILIES), dice.weighted(FAMILIES)
        self.definition = Definition(
            shards=[[ENUM_DEFINITION] for _ in range(shard_count + 1)],
            coordinator=[
                ENUM_DEFINITION,
                *routines.DEFINITIONS,
                "CREATE TABLE sink (v text)",
            ],
            after_load=[[] for _ in range(shard_count + 1)],
        )

    def table(
        self,
        name: str,
        lay_out: Callable[[Layout], None],
        foreign_share: float,
        driving: bool,
        split_on_shards: bool = False,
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
        table.split_on_shards = split_on_shards
        lay_out(Layout(dice, self.definition, table, foreign_share))
        self._load(table, driving)
        return table

    def events(self, name: str, lay_out: Callable[[Layout], None]) -> Table:
        types = {"id": INT4, "k": INT4, "z": INT4, "a": ZONED, "b": UNZONED}
        types |= {"day": DAY, **RELABELLED, "w": TEXT}
        table = Table(name, types, [c for c in types if c != "w"])
        lay_out(Layout(self.dice, self.definition, table, 1))
        self._load(table, driving=False, analyzed_share=0.4)
        return table

    def of_tenants(
        self, name: str, types: data.Types, lay_out: Callable[[Layout], None]
    ) -> Table:
        dice, sql = self.dice, self.definition.coordinator
        indexed = [c for c in ("id", "tenant", "k") if dice.chance(0.7)]
        table = Table(name, types, indexed, renamed=dice.chance(0.3))
        lay_out(Layout(dice, self.definition, table, 1))
        rows = data.rows(dice, types, ROWS, driving=dice.chance(0.5))
        sql.append(data.insert(name, types, rows))
        if dice.chance(0.7):
            sql.append(f"ANALYZE {name}")
        return table

    def make_unique(self, table: Table) -> None:
        """By tenant and id. Only the shards and the twin know."""
        self.definition.add_foreign(
            f"COMMENT ON COLUMN {table.name}.id IS 'unique'",
            f"CREATE UNIQUE INDEX ON {table.name} (tenant, id)",
        )
        for shard, part in table.remote_parts:
            names = table.remote_columns[part]
            self.definition.after_load[shard].append(
                f"CREATE UNIQUE INDEX ON {part} ({names['tenant']}, {names['id']})"
            )

    def card(self, local: Table, remote: Table) -> Table:
        """Has a row for some or all of the local table's."""
        dice, name = self.dice, f"{local.name}_{remote.name}_cards"
        # A column that is not strict has to be computed beneath an outer join.
        z = dice.choice(["t.z", "coalesce(t.z, o.z)"])
        self.definition.coordinator.append(
            f"CREATE VIEW {name} AS SELECT o.id, o.k, {z} AS z, t.a, t.b, t.w"
            f" FROM {local.name} o {dice.choice(['', '', 'LEFT '])}JOIN {remote.name} t"
            f" ON t.id = o.{dice.choice(['id', 'k'])}"
        )
        types = remote.types | {column: local.types[column] for column in ("id", "k")}
        return Table(name, types, ["id", "k"])

    def mismatched_pair(
        self, name: str, a: Type, b: Type, estimate_share: float = 0.2
    ) -> tuple[Table, Table]:
        dice, definition = self.dice, self.definition
        latin1 = OUTSIDE_LATIN1 in (a, b)
        w = LATIN1_TEXT if latin1 else TEXT
        types = {"id": INT4, "k": INT4, "z": INT4, "a": a, "b": b, "w": w}
        keys = {c: t.stored for c, t in types.items() if t.stored and t.too_narrow}
        local = Table(f"d{name}", types | keys, [])
        Layout(dice, definition, local, 0).plain()
        self._load(local, driving=True)
        remote = Table(f"r{name}", types, ["id", *data.KEYS], latin1=latin1)
        lay_out = dice.choice([Layout.plain, Layout.plain, Layout.union_view])
        lay_out(Layout(dice, definition, remote, 1))
        # The declared types may not be able to carry these rows, nor ANALYZE read them.
        ids = range(1, _MISMATCHED_ROWS + 1)
        rows = data.rows(dice, remote.stored_types, ids, driving=False)
        for i, (shard, part) in enumerate(remote.remote_parts):
            share = data.values(rows[i :: len(remote.remote_parts)])
            definition.shards[shard].append(f"INSERT INTO {part} {share}")
        # These decide which errors stock raises, so they are the table's and not the
        # server's. A shard may reject a query's EXPLAIN, and a whole fetch is
        # converted at once, so that has to hold the same rows under every plan.
        estimates = dice.chance(estimate_share)
        options = f"use_remote_estimate '{estimates}', fetch_size '{_MISMATCHED_ROWS}'"
        for target in remote.write_targets:
            definition.add_foreign(f"ALTER FOREIGN TABLE {target} OPTIONS ({options})")
        return local, remote

    def migrating_pair(self, name: str, a: Type, b: Type) -> tuple[Table, Table]:
        at_first = replace(a, stored=None), replace(b, stored=None)
        local, remote = self.mismatched_pair(name, *at_first, estimate_share=0)
        for table in (local, remote):
            table.types |= {"a": a, "b": b}
        return local, remote

    def mismatched_pairs(self) -> list[tuple[Table, Table]]:
        types = self.dice.sample(MISMATCHES, 10)
        pairs = [*zip(types[::2], types[1::2]), (OUTSIDE_LATIN1, OUTSIDE_LATIN1)]
        return [self.mismatched_pair(f"m{i}", *pair) for i, pair in enumerate(pairs)]

    def _load(self, table: Table, driving: bool, analyzed_share: float = 0.7) -> None:
        dice, sql = self.dice, self.definition.coordinator
        count = dice.randint(5, 12) if driving else dice.choice([250, 300, 400, 700])
        # A few wide rows are enough to overflow the smallest work_mem.
        width = dice.choice([0, 0, 0, 1500, 9000])
        rows = data.rows(dice, table.types, range(1, count + 1), driving, width)
        step = len(table.write_targets)
        analyzed = dice.chance(0.9 if driving else analyzed_share)
        for i, target in enumerate(table.write_targets):
            sql.append(data.insert(target, table.types, rows[i::step]))
            if analyzed:
                sql.append(f"ANALYZE {target}")


def _add_special_tables(builder: _Builder, schema: Schema, shard_count: int) -> None:
    """Those for edits and migrations."""
    dice = builder.dice
    lay_out = dice.choice([Layout.plain, Layout.partitioned])
    schema.split_on_shards = [
        builder.table("n1", lay_out, 1, driving=False, split_on_shards=True)
    ]
    for shard in range(shard_count):
        schema.definition.add_foreign(
            f"CREATE FOREIGN TABLE anything{shard} () SERVER shard{shard}"
            " OPTIONS (schema_name 'pg_catalog', table_name 'pg_am')"
        )
    schema.migrating = [
        builder.migrating_pair(f"g{i}", *types)
        for i, types in enumerate(zip(*(dice.sample(group, 2) for group in MIGRATED)))
    ]


def _add_tenant_tables(builder: _Builder, schema: Schema, shard_count: int) -> None:
    dice = builder.dice
    schema.tenancy = keys = Tenancy(named=dice.chance(0.25))

    def tables(names: list[str], lay_out: Callable[[Layout], None]) -> list[Table]:
        return [builder.of_tenants(n, keys.columns(dice), lay_out) for n in names]

    alike, home = keys.sharding(dice, shard_count), dice.randrange(shard_count)
    unlike = keys.near_miss(dice, alike, shard_count)
    schema.matching = tables(["s1", "s2"], lambda layout: layout.sharded(alike))
    schema.unmatched = tables(["s3"], lambda layout: layout.sharded(unlike))
    schema.neighbours = tables(["p1", "p2"], lambda layout: layout.on_shard(home))
    schema.unique = tables(["u1"], lambda layout: layout.sharded(alike))
    schema.unique += tables(["u2"], lambda layout: layout.on_shard(home))
    for table in schema.unique:
        builder.make_unique(table)


def generate_schema(dice: Dice, shard_count: int) -> Schema:
    builder = _Builder(dice, shard_count)
    second_local = dice.choice([Layout.plain, Layout.partitioned])
    third_remote = dice.choice(
        [Layout.plain, Layout.partitioned, Layout.inherited, Layout.union_view]
    )
    schema = Schema(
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
        views=add_views(dice, builder.definition),
        mismatched=builder.mismatched_pairs(),
        events=[
            builder.events("e1", Layout.plain),
            builder.events("e2", Layout.partitioned),
        ],
    )
    for table in schema.remote:
        schema.definition.coordinator += routines.writers(table)
        schema.definition.coordinator += functions.definitions(
            dice, table, schema.unsplit
        )
        schema.cards.append(builder.card(dice.choice(schema.local), table))
    add_ledgers(schema.definition)
    # The benchmark goes on to use the stream, and its figures depend on it.
    builder.dice = Dice(str(dice.getstate()))
    _add_special_tables(builder, schema, shard_count)
    _add_tenant_tables(builder, schema, shard_count)
    return schema
