"""Calls of the functions that look up a remote table."""

from conditions import key_value
from scope import Context, Source


def is_drawn(context: Context) -> bool:
    """Whether to use a call in place of a subquery."""
    has_functions = context.remote_tables[0] in context.schema.remote
    return has_functions and not context.blind and context.dice.chance(0.12)


def _name(context: Context, verb: str) -> str:
    return f"{verb}_{context.dice.choice(context.remote_tables).name}"


def _argument(context: Context, outer: Source) -> str:
    if context.dice.chance(0.05):
        return number(context, outer)
    return key_value(context, context.dice.choice(["id", "k"]), outer)


def number(context: Context, outer: Source) -> str:
    dice, key = context.dice, _argument(context, outer)
    extra = dice.choice([outer["z"], "2", "$1" if context.has_parameter else "0"])
    return dice.weighted(
        {
            f"{_name(context, 'first')}({key})": 3,
            f"{_name(context, 'first')}(skip => {extra}, n => {key})": 2,
            f"{_name(context, 'count')}({key}, {extra})": 2,
            f"({_name(context, 'row')}({key})).z": 1,
            f"{_name(context, 'nested')}({key})": 1,
            f"{_name(context, 'sum')}({key})": 1,
        }
    )


def value(context: Context, outer: Source) -> str:
    """Of any type."""
    choices = {
        number(context, outer): 2,
        f"{_name(context, 'text')}({_argument(context, outer)})": 3,
        f"{_name(context, 'row')}({_argument(context, outer)})": 1,
    }
    # Stock's own answer to "varchar = char" changes when the plan makes it a constant.
    if "a" in outer.columns and outer.types["a"].name != "char(8)":
        choices[f"{_name(context, 'match')}({outer['a']})"] = 1
    return context.dice.weighted(choices)


def rows(context: Context, outer: Source) -> str:
    """For FROM. Its columns are id, k, z and w."""
    verb = context.dice.weighted({"rows": 4, "row": 1})
    return f"{_name(context, verb)}({_argument(context, outer)})"
