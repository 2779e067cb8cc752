"""Cases that run a statement before and after a second client has migrated a shard.

Nobody tells pxrescan. The foreign table may then be declared differently from the
remote one, so only stock has the answer, and each statement is one for which all of
stock's plans compare on the same side.
"""

from dataclasses import dataclass

import lookups
from datatypes import RANKS
from dice import Dice
from hazards import Hazard, errors_of
from layouts import Table
from pipelines import local_join, pipeline
from roles import ROLES
from scope import Context
from steps import Case, Step, Yardstick, do


@dataclass
class _Migration:
    do: str
    undo: str


def _relabel(enum: str, labels: list[str]) -> _Migration:
    """Labels take each other's names, and so their places in the order."""

    def rotate(names: list[str]) -> str:
        pairs = zip([*names, "'spare'"], ["'spare'", *names])
        return "; ".join(f"ALTER TYPE {enum} RENAME VALUE {a} TO {b}" for a, b in pairs)

    return _Migration(rotate(labels), rotate(labels[::-1]))


def _retype(dice: Dice, table: Table, part: str) -> _Migration:
    """The new values are such as the declared type may round, cut or reject."""
    column = dice.choice(["a", "b"])
    declared, names = table.types[column], table.remote_columns[part]
    stored, name = declared.stored or declared, names[column]
    if not declared.built_in:
        labels = [stored.literal(dice, rank) for rank in dice.sample(range(RANKS), 12)]
        return _relabel(stored.name, labels)
    values = ", ".join(stored.literal(dice, rank) for rank in range(RANKS))
    new = f"(ARRAY[{values}]::text[])[abs({names['k']} % {RANKS}) + 1]::{stored.name}"
    alter = f"ALTER TABLE {part}"
    return _Migration(
        f"{alter} ADD saved {declared.name}; {alter} ALTER {name} TYPE {stored.name}"
        f" USING {new}, ALTER saved TYPE {declared.name} USING {name}",
        f"{alter} ALTER {name} TYPE {declared.name} USING saved; {alter} DROP saved",
    )


def _some_rows(dice: Dice, table: Table, part: str) -> str:
    column = table.remote_columns[part][dice.choice(["id", "k", "z"])]
    return f"{column} % 3 <> {dice.choice(['0', '1', 'length(current_user) % 3'])}"


def _to_view(dice: Dice, table: Table, part: str) -> _Migration:
    options = dice.choice(["", " WITH (security_barrier)"])
    rows = f"SELECT * FROM beneath WHERE {_some_rows(dice, table, part)}"
    return _Migration(
        f"ALTER TABLE {part} RENAME TO beneath; CREATE VIEW {part}{options} AS {rows}",
        f"DROP VIEW {part}; ALTER TABLE beneath RENAME TO {part}",
    )


def _add_policy(dice: Dice, table: Table, part: str) -> _Migration:
    policy = f"POLICY added ON {part}"
    return _Migration(
        f"ALTER TABLE {part} ENABLE ROW LEVEL SECURITY;"
        f" CREATE {policy} USING ({_some_rows(dice, table, part)})",
        f"ALTER TABLE {part} DISABLE ROW LEVEL SECURITY; DROP {policy}",
    )


def _statement(context: Context, may_write: bool) -> str:
    dice, local, remote = context.dice, context.local_scan(), context.remote_scan()
    column = dice.choice(["a", "b"])
    value, type = remote.row[column], remote.table.types[column]
    on = f"{value} = {local.row[column]}"
    kept = lookups.mismatched(context, remote.row, local.row, may_send=False)
    on = dice.choice([on, kept])
    constant = f"{type.literal(dice, dice.randrange(RANKS))}::{type.name}"
    target = f"{dice.choice(remote.table.write_targets)} {remote.alias}"
    returning = f"RETURNING {remote.row['id']}"
    choices = {
        local_join(context): 2.0,
        pipeline(context, effects=False): 2,
        f"SELECT {local.row['id']}, {remote.row['id']} FROM {local.sql}"
        f" JOIN {remote.sql} ON {on}": 2,
        f"SELECT id FROM {remote.sql}"
        f" WHERE coalesce({value}, NULL) {dice.choice('<=>')} {constant}": 1,
        f"DELETE FROM {local.sql}"
        f" WHERE NOT EXISTS (SELECT FROM {remote.sql} WHERE {on}) RETURNING id": 1,
        f"DELETE FROM {target} USING {local.sql} WHERE {on} {returning}": 2 * may_write,
    }
    if len(remote.table.remote_parts) > 1:
        # Stock groups a table of several parts here.
        choices[f"SELECT count(*), sum(id) FROM {remote.sql} GROUP BY {value}"] = 2
    return dice.weighted(choices)


def migration_case(context: Context) -> Case:
    dice = context.dice
    local, table = dice.choice(context.schema.migrating)
    context.local_tables, context.remote_tables = [local], [table]
    context.hazards = [Hazard.MISMATCH]
    shard, part = dice.choice(table.remote_parts)
    migrate = dice.weighted({_retype: 6, _to_view: 1, _add_policy: 1})
    migration = migrate(dice, table, part)
    # A view has no ctid.
    sql = _statement(context, may_write=migrate is not _to_view)
    # From a blank slate, so that a rerun of the case knows as much.
    steps = [do("SELECT forget()")]
    if dice.chance(0.5):
        steps.append(do(f"PREPARE plan AS {sql}"))
        sql = "EXECUTE plan"
    role = dice.choice([*ROLES, *["NONE"] * 4 * (migrate is not _add_policy)])
    # A merge join would rely on the shard's order.
    begin = do(f"BEGIN; SET LOCAL ROLE {role}; SET LOCAL enable_mergejoin = off")
    run = [Step([sql], errors=errors_of(context.hazards)), do("ROLLBACK")]
    # The table marks a shard that is migrated, so that nothing is undone twice.
    change = Step([f"CREATE TABLE migrated (); {migration.do}"], shard=shard)
    undo = Step([f"DROP TABLE migrated; {migration.undo}"], shard=shard)
    # The shard's snapshot may be older than the migration.
    early = [begin, do(f"TABLE anything{shard}"), change]
    second = early if dice.chance(0.25) else [change, begin]
    steps += [begin, *run, *second, *run, undo, do("DEALLOCATE ALL")]
    return Case(steps, None, yardstick=Yardstick.ONLY_STOCK, cleanup=[undo])
