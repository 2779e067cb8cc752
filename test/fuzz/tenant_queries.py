"""What is asked of a subtree: its rows, a page, a summary, or some local keys' rows."""

from typing import Callable

import subtrees
import terms
from queries import Query
from reach import Reach


def _depth(reach: Reach) -> int:
    return reach.context.dice.weighted({0: 7, 1: 3})


def _all(reach: Reach) -> Query:
    return Query(subtrees.query(reach, _depth(reach)))


def _page(reach: Reach) -> Query:
    """Ties are broken by every column that it shows."""
    context, found = reach.context, subtrees.rows(reach, _depth(reach))
    row, key = found.row, terms.key(context, found.row)
    outputs = ", ".join([f"{key} AS shown", *(row[c] for c in subtrees.COLUMNS)])
    order = subtrees.total_order(reach, row)
    order = context.dice.choice([f"{order}, 1", f"1 DESC, {order}"])
    sql = f"SELECT {outputs} FROM {found.sql} ORDER BY {order} {subtrees.limit(reach)}"
    return Query(sql, ordered=True)


def _summary(reach: Reach) -> Query:
    context, found = reach.context, subtrees.rows(reach, _depth(reach))
    dice, row = context.dice, found.row
    keys = [terms.key(context, row) for _ in range(dice.weighted({0: 3, 1: 5, 2: 1}))]
    keys = list(dict.fromkeys(keys + [row["tenant"]] * dice.chance(0.4)))
    outputs = keys + [terms.aggregate(context, row) for _ in range(dice.randint(1, 3))]
    tail = ""
    if keys:
        listed = ", ".join(keys)
        sets = [
            f"ROLLUP ({listed})",
            f"CUBE ({listed})",
            f"GROUPING SETS ({listed}, ())",
            f"{keys[-1]}, ROLLUP ({listed})",
        ]
        has_sets = dice.chance(0.35)
        tail = f" GROUP BY {dice.choice(sets) if has_sets else listed}"
        outputs += [f"grouping({listed})"] * (has_sets and dice.chance(0.6))
    if dice.chance(0.2):
        tail += f" HAVING {terms.whole_aggregate(context, row)} > {dice.randrange(3)}"
    ordered = bool(keys) and dice.chance(0.3)
    if ordered:
        positions = ", ".join(str(i + 1) for i in range(len(outputs)))
        tail += f" ORDER BY count(*) DESC, {positions} {subtrees.limit(reach)}"
    return Query(f"SELECT {', '.join(outputs)} FROM {found.sql}{tail}", ordered)


def _side_by_side(reach: Reach) -> Query:
    """Subqueries that do not depend on one another."""
    values = []
    for _ in range(reach.context.dice.randint(2, 3)):
        found = subtrees.rows(reach, 0)
        value = terms.aggregate(reach.context, found.row)
        values.append(f"(SELECT {value} FROM {found.sql})")
    return Query(f"SELECT {', '.join(values)}")


_SHAPES: dict[Callable[[Reach], Query], float] = {
    _all: 10,
    _page: 2,
    _summary: 6,
    _side_by_side: 1,
}


def query(reach: Reach) -> Query:
    return reach.context.dice.weighted(_SHAPES)(reach)


def keyed_query(reach: Reach) -> Query:
    """Local rows, each with the rows of a subtree that have its key."""
    context, dice = reach.context, reach.context.dice
    local, part = context.local_scan(), subtrees.item(reach, 1 + dice.chance(0.15))
    o, row = local.row, part.row
    tenant = f"{row['tenant']} = {reach.tenant_of(o[dice.choice(['id', 'z'])])}"
    other = f"{row[dice.choice(['id', 'k', 'z'])]} = {o[dice.choice(['id', 'k', 'z'])]}"
    part.where.append(dice.weighted({tenant: 5, f"{tenant} AND {other}": 2, other: 3}))
    on, outputs = terms.conjunction(part.where), ", ".join(row.columns.values())
    driving = f"{local.sql} {dice.choice(['', 'LEFT '])}JOIN"
    best = f"{part.select()} ORDER BY {subtrees.total_order(reach, row)} LIMIT 2"
    exists = f"{dice.choice(['', 'NOT '])}EXISTS (SELECT FROM {part.sql})"
    value = f"(SELECT {terms.aggregate(context, row)} FROM {part.sql})"
    choices = {
        f"SELECT {o['id']}, {outputs} FROM {driving} {part.tables} ON {on}": 5,
        f"SELECT {o['id']}, best.* FROM {driving} LATERAL ({best}) best ON true": 2,
        f"SELECT {o['id']} FROM {local.sql} WHERE {exists}": 2,
        f"SELECT {o['id']}, {value} FROM {local.sql}": 3,
    }
    return Query(dice.weighted(choices))
