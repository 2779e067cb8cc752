"""The SQL that sets up a coordinator database and its shard databases.

It is kept apart from running it, so that a reproduction script holds the very
statements that the fuzzer ran.
"""

from dataclasses import dataclass

from datatypes import quote
from layouts import Definition
from ledgers import AUDITOR, SERVER, SHARDS
from mismatches import lasting_types
from routines import SETTING
from settings import Settings

HOST = "127.0.0.1"
USER = "postgres"
DEFAULT_LIBRARY = "pxrescan"

_FRESH_SCHEMA = [
    "DROP SCHEMA IF EXISTS fuzz CASCADE",
    "CREATE SCHEMA fuzz",
    "GRANT USAGE ON SCHEMA fuzz TO PUBLIC",
    "ALTER DEFAULT PRIVILEGES IN SCHEMA fuzz GRANT ALL ON TABLES TO PUBLIC",
]


@dataclass(frozen=True)
class Database:
    port: int
    name: str
    encoding: str = "UTF8"

    def drop(self) -> list[str]:
        # A shard may be too old for WITH (FORCE), as it may for LOCALE.
        return [
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            f" WHERE datname = '{self.name}'",
            f"DROP DATABASE IF EXISTS {self.name}",
        ]

    def create(self) -> list[str]:
        # postgres_fdw assumes that both sides sort text alike.
        return [
            *self.drop(),
            f"CREATE DATABASE {self.name} TEMPLATE template0 ENCODING {self.encoding}"
            " LC_COLLATE 'C' LC_CTYPE 'C'",
            f"ALTER DATABASE {self.name} SET jit = off",
            f"ALTER DATABASE {self.name} SET search_path = fuzz",
            f"ALTER DATABASE {self.name} SET timezone = 'GMT'",
        ]


Script = list[tuple[Database, list[str]]]


def _server(name: str, options: Settings) -> list[str]:
    listed = ", ".join(f"{key} {quote(value)}" for key, value in options.items())
    return [
        f"DROP SERVER IF EXISTS {name} CASCADE",
        f"CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({listed})",
        f"CREATE USER MAPPING FOR {USER} SERVER {name}",
    ]


@dataclass(frozen=True)
class Deployment:
    name: str
    port: int
    shard_ports: tuple[int, ...]
    # None for stock PostgreSQL.
    library: str | None

    @property
    def coordinator(self) -> Database:
        return Database(self.port, self.name)

    @property
    def shards(self) -> list[Database]:
        """One on each port, and then one in another encoding."""
        shards = [
            Database(port, f"{self.name}_shard{i}")
            for i, port in enumerate(self.shard_ports)
        ]
        return [*shards, Database(shards[0].port, f"{self.name}_latin1", "LATIN1")]

    @property
    def databases(self) -> list[Database]:
        return [self.coordinator, *self.shards]

    @property
    def visitor(self) -> str:
        """The shards' role for all but the superuser, to whom no policy applies."""
        return f"{self.name}_visitor"

    def _on_shard_servers(self, *statements: str) -> Script:
        return [(Database(p, "postgres"), list(statements)) for p in self.shard_ports]

    def create(self) -> Script:
        script = [(Database(db.port, "postgres"), db.create()) for db in self.databases]
        script += self._on_shard_servers(
            f"DROP ROLE IF EXISTS {self.visitor}", f"CREATE ROLE {self.visitor} LOGIN"
        )
        extensions = ["CREATE EXTENSION postgres_fdw SCHEMA public"]
        if self.library:
            extensions.append("CREATE EXTENSION pxrescan SCHEMA public")
        if self.library and self.library != DEFAULT_LIBRARY:
            # Or reading the statistics would load the installed library as well.
            extensions.append(
                f"UPDATE pg_proc SET probin = {quote(self.library)}"
                " WHERE probin = '$libdir/pxrescan'"
            )
        return [
            *script,
            (self.coordinator, extensions + lasting_types(on_shard=False)),
            *((shard, lasting_types(on_shard=True)) for shard in self.shards),
        ]

    def drop(self) -> Script:
        script = [(Database(db.port, "postgres"), db.drop()) for db in self.databases]
        return script + self._on_shard_servers(f"DROP ROLE IF EXISTS {self.visitor}")

    def load(self, definition: Definition, options: list[Settings]) -> Script:
        fresh, servers = _FRESH_SCHEMA, []
        for i, shard in enumerate(self.shards):
            address = {"host": HOST, "port": str(shard.port), "dbname": shard.name}
            scripted = {"application_name": SERVER, "batch_size": "200"}
            servers += _server(f"shard{i}", address | options[i])
            servers.append(
                f"CREATE USER MAPPING FOR PUBLIC SERVER shard{i}"
                f" OPTIONS (user '{self.visitor}', password_required 'false')"
            )
            servers += _server(f"{SERVER}{i}", address | scripted)
            servers += _server(f"{AUDITOR}{i}", address)
        return [
            *((db, fresh + sql) for db, sql in zip(self.shards, definition.shards)),
            (self.coordinator, fresh + servers + definition.coordinator),
            *zip(self.shards, definition.after_load),
        ]

    def session_setup(self) -> list[str]:
        load = [f"LOAD {quote(self.library)}"] if self.library else []
        return [*load, "SET statement_timeout = '30s'", f"SET {SETTING} = 0"]


# The twin has the shards' indexes only between calls of these.
ADD_INDEXES, DROP_INDEXES = "add_shard_indexes()", "drop_shard_indexes()"


def _procedure(name: str, statements: list[str]) -> str:
    body = "".join(f"{statement}; " for statement in statements)
    return f"CREATE PROCEDURE {name} LANGUAGE plpgsql AS {quote(f'BEGIN {body}END')}"


@dataclass(frozen=True)
class Twin(Deployment):
    """One machine: a database without pxrescan, in which every table is local."""

    shard_ports: tuple[int, ...] = ()
    library: str | None = None

    @property
    def shards(self) -> list[Database]:
        return []

    def load(self, definition: Definition, options: list[Settings]) -> Script:
        # They lead nowhere, but cases alter them.
        servers = [
            sql for i in SHARDS for sql in _server(f"{SERVER}{i}", {"batch_size": "1"})
        ]
        indexes = {f"as_on_shard{n}": i for n, i in enumerate(definition.shard_indexes)}
        procedures = [
            _procedure(
                ADD_INDEXES, [f"CREATE INDEX {n} ON {i}" for n, i in indexes.items()]
            ),
            _procedure(DROP_INDEXES, [f"DROP INDEX IF EXISTS {n}" for n in indexes]),
        ]
        sql = _FRESH_SCHEMA + servers + definition.twin + procedures
        return [(self.coordinator, sql)]
