"""Settings and server options. Most must not change an answer."""

import re

from clocks import ZONES
from dice import Dice
from steps import Case, Yardstick

Settings = dict[str, str]

# On version 18, a recheck can prune by the parameters of another row.
# For incremental sorts, see _VARYING_LIMIT.
TWIN_SETTINGS = {"enable_partition_pruning": "off", "enable_incremental_sort": "off"}

# Stock mishandles an asynchronous Append that is left with a request pending and
# then rescanned: it can hang, fail an assertion in postgres_fdw, or raise "another
# command is already in progress". These are what can leave a scan unfinished.
_MAY_STOP_EARLY = re.compile(
    r"\b(EXISTS|LIMIT|RECURSIVE|CURSOR|min|max)\b|\b(IN|ANY|ALL) \(SELECT"
)

# Stock fails an assertion if an incremental sort is rescanned with a bound that it
# lacked at first, as when a LIMIT is NULL for one driving row.
_VARYING_LIMIT = re.compile(r"\bLIMIT [^\d]")

# A script asks for the shard's level, or stops a scan just short of an error.
_SHOWS_ISOLATION = re.compile(r"TABLE isolation|1 / \(id - \d+\) < 2")


def _text_of(case: Case) -> str:
    return " ".join(statement for step in case.steps for statement in step.statements)


def _on(dice: Dice, probability: float) -> str:
    return "on" if dice.chance(probability) else "off"


def planner_settings(dice: Dice, case: Case) -> Settings:
    sql = _text_of(case)
    only_nested_loops = dice.chance(0.15 if case.is_script else 0.55)
    return {
        "work_mem": dice.choice(["64kB", "64kB", "256kB", "4MB"]),
        "enable_hashjoin": "off" if only_nested_loops else _on(dice, 0.8),
        "enable_mergejoin": "off" if only_nested_loops else _on(dice, 0.8),
        # Rarely off, because stock then pulls the table once for each driving row.
        "enable_material": _on(dice, 0.95),
        "enable_async_append": "off" if _MAY_STOP_EARLY.search(sql) else "on",
        "enable_incremental_sort": "off" if _VARYING_LIMIT.search(sql) else "on",
        "enable_memoize": _on(dice, 0.6),
        "enable_partitionwise_join": _on(dice, 0.15),
        "enable_partitionwise_aggregate": _on(dice, 0.15),
        "plan_cache_mode": "force_generic_plan" if case.is_script else "auto",
    }


def extension_settings(dice: Dice, case: Case) -> Settings:
    settings = {
        "pxrescan.batch_size": dice.choice(["1", "2", "3", "5", "8", "1000", "1000"]),
        "pxrescan.broadcast_size": dice.choice(["1", "2", "4", "7", "100000"]),
        "pxrescan.enable_bc2host": _on(dice, 0.75),
        "pxrescan.facts_lifetime": dice.weighted({"5min": 19, "0": 1}),
        "pxrescan.enable_pipelining": _on(dice, 0.88),
        "pxrescan.enable_function_lookups": _on(dice, 0.95),
        "pxrescan.enable_shard_work": _on(dice, 0.95),
    }
    # Such scans are stock's, and which writes its asynchronous ones see is a race.
    runs_as_stock = settings["pxrescan.enable_pipelining"] == "off"
    if runs_as_stock and case.yardstick is Yardstick.EITHER:
        settings["enable_async_append"] = "off"
    return settings


def _isolation(dice: Dice, case: Case) -> str:
    """Stock has no READ COMMITTED, so it is a yardstick only where that cannot show."""
    if any(step.rival for step in case.steps):
        return "read committed"
    if case.is_script:
        shows = bool(_SHOWS_ISOLATION.search(_text_of(case)))
    else:
        shows = case.shows_isolation or case.yardstick is Yardstick.ONLY_STOCK
    return "repeatable read" if shows or dice.chance(0.25) else "read committed"


def _formats(dice: Dice, case: Case) -> Settings:
    # Other styles print a zone's abbreviation, which cannot always be read back.
    # And postgres_fdw computes a parameter in ISO style, which the twin does not.
    if dice.chance(1 / 3) and case.yardstick.is_stock:
        return {"datestyle": "German, DMY", "timezone": "GMT"}
    zone = dice.choice(ZONES) if dice.chance(0.7) else "GMT"
    return {"datestyle": "ISO, MDY", "timezone": zone}


def output_settings(dice: Dice, case: Case) -> Settings:
    """These do change answers, so both sides get the same."""
    isolation = {"default_transaction_isolation": _isolation(dice, case)}
    return _formats(dice, case) | isolation


def server_options(dice: Dice, shard_count: int) -> list[Settings]:
    remote_estimates = dice.chance(0.25)
    return [
        {
            "use_remote_estimate": _on(dice, 0.85 if remote_estimates else 0),
            "async_capable": _on(dice, 0.5),
            "fetch_size": dice.weighted({"100": 5, "1000": 5, "30": 0.5, "7": 0.2}),
            # For INSERT only; it makes loading fast.
            "batch_size": "200",
            # Makes some enums shippable.
            "extensions": "postgres_fdw",
        }
        for _ in range(shard_count)
    ]


def set_statements(settings: Settings) -> list[str]:
    return [f"SET {name} = '{value}'" for name, value in settings.items()]
