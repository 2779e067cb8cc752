"""Queries of the tenants' tables that nest, and that a shard might run alone.

Each returns the columns tenant, id, k and z, so any can stand in another. An id need
not be unique, so an order that matters is by all four: rows that tie look the same.
"""

from dataclasses import dataclass
from typing import Callable

import terms
from reach import Reach
from scope import Source, source
from terms import conjunction

COLUMNS = ("tenant", "id", "k", "z")
_NAMES = ", ".join(COLUMNS)


@dataclass
class Rows:
    """What follows FROM, with the conditions for its WHERE."""

    tables: str
    row: Source
    where: list[str]

    @property
    def sql(self) -> str:
        return f"{self.tables} WHERE {conjunction(self.where)}"

    def select(self, how: str = "", **computed: str) -> str:
        outputs = (f"{computed.get(c, self.row[c])} AS {c}" for c in COLUMNS)
        return f"SELECT {how}{', '.join(outputs)} FROM {self.sql}"


def _named(reach: Reach, item: str) -> Rows:
    alias, types = reach.context.alias("q"), reach.tables[0].types
    return Rows(f"{item} {alias}", source(alias, {c: types[c] for c in COLUMNS}), [])


def item(reach: Reach, depth: int, confined: bool = True) -> Rows:
    """A table, or a subtree of at most `depth` levels."""
    context = reach.context
    if depth > 0:
        rows = _named(reach, f"({query(reach, depth - 1)})")
        if context.dice.chance(0.25):
            rows.where.append(terms.test(context, rows.row))
        return rows
    scan = reach.scan()
    where = reach.confine(scan.row) if confined else []
    return Rows(scan.sql, scan.row, where + terms.tests(context, scan.row))


def _partner(reach: Reach, depth: int) -> Rows:
    """Often only its match with another row keeps it to the tenant."""
    dice = reach.context.dice
    return item(reach, dice.randint(0, depth), confined=dice.chance(0.4))


def _join(reach: Reach, depth: int) -> Rows:
    dice = reach.context.dice
    left, right = item(reach, depth), _partner(reach, depth)
    kind = dice.weighted({"": 4, " LEFT": 4, " RIGHT": 1, " FULL": 2})
    on = [terms.match(reach, left.row, right.row)]
    where: list[str] = []
    (on if kind == " RIGHT" else where).extend(left.where)
    (on if dice.chance(0.2 if kind == " RIGHT" else 0.8) else where).extend(right.where)
    a, b = left.row["tenant"], right.row["tenant"]
    columns = left.row.columns | {
        "tenant": dice.choice([a, a, b, f"coalesce({a}, {b})"]),
        "z": right.row["z"],
    }
    condition = f"ON {conjunction(on)}"
    if dice.chance(0.1):
        condition, where = "USING (tenant, k)", left.where + right.where
    tables = f"{left.tables}{kind} JOIN {right.tables} {condition}"
    return Rows(tables, Source(left.row.types, columns), where)


def related(reach: Reach, outer: Source) -> Rows:
    """The rows of a correlated subquery."""
    inner = _partner(reach, 0)
    inner.where.insert(0, terms.match(reach, inner.row, outer))
    return inner


def membership(reach: Reach, row: Source, depth: int = 0) -> str:
    """The condition of a semi or an anti join."""
    dice = reach.context.dice
    if dice.chance(0.6):
        negation = dice.choice(["", "NOT "])
        return f"{negation}EXISTS (SELECT FROM {related(reach, row).sql})"
    inner = item(reach, depth)
    columns = dice.choice([["tenant", "k"], ["tenant", "z"], ["tenant"], ["id"]])
    sought, listed = (", ".join(r[c] for c in columns) for r in (row, inner.row))
    negation = dice.choice(["", "", "NOT "])
    return f"({sought}) {negation}IN (SELECT {listed} FROM {inner.sql})"


def scalar(reach: Reach, row: Source) -> str:
    """A subquery for a small integer."""
    context, dice = reach.context, reach.context.dice
    inner = related(reach, row) if dice.chance(0.65) else item(reach, 0)
    if dice.chance(0.7):
        return f"(SELECT {terms.whole_aggregate(context, inner.row)} FROM {inner.sql})"
    value, order = terms.number(context, inner.row), total_order(reach, inner.row)
    return f"(SELECT {value} AS v FROM {inner.sql} ORDER BY {order} LIMIT 1)"


