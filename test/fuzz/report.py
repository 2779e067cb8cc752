"""Describing a failure: briefly for the terminal, and as a psql script."""

import shlex
from collections import Counter
from dataclasses import replace

from deployment import HOST, USER, Database, Deployment
from layouts import Definition
from session import Answer, Row
from settings import set_statements
from steps import Step
from trial import Failure, Side, Trial

_BRIEF_ROWS = 8
_BRIEF_WIDTH = 160


def _row(row: Row) -> str:
    return " | ".join("NULL" if value is None else repr(value) for value in row)


def _answer_lines(step: Step, answer: Answer) -> list[str]:
    if answer.sqlstate:
        return f"ERROR {answer.sqlstate}: {answer.message}".splitlines()
    rows = [_row(row) for row in answer.rows]
    return [f"{len(rows)} rows", *(rows if step.ordered else sorted(rows))]


def _brief_answer(trial: Trial, index: int, side: Side, other: Side) -> list[str]:
    if index >= len(side.answers):
        return [f"{side.label}: not run"]
    answer = side.answers[index]
    if not answer.sqlstate and index < len(other.answers):
        extra = Counter(answer.rows) - Counter(other.answers[index].rows)
        if extra:
            heading = f"{len(answer.rows)} rows; only on this side:"
            return [f"{side.label}: {heading}", *map(_row, extra.elements())]
    first, *rest = _answer_lines(trial.steps[index], answer)
    return [f"{side.label}: {first}", *rest]


def brief(trial: Trial, failure: Failure) -> str:
    where = f" with {failure.side.label}" if failure.side else ""
    kind = ", ".join([trial.case.kind, *trial.case.hazards])
    lines = [
        f"case {trial.number} ({kind}): {failure.kind}{where}"
        " in the last of these steps"
    ]
    for step in trial.steps[: failure.step + 1]:
        where = "" if step.shard is None else f"-- on shard {step.shard}: "
        lines += [f"-- meanwhile: {step.rival};"] if step.rival else []
        lines += [f"{where}{statement};" for statement in step.statements]
    for side in trial.sides:
        other = trial.candidate if side is trial.reference else trial.reference
        settings = " ".join(f"{k}={v}" for k, v in side.settings.items())
        heading, *rows = _brief_answer(trial, failure.step, side, other)
        lines += ["", f"[{settings}]", heading]
        lines += [f"  {row[:_BRIEF_WIDTH]}" for row in rows[:_BRIEF_ROWS]]
        if len(rows) > _BRIEF_ROWS:
            lines.append(f"  and {len(rows) - _BRIEF_ROWS} more")
    return "\n".join(lines)


def _block(database: Database, statements: list[str]) -> list[str]:
    connect = f"\\connect {database.name} {USER} {HOST} {database.port}"
    return [
        "",
        connect,
        "\\encoding UTF8",
        *(f"{statement};" for statement in statements),
    ]


def _second_client(database: Database, sql: str) -> str:
    address = ["-h", HOST, "-p", str(database.port), "-U", USER, "-d", database.name]
    return f"\\! {shlex.join(['psql', '-Xq', *address, '-c', sql])}"


def _step_lines(step: Step, deployment: Deployment) -> list[str]:
    if step.shard is not None:
        shard = deployment.shards[step.shard]
        return [_second_client(shard, statement) for statement in step.statements]
    lines = [f"{statement};" for statement in step.statements]
    if step.rival:
        sql = f"BEGIN; {step.rival}; DO 'BEGIN PERFORM pg_sleep(2); END'; COMMIT"
        return [f"{_second_client(deployment.coordinator, sql)} & sleep 1", *lines]
    return lines


def psql_command(trial: Trial, path: str) -> str:
    port = trial.reference.session.deployment.port
    return f"psql -X -h {HOST} -p {port} -U {USER} -f {shlex.quote(path)}"


def script(trial: Trial, definition: Definition, rerun: str) -> str:
    lines = [
        f"-- Case {trial.number}. To generate it again: {rerun}",
        f"-- Run with: {psql_command(trial, 'FILE')}",
        "-- It replaces, and leaves behind, the databases that it names.",
        "-- The ports are in the \\connect and CREATE SERVER lines.",
        "\\set ON_ERROR_STOP on",
        "\\set QUIET on",
    ]
    # Names of its own, so that it cannot disturb a fuzzer that is still running.
    deployments = [
        replace(side.session.deployment, name=f"{side.session.deployment.name}_repro")
        for side in trial.sides
    ]
    options = {d: side.server_options for d, side in zip(deployments, trial.sides)}
    for deployment in options:
        load = deployment.load(definition, options[deployment])
        for database, statements in deployment.create() + load:
            lines += _block(database, statements)
    lines.append("\\set ON_ERROR_STOP off")
    for deployment, side in zip(deployments, trial.sides):
        setup = deployment.session_setup() + set_statements(side.settings)
        lines += _block(deployment.coordinator, setup)
        lines.append(f"\\echo {side.label}")
        for i, step in enumerate(trial.steps):
            lines += _step_lines(step, deployment)
            if i < len(side.answers):
                lines += [f"-- {line}" for line in _answer_lines(step, side.answers[i])]
    return "\n".join(lines) + "\n"
