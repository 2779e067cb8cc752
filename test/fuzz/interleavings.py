"""Cases that write to a table while a join is reading it.

One machine shows the join none of it. The write comes after a number of rows, so it
does not matter in which order they come.
"""

from typing import Callable

import joins
from dice import Dice
from scope import Context
from steps import Case, Step, Yardstick, do
from writes import contents, remote_write


def _between_fetches(dice: Dice, query: str, write: str) -> list[Step]:
    fetch = f"FETCH {dice.choice([1, 2, 5, 120])} cur"
    declare = f"DECLARE cur NO SCROLL CURSOR FOR {query}"
    return [do(declare), do(fetch, write, "FETCH ALL cur")]


def _in_loop(dice: Dice, query: str, write: str) -> list[Step]:
    loop = (
        f"DO $do$DECLARE r record; seen int := 0; BEGIN FOR r IN {query} LOOP"
        "\nINSERT INTO sink VALUES (r::text); seen := seen + 1;"
        f"\nIF seen = {dice.choice([1, 3, 12])} THEN {write}; END IF; END LOOP; END$do$"
    )
    return [do(loop), do("TABLE sink")]


def _in_function(dice: Dice, query: str, write: str) -> list[Step]:
    count = dice.choice([1, 2, 5])
    function = (
        "CREATE FUNCTION meddle() RETURNS void LANGUAGE plpgsql AS $do$BEGIN"
        f"\nIF nextval('ticks') = {count} THEN {write}; END IF; END$do$"
    )
    start = do(function, "SELECT setval('ticks', 1, false)")
    return [start, do(f"SELECT *, meddle() FROM ({query}) q")]


_WAYS: list[Callable[[Dice, str, str], list[Step]]] = [
    _between_fetches,
    _in_loop,
    _in_function,
]


def interleaved_case(context: Context) -> Case:
    dice = context.dice
    table = dice.choice(context.remote_tables)
    tables, scans = joins.rows(context, table)
    shown = [f"{s.row[c]} AS {s.alias}_{c}" for s in scans for c in ("id", "z")]
    query = f"SELECT {', '.join(shown)} FROM {tables}"
    steps = dice.choice(_WAYS)(dice, query, remote_write(context, table))
    steps = [do("BEGIN"), *steps, do(*contents(table)), do("ROLLBACK")]
    return Case(steps, query, yardstick=Yardstick.EITHER)
