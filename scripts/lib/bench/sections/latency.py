"""One join over links from a rack's length to a continent's."""

from ..chart import Chart
from ..lab import BY_HAND, PXRESCAN, STOCK, TUNED, Lab
from ..progress import track
from ..report import Report
from ..timing import Race, times
from ..workload import SHARDED_JOIN

LATENCIES_MS = [0.1, 1, 10, 50]


def run(lab: Lab, report: Report) -> None:
    races = []
    for latency in track(LATENCIES_MS):
        lab.relay.set_latency(latency)
        with lab.sessions(STOCK, TUNED, BY_HAND, PXRESCAN) as sessions:
            races.append(Race(lab, SHARDED_JOIN).run(sessions))

    title = f"1,000 driving rows joined to {len(lab.shards)} shards"
    chart = Chart(title, "added latency, ms", "ms", LATENCIES_MS, times(races))
    report.section("Latency", f"{title}.")
    report.chart_table(chart)
    report.plot("latency", chart)
