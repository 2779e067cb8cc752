"""Queries for scripts. They scan ledgers without keys, and often stop early."""

from dataclasses import dataclass
from typing import Callable

from dice import Dice
from ledgers import FROZEN, LEDGERS, SHARDS, WRITABLE, Ledger


@dataclass
class Read:
    sql: str
    tables: list[Ledger]
    ordered: bool = True


@dataclass
class FragileScan:
    """Returns rows in the order of id, until the shard fails to divide by zero."""

    sql: str
    # The rows of the blocks before the one that fails.
    safe_rows: int
    bad_row: int


def condition(dice: Dice, table: Ledger, alias: str) -> str:
    return dice.weighted(
        {
            "true": 5,
            f"{alias}.z <> {dice.randrange(4)}": 2,
            f"{alias}.k < {dice.randrange(60)}": 1,
            f"{alias}.id > {dice.randrange(table.size)}": 2,
            f"{alias}.id = {dice.randrange(table.size)}": 0.7,
            f"{alias}.id > (SELECT {dice.randrange(table.size)})": 1,
            f"unshippable({alias}.id) % 5 <> 0": 1.5,
            f"{alias}.z = 9": 0.5,
        }
    )


def _source(dice: Dice, table: Ledger, alias: str = "a") -> str:
    return f"{table.name} {alias} WHERE {condition(dice, table, alias)}"


def _order(dice: Dice, alias: str = "a") -> str:
    keys = dice.choice(["@id", "@id", "@id DESC", "@k, @id", "@z DESC, @id"])
    return f"ORDER BY {keys.replace('@', f'{alias}.')}"


def _limit(dice: Dice) -> str:
    def number() -> str:
        count = dice.choice([0, 1, 2, 3, 10, 11, 60, 100, 101, 230, 2001])
        return dice.weighted({f"{count}": 6, f"(SELECT {count})": 2, "NULL": 0.3})

    offset = f" OFFSET {number()}" if dice.chance(0.25) else ""
    return f"LIMIT {number()}{offset}"


def _outputs(dice: Dice) -> str:
    return dice.choice(["a.id", "a.id, a.k, a.z", "a.id, a.z, md5(opaque(a.w))"])


def _sorted(dice: Dice, a: Ledger, b: Ledger) -> Read:
    limit = _limit(dice) if dice.chance(0.55) else ""
    rest = f"{_source(dice, a)} {_order(dice)} {limit}"
    return Read(f"SELECT {_outputs(dice)} FROM {rest}", [a])


def _whole(dice: Dice, a: Ledger, b: Ledger) -> Read:
    return Read(f"SELECT {_outputs(dice)} FROM {_source(dice, a)}", [a], ordered=False)


def _one_table(dice: Dice, a: Ledger, b: Ledger) -> Read:
    rows, count = _source(dice, a), dice.randint(1, 70)
    choices = [
        f"SELECT count(*), sum(k), max(id) FROM {rows}",
        f"SELECT min(id), max(id) FROM {rows}",
        f"SELECT z, count(*), sum(id) FROM {rows} GROUP BY z ORDER BY z {_limit(dice)}",
        f"SELECT DISTINCT k FROM {rows} ORDER BY k {_limit(dice)}",
        f"SELECT count(*) FROM (SELECT id FROM {rows} {_limit(dice)}) page",
        f"SELECT EXISTS (SELECT FROM {rows})",
        f"SELECT k FROM {rows} ORDER BY k FETCH FIRST {count} ROWS WITH TIES",
        f"SELECT id, count(*) OVER () FROM {rows} ORDER BY id {_limit(dice)}",
        # Stock would have the shard sort by a set that it can send, and repeat rows.
        f"SELECT id, generate_series(1, unshippable(z)) n FROM {rows}"
        f" ORDER BY 1, 2 {_limit(dice)}",
        f"SELECT id FROM (SELECT * FROM {rows} ORDER BY id {_limit(dice)}) page"
        f" WHERE z <> 1 ORDER BY id {_limit(dice)}",
    ]
    return Read(dice.choice(choices), [a])


def _union(dice: Dice, a: Ledger, b: Ledger) -> Read:
    arms = " UNION ALL ".join(f"SELECT id FROM {_source(dice, t)}" for t in (a, b))
    choices = [
        f"{arms} ORDER BY id {_limit(dice)}",
        f"SELECT count(*) FROM ({arms} {_limit(dice)}) page",
        f"SELECT count(*), sum(id) FROM ({arms}) arms",
    ]
    return Read(dice.choice(choices), [a, b])


