"""Cases in which roles take turns to read a table that has row-level policies.

Each role's policy hides the rows with one value of z.
"""

import calls
import sqlstates
from conditions import correlation
from layouts import Table
from queries import Query, query
from roles import ROLES
from scope import Context, Scan
from steps import Case, Step, Yardstick, do


def _is_parent(table: Table) -> bool:
    """A foreign table or a view cannot have a policy."""
    return bool(table.partitions) or table.name in table.write_targets[1:]


def _policy(context: Context, table: Table, role: str, hidden: int) -> str:
    """Some can be sent to a shard, and some cannot."""
    local = context.local_tables[0].name
    visible = context.dice.choice(
        [
            f"z <> {hidden}",
            f"unshippable(z) <> {hidden}",
            f"z + 0 <> stable_plpgsql({hidden})",
            f"z + length(current_user) <> {hidden + len(role)}",
            f"z IN (SELECT id - 1 FROM {local} WHERE id - 1 <> {hidden})",
        ]
    )
    return f"CREATE POLICY hides{hidden} ON {table.name} TO {role} USING ({visible})"


def _prying(context: Context, table: Table, hidden: int) -> str:
    """Fails only if its condition is tested on a hidden row."""
    dice, local, scan = context.dice, context.local_scan(), Scan(table, "t")
    test = dice.choice(
        [
            f"6 / (t.z - {hidden}) > 0",
            f"t.id < 6000 / (t.z - {hidden})",
            f"checked_plpgsql(t.id, t.z - {hidden}) > 9",
            f"sqrt(abs(t.z - {hidden}) - 1) >= coalesce(t.k % 2, 0)",
        ]
    )
    on = f"{correlation(context, scan, [local.row])} AND {test}"
    return dice.choice(
        [
            f"SELECT t.id FROM {scan.sql} WHERE {test}",
            f"SELECT t.z, count(*) FROM {scan.sql} WHERE {test} GROUP BY 1",
            f"SELECT t.z, sum(6 / (t.z - {hidden})) FROM {scan.sql} GROUP BY 1",
            f"SELECT t.id FROM {local.sql} LEFT JOIN {scan.sql} ON {on}",
            f"SELECT (SELECT count(*) FROM {scan.sql} WHERE {on}) FROM {local.sql}",
            f"UPDATE {scan.sql} SET w = 'seen' WHERE t.id < 30 AND {test} RETURNING id",
        ]
    )


def _turns(context: Context, first: str, second: str) -> list[Step]:
    """A statement is planned for one role, and run for the other."""
    dice, local = context.dice, context.local_scan()
    calling = dice.chance(0.35)
    call = f"SELECT {local.row['id']}, {calls.value(context, local.row)}"
    question = Query(f"{call} FROM {local.sql}") if calling else query(context)
    if dice.chance(0.4):
        declare = f"DECLARE cur NO SCROLL CURSOR FOR {question.sql}"
        return [do(first, declare, second), Step(["FETCH ALL cur"], question.ordered)]
    execute = Step(["EXECUTE plan"], question.ordered)
    steps = [do(first, f"PREPARE plan AS {question.sql}"), execute, do(second), execute]
    if calling:
        # Elsewhere it depends on the plan whether a function is ever called.
        refused = Step(["EXECUTE plan"], errors=frozenset([sqlstates.NOT_ALLOWED]))
        steps += [do("SET LOCAL row_security = off"), refused]
    return steps


def policy_case(context: Context) -> Case:
    dice = context.dice
    table = dice.choice([table for table in context.remote_tables if _is_parent(table)])
    context.remote_tables = [table]
    roles, hidden = dice.sample(ROLES, 2), dice.sample(range(4), 2)
    setup = do(
        "BEGIN",
        f"ALTER TABLE {table.name} ENABLE ROW LEVEL SECURITY",
        *(_policy(context, table, *pair) for pair in zip(roles, hidden)),
    )
    first, second = (f"SET LOCAL ROLE {role}" for role in roles)
    if dice.chance(0.35):
        steps = [do(first), do(_prying(context, table, hidden[0]))]
    else:
        steps = _turns(context, dice.choice([first, first, "RESET ROLE"]), second)
    end = do("ROLLBACK", "DEALLOCATE ALL")
    return Case([setup, *steps, end], None, yardstick=Yardstick.TWIN)
