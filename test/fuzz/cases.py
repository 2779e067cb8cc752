"""Cases: a query with the statements around it. None leaves a change behind."""

from dataclasses import dataclass
from typing import Callable

from dice import Dice
from queries import Query, fallible_query, query
from schemas import Schema
from scope import Context
from writes import local_write, remote_write


@dataclass
class Step:
    """Statements whose rows, taken together, are one answer."""

    statements: list[str]
    ordered: bool = False
    # The one error that is a right answer, if there is any.
    sqlstate: str | None = None


@dataclass
class Case:
    steps: list[Step]
    # The statement whose plan stands for the case, if it can be explained alone.
    subject: str | None


def _do(*statements: str) -> Step:
    return Step(list(statements))


def _ask(question: Query) -> Step:
    return Step([question.sql], question.ordered, question.sqlstate)


def _single(context: Context) -> Case:
    question = query(context)
    return Case([_ask(question)], question.sql)


def _fallible(context: Context) -> Case:
    question = fallible_query(context)
    return Case([_ask(question)], question.sql)


def _local_write(context: Context) -> Case:
    sql, table = local_write(context)
    return Case([_do("BEGIN"), _do(sql), _do(f"TABLE {table}"), _do("ROLLBACK")], sql)


def _writer(context: Context) -> Callable[[], Step]:
    """Confines the case to one remote table, so that it reads what it writes."""
    table = context.dice.choice(context.schema.remote)
    context.remote_tables = [table]
    return lambda: _do(remote_write(context, table))


def _remote_write(context: Context) -> Case:
    write, question = _writer(context), query(context)
    before = [_ask(question)] if context.dice.chance(0.4) else []
    steps = [_do("BEGIN"), *before, write(), _ask(question), _do("ROLLBACK")]
    return Case(steps, question.sql)


def _savepoint(context: Context) -> Case:
    dice = context.dice
    write, question = _writer(context), query(context)
    steps = [_do("BEGIN"), write(), _do("SAVEPOINT mark"), write()]
    if dice.chance(0.5):
        steps += [_ask(fallible_query(context)), _do("ROLLBACK TO mark")]
    else:
        end = dice.choice(["ROLLBACK TO mark", "ROLLBACK TO mark", "RELEASE mark"])
        steps += [_ask(question), _do(end)]
    return Case([*steps, _ask(question), _do("ROLLBACK")], question.sql)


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
        steps = [_do(f"{declare} WITH HOLD FOR {question.sql}"), fetch]
        return Case([*steps, _do("CLOSE cur")], question.sql)
    steps = [_do("BEGIN", f"{declare} FOR {question.sql}"), fetch, _do("COMMIT")]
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
        _do("BEGIN", "SET LOCAL plan_cache_mode = force_generic_plan"),
        _do(f"PREPARE plan (int) AS {question.sql}"),
        first,
        *([write()] if dice.chance(0.3) else []),
        second,
        _do("ROLLBACK", "DEALLOCATE plan"),
    ]
    return Case(steps, None)


_KINDS: dict[Callable[[Context], Case], float] = {
    _single: 74,
    _fallible: 5,
    _local_write: 6,
    _remote_write: 3,
    _savepoint: 2,
    _cursor: 6,
    _prepared: 4,
}


def generate_case(dice: Dice, schema: Schema) -> Case:
    return dice.weighted(_KINDS)(Context(dice, schema))
