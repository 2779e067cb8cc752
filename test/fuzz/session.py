"""Connections: running statements, and outliving a crash of the server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Iterator

import psycopg2
import psycopg2.extensions

from deployment import HOST, USER, Database, Deployment, Script
from owners import STOCK_BEGINS, WATCH
from steps import Step

_RECOVERY_SECONDS = 60
_POLL_SECONDS = 0.002
_COUNTING_TAGS = ("INSERT", "UPDATE", "DELETE", "COPY")
_ANOTHER_BACKEND_CRASHED = "crash of another server process"

# With no converters every value arrives as the server printed it, so that 1.0
# and 1.00 differ and NaN equals NaN.
psycopg2.extensions.string_types.clear()

Row = tuple[str | None, ...]


@dataclass
class Answer:
    rows: list[Row] = field(default_factory=list)
    sqlstate: str | None = None
    message: str = ""
    # Whether postgres_fdw was seen to begin a remote transaction for it.
    by_stock: bool = False


class ConnectionLost(Exception):
    def __init__(self, message: str, bystander: bool) -> None:
        super().__init__(message)
        # One crash ends every backend, those of other jobs too.
        self.bystander = bystander


def connect(database: Database, wait: bool = True) -> psycopg2.extensions.connection:
    """Waits for a server that is recovering from a crash."""
    deadline = time.monotonic() + (_RECOVERY_SECONDS if wait else 0)
    while True:
        try:
            connection = psycopg2.connect(
                host=HOST,
                port=database.port,
                user=USER,
                dbname=database.name,
                client_encoding="UTF8",
            )
        except psycopg2.OperationalError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.2)
        else:
            connection.autocommit = True
            return connection


def run_script(script: Script, attempts: int = 3) -> None:
    """Scripts start by dropping what they create, so one cut short can restart."""
    try:
        for database, statements in script:
            with closing(connect(database)) as connection:
                for statement in statements:
                    connection.cursor().execute(statement)
    except psycopg2.DatabaseError as error:
        if error.pgcode or attempts == 1:
            raise
        run_script(script, attempts - 1)


def _commit_when_awaited(
    rival: psycopg2.extensions.connection, waiter: str, over: threading.Event
) -> bool:
    cursor, awaited = rival.cursor(), False
    while not awaited and not over.wait(_POLL_SECONDS):
        cursor.execute(f"SELECT WHERE pg_blocking_pids({waiter}) <> '{{}}'")
        awaited = cursor.rowcount > 0
    cursor.execute("COMMIT")
    return awaited


class _Notices:
    """Takes the place of psycopg2's list, which keeps only the last few."""

    def __init__(self) -> None:
        self.stock_began = False
        self.other_crashed = False

    def append(self, notice: str) -> None:
        self.stock_began |= STOCK_BEGINS in notice
        self.other_crashed |= _ANOTHER_BACKEND_CRASHED in notice


class Session:
    """A connection to a coordinator database, opened again after it is lost."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._connection: psycopg2.extensions.connection | None = None
        self._notices = _Notices()
        # How often it has had to wait for a rival.
        self.waits = 0

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def execute(self, sql: str) -> list[Row]:
        if self._connection is None:
            self._connection = connect(self.deployment.coordinator)
            self._notices = _Notices()
            setattr(self._connection, "notices", self._notices)
            self.execute("; ".join([*self.deployment.session_setup(), WATCH]))
        connection = self._connection
        try:
            cursor = connection.cursor()
            cursor.execute(sql)
            if cursor.description:
                return cursor.fetchall()
            tag = cursor.statusmessage or ""
            return [(tag,)] if tag.startswith(_COUNTING_TAGS) else []
        except psycopg2.Error as error:
            if not connection.closed:
                raise
            said = str(error).strip()
            self._notices.append(said)
            self.close()
            raise ConnectionLost(said, self._notices.other_crashed) from error

    def major_version(self) -> int:
        return int(self.execute("SHOW server_version_num")[0][0] or 0) // 10000

    @contextmanager
    def _rivalled(self, write: str) -> Iterator[None]:
        pid, over = (
            str(self.execute("SELECT pg_backend_pid()")[0][0]),
            threading.Event(),
        )
        with closing(connect(self.deployment.coordinator)) as rival:
            rival.cursor().execute(f"BEGIN; {write}")
            with ThreadPoolExecutor(1) as pool:
                awaited = pool.submit(_commit_when_awaited, rival, pid, over)
                try:
                    yield
                finally:
                    over.set()
            self.waits += awaited.result()

    def answer(self, step: Step) -> Answer:
        self._notices.stock_began = False
        answer = self._answer(step)
        answer.by_stock = self._notices.stock_began
        return answer

    def _answer(self, step: Step) -> Answer:
        rows: list[Row] = []
        try:
            if step.shard is not None:
                run_script([(self.deployment.shards[step.shard], step.statements)])
                return Answer()
            with self._rivalled(step.rival) if step.rival else nullcontext():
                for statement in step.statements:
                    rows += self.execute(statement)
        except psycopg2.Error as error:
            return Answer([], error.pgcode or "client", str(error).strip())
        return Answer(rows)