def _join(dice: Dice, a: Ledger, b: Ledger) -> Read:
    """The sides are kept small enough for a nested loop."""
    left, right = (
        f"(SELECT * FROM {_source(dice, table, alias)} AND id < {most}) {alias}"
        for table, alias, most in ((a, "a", dice.choice([9, 70])), (b, "b", 300))
    )
    kind = dice.choice(["", "", "LEFT", "RIGHT"])
    join = f"{left} {kind} JOIN {right} ON a.id = b.{dice.choice(['id', 'k'])}"
    choices = [
        f"SELECT a.id, b.id, b.z FROM {join} ORDER BY 1, 2 {_limit(dice)}",
        f"SELECT count(*), sum(a.z + b.k) FROM {join}",
        f"SELECT count(*) FROM (SELECT FROM {join} {_limit(dice)}) page",
        f"SELECT a.id FROM {left} WHERE {dice.choice(['', 'NOT'])}"
        f" EXISTS (SELECT FROM {right} WHERE b.k = a.id) ORDER BY 1",
    ]
    return Read(dice.choice(choices), [a, b])


def _rescanned(dice: Dice, a: Ledger, b: Ledger) -> Read:
    rows, step = _source(dice, a), dice.choice([1, 4, 50])
    inner = dice.choice(
        [
            f"SELECT id FROM {rows} {_order(dice)} LIMIT n * {step}",
            f"SELECT id FROM {rows} {_order(dice)} LIMIT 2 OFFSET n * {step}",
            f"SELECT id FROM {rows} AND id > n * {step} {_order(dice)} LIMIT 3",
            f"SELECT id FROM {rows} AND opaque(id + n) > {step} ORDER BY id LIMIT 2",
            f"SELECT sum(opaque(id * n)) AS id FROM {rows}",
        ]
    )
    numbers = [dice.randrange(4) for _ in range(3)]
    return Read(
        f"SELECT (SELECT sum(id) FROM ({inner}) page) FROM unnest(ARRAY{numbers}) n",
        [a],
    )


def _isolation(dice: Dice, a: Ledger, b: Ledger) -> Read:
    return Read(f"TABLE isolation{dice.choice(SHARDS)}", [])


_Shape = Callable[[Dice, Ledger, Ledger], Read]
_ORDERED: dict[_Shape, float] = {
    _sorted: 6,
    _one_table: 4,
    _union: 2,
    _join: 3,
    _rescanned: 2,
    _isolation: 0.5,
}


def _draw(dice: Dice, tables: list[Ledger], shapes: dict[_Shape, float]) -> Read:
    a, b = (dice.choice(tables if dice.chance(0.8) else LEDGERS) for _ in range(2))
    return dice.weighted(shapes)(dice, a, b)


def read(dice: Dice, tables: list[Ledger]) -> Read:
    """Mostly of those tables."""
    return _draw(dice, tables, _ORDERED | {_whole: 3})


def ordered_read(dice: Dice, tables: list[Ledger]) -> Read:
    return _draw(dice, tables, _ORDERED | {_sorted: 20})


def locking_read(dice: Dice) -> Read:
    table = dice.choice(WRITABLE)
    sql = f"SELECT id FROM {_source(dice, table)} ORDER BY id {_limit(dice)} FOR UPDATE"
    return Read(sql, [table])


def parameterized_read(dice: Dice, tables: list[Ledger]) -> Read:
    """Takes two integers that are not negative."""
    table = dice.choice(tables)
    tail = dice.choice(
        [f"{_order(dice)} LIMIT $1 OFFSET $2", f"AND id > $2 {_order(dice)} LIMIT $1"]
    )
    return Read(f"SELECT {_outputs(dice)} FROM {_source(dice, table)} {tail}", [table])


def fragile_scan(dice: Dice, fetch_sizes: dict[Ledger, int]) -> FragileScan:
    table = dice.choice(FROZEN)
    part = dice.choice([i for i, home in enumerate(table.homes) if home is not None])
    start, before = part * table.part_size, dice.randrange(table.part_size)
    bad_row = start + before + 1
    # The second condition keeps a LIMIT on the coordinator.
    where = f"1 / (id - {bad_row}) < 2" + dice.choice(["", " AND unshippable(id) > 0"])
    safe_rows = start + before - before % fetch_sizes[table]
    return FragileScan(f"SELECT id FROM {table.name} WHERE {where}", safe_rows, bad_row)


def fragile_read(dice: Dice, fetch_sizes: dict[Ledger, int]) -> tuple[str, bool]:
    """A query, and whether it fails.

    It needs either the bad row or none of its block. In between, stock fails only if
    it has not sent the LIMIT.
    """
    scan = fragile_scan(dice, fetch_sizes)
    count = dice.choice(
        [scan.safe_rows, scan.safe_rows, dice.randint(0, scan.safe_rows), scan.bad_row]
    )
    skipped = dice.choice([0, max(count - 3, 0)])
    limit = dice.choice(["{}", "(SELECT {})"]).format(count - skipped)
    return f"{scan.sql} LIMIT {limit} OFFSET {skipped}", count == scan.bad_row
