"""The databases that hold one grown schema at a time, and the queries for it."""

from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Iterator

from deployment import DEFAULT_LIBRARY, Deployment, Script
from dice import dice_for
from queries import query
from schemas import Schema, generate_schema
from scope import Context
from settings import Settings, planner_settings, server_options, set_statements
from steps import Case, Step

from ..lab import Contender, Lab, Session
from .growth import grow

QUERIES_PER_SCHEMA = 40

_LOADER = Contender("loader", "fuzz")
_CONTENDER = Contender("pxrescan", "fuzz", loads_pxrescan=True)


@dataclass(frozen=True)
class Question:
    number: int
    sql: str
    settings: list[str]


class Stage:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._version = int(lab.local.value("SHOW server_version_num")) // 10000
        links = tuple(lab.relay.ports[: len(lab.shards)])
        self._deployment = Deployment("fuzzed", lab.port, links, DEFAULT_LIBRARY)
        lab.relay.set_latency(0)
        _run(self._deployment.create())

    def load(self, number: int) -> tuple[Schema, list[Settings]]:
        """Returns the schema and server options.  Leaves the links without latency."""
        dice = dice_for(self._lab.sample.seed, "large schema", number)
        schema = generate_schema(dice, len(self._lab.shards))
        servers = server_options(dice, len(self._deployment.shards))
        grow(dice, schema)
        schema.definition.coordinator += [
            f"CREATE FOREIGN TABLE greeting{shard} () SERVER shard{shard}"
            " OPTIONS (schema_name 'pg_catalog', table_name 'pg_am')"
            for shard in range(len(self._lab.shards))
        ]
        self._lab.relay.set_latency(0)
        _run(self._deployment.load(schema.definition, servers))
        return schema, servers

    def question(self, schema: Schema, number: int) -> Question:
        dice = dice_for(self._lab.sample.seed, "timed query", number)
        sql = query(Context(dice, schema, self._version)).sql
        # The planner keeps its defaults, but for a path on which stock can hang.
        name = "enable_async_append"
        value = planner_settings(dice, Case([Step([sql])], sql))[name]
        return Question(number, sql, set_statements({name: value}))

    @contextmanager
    def sessions(self) -> Iterator[tuple[Session, Session]]:
        """Yields one with pxrescan off and one with it on, connected to each shard."""
        name = self._deployment.name
        with self._lab.sessions(_CONTENDER, _CONTENDER, database=name) as (off, on):
            off.execute("SET pxrescan.enabled = off")
            for session in (off, on):
                session.leave_as_text()
                for shard in range(len(self._lab.shards)):
                    session.execute(f"TABLE greeting{shard}")
            yield off, on


def _run(script: Script) -> None:
    for database, statements in script:
        with closing(Session(database.port, _LOADER, database.name)) as session:
            # Without public, where a contender would create its tables.
            session.execute("SET search_path = fuzz")
            for statement in statements:
                session.execute(statement)
