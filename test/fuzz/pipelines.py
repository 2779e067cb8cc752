"""The queries of pinned cases: driving rows in a fixed order, passed through stages.

Each has the columns id, k, z and w, the last of which gathers all that was computed.
There is one filter and one join to a stage, as the planner orders several by cost.
"""

from dataclasses import replace

import lookups
import operands
import subqueries
from data import Types
from datatypes import INT8, TEXT
from hazards import Hazard
from routines import hot_key
from scope import Context, Scan, Source, source
from sources import Select, driving_side

_OUTCOME = {"id": INT8, "k": INT8, "z": INT8, "w": TEXT}


def _closed(select: Select, carried: tuple[str, ...] = ()) -> str:
    row = select.rows[0]
    outputs = [f"{row[column]}::int8 AS {column}" for column in ("id", "k", "z")]
    # concat() is stable, which beside a volatile function is a reason not to batch.
    parts = [f"coalesce(({output})::text, '-')" for output in select.outputs]
    outputs.append(" || ' ' || ".join(parts) + " AS w")
    outputs += [f"{row[column]} AS {column}" for column in carried]
    return replace(select, outputs=outputs).sql()


def _reading(context: Context, sql: str, types: Types = _OUTCOME) -> Select:
    alias = context.alias("s")
    row = source(alias, types)
    return Select(f"({sql}) {alias}", [row], [], [row["w"]])


def _next_stage(context: Context, select: Select) -> Select:
    types = select.rows[0].types
    carried = {column: types[column] for column in ("a", "b") if column in types}
    sql = f"{_closed(select, tuple(carried))} OFFSET 0"
    return _reading(context, sql, _OUTCOME | carried)


def _later_arm(context: Context) -> str:
    """Most of these do all their work before they return a row."""
    scan = context.local_scan()
    row, operand = scan.row, operands.operand(context, scan.row)
    columns = f"{row['id']}::int8 + 20, {row['k']}::int8, {row['z']}::int8"
    return context.dice.choice(
        [
            f"SELECT {columns}, {operand}::text FROM {scan.sql}",
            f"SELECT {columns}, '' FROM {scan.sql} ORDER BY {operand}, {row['id']}",
            f"SELECT 40::int8, count(*), 1::int8, sum({operand})::text FROM {scan.sql}",
            "SELECT n + 50, n, n % 2, ''"
            f" FROM generate_series(1, (SELECT count({operand}) FROM {scan.sql})) n",
        ]
    )


def _first_stage(context: Context) -> Select:
    dice = context.dice
    select = driving_side(context)
    select.outputs = ["'>'"]
    if Hazard.WRITE in context.hazards:
        row = select.rows[0]
        columns = {"id": row["id"], "k": hot_key(row["id"]), "z": row["z"]}
        select.rows = [Source({column: INT8 for column in columns}, columns)]
        if dice.chance(0.3):
            # Makes the key a plain column.
            select = _next_stage(context, select)
    if dice.chance(0.05 if Hazard.MISMATCH in context.hazards else 0.25):
        union = f"({_closed(select)})\nUNION ALL ({_later_arm(context)})"
        return _reading(context, union)
    if dice.chance(0.7 if Hazard.SETTING in context.hazards else 0.15):
        draw = dice.choice([operands.steady, operands.steady, operands.operand])
        select.outputs.append(draw(context, select.rows[0]))
        return _next_stage(context, select)
    return select


def _add_filter(context: Context, select: Select) -> None:
    row = select.rows[0]
    if context.may_hash and not select.where and context.dice.chance(0.5):
        # IN could become a join here. NOT IN cannot.
        select.where = [subqueries.uncorrelated_in(context, row, ["NOT IN"])]
        return
    test = context.dice.choice(
        [
            lookups.guard(context, row),
            f"length({lookups.value(context, row)}) % 3 IS DISTINCT FROM 1",
        ]
    )
    select.where = [f"CASE WHEN {' AND '.join(select.where) or 'true'} THEN {test} END"]


def _add_lateral(context: Context, select: Select) -> None:
    dice = context.dice
    draw = dice.choice([lookups.row_query, lookups.arms])
    alias, rows = context.alias("l"), draw(context, select.rows[0])
    tail = dice.choice(["LIMIT 1", "LIMIT 2", "OFFSET 0"])
    select.tables += (
        f"\n{dice.choice(['', 'LEFT '])}JOIN LATERAL"
        f" (SELECT * FROM ({rows}) arms (w) {tail}) {alias} ON true"
    )
    select.outputs.append(f"{alias}.w")


def _fill(context: Context, select: Select, effects: bool) -> None:
    dice, row = context.dice, select.rows[0]
    if dice.chance(0.17):
        _add_filter(context, select)
    # Under Memoize, a lateral subquery would miss writes.
    lateral = Hazard.WRITE not in context.hazards and dice.chance(0.2)
    if lateral:
        _add_lateral(context, select)
    count = dice.weighted({1: 3, 2: 1}) - lateral
    outputs = [lookups.value(context, row) for _ in range(count)]
    if effects and (effect := operands.effect(context, row)):
        outputs.append(effect)
    dice.shuffle(outputs)
    select.outputs += outputs


def pipeline(context: Context, effects: bool) -> str:
    """With `effects` its last stage has some; otherwise they are left to chance."""
    select = _first_stage(context)
    if context.blind:
        # Each member of an Append would hash a list anew, and see the writes so far
        # or not, depending on fetch_size. A stage keeps the list above the Append.
        select = _next_stage(context, select)
    if context.dice.chance(0.2):
        _fill(context, select, effects=False)
        select = _next_stage(context, select)
    _fill(context, select, effects)
    return _closed(select)


def local_join(context: Context) -> str:
    """A join on mismatched columns, which every stock plan compares locally."""
    select, inner = driving_side(context), context.remote_scan()
    row = inner.row
    on = lookups.mismatched(context, row, select.rows[0], may_send=False)
    kind = context.dice.choice(["JOIN", "LEFT JOIN", "EXISTS", "NOT EXISTS"])
    if "JOIN" in kind:
        select.tables += f"\n{kind} {inner.sql} ON {on}"
        select.outputs.append(row["id"])
    else:
        select.where.append(f"{kind} (SELECT 1 FROM {inner.sql} WHERE {on})")
    return select.sql()


def writing_join(context: Context) -> str:
    """True under every plan: a join sees all earlier writes of its own, or none."""
    dice = context.dice
    inner = Scan(context.schema.unsplit, "t")
    key, count = hot_key("n"), dice.choice([10, 30])
    if dice.chance(0.5):
        # Many keys that find nothing make a pull worthwhile.
        key, count = f"CASE WHEN n % 25 = 0 THEN {key} ELSE -n END", 400
    return (
        f"WITH joined AS MATERIALIZED (SELECT t.id, changes(t.w) AS seen,"
        f" change_{inner.table.name}(t.id) FROM generate_series(1, {count}) n"
        f"\nJOIN {inner.sql} ON t.id = {key})"
        "\nSELECT max(seen) = 0 OR count(DISTINCT (id, seen)) = count(*) FROM joined"
    )
