"""Planning time over many partitions or tables, once the remote facts are cached."""

import statistics

from ..figure import Figure
from ..lab import PXRESCAN, STOCK, Lab, Session
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target
from ..timing import Race, Result
from ..workload import Query, lookup

PARTITIONS = 1000
TABLES = 20
ROUNDS = 21
CUT_OFF_MS = 30_000


def run(lab: Lab, report: Report) -> None:
    queries = _queries(lab)
    lab.relay.set_latency(1)
    rows: list[list[str | Figure]] = []
    for query in track(queries):
        first = {STOCK: Result(), PXRESCAN: Result()}
        with lab.sessions(*first) as sessions:
            race = Race(lab, query, CUT_OFF_MS)
            for session in sessions:
                race.check(session, first[session.contender])
            rounds = [
                [_planning_ms(session, query.sql) for session in sessions]
                for _ in range(ROUNDS)
            ]
        stock, ours = (Figure.exactly(statistics.median(ms)) for ms in zip(*rounds))
        rows.append([query.name, stock, ours, *(each.time for each in first.values())])
        report.at_most(f"planning: time / stock, {query.name}", ours / stock, 1.5)

    report.section(
        "Planning",
        "1,000 driving rows, in milliseconds. The partitions are on"
        f" {len(lab.shards)} servers. A connection's first query is a single run,"
        " with its execution.",
    )
    report.table(
        ["query", "stock", "pxrescan", "stock, first query", "pxrescan, first query"],
        rows,
    )


def _queries(lab: Lab) -> list[Query]:
    sharded = Target(200_000, partitions=PARTITIONS, servers=len(lab.shards))
    keys, table = create_keys(lab, 1000, sharded), create_target(lab, sharded)
    not_in = f"SELECT id FROM {keys} WHERE id NOT IN (SELECT id FROM {table})"

    single = Target(10_000)
    joins = " ".join(
        f"JOIN {create_target(lab, single)} t{n} USING (id)" for n in range(1, TABLES)
    )
    chain = f"SELECT count(*) FROM {create_keys(lab, 1000, single)} {joins}"
    return [
        Query(name, sql, sql)
        for name, sql in [
            (f"join to {PARTITIONS:,} partitions", lookup(keys, table).sql),
            (f"NOT IN over {PARTITIONS:,} partitions", not_in),
            (f"{TABLES} tables on one key", chain),
        ]
    ]


def _planning_ms(session: Session, sql: str) -> float:
    (plan,) = session.value(f"EXPLAIN (SUMMARY, FORMAT JSON) {sql}")
    return float(plan["Planning Time"])
