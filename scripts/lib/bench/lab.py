"""The servers under test, and the contenders' connections to them.

Every table exists under one name in four schemas: all_local, and three of foreign
tables whose servers differ in their options.  A contender's search path chooses.
"""

from __future__ import annotations

import io
import os
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Optional

import psycopg2

from .relay import Relay

BULK_OPTIONS = ", async_capable 'on', fetch_size '10000'"
SERVER_OPTIONS = {
    "plain": "",
    "tuned": f"{BULK_OPTIONS}, use_remote_estimate 'on', batch_size '1000'",
    # SQL batched by hand leaves the planner no choice that is worth the trips.
    "bulk": BULK_OPTIONS,
}


@dataclass(frozen=True)
class Contender:
    name: str
    schema: str
    loads_pxrescan: bool = False

    def options(self) -> str:
        """Returns the settings of its connections, in the form of PGOPTIONS."""
        options = f"-c search_path=public,{self.schema}"
        if self.loads_pxrescan:
            options += " -c session_preload_libraries=pxrescan"
        return options


STOCK = Contender("stock", "plain")
TUNED = Contender("tuned stock", "tuned")
BY_HAND = Contender("by hand", "bulk")
PXRESCAN = Contender("pxrescan", "plain", loads_pxrescan=True)
TUNED_PXRESCAN = Contender("tuned pxrescan", "tuned", loads_pxrescan=True)
ALL_LOCAL = Contender("all local", "all_local")


class Session:
    """One contender's connection."""

    def __init__(
        self, port: int, contender: Contender, database: str = "postgres"
    ) -> None:
        self.contender = contender
        self._connection = psycopg2.connect(
            port=port, dbname=database, options=contender.options()
        )
        self._connection.autocommit = True
        self._cursor = self._connection.cursor()

    def execute(self, sql: str) -> None:
        """Returns once the rows have arrived, before Python has converted them."""
        self._cursor.execute(sql)

    def copy(self, sql: str, text: str) -> None:
        """Runs a COPY FROM STDIN."""
        self._cursor.copy_expert(sql, io.StringIO(text))

    def leave_as_text(self) -> None:
        """Stops converting values, as Python has no form for some, such as BC dates."""
        # These functions have no types in psycopg2's stubs.
        casts: Any = psycopg2.extensions
        as_text = casts.new_type(
            tuple(casts.string_types), "TEXT", lambda text, _: text
        )
        casts.register_type(as_text, self._cursor)

    def rows(self) -> list[tuple[Any, ...]]:
        return self._cursor.fetchall()

    def value(self, sql: str) -> Any:
        self.execute(sql)
        return self.rows()[0][0]

    def close(self) -> None:
        self._connection.close()


@dataclass(frozen=True)
class Counter:
    """A cluster under callgrind, and the directory that receives its counts."""

    port: int
    directory: Path


@dataclass(frozen=True)
class Sample:
    """Which of the fuzzer's queries to run, and the file that describes the losses."""

    seed: int
    numbers: range
    losses: Optional[Path]


class Lab:
    def __init__(
        self,
        port: int,
        shards: list[int],
        relay: Relay,
        counter: Optional[Counter],
        sample: Sample,
    ) -> None:
        self.port = port
        self.shards = shards
        self.relay = relay
        self.counter = counter
        self.sample = sample
        self.local = Session(port, ALL_LOCAL)
        for schema in SERVER_OPTIONS:
            self._declare_foreign_tables(schema)

    def version(self) -> str:
        return str(self.local.value("SHOW server_version")).split()[0]

    @contextmanager
    def sessions(
        self, *contenders: Contender, database: str = "postgres"
    ) -> Iterator[list[Session]]:
        sessions = [Session(self.port, contender, database) for contender in contenders]
        try:
            yield sessions
        finally:
            for session in sessions:
                session.close()

    def execute_on_shard(self, link: int, sql: str) -> None:
        port = self.shards[link % len(self.shards)]
        with closing(Session(port, ALL_LOCAL)) as session:
            session.execute(sql)

    def _declare_foreign_tables(self, schema: str) -> None:
        script = Path(__file__).parent.parent / "dataset" / "foreign.sql"
        variables = {
            "ON_ERROR_STOP": 1,
            "schema": schema,
            "ports": " ".join(map(str, self.relay.ports)),
            "shards": len(self.shards),
            "options": SERVER_OPTIONS[schema],
        }
        command = ["psql", "-Xq", f"--port={self.port}", f"--file={script}"]
        command += [f"--set={name}={value}" for name, value in variables.items()]
        subprocess.run(command, check=True)


def pgbench(port: int, contender: Contender, *arguments: str, script: str = "") -> str:
    """Returns pgbench's report.  The script is its standard input."""
    return subprocess.run(
        ["pgbench", "--no-vacuum", "--random-seed=1", f"--port={port}", *arguments],
        env={**os.environ, "PGOPTIONS": contender.options()},
        input=script,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