def _semi_join(reach: Reach, depth: int) -> Rows:
    outer = item(reach, depth)
    outer.where.append(
        membership(reach, outer.row, reach.context.dice.randint(0, depth))
    )
    return outer


def _compared(reach: Reach, depth: int) -> Rows:
    outer = item(reach, depth)
    outer.where.append(f"{outer.row['z']} <= {scalar(reach, outer.row)}")
    return outer


def rows(reach: Reach, depth: int) -> Rows:
    shapes: dict[Callable[[Reach, int], Rows], float]
    shapes = {item: 10, _join: 4, _semi_join: 2, _compared: 0.5}
    return reach.context.dice.weighted(shapes)(reach, depth)


def total_order(reach: Reach, row: Source) -> str:
    dice = reach.context.dice
    directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
    columns = dice.sample(COLUMNS, len(COLUMNS))
    if "a" in row.columns and dice.chance(0.3):
        columns.insert(0, "a")
    return ", ".join(row[column] + dice.choice(directions) for column in columns)


def _division(reach: Reach, row: Source) -> list[str]:
    """Columns that divide the rows, mostly within a tenant."""
    choices = {("tenant",): 5, ("tenant", "z"): 2, ("k", "tenant"): 1, ("z",): 2}
    return [row[column] for column in reach.context.dice.weighted(choices)]


def _plain(reach: Reach, depth: int) -> str:
    found = rows(reach, depth)
    return found.select(z=terms.number(reach.context, found.row))


def _joined(reach: Reach, depth: int) -> str:
    return reach.context.dice.choice([_join, _join, _semi_join])(reach, depth).select()


def _with_scalar(reach: Reach, depth: int) -> str:
    outer = item(reach, depth)
    return outer.select(z=scalar(reach, outer.row))


def _window(reach: Reach, row: Source, order: str) -> str:
    dice, z = reach.context.dice, row["z"]
    by = f"PARTITION BY {', '.join(_division(reach, row))}" if dice.chance(0.9) else ""
    ordered = f"OVER ({by} ORDER BY {order}"
    call = dice.choice(
        [
            f"row_number() {ordered})",
            f"{dice.choice(['lag', 'lead', 'first_value'])}({z}) {ordered})",
            f"sum({z}) {ordered} ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)",
            f"{dice.choice(['rank', 'dense_rank'])}() OVER ({by} ORDER BY {z})",
            f"count(*) OVER ({by} ORDER BY {z} RANGE 1 PRECEDING)",
            f"{dice.choice(['sum', 'max', 'count'])}({z}) OVER ({by})",
        ]
    )
    return f"({call})::int8"


def _windowed(reach: Reach, depth: int) -> str:
    """Of two windows only one may tell apart the rows that look the same."""
    dice, found = reach.context.dice, rows(reach, depth)
    row = found.row
    value = _window(reach, row, total_order(reach, row))
    if dice.chance(0.2):
        return found.select(
            z=f"{value} % 50",
            k=f"count(*) OVER (PARTITION BY {', '.join(_division(reach, row))}) % 50",
        )
    if dice.chance(0.3):
        ranked = _named(reach, f"({found.select(z=value)})")
        ranked.where.append(f"{ranked.row['z']} <= {dice.randint(1, 3)}")
        return ranked.select()
    return found.select(z=f"{value} % 50")


def _distinct(reach: Reach, depth: int) -> str:
    found = rows(reach, depth)
    if reach.context.dice.chance(0.25):
        return found.select("DISTINCT ", id=f"{found.row['id']} % 2")
    keys = ", ".join(_division(reach, found.row))
    select = found.select(f"DISTINCT ON ({keys}) ")
    return f"{select} ORDER BY {keys}, {total_order(reach, found.row)}"


def _grouped(reach: Reach, depth: int) -> str:
    context, found = reach.context, rows(reach, depth)
    dice, row = context.dice, found.row
    tenant, k = row["tenant"], row["k"]
    computed = {"id": f"max({row['id']})", "z": terms.whole_aggregate(context, row)}
    keys = dice.weighted(
        {
            tenant: 4,
            f"{tenant}, {k}": 3,
            k: 2,
            f"{tenant}, ROLLUP ({k})": 1,
            f"ROLLUP ({tenant}, {k})": 1,
        }
    )
    if keys == tenant:
        computed["k"] = f"min({k})"
    elif keys == k:
        computed["tenant"] = f"min({tenant})"
    having = dice.choice(["", "", " HAVING count(*) > 1"])
    return f"{found.select(**computed)} GROUP BY {keys}{having}"


