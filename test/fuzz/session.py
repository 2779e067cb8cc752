"""Connections: running statements, and outliving a crash of the server."""

import time
from contextlib import closing
from dataclasses import dataclass, field

import psycopg2
import psycopg2.extensions

from deployment import HOST, USER, Database, Deployment, Script
from steps import Step

_RECOVERY_SECONDS = 60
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


class Session:
    """A connection to a coordinator database, opened again after it is lost."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self._connection: psycopg2.extensions.connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def execute(self, sql: str) -> list[Row]:
        if self._connection is None:
            self._connection = connect(self.deployment.coordinator)
            self.execute("; ".join(self.deployment.session_setup()))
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
            said = "".join([*connection.notices, str(error)])
            self.close()
            raise ConnectionLost(
                str(error).strip(), _ANOTHER_BACKEND_CRASHED in said
            ) from error

    def major_version(self) -> int:
        return int(self.execute("SHOW server_version_num")[0][0] or 0) // 10000

    def answer(self, step: Step) -> Answer:
        rows: list[Row] = []
        try:
            for statement in step.statements:
                rows += self.execute(statement)
        except psycopg2.Error as error:
            return Answer([], error.pgcode or "client", str(error).strip())
        return Answer(rows)
