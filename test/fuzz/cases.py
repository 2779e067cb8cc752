"""Cases: a query with the statements around it. None leaves a change behind."""

from typing import Callable

import reports
from changes import change_case
from dice import Dice
from pinned import pinned_case
from queries import Query, fallible_query, query
from schemas import Schema
from scope import Context
from scripts import script_case
from steps import Case, Step, do
from writes import local_write, remote_write


def _ask(question: Query) -> Step:
    return Step([question.sql], question.ordered, question.errors)


def _single(context: Context) -> Case:
    question = query(context)
    return Case([_ask(question)], question.sql)


def _report(context: Context) -> Case:
    question = Query(*reports.query(context))
    return Case([_ask(question)], question.sql, is_report=True)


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


_KINDS: dict[Callable[[Context], Case], float] = {
    _single: 55,
    _report: 16,
    _fallible: 5,
    _local_write: 6,
    _remote_write: 3,
    _savepoint: 2,
    _cursor: 6,
    _prepared: 4,
    pinned_case: 40,
    script_case: 8,
    change_case: 12,
}


def generate_case(dice: Dice, schema: Schema, version: int) -> Case:
    return dice.weighted(_KINDS)(Context(dice, schema, version))
