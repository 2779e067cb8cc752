"""Each query shape, for every contender."""

from ..chart import Chart
from ..figure import Figure, geometric_mean, largest, smallest
from ..lab import ALL_LOCAL, BY_HAND, PXRESCAN, STOCK, TUNED, Contender, Lab
from ..progress import track
from ..report import Report
from ..timing import Race, Result, times
from ..workload import QUERIES

LATENCY_MS = 1


def run(lab: Lab, report: Report) -> None:
    lab.relay.set_latency(LATENCY_MS)
    with lab.sessions(STOCK, TUNED, BY_HAND, PXRESCAN, ALL_LOCAL) as sessions:
        races = [Race(lab, query).run(sessions) for query in track(QUERIES)]

    with lab.sessions(PXRESCAN) as sessions:
        sessions[0].execute("BEGIN")
        begun = [Race(lab, query).run(sessions)[PXRESCAN] for query in track(QUERIES)]

    speedups, against_hand, against_floor, against_stock, trips = [], [], [], [], []
    for race in races:
        ours = race[PXRESCAN]
        speedups.append(smallest([race[STOCK].time, race[TUNED].time]) / ours.time)
        against_hand.append(race[BY_HAND].time / ours.time)
        against_floor.append(ours.time / _floor(race, trips=2))
        against_stock.append(ours.time / race[STOCK].time)
        trips.append(ours.format_trips(sum(ours.trips)))

    names = [query.name for query in QUERIES]
    title = f"1,000 driving rows, shards {LATENCY_MS} ms away"
    chart = Chart(title, "query", "milliseconds", names, times(races))
    report.section(
        "Queries",
        f"{title}, in milliseconds. Tuned stock sets `use_remote_estimate`,"
        " `async_capable` and `fetch_size` 10000. By hand is `= ANY (ARRAY(...))`"
        " with the last two; pxrescan has default options. The speedup is over the"
        " faster of stock and tuned stock, and the trips are pxrescan's on all links."
        " The last column is pxrescan inside a transaction that is already open.",
    )
    report.table(
        ["query", *chart.series, "speedup", "trips", "in a transaction"],
        zip(
            names,
            *chart.series.values(),
            speedups,
            trips,
            (each.time for each in begun),
        ),
    )
    report.plot("queries", chart)
    report.at_least("queries: mean speedup", geometric_mean(speedups), 25)
    report.at_least("queries: mean speedup on hand", geometric_mean(against_hand), 1.8)
    report.at_least("queries: least speedup on hand", smallest(against_hand), 0.95)
    report.at_most(
        "queries: mean time / (all local + two trips)",
        geometric_mean(against_floor),
        1.3,
    )
    report.at_most(
        "queries: mean time in a transaction / (all local + one trip)",
        geometric_mean(
            each.time / _floor(race, trips=1) for each, race in zip(begun, races)
        ),
        1.75,
    )
    report.at_most("queries: worst time / stock", largest(against_stock), 1.25)


def _floor(race: dict[Contender, Result], trips: int) -> Figure:
    """A query must wait for its rows, and in autocommit for the remote COMMIT too."""
    return race[ALL_LOCAL].time + Figure.exactly(trips * LATENCY_MS)
