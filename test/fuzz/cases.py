"""Cases: a query with the statements around it. None leaves a change behind."""

from dataclasses import replace
from itertools import cycle
from typing import Callable, Iterable

import joins
import reports
import stars
import wholes
import zones
from changes import change_case
from dice import Dice
from edits import edit_case
from interleavings import interleaved_case
from migrations import migration_case
from owners import SWITCH_BACK, SWITCH_OFF, UNWATCH
from pinned import pinned_case
from policies import policy_case
from queries import Query, fallible_query, query
from rechecks import recheck_case
from schemas import Schema
from scope import Context
from scripts import script_case
from steps import Case, Step, Yardstick, do
from upserts import upsert_case
from writes import local_write, remote_write


def _ask(question: Query) -> Step:
    return Step([question.sql], question.ordered, question.errors)


def _single(context: Context) -> Case:
    question = query(context)
    return Case([_ask(question)], question.sql)


def _report(context: Context) -> Case:
    question = Query(*reports.query(context))
    return Case([_ask(question)], question.sql, is_report=True)


def _outer_joins(context: Context) -> Case:
    question = Query(*joins.report(context))
    return Case([_ask(question)], question.sql, yardstick=Yardstick.EITHER)


def _zoned(context: Context) -> Case:
    sql = zones.query(context)
    return Case([do(sql)], sql, yardstick=Yardstick.EITHER)


def _fallible(context: Context) -> Case:
    question = fallible_query(context)
    return Case([_ask(question)], question.sql)


def _local_write(context: Context) -> Case:
    sql, table = local_write(context)
    return Case([do("BEGIN"), do(sql), do(f"TABLE {table}"), do("ROLLBACK")], sql)


def _writer(context: Context) -> Callable[[], Step]:
    """Confines the case to one remote table, so that it reads what it writes."""
    table = context.dice.choice(context.schema.remote)
    context.remote_tables = [table]
    return lambda: do(remote_write(context, table))


def _remote_write(context: Context) -> Case:
    write, question = _writer(context), query(context)
    before = [_ask(question)] if context.dice.chance(0.4) else []
    steps = [do("BEGIN"), *before, write(), _ask(question), do("ROLLBACK")]
    return Case(steps, question.sql)


def _savepoint(context: Context) -> Case:
    dice = context.dice
    write, question = _writer(context), query(context)
    steps = [do("BEGIN"), write(), do("SAVEPOINT mark"), write()]
    if dice.chance(0.5):
        steps += [_ask(fallible_query(context)), do("ROLLBACK TO mark")]
    else:
        end = dice.choice(["ROLLBACK TO mark", "ROLLBACK TO mark", "RELEASE mark"])
        steps += [_ask(question), do(end)]
    return Case([*steps, _ask(question), do("ROLLBACK")], question.sql)


def _cursor(context: Context) -> Case:
    """No remote write or rollback falls between fetches: stock's plans disagree."""
    dice = context.dice
    question = query(context)
    moves = [f"FETCH {dice.randint(1, 5)} cur" for _ in range(dice.randint(1, 3))]
    scroll = question.ordered and dice.chance(0.5)
    if scroll:
        moves.append(dice.choice(["FETCH BACKWARD 2 cur", "FETCH FIRST cur"]))
    # Without an order, only the whole result is defined.
    if not question.ordered or dice.chance(0.6):
        moves.append("FETCH ALL cur")
    if not question.ordered and dice.chance(0.3):
        moves.insert(1, query(context).sql)
    declare = f"DECLARE cur {'SCROLL' if scroll else 'NO SCROLL'} CURSOR"
    fetch = Step(moves, question.ordered)
    if dice.chance(0.15):
        steps = [do(f"{declare} WITH HOLD FOR {question.sql}"), fetch]
        return Case([*steps, do("CLOSE cur")], question.sql)
    steps = [do("BEGIN", f"{declare} FOR {question.sql}"), fetch, do("COMMIT")]
    return Case(steps, question.sql)


def _prepared(context: Context) -> Case:
    dice = context.dice
    write = _writer(context)
    context.has_parameter = True
    question = query(context)
    first, second = (
        Step([f"EXECUTE plan ({argument})"], question.ordered)
        for argument in dice.sample(["0", "1", "2", "3", "NULL"], 2)
    )
    steps = [
        do("BEGIN", "SET LOCAL plan_cache_mode = force_generic_plan"),
        do(f"PREPARE plan (int) AS {question.sql}"),
        first,
        *([write()] if dice.chance(0.3) else []),
        second,
        do("ROLLBACK", "DEALLOCATE plan"),
    ]
    return Case(steps, None)


def _switch(context: Context) -> Case:
    """Whoever owns each server, its writes are seen, and a plan outlives the owner."""
    dice = context.dice
    write, question = _writer(context), query(context)
    ask, steps = _ask(question), []
    if prepared := dice.chance(0.4):
        ask = replace(ask, statements=["EXECUTE plan"])
        steps += [do(f"PREPARE plan AS {question.sql}"), ask]
    switches = cycle(dice.sample([SWITCH_OFF, SWITCH_BACK], 2))
    steps += [do("BEGIN", UNWATCH, next(switches)), write()]
    for _ in range(dice.randint(1, 2)):
        steps += [do("SAVEPOINT mark", next(switches)), ask, write(), ask]
    if dice.chance(0.5):
        steps += [do("ROLLBACK TO mark"), ask]
    steps += [do("ROLLBACK"), ask, *[do("DEALLOCATE plan")] * prepared]
    return Case(steps, question.sql)


KINDS: dict[str, tuple[Callable[[Context], Case], float]] = {
    "query": (_single, 55),
    "report": (_report, 16),
    "fallible": (_fallible, 5),
    "local-write": (_local_write, 6),
    "remote-write": (_remote_write, 3),
    "savepoint": (_savepoint, 2),
    "cursor": (_cursor, 6),
    "prepared": (_prepared, 4),
    "switch": (_switch, 4),
    "pinned": (pinned_case, 40),
    "script": (script_case, 8),
    "change": (change_case, 12),
    "edit": (edit_case, 10),
    "upsert": (upsert_case, 20),
    "interleaved": (interleaved_case, 6),
    "recheck": (recheck_case, 5),
    "migration": (migration_case, 4),
    "policy": (policy_case, 6),
    "zone": (_zoned, 4),
    "outer-joins": (_outer_joins, 8),
    "one-server": (wholes.one_server_case, 10),
    "one-tenant": (wholes.one_tenant_case, 16),
    "all-shards": (wholes.all_shards_case, 20),
    "keyed-part": (wholes.keyed_part_case, 12),
    "star": (stars.star_case, 16),
    "whole-write": (wholes.whole_write_case, 12),
}


def generate_case(
    dice: Dice, schema: Schema, version: int, kinds: Iterable[str]
) -> Case:
    kind = dice.weighted({kind: KINDS[kind][1] for kind in kinds})
    generate, _ = KINDS[kind]
    return replace(generate(Context(dice, schema, version)), kind=kind)
