"""FROM clauses: a driving side, and the joins added to it."""

from dataclasses import dataclass, field

import calls
import data
import subqueries
from conditions import correlation, row_filter
from datatypes import INT8, TEXT
from hazards import Hazard
from scope import Context, Scan, Source, source


@dataclass
class Select:
    tables: str
    rows: list[Source]
    # Expressions that tell any two result rows apart, so they make a total order.
    identity: list[str]
    outputs: list[str]
    where: list[str] = field(default_factory=list)
    with_clause: str = ""

    def sql(self, tail: str = "") -> str:
        where = f"\nWHERE {' AND '.join(self.where)}" if self.where else ""
        return (
            f"{self.with_clause}SELECT {', '.join(self.outputs)}"
            f"\nFROM {self.tables}{where}{tail}"
        )


def _constant_rows(context: Context, types: data.Types, as_arrays: bool) -> str:
    # A single row would be folded into constants, and fail behind its guard.
    ids = range(1, context.dice.randint(3, 12))
    rows = data.rows(context.dice, types, ids, driving=True)
    names = [type.name for type in types.values()]
    if as_arrays:
        arrays = [f"ARRAY[{', '.join(c)}]::{n}[]" for c, n in zip(zip(*rows), names)]
        return f"unnest({', '.join(arrays)})"
    typed = [", ".join(f"{v}::{n}" for v, n in zip(row, names)) for row in rows]
    return f"(VALUES ({'), ('.join(typed)}))"


def driving_side(context: Context) -> Select:
    dice = context.dice
    scan = context.local_scan()
    alias, types, tables, with_clause = scan.alias, scan.table.types, scan.sql, ""
    kind = dice.weighted(
        {"local": 14, "foreign": 2, "slice": 1, "values": 1, "unnest": 1, "page": 1}
        | {"cte": 1}
    )
    if kind in ("foreign", "slice") and Hazard.MISMATCH in context.hazards:
        kind = "local"
    if kind == "foreign":
        scan = Scan(context.schema.small_foreign, alias)
        types, tables = scan.table.types, scan.sql
    elif kind == "slice":
        table, order = dice.choice(context.schema.remote), ""
        if context.pinned:
            table, order = context.schema.unsplit, " ORDER BY id"
        types = table.types
        tables = f"(SELECT * FROM {table.name} WHERE id <= 10{order}) {alias}"
    elif kind in ("values", "unnest"):
        if kind == "unnest":
            types = {c: t for c, t in types.items() if not t.name.endswith("[]")}
        rows = _constant_rows(context, types, as_arrays=kind == "unnest")
        tables = f"{rows} {alias} ({', '.join(types)})"
    elif kind == "page":
        order = subqueries.total_order(context, scan.row)
        limit = dice.randint(0, 10)
        tables = f"(SELECT * FROM {scan.sql} ORDER BY {order} LIMIT {limit}) {alias}"
    elif kind == "cte":
        how = dice.choice(["MATERIALIZED", "NOT MATERIALIZED"])
        with_clause = f"WITH {alias} AS {how} (SELECT * FROM {scan.table.name})\n"
        tables = alias
    row = source(alias, types)
    select = Select(tables, [row], [row["id"]], [row["id"], context.column(row)])
    select.with_clause = with_clause
    if dice.chance(0.25):
        select.where.append(row_filter(context, row))
    return select


def _add_row(context: Context, select: Select, row: Source) -> None:
    select.rows.append(row)
    select.identity.append(row["id"])
    select.outputs += [context.column(row) for _ in range(context.dice.randint(1, 2))]


def add_join(context: Context, select: Select, subquery_filter: bool = False) -> None:
    inner = context.remote_scan()
    if subquery_filter:
        outer = context.dice.choice(select.rows)
        on = correlation(context, inner, [outer])
        on += " AND " + subqueries.test_after_match(context, inner.row, outer, depth=1)
    else:
        on = correlation(context, inner, select.rows)
    select.tables += f"\n{context.dice.choice(['', 'LEFT '])}JOIN {inner.sql} ON {on}"
    _add_row(context, select, inner.row)


