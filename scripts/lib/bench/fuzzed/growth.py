"""Makes the tables of a fuzzer's schema large and skewed, and takes indexes away."""

import data
from datatypes import FIRST_REGULAR_RANK, RANKS, quote
from dice import Dice
from layouts import Definition, Table
from schemas import Schema

# ANALYZE reads up to 30,000 rows whole, so its statistics repeat with the seed.
REMOTE_ROWS = (10_000, 20_000, 30_000)
# Each schema has a driving table of each class.
DRIVING_ROWS = ((3, 10), (30, 100), (1000, 3000))

_RARE_KEYS = 5000
_HOT_KEYS = {FIRST_REGULAR_RANK + 1: 6, RANKS // 3: 2, RANKS // 2: 1}
# Common keys are the fuzzer's own, NULL and awkward values among them.
_REMOTE_MIX = {"hot": 0.25, "common": 0.15, "rare": 0.6}
_DRIVING_MIX = {"hot": 0.05, "common": 0.45, "rare": 0.5}
# The other tables keep the statistics of their first few rows, or have none.
_ANALYZED_SHARE = 0.85


def grow(dice: Dice, schema: Schema) -> None:
    """Adds to the schema's definition."""
    driving = [*schema.local, schema.small_foreign]
    classes = dice.sample(DRIVING_ROWS, len(DRIVING_ROWS))
    for number, table in enumerate(driving):
        count = dice.choice(classes[number % len(classes)])
        _refill(dice, schema.definition, table, count, driving=True)
    for table in schema.remote:
        _refill(dice, schema.definition, table, dice.choice(REMOTE_ROWS), driving=False)
    _drop_remote_indexes(schema.definition, dice.choice(schema.remote))


def _refill(
    dice: Dice, definition: Definition, table: Table, count: int, driving: bool
) -> None:
    rows = data.rows(dice, table.types, range(1, count + 1), driving)
    for row in rows:
        _skew(dice, table.types, row, _DRIVING_MIX if driving else _REMOTE_MIX)
    sql, targets = definition.coordinator, table.write_targets
    sql += [f"DELETE FROM {target}" for target in targets]
    for number, target in enumerate(targets):
        sql.append(data.insert(target, table.types, rows[number :: len(targets)]))
    if dice.chance(_ANALYZED_SHARE):
        sql += [f"ANALYZE {target}" for target in targets]


def _skew(dice: Dice, types: data.Types, row: list[str], mix: dict[str, float]) -> None:
    kind = dice.weighted(mix)
    if kind == "common":
        return
    rank = dice.weighted(_HOT_KEYS) if kind == "hot" else dice.randrange(_RARE_KEYS)
    for position, (column, type) in enumerate(types.items()):
        if column in data.KEYS:
            # An enum has no more labels than the fuzzer has ranks.
            row[position] = type.literal(dice, rank if type.built_in else rank % RANKS)


def _drop_remote_indexes(definition: Definition, table: Table) -> None:
    """A local partition keeps its own."""
    table.indexed = []
    for shard, part in table.remote_parts:
        body = f"""
            DECLARE name regclass;
            BEGIN
                FOR name IN SELECT indexrelid FROM pg_index
                            WHERE indrelid = {quote(part)}::regclass
                LOOP EXECUTE format('DROP INDEX %s', name); END LOOP;
            END"""
        definition.after_load[shard].append(f"DO {quote(body)}")
