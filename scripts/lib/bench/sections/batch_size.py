"""What a key costs at each pxrescan.batch_size."""

from ..chart import Chart
from ..figure import Figure
from ..lab import PXRESCAN, Lab
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target
from ..timing import Race
from ..workload import lookup

BATCH_SIZES = [1, 10, 100, 1000, 10_000, 100_000]
TARGET = Target(1_000_000)


def run(lab: Lab, report: Report) -> None:
    create_target(lab, TARGET)
    lab.relay.set_latency(1)
    costs, rows = [], []
    with lab.sessions(PXRESCAN) as (session,):
        session.execute("SET work_mem = '64MB'")
        for size in track(BATCH_SIZES):
            keys = min(200 * size, max(BATCH_SIZES))
            session.execute(f"SET pxrescan.batch_size = {size}")
            query = lookup(create_keys(lab, keys, TARGET), TARGET.name)
            result = Race(lab, query).run([session])[PXRESCAN]
            costs.append(result.time / Figure.exactly(keys / 1000))
            trips = result.format_trips(sum(result.trips))
            rows.append([size, keys, result.time, trips, costs[-1]])

    title = f"A join to {TARGET.size:,} remote rows, 1 ms away"
    report.section(
        "Batch size",
        f"{title}. `work_mem` is 64 MB, so that it does not cut the batches short.",
    )
    report.table(["batch size", "keys", "ms", "trips", "µs a key"], rows)
    series = {PXRESCAN.name: costs}
    report.plot(
        "batch-size", Chart(title, "batch size", "µs a key", BATCH_SIZES, series)
    )
