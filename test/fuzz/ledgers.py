"""The tables of scripts, and the statements that audit and restore them.

Scripts commit their writes and alter their servers, so they share neither with other
cases. Audits have connections of their own, and so see only what was committed.
"""

from dataclasses import dataclass

from layouts import KEPT, Definition
from owners import by_stock

# Every shard has a server of each name, followed by its number.
SERVER = "script"
AUDITOR = "audit"
SHARDS = range(3)

_COLUMNS = "(id int, k int, z int, w text)"


@dataclass(frozen=True)
class Ledger:
    name: str
    # Its ids are at first 1 to this.
    size: int
    # The shard of each part, or None for the coordinator.
    homes: tuple[int | None, ...]
    by_hash: bool = False
    # Never written and without an index, so that a scan returns it in the order of id.
    frozen: bool = False

    @property
    def part_size(self) -> int:
        return self.size // len(self.homes)

    def part(self, i: int) -> str:
        return self.name if len(self.homes) == 1 else f"{self.name}_{i}"

    @property
    def foreign_parts(self) -> list[tuple[str, int]]:
        homes = enumerate(self.homes)
        return [(self.part(i), home) for i, home in homes if home is not None]


WRITABLE = (
    Ledger("near", 240, (0,)),
    Ledger("beside", 120, (0,)),
    Ledger("far", 240, (1,)),
    Ledger("hashed", 240, (0, 1, 2, 0), by_hash=True),
    Ledger("ranged", 240, (2, 1, 0)),
)
FROZEN = (
    Ledger("archive", 2400, (1,), frozen=True),
    Ledger("archives", 1200, (0, 1, None, 2, 1), frozen=True),
)
LEDGERS = WRITABLE + FROZEN

# Returns what has changed in a table, and undoes it. TRUNCATE would wait for any
# lock that a transaction has failed to give up.
_SETTLE = """CREATE FUNCTION settle(name text) RETURNS SETOF text
  LANGUAGE plpgsql SET lock_timeout = '10s' SET search_path = fuzz AS $$
BEGIN
  RETURN QUERY EXECUTE format('SELECT ''+'' || t FROM (TABLE %1$s EXCEPT ALL
    TABLE %1$s_first) t UNION ALL SELECT ''-'' || t FROM (TABLE %1$s_first EXCEPT ALL
    TABLE %1$s) t', name);
  EXECUTE format('TRUNCATE %1$s; INSERT INTO %1$s TABLE %1$s_first', name);
END$$"""

_EVICT = f"""CREATE FUNCTION evict() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    PERFORM pg_stat_clear_snapshot();
    PERFORM pg_terminate_backend(pid), pg_sleep(0.005) FROM pg_stat_activity
      WHERE datname = current_database() AND application_name = '{SERVER}';
    EXIT WHEN NOT FOUND;
  END LOOP;
  RETURN '';
END$$"""


# A row that is given one of these values of k is skipped, changed or refused.
SKIPPED, CHANGED, REFUSED = 1001, 1002, 1003

_MODERATE = f"""CREATE FUNCTION moderate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.k = {CHANGED} THEN
    EXECUTE format('SELECT count(*) FROM %s', TG_RELID::regclass) INTO NEW.w;
  END IF;
  RETURN CASE WHEN 1 / ({REFUSED} - NEW.k) >= 0 AND NEW.k <> {SKIPPED} THEN NEW END;
END$$"""

# Stable, and yet it sees what its own statement has written to a shard.
_SIZE_OF = """CREATE FUNCTION size_of(name text, int) RETURNS int
  LANGUAGE plpgsql STABLE AS $$
DECLARE size int;
BEGIN
  EXECUTE format('SELECT count(*) FROM %s', name) INTO size;
  RETURN size;
END$$"""


def _add_view(
    definition: Definition, name: str, query: str, server: str, shard: int
) -> None:
    definition.shards[shard].append(f"CREATE VIEW {name} (v) AS {query}")
    definition.add_foreign(
        f"CREATE FOREIGN TABLE {name} (v text) SERVER {server}{shard}"
    )


def _bound(ledger: Ledger, i: int) -> str:
    count = len(ledger.homes)
    if ledger.by_hash:
        return f"WITH (MODULUS {count}, REMAINDER {i})"
    end = "MAXVALUE" if i == count - 1 else (i + 1) * ledger.part_size + 1
    return f"FROM ({i * ledger.part_size + 1}) TO ({end})"


def _add_part(definition: Definition, ledger: Ledger, i: int) -> None:
    name, shard = ledger.part(i), ledger.homes[i]
    table = f"CREATE TABLE {name} {_COLUMNS} {KEPT}"
    if shard is None:
        definition.coordinator.append(table)
        return
    definition.shards[shard].append(table)
    trigger = (
        f"CREATE TRIGGER moderate BEFORE INSERT OR UPDATE ON {name} FOR EACH ROW"
        f" WHEN (NEW.k BETWEEN {SKIPPED} AND {REFUSED}) EXECUTE FUNCTION moderate()"
    )
    definition.add_foreign(
        f"CREATE FOREIGN TABLE {name} {_COLUMNS} SERVER {SERVER}{shard}"
        " OPTIONS (fetch_size '100')",
        table,
        trigger,
    )
    if not ledger.frozen:
        _add_view(
            definition, f"{name}_settled", f"SELECT settle('{name}')", AUDITOR, shard
        )
        definition.after_load[shard] += [
            f"CREATE TABLE {name}_first {KEPT} AS TABLE {name}",
            f"CREATE INDEX ON {name} (id)",
            trigger,
        ]
    definition.after_load[shard].append(f"ANALYZE {name}")


def _add_ledger(definition: Definition, ledger: Ledger) -> None:
    sql, name = definition.coordinator, ledger.name
    for i in range(len(ledger.homes)):
        _add_part(definition, ledger, i)
    if len(ledger.homes) > 1:
        strategy = "HASH" if ledger.by_hash else "RANGE"
        sql.append(f"CREATE TABLE {name} {_COLUMNS} PARTITION BY {strategy} (id)")
        sql += [
            f"ALTER TABLE {name} ATTACH PARTITION {ledger.part(i)}"
            f" FOR VALUES {_bound(ledger, i)}"
            for i in range(len(ledger.homes))
        ]
    # The wide rows come late, after a guess at the width has been made.
    sql += [
        f"INSERT INTO {name} SELECT id, nullif(id * 37 % 101, 5), id % 4,"
        " repeat(id::text, CASE WHEN id % 400 BETWEEN 200 AND 215 THEN 1500 ELSE 1 END)"
        f" FROM generate_series(1, {ledger.size}) id",
        f"ANALYZE {name}",
    ]


def add_ledgers(definition: Definition) -> None:
    isolation = "SELECT current_setting('transaction_isolation')"
    for shard in SHARDS:
        definition.shards[shard] += [_SETTLE, _EVICT, _MODERATE]
        _add_view(definition, f"evict{shard}", "SELECT evict()", AUDITOR, shard)
        _add_view(definition, f"isolation{shard}", isolation, SERVER, shard)
    definition.coordinator += [_SIZE_OF, _MODERATE]
    for ledger in LEDGERS:
        _add_ledger(definition, ledger)


def settlement(ledger: Ledger) -> str:
    """Returns the rows that have been added and removed, and restores the table."""
    parts = [f"TABLE {name}_settled" for name, _ in ledger.foreign_parts]
    return by_stock(" UNION ALL ".join(parts))
