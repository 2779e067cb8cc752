"""The same rows spread over more and more foreign servers."""

from ..chart import Chart
from ..figure import Figure, largest
from ..lab import BY_HAND, PXRESCAN, STOCK, TUNED, Lab
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target
from ..timing import Race, Result, times
from ..workload import lookup

SERVERS = [1, 4, 16, 64]
SIZE = 64_000
# A first run connects to the servers one after another.
CUT_OFF_MS = 10_000


def run(lab: Lab, report: Report) -> None:
    races, first_queries, waits = [], [], []
    for count in track(SERVERS):
        target = Target(SIZE, partitions=count, servers=count)
        query = lookup(create_keys(lab, 1000, target), create_target(lab, target))
        race = Race(lab, query, CUT_OFF_MS)
        lab.relay.set_latency(1)
        with lab.sessions(STOCK, TUNED, BY_HAND, PXRESCAN) as sessions:
            races.append(race.run(sessions))
            waits.append(Figure.exactly(race.count_waits(sessions[-1])))
        lab.relay.set_latency(1)
        first_queries.append(race.run_cold(STOCK, PXRESCAN))

    busiest = {
        each.name: [_busiest_link(race[each]) for race in races] for each in races[0]
    }
    time = Chart("Time", "servers", "ms", SERVERS, times(races))
    trips = Chart("Busiest link", "servers", "trips", SERVERS, busiest)
    report.section(
        "Servers",
        f"1,000 driving rows joined to {SIZE:,}, with a partition on each server."
        f" Each server has its own 1 ms link to one of the {len(lab.shards)} shards."
        " Trips are those of the busiest link. Waits are the trips that follow one"
        " another, over all links.",
    )
    report.chart_table(
        time, trips, Chart("", "servers", "waits", SERVERS, {PXRESCAN.name: waits})
    )
    report.chart_table(
        Chart("", "servers", "first query, ms", SERVERS, times(first_queries))
    )
    report.plot("servers", time, trips)
    ours = busiest[PXRESCAN.name]
    report.at_most("servers: growth of trips on a link", largest(ours) / ours[0], 1)
    report.at_most("servers: growth of waits", largest(waits) / waits[0], 1)


def _busiest_link(result: Result) -> Figure:
    trips = max(result.trips)
    return Figure.above(trips) if result.cut_off_at else Figure.exactly(trips)
