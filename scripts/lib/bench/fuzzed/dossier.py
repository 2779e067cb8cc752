"""What it takes to understand a loss: its tables, its SQL and its plans."""

import psycopg2
from layouts import Table
from schemas import Schema
from settings import Settings

from ..lab import Session
from ..timing import CUT_OFF_MS
from .duel import FORGET, Times
from .stage import Question

_SERVER_OPTIONS = ("use_remote_estimate", "async_capable", "fetch_size")


def describe_schema(schema: Schema, servers: list[Settings], session: Session) -> str:
    tables = [*schema.local, schema.small_foreign, *schema.remote]
    lines = [_describe_table(table, session) for table in tables]
    for number, options in enumerate(servers[: schema.definition.utf8_shards]):
        listed = ", ".join(f"{name} {options[name]}" for name in _SERVER_OPTIONS)
        lines.append(f"shard{number}: {listed}")
    return "\n".join(lines)


def _describe_table(table: Table, session: Session) -> str:
    count = int(session.value(f"SELECT count(*) FROM {table.name}"))
    columns = ", ".join(f"{name} {type.name}" for name, type in table.types.items())
    indexes = f"indexes on {', '.join(table.indexed)}" if table.indexed else "no index"
    if table.partition_keys:
        indexes += f", partitioned by {', '.join(table.partition_keys)}"
    return f"{table.name} ({columns}): {count:,} rows, {indexes}"


def describe_loss(
    question: Question, times: Times, tables: str, off: Session, on: Session
) -> str:
    stock, cold, warm = times.best()
    on.execute(FORGET)
    parts = {
        "Tables": tables,
        "SQL": "\n".join(f"{sql};" for sql in [*question.settings, question.sql]),
        f"Stock, {stock} ms": _plan(off, question.sql),
        f"Cold, {cold} ms": _plan(on, question.sql),
        f"Warm, {warm} ms": _plan(on, question.sql),
    }
    return f"# Query {question.number}: ratio {times.worst_ratio}\n\n" + "".join(
        f"## {title}\n\n```\n{text}\n```\n\n" for title, text in parts.items()
    )


def _plan(session: Session, sql: str) -> str:
    """Returns the plan with its counts, or without if the query does not finish."""
    try:
        session.execute(
            f"SET LOCAL statement_timeout = {CUT_OFF_MS};"
            f" EXPLAIN (ANALYZE, VERBOSE, TIMING OFF) {sql}"
        )
    except psycopg2.Error:
        session.execute(f"EXPLAIN (VERBOSE) {sql}")
    return "\n".join(line for (line,) in session.rows())