def _set_operation(reach: Reach, depth: int) -> str:
    dice = reach.context.dice
    operators = ["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
    operator = dice.choice(["UNION ALL", dice.choice(operators)])
    arms = []
    for _ in range(dice.choice([2, 2, 3])):
        if operator == "UNION ALL":
            arms.append(query(reach, depth - 1) if depth else _plain(reach, 0))
        else:
            # Or few rows would be in both.
            found = rows(reach, dice.randint(0, depth))
            arms.append(found.select(id=f"{found.row['id']} % 2", k="1"))
    return f" {operator} ".join(f"({arm})" for arm in arms)


def limit(reach: Reach) -> str:
    dice = reach.context.dice
    count = dice.choice([1, 3, 10, 40, "$1" if reach.context.has_parameter else 0])
    return dice.weighted(
        {
            f"LIMIT {count}": 5,
            f"LIMIT {count} OFFSET {dice.choice([1, 5])}": 2,
            "FETCH FIRST 4 ROWS WITH TIES": 0.5,
        }
    )


def _limited(reach: Reach, depth: int) -> str:
    found = rows(reach, depth)
    return f"{found.select()} ORDER BY {total_order(reach, found.row)} {limit(reach)}"


def _lateral(reach: Reach, depth: int) -> str:
    dice, outer = reach.context.dice, item(reach, depth)
    inner = related(reach, outer.row)
    best = f"{inner.select()} ORDER BY {total_order(reach, inner.row)} LIMIT 2"
    found = _named(reach, f"({best})")
    outer.tables += f" {dice.choice(['', 'LEFT '])}JOIN LATERAL {found.tables} ON true"
    return outer.select(k=found.row["k"], z=found.row["z"])


def _common(reach: Reach, depth: int) -> str:
    dice, name = reach.context.dice, reach.context.alias("c")
    how = dice.choice(["", "MATERIALIZED ", "NOT MATERIALIZED "])
    first, second = _named(reach, name), _named(reach, name)
    if dice.chance(0.6):
        first.where.append(
            f"{first.row['z']} >= (SELECT avg({second.row['z']}) FROM {second.tables}"
            f" WHERE {terms.match(reach, second.row, first.row)})"
        )
    body = query(reach, depth - 1) if depth else _plain(reach, 0)
    return f"WITH {name} AS {how}({body}) {first.select()}"


def _recursive(reach: Reach, depth: int) -> str:
    """An id is unique in its table, so a step yields no more rows than the last."""
    dice, name = reach.context.dice, reach.context.alias("c")
    start, walk, step = item(reach, depth), _named(reach, name), _partner(reach, 0)
    start.where.append(f"{start.row['id']} % 5 = {dice.randrange(5)}")
    type = "text" if reach.context.schema.tenancy.named else "int8"

    def outputs(row: Source, level: str) -> str:
        return f"{row['tenant']}::{type}, {row['id']}::int8, {row['k']}::int8, {level}"

    step.tables += f", {walk.tables}"
    step.where += [f"{step.row['id']} = {walk.row['k']}", f"{walk.row['z']} < 3"]
    if dice.chance(0.6):
        step.where.append(f"{step.row['tenant']} = {walk.row['tenant']}")
    return (
        f"WITH RECURSIVE {name} ({_NAMES}) AS"
        f" (SELECT {outputs(start.row, '0')} FROM {start.sql}"
        f" {dice.choice(['UNION', 'UNION ALL'])}"
        f" SELECT {outputs(step.row, walk.row['z'] + ' + 1')} FROM {step.sql})"
        f" TABLE {name}"
    )


_SHAPES: dict[Callable[[Reach, int], str], float] = {
    _plain: 2,
    _joined: 5,
    _with_scalar: 2,
    _windowed: 4,
    _distinct: 3,
    _grouped: 3,
    _set_operation: 3,
    _limited: 1.5,
    _lateral: 1,
    _common: 1.5,
    _recursive: 1.5,
}


def query(reach: Reach, depth: int) -> str:
    return reach.context.dice.weighted(_SHAPES)(reach, depth)
