"""Remote views that call a volatile function, and the traces that this leaves.

A repeated key may be asked only once, so a view's values are constant, and its
traces are a set: which rows were read, but not how often.
"""

from datatypes import INT4, TEXT
from dice import Dice
from layouts import Definition, Table

_TYPES = {"id": INT4, "k": INT4, "z": INT4, "w": TEXT}
_ROWS = 100

_LOG = "INSERT INTO fuzz.log VALUES (n); RETURN true;"
_EFFECTS = {
    # Shared, since the other side's connection may not have ended its transaction yet.
    "locking": "RETURN pg_try_advisory_xact_lock_shared(n);",
    "logging": _LOG,
    "forgiving": f"{_LOG} EXCEPTION WHEN OTHERS THEN RETURN false;",
}

_SHARD_OBJECTS = [
    "CREATE TABLE log (id int)",
    "CREATE TABLE viewed WITH (autovacuum_enabled = off) AS"
    f" SELECT id, id / 2 AS k, id % 4 AS z FROM generate_series(1, {_ROWS}) id",
    "CREATE INDEX ON viewed (id)",
    "CREATE INDEX ON viewed (k)",
    "CREATE VIEW traces AS SELECT 'logged ' || id AS trace FROM log"
    " UNION SELECT 'locked ' || objid FROM pg_locks"
    " WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
]


def add_views(dice: Dice, definition: Definition) -> list[Table]:
    """They share a shard, whose traces are in the foreign table `traces`."""
    shard = dice.randrange(definition.utf8_shards)
    remote, foreign = definition.shards[shard], definition.add_foreign
    remote += _SHARD_OBJECTS
    foreign(f"CREATE FOREIGN TABLE traces (trace text) SERVER shard{shard}")
    columns = ", ".join(f"{column} {type.name}" for column, type in _TYPES.items())
    for name, effect in _EFFECTS.items():
        remote += [
            f"CREATE FUNCTION {name}(n int) RETURNS bool"
            f" LANGUAGE plpgsql AS $$BEGIN {effect} END$$",
            f"CREATE VIEW {name} AS SELECT *, {name}(id)::text AS w FROM viewed",
        ]
        foreign(f"CREATE FOREIGN TABLE {name} ({columns}) SERVER shard{shard}")
    return [Table(name, _TYPES, ["id", "k"]) for name in _EFFECTS]
