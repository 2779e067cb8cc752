"""Planning time over many partitions, once the remote facts are cached."""

import statistics

from ..figure import Figure
from ..lab import PXRESCAN, STOCK, Lab, Session
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target
from ..timing import Race, Result
from ..workload import lookup

PARTITIONS = 1000
ROUNDS = 21
CUT_OFF_MS = 30_000


def run(lab: Lab, report: Report) -> None:
    target = Target(200_000, partitions=PARTITIONS, servers=len(lab.shards))
    query = lookup(create_keys(lab, 1000, target), create_target(lab, target))
    race = Race(lab, query, CUT_OFF_MS)
    lab.relay.set_latency(1)

    first = {STOCK: Result(), PXRESCAN: Result()}
    with lab.sessions(*first) as sessions:
        for session in sessions:
            race.check(session, first[session.contender])
        rounds = [
            [_planning_ms(session, query.sql) for session in sessions]
            for _ in track(range(ROUNDS))
        ]
    stock, ours = (Figure.exactly(statistics.median(each)) for each in zip(*rounds))

    report.section(
        "Planning",
        f"A join to {PARTITIONS:,} foreign partitions on {target.servers} servers."
        " The connection's first query is a single run, with its execution.",
    )
    report.table(
        ["contender", "planning, ms", "first query, ms"],
        [
            [STOCK.name, stock, first[STOCK].time],
            [PXRESCAN.name, ours, first[PXRESCAN].time],
        ],
    )
    report.at_most("planning: time / stock", ours / stock, 1.5)


def _planning_ms(session: Session, sql: str) -> float:
    (plan,) = session.value(f"EXPLAIN (SUMMARY, FORMAT JSON) {sql}")
    return float(plan["Planning Time"])
