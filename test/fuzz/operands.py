"""Integer expressions over one row that carry the hazards of a pinned case.

Each mentions its row, so that a subquery around it is correlated.
"""

import routines
from hazards import Hazard
from scope import Context, Source


def plain(context: Context, row: Source) -> str:
    """Small, so that it finds rows and no arithmetic on it overflows."""
    return context.dice.choice([row["id"], f"({row['k']} % 1000)"])


def failing(context: Context, row: Source, shippable: bool = True) -> str:
    """Fails where z is zero."""
    number, z = plain(context, row), row["z"]
    choices = {f"{name}({number}, {z})": 2 for name in routines.CHECKERS}
    choices[f"(CASE {z} WHEN 0 THEN 'none' ELSE {number}::text END)::int8"] = 1
    if shippable:
        choices[f"({number} + 6 / {z})"] = 2
    return context.dice.weighted(choices)


def _reading(context: Context, row: Source) -> str:
    read = context.dice.choice(
        ["mark()", f"current_setting('{routines.SETTING}')::int8"]
    )
    return f"({row['id']} + {read})"


def steady(context: Context, row: Source) -> str:
    """Has no effect, so it does not matter how often one scan evaluates it."""
    number = plain(context, row)
    choices = {f"{name}({number})": 0.3 for name in routines.IDENTITIES}
    if Hazard.ERROR in context.hazards:
        choices[failing(context, row)] = 4
    if Hazard.SETTING in context.hazards:
        choices[_reading(context, row)] = 4
    return context.dice.weighted(choices)


def effect(context: Context, row: Source) -> str | None:
    """Changes something, if any of the case's hazards is an effect."""
    number = plain(context, row)
    choices = []
    if Hazard.SEQUENCE in context.hazards:
        choices += [f"ticked({number})", f"(nextval('ticks') + {row['id']})"]
    if Hazard.SETTING in context.hazards:
        choices += [
            f"marked({number})",
            f"set_config('{routines.SETTING}', {row['id']}::text, true)::int8",
        ]
    if context.written:
        table = context.written.name
        choices += [f"{verb}_{table}({number})" for verb in routines.WRITERS]
    return context.dice.choice(choices) if choices else None


def operand(context: Context, row: Source) -> str:
    changing = effect(context, row) if context.dice.chance(0.65) else None
    return changing or steady(context, row)