def add_view_join(context: Context, select: Select) -> None:
    """Joins a view that itself joins a local table to a remote one."""
    dice = context.dice
    view = Scan(dice.choice(context.schema.cards), context.alias("v"))
    on = f"{view.row['id']} = {dice.choice(select.rows)[dice.choice(['id', 'z'])]}"
    if dice.chance(0.3):
        on = correlation(context, view, select.rows)
    kind = dice.choice(["", "LEFT ", "LEFT "])
    if dice.chance(0.5):
        select.tables += f"\n{kind}JOIN {view.sql} ON {on}"
    else:
        tail = dice.choice(["", " OFFSET 0", " ORDER BY id LIMIT 1"])
        rows = f"SELECT * FROM {view.sql} WHERE {on}{tail}"
        select.tables += f"\n{kind}JOIN LATERAL ({rows}) {view.alias} ON true"
    _add_row(context, select, view.row)


def add_function_join(context: Context, select: Select) -> None:
    dice, alias = context.dice, context.alias("f")
    call = calls.rows(context, dice.choice(select.rows))
    select.tables += f"\n{dice.choice(['', 'LEFT '])}JOIN {call} {alias} ON true"
    types = {"id": INT8, "k": INT8, "z": INT8, "w": TEXT}
    _add_row(context, select, source(alias, types))


def add_lookup_column(context: Context, select: Select) -> None:
    """Makes a subquery's result the key of another."""
    outer, alias = select.rows[-1], context.alias("l")
    number = subqueries.number(context, [outer])
    fence = context.dice.choice(["", " OFFSET 0"])
    select.tables += f"\nJOIN LATERAL (SELECT {number} AS k{fence}) {alias} ON true"
    row = Source(outer.types | {"k": INT8}, outer.columns | {"k": f"{alias}.k"})
    select.outputs.append(subqueries.value(context, [row]))


def add_semi_join(context: Context, select: Select) -> None:
    outer = context.dice.choice(select.rows)
    if context.dice.chance(0.75):
        select.where.append(subqueries.exists(context, select.rows))
    elif context.dice.chance(0.1):
        select.where.append(subqueries.exists_in_exists(context, outer))
    else:
        select.where.append(subqueries.uncorrelated_in(context, outer))


def _lateral_rows(context: Context, inner: Scan, outers: list[Source]) -> str:
    dice = context.dice
    limit = dice.choice(["1", "1", "2", "3", "2 OFFSET 1", f"abs({outers[0]['z']})"])
    if dice.chance(0.7):
        order = subqueries.total_order(context, inner.row)
        tail = f"ORDER BY {order} LIMIT {limit}" if dice.chance(0.85) else "OFFSET 0"
        rest = subqueries.body(context, inner, outers)
        return f"SELECT {inner.alias}.* {rest} {tail}"
    arms = []
    for parity, scan in enumerate([inner, Scan(inner.table, context.alias("t"))]):
        # Both arms may find one row, and id has to stay unique.
        columns = scan.row.columns | {"id": f"{scan.row['id']} * 2 + {parity} AS id"}
        rest = subqueries.body(context, scan, outers)
        arms.append(f"SELECT {', '.join(columns.values())} {rest}")
    tail = f" ORDER BY k, id LIMIT {limit}" if dice.chance(0.5) else ""
    return " UNION ALL ".join(arms) + tail


def add_lateral(context: Context, select: Select) -> None:
    dice = context.dice
    inner, alias = context.remote_scan(), context.alias("l")
    if dice.chance(0.6):
        subquery = _lateral_rows(context, inner, select.rows)
        _add_row(context, select, source(alias, inner.table.types))
    else:
        x, y = (subqueries.aggregate(context, inner.row) for _ in range(2))
        rest = subqueries.body(context, inner, select.rows)
        select.outputs += [f"{alias}.x", f"{alias}.y"]
        subquery = f"SELECT {x} AS x, {y} AS y {rest}"
        if dice.chance(0.3):
            z = inner.row["z"]
            subquery = f"SELECT {z}, {x} AS x, {y} AS y {rest} GROUP BY {z}"
            select.identity.append(f"{alias}.z")
    kind = dice.choice(["", "LEFT "])
    select.tables += f"\n{kind}JOIN LATERAL ({subquery}) {alias} ON true"
