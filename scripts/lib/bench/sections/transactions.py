"""pgbench's own transaction, from several clients at once."""

import re
import statistics
from dataclasses import dataclass
from itertools import product

from ..figure import Figure
from ..lab import ALL_LOCAL, PXRESCAN, STOCK, Contender, Lab, pgbench
from ..progress import track
from ..report import Report
from ..timing import WrongAnswer

CONTENDERS = [STOCK, PXRESCAN, ALL_LOCAL]
CLIENTS = 8
SCALE = 8
LATENCY_MS = 1
ROUNDS = 3
SECONDS = 5


@dataclass(frozen=True)
class Table:
    name: str
    columns: str
    key: str
    balance: str
    # The history starts empty, and has no primary key.
    rows: int = 0


TABLES = [
    Table("pgbench_accounts", "aid int, abalance int", "aid", "abalance", 100_000),
    Table("pgbench_tellers", "tid int, tbalance int", "tid", "tbalance", 10),
    Table("pgbench_branches", "bid int, bbalance int", "bid", "bbalance", 1),
    Table(
        "pgbench_history",
        "tid int, bid int, aid int, delta int, mtime timestamp",
        "aid",
        "delta",
    ),
]


@dataclass(frozen=True)
class Run:
    committed: int
    failed: int


def run(lab: Lab, report: Report) -> None:
    for table in TABLES:
        _create(lab, table)
    lab.relay.set_latency(LATENCY_MS)
    runs: dict[Contender, list[Run]] = {each: [] for each in CONTENDERS}
    for _, contender in track(product(range(ROUNDS), CONTENDERS)):
        runs[contender].append(_run_clients(lab, contender))
        _check_balances(lab, contender)

    rates = {
        contender: Figure.exactly(
            statistics.median(each.committed for each in its) / SECONDS
        )
        for contender, its in runs.items()
    }
    failures = {key: sum(each.failed for each in its) for key, its in runs.items()}
    commits = {key: sum(each.committed for each in its) for key, its in runs.items()}
    report.section(
        "Transactions",
        f"pgbench's `tpcb-like` at scale {SCALE}, with {CLIENTS} clients. Each table is"
        f" hashed over {len(lab.shards)} shards that are {LATENCY_MS} ms away, and that"
        " allow no prepared transactions. The counts are of"
        f" {ROUNDS} runs of {SECONDS} seconds, after each of which the balances"
        " agreed.",
    )
    report.table(
        ["contender", "commits a second", "committed", "failed"],
        [[each.name, rates[each], commits[each], failures[each]] for each in runs],
    )
    report.at_most("transactions: failed", Figure.exactly(failures[PXRESCAN]), 0)
    report.at_least("transactions: commits / stock", rates[PXRESCAN] / rates[STOCK], 3)


def _create(lab: Lab, table: Table) -> None:
    shards = len(lab.shards)
    key = f", PRIMARY KEY ({table.key})" if table.rows else ""
    sharded = f"{STOCK.schema}.{table.name}"
    rows = f"SELECT generate_series(1, {table.rows * SCALE}), 0"
    lab.local.execute(f"CREATE TABLE all_local.{table.name} ({table.columns}{key})")
    lab.local.execute(
        f"CREATE TABLE {sharded} ({table.columns}) PARTITION BY HASH ({table.key})"
    )
    lab.relay.set_latency(0)
    for n in range(shards):
        lab.execute_on_shard(n, f"CREATE TABLE {table.name} ({table.columns}{key})")
        lab.local.execute(
            f"CREATE FOREIGN TABLE {sharded}_{n} PARTITION OF {sharded}"
            f" FOR VALUES WITH (MODULUS {shards}, REMAINDER {n})"
            f" SERVER {STOCK.schema}_{n}"
            f" OPTIONS (schema_name 'public', table_name '{table.name}')"
        )
    with lab.sessions(PXRESCAN, ALL_LOCAL) as sessions:
        for session in sessions:
            session.execute(f"INSERT INTO {table.name} {rows}; ANALYZE {table.name}")
    for n in range(shards):
        lab.execute_on_shard(n, f"VACUUM ANALYZE {table.name}")


def _run_clients(lab: Lab, contender: Contender) -> Run:
    """pgbench counts failures, and goes on after them, only from version 15."""
    options = [f"--client={CLIENTS}", f"--time={SECONDS}", "--builtin=tpcb-like"]
    output = pgbench(lab.port, contender, *options)
    counts = re.findall(r"(?:actually processed|failed transactions): (\d+)", output)
    return Run(int(counts[0]), int(counts[1]))


def _check_balances(lab: Lab, contender: Contender) -> None:
    with lab.sessions(contender) as (session,):
        sums = {
            session.value(f"SELECT sum({table.balance}) FROM {table.name}")
            for table in TABLES
        }
    if len(sums) != 1:
        raise WrongAnswer(f"{contender.name} leaves balances that do not agree")
