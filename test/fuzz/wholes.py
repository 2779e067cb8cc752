"""Cases whose statement, or a large part of it, the shards could run whole."""

from typing import Callable

import tenant_queries
from datatypes import quote
from queries import Query
from reach import Reach
from roles import ROLES
from scope import Context
from steps import Case, Step, Yardstick, do
from tenancy import TENANTS
from tenant_writes import Write

_SETTING = "fuzz.tenant"

Ask = Callable[[Reach], Query]


def twin_case(setup: list[str], steps: list[Step], subject: str) -> Case:
    setup = ["BEGIN", *setup]
    return Case(
        [do(*setup), *steps, do("ROLLBACK", "DEALLOCATE ALL")],
        subject,
        yardstick=Yardstick.TWIN,
        is_whole=True,
        subject_setup=setup,
    )


def _direct(reach: Reach, ask: Ask) -> Case:
    question = ask(reach)
    return twin_case([], [Step([question.sql], question.ordered)], question.sql)


def _sharded(context: Context) -> Reach:
    """Now and then with a table whose shards do not match the others'."""
    schema = context.schema
    return Reach(context, schema.matching + schema.unmatched * context.dice.chance(0.2))


def _tenants(context: Context) -> list[str]:
    """Two literals. One tenant has no rows."""
    numbers = context.dice.sample([*TENANTS, TENANTS.stop], 2)
    return [quote(context.schema.tenancy.spell(number)) for number in numbers]


def _key_type(context: Context) -> str:
    return context.schema.tenancy.key_type(context.dice).name


def _by_constant(reach: Reach, ask: Ask) -> Case:
    reach.tenant = f"{_tenants(reach.context)[0]}::{_key_type(reach.context)}"
    return _direct(reach, ask)


def _by_parameter(reach: Reach, ask: Ask) -> Case:
    context, dice = reach.context, reach.context.dice
    context.has_parameter, reach.tenant = True, "$2"
    question, (first, second) = ask(reach), _tenants(context)
    setup = [
        "SET LOCAL plan_cache_mode = force_generic_plan",
        f"PREPARE plan (int, {_key_type(context)}) AS {question.sql}",
    ]
    runs = [
        f"EXECUTE plan ({dice.randrange(4)}, {tenant})"
        for tenant in (first, dice.weighted({second: 9, "NULL": 1}))
    ]
    return twin_case(setup, _in_turn([[run] for run in runs], question), runs[0])


def _in_turn(runs: list[list[str]], question: Query) -> list[Step]:
    return [Step(run, question.ordered) for run in runs]


def _as_each(context: Context, setup: list[str], question: Query) -> Case:
    """One plan serves two values of the setting."""
    first, second = (f"SET LOCAL {_SETTING} = {value}" for value in _tenants(context))
    setup = [*setup, first, f"PREPARE plan AS {question.sql}"]
    runs = [["EXECUTE plan"], [second, "EXECUTE plan"]]
    return twin_case(setup, _in_turn(runs, question), "EXECUTE plan")


def _setting(context: Context) -> str:
    return f"current_setting('{_SETTING}')::{_key_type(context)}"


def _by_setting(reach: Reach, ask: Ask) -> Case:
    reach.tenant = _setting(reach.context)
    return _as_each(reach.context, [], ask(reach))


def _by_policy(reach: Reach, ask: Ask) -> Case:
    context, setup = reach.context, []
    visible = f"tenant = {_setting(context)}"
    for table in reach.tables:
        setup += [
            f"ALTER TABLE {table.name} ENABLE ROW LEVEL SECURITY",
            f"CREATE POLICY own ON {table.name} USING ({visible})",
        ]
    setup.append(f"SET LOCAL ROLE {context.dice.choice(ROLES)}")
    return _as_each(context, setup, ask(reach))


_Way = Callable[[Reach, Ask], Case]
_TO_NAME_A_TENANT: dict[_Way, float] = {
    _by_constant: 4,
    _by_parameter: 3,
    _by_setting: 2,
}


def one_server_case(context: Context) -> Case:
    return _direct(Reach(context, context.schema.neighbours), tenant_queries.query)


def one_tenant_case(context: Context) -> Case:
    way = context.dice.weighted(_TO_NAME_A_TENANT | {_by_policy: 1.5})
    return way(_sharded(context), tenant_queries.query)


def all_shards_case(context: Context) -> Case:
    return _direct(_sharded(context), tenant_queries.query)


def _anywhere(context: Context, tenant_share: float) -> tuple[_Way, Reach]:
    dice = context.dice
    if dice.chance(0.25):
        return _direct, Reach(context, context.schema.neighbours)
    way = dice.weighted(_TO_NAME_A_TENANT) if dice.chance(tenant_share) else _direct
    return way, _sharded(context)


def keyed_part_case(context: Context) -> Case:
    way, reach = _anywhere(context, tenant_share=0.2)
    return way(reach, tenant_queries.keyed_query)


def whole_write_case(context: Context) -> Case:
    way, reach = _anywhere(context, tenant_share=0.65)
    table = context.dice.choice(reach.tables)
    case = way(reach, lambda within: Query(Write(within, table).statement()))
    columns = ", ".join(["tableoid::regclass", *table.types])
    contents = (f"SELECT {columns} FROM {each.name}" for each in reach.tables)
    case.steps.insert(-1, do(*contents))
    return case
