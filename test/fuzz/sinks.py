"""Statements that write the rows of a pipeline, and have effects between two rows."""

from dataclasses import dataclass, field

import operands
from datatypes import INT8
from layouts import Table
from routines import FIRST_ADDED_ID
from scope import Context, Source, source

_NUMBERS = {"id": INT8, "k": INT8, "z": INT8}


@dataclass
class Sink:
    statement: str
    # The objects that it needs, and queries that show what it did.
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    # It writes to the foreign table that its subqueries may read.
    is_remote: bool = False


def _effect(context: Context, row: Source) -> str:
    return operands.effect(context, row) or operands.steady(context, row)


def _scalar(value: str) -> Source:
    return Source(_NUMBERS, dict.fromkeys(_NUMBERS, value))


def _trigger(context: Context, table: str) -> list[str]:
    effect = _effect(context, source("NEW", _NUMBERS))
    return [
        "CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql"
        f" AS $$BEGIN PERFORM {effect}; RETURN NEW; END$$",
        f"CREATE TRIGGER fired {context.dice.weighted({'BEFORE': 3, 'AFTER': 1})}"
        f" INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION fired()",
    ]


def _target(context: Context, place: str) -> list[str]:
    """The table `target`, with an effect in one of the places that can have one."""
    before, id_type, extra, after = [], "int8", "", []
    if place == "check":
        extra = f", CHECK ({_effect(context, source('target', _NUMBERS))} > -9999)"
    elif place == "domain":
        id_type = "watched"
        effect = _effect(context, _scalar("VALUE"))
        before = [f"CREATE DOMAIN watched AS int8 CHECK ({effect} > -9999)"]
    elif place == "default":
        number = _scalar("nextval('ticks')")
        extra = f", stamp int8 DEFAULT {_effect(context, number)}"
    elif place == "trigger":
        after = _trigger(context, "target")
    return [
        *before,
        f"CREATE TABLE target (id {id_type}, k int8, z int8, w text{extra})",
        "INSERT INTO target VALUES (2, 2, 1, 'old'), (5, 5, 1, 'old')",
        *after,
    ]


def local_sink(context: Context, rows: str) -> Sink:
    dice = context.dice
    place = dice.choice(["check", "domain", "default", "trigger", "statement"])
    setup, row = _target(context, place), source("src", _NUMBERS)
    w = f"concat(src.w, {_effect(context, row)})" if place == "statement" else "src.w"
    if dice.chance(0.5) and context.has_merge:
        # Any other join may read the whole source before the first action.
        setup += ["SET LOCAL enable_hashjoin = off", "SET LOCAL enable_mergejoin = off"]
        matched = dice.choice([f"UPDATE SET w = {w}", "DELETE", "DO NOTHING"])
        statement = (
            f"MERGE INTO target USING ({rows} OFFSET 0) src ON target.id = src.id"
            f"\nWHEN MATCHED THEN {matched}"
            f"\nWHEN NOT MATCHED THEN INSERT VALUES (src.id, src.k, src.z, {w})"
        )
    else:
        fence = dice.choice(["", " OFFSET 0"])
        statement = f"INSERT INTO target SELECT id, k, z, {w} FROM ({rows}{fence}) src"
        if dice.chance(0.2):
            statement += f"\nRETURNING {_effect(context, source('target', _NUMBERS))}"
    return Sink(statement, setup, ["TABLE target"])


def remote_sink(context: Context, table: Table, rows: str) -> Sink:
    """RETURNING keeps postgres_fdw from holding rows back, as batch_size lets it."""
    dice = context.dice
    setup = []
    if dice.chance(0.6):
        # Called in a select list, it returns to its caller after each row.
        setup.append(
            "CREATE FUNCTION lazy() RETURNS SETOF outcome"
            f" {dice.choice(['STABLE', 'VOLATILE'])} LANGUAGE sql AS $${rows}$$"
        )
        rows = "SELECT (result).* FROM (SELECT lazy() AS result OFFSET 0) called"
    return Sink(
        f"INSERT INTO {dice.choice(table.write_targets)} (id, k, z, w)"
        f" SELECT {FIRST_ADDED_ID} + nextval('added'), k % 1000, 1, w"
        f"\nFROM ({rows}) src RETURNING id, k, w",
        setup,
        is_remote=True,
    )
