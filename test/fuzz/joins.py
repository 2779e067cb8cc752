"""Trees of inner and outer joins. No scan in them is in a correlated subquery."""

import reports
from layouts import Table
from scope import Context, Scan


def _condition(context: Context, a: Scan, b: Scan) -> str:
    """One side's id is always a key, which keeps the result small."""
    dice = context.dice
    if a.table is b.table and dice.chance(0.7):
        columns = dict.fromkeys(["id", *a.table.partition_keys])
        return " AND ".join(f"{a.row[column]} = {b.row[column]}" for column in columns)
    a, b = dice.sample([a, b], 2)
    keys = ["id", "k", "z"] if a.table in context.local_tables else ["id", "k"]
    on = f"{a.row['id']} = {b.row[dice.choice(keys)]}"
    return f"{on} AND {b.row['z']} <> {dice.randrange(4)}" if dice.chance(0.2) else on


def _tree(context: Context, scans: list[Scan]) -> str:
    if len(scans) == 1:
        return scans[0].sql
    dice = context.dice
    cut = dice.randrange(1, len(scans))
    left, right = scans[:cut], scans[cut:]
    kind = dice.weighted({"": 5, " LEFT": 4, " RIGHT": 1, " FULL": 0.7})
    on = _condition(context, dice.choice(left), dice.choice(right))
    return f"({_tree(context, left)}{kind} JOIN {_tree(context, right)} ON {on})"


def _scans(context: Context, table: Table, count: int) -> list[Scan]:
    """At least one is of `table`."""
    dice, scans = context.dice, [Scan(table, context.alias("t"))]
    while len(scans) < count:
        choices = [context.local_scan(), context.local_scan(), context.remote_scan()]
        scans.append(dice.choice([*choices, Scan(table, context.alias("t"))]))
    dice.shuffle(scans)
    return scans


def rows(context: Context, table: Table) -> tuple[str, list[Scan]]:
    """What follows FROM in a query that reads `table`, and the scans that it shows."""
    dice = context.dice
    scans = _scans(context, table, dice.weighted({2: 3, 3: 2}))
    if dice.chance(0.7):
        return _tree(context, scans), scans
    tested = scans.pop()
    on = _condition(context, dice.choice(scans), tested)
    test = f"{dice.choice(['', 'NOT '])}EXISTS (SELECT FROM {tested.sql} WHERE {on})"
    return f"{_tree(context, scans)} WHERE {test}", scans


def report(context: Context) -> reports.Report:
    dice = context.dice
    scans = _scans(context, dice.choice(context.remote_tables), dice.randint(3, 4))
    tables = _tree(context, scans)
    dice.shuffle(scans)
    return reports.grouped(context, tables, [scan.row for scan in scans])
