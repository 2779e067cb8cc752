"""Tables of a chosen size and layout, for the sections that vary those."""

from dataclasses import dataclass
from functools import cache

from .lab import SERVER_OPTIONS, Lab

COLUMNS = "(id int, label text)"


@dataclass(frozen=True)
class Target:
    """A remote table with the ids below size, range-partitioned on request."""

    size: int
    indexed: bool = True
    partitions: int = 0
    servers: int = 1

    @property
    def name(self) -> str:
        return f"target_{self.size}_{self.indexed:d}_{self.partitions}_{self.servers}"

    def parts(self) -> list[tuple[str, int, int, int]]:
        """Returns each remote table's name, link, first id and end."""
        if not self.partitions:
            return [(self.name, 0, 0, self.size)]
        ends = [self.size * n // self.partitions for n in range(self.partitions + 1)]
        return [
            (f"{self.name}_{n}", n % self.servers, ends[n], ends[n + 1])
            for n in range(self.partitions)
        ]


def keys_query(count: int, target: Target) -> str:
    """Returns a query for distinct ids from all over the target, in no order."""
    # The factor is prime, so it permutes the ids of any size that is used here.
    return (
        f"SELECT (n * 611953::bigint % {target.size})::int AS id"
        f" FROM generate_series(1, {count}) n"
    )


@cache
def create_keys(lab: Lab, count: int, target: Target) -> str:
    """Returns the name of a local table of that many driving rows."""
    name = f"keys_{count}_of_{target.name}"
    lab.local.execute(f"CREATE TABLE {name} AS {keys_query(count, target)}")
    lab.local.execute(f"VACUUM ANALYZE {name}")
    return name


@cache
def create_target(lab: Lab, target: Target) -> str:
    """Returns the target's name.  Leaves the links without latency."""
    lab.relay.set_latency(0)
    lab.local.execute(_fill(f"all_local.{target.name}", 0, target.size, indexed=True))
    for link in range(target.servers):
        statements = [
            _fill(name, first, end, target.indexed)
            for name, its_link, first, end in target.parts()
            if its_link == link
        ]
        lab.execute_on_shard(link, "".join(statements))
        lab.execute_on_shard(link, "VACUUM")
    with lab.sessions(lab.local.contender) as (session,):
        for schema in SERVER_OPTIONS:
            session.execute(_declare(schema, target))
            session.execute(f"ANALYZE {schema}.{target.name}")
    return target.name


def _fill(name: str, first: int, end: int, indexed: bool) -> str:
    return f"""
        CREATE TABLE {name} {COLUMNS};
        INSERT INTO {name}
        SELECT id, 'label ' || id FROM generate_series({first}, {end - 1}) id;
        {f"ALTER TABLE {name} ADD PRIMARY KEY (id);" if indexed else ""}
        ANALYZE {name};"""


def _declare(schema: str, target: Target) -> str:
    table = f"{schema}.{target.name}"
    options = "OPTIONS (schema_name 'public')"
    if not target.partitions:
        return f"CREATE FOREIGN TABLE {table} {COLUMNS} SERVER {schema}_0 {options}"
    return f"CREATE TABLE {table} {COLUMNS} PARTITION BY RANGE (id);" + "".join(
        f"""CREATE FOREIGN TABLE {schema}.{name} PARTITION OF {table}
            FOR VALUES FROM ({first}) TO ({end}) SERVER {schema}_{link} {options};"""
        for name, link, first, end in target.parts()
    )
