"""Bulk writes to a foreign table and to a sharded one."""

from ..chart import Chart
from ..figure import largest, smallest
from ..lab import ALL_LOCAL, PXRESCAN, STOCK, TUNED, Lab
from ..progress import track
from ..report import Report
from ..tables import Target, create_target
from ..timing import times
from ..writing import Write, WriteRace

LATENCY_MS = 1
SIZE = 20_000
# Ids that are multiples of this are left free for the new rows.
STEP = 10
NEW_IDS = range(0, SIZE, STEP)
SOURCE = "incoming"


def run(lab: Lab, report: Report) -> None:
    shards = len(lab.shards)
    targets = {
        "foreign": Target(SIZE),
        "sharded": Target(SIZE, partitions=shards, servers=shards),
    }
    _create_source(lab)
    for target in targets.values():
        _create_with_gaps(lab, target)
    writes = [write for each in targets.items() for write in _writes(*each)]

    lab.relay.set_latency(LATENCY_MS)
    with lab.sessions(STOCK, TUNED, PXRESCAN, ALL_LOCAL) as sessions:
        races = [WriteRace(lab, write).run(sessions) for write in track(writes)]

    speedups, against_stock, trips = [], [], []
    for race in races:
        ours = race[PXRESCAN]
        speedups.append(smallest([race[STOCK].time, race[TUNED].time]) / ours.time)
        against_stock.append(ours.time / race[STOCK].time)
        trips.append(ours.format_trips(sum(ours.trips)))

    names = [write.name for write in writes]
    title = f"{len(NEW_IDS):,} rows written, shards {LATENCY_MS} ms away"
    chart = Chart(title, "statement", "milliseconds", names, times(races))
    report.section(
        "Writes",
        f"{title}, in milliseconds. The table has {SIZE - len(NEW_IDS):,} rows and a"
        f" primary key, on one server or on {shards}. Each statement is rolled back"
        " off the clock, so no commit is timed. Tuned stock also sets `batch_size`"
        " 1000; pxrescan has default options. The speedup is over the faster of stock"
        " and tuned stock, and the trips are pxrescan's on all links.",
    )
    report.table(
        ["statement", *chart.series, "speedup", "trips"],
        zip(names, *chart.series.values(), speedups, trips),
    )
    report.plot("writes", chart)
    report.at_most("writes: worst time / stock", largest(against_stock), 1.25)


def _create_source(lab: Lab) -> None:
    lab.local.execute(f"DROP TABLE IF EXISTS {SOURCE}")
    lab.local.execute(f"CREATE TABLE {SOURCE} (id int, label text)")
    lab.local.copy(f"COPY {SOURCE} FROM STDIN", _text())
    lab.local.execute(f"VACUUM ANALYZE {SOURCE}")


def _create_with_gaps(lab: Lab, target: Target) -> None:
    name = create_target(lab, target)
    with lab.sessions(STOCK, ALL_LOCAL) as sessions:
        for session in sessions:
            session.execute(f"DELETE FROM {name} WHERE id % {STEP} = 0")


def _text() -> str:
    """Returns the new rows for COPY, in an order that hops between the shards."""
    ids = sorted(NEW_IDS, key=lambda id: id * 611953 % SIZE)
    return "".join(f"{id}\tnew {id}\n" for id in ids)


def _writes(layout: str, target: Target) -> list[Write]:
    table = target.name
    insert = f"INSERT INTO {table} SELECT id, label FROM {SOURCE}"
    update = (
        f"UPDATE {table} t SET label = s.label FROM {SOURCE} s WHERE t.id = s.id + 1"
    )
    return [
        Write(f"COPY, {layout}", target, f"COPY {table} FROM STDIN", _text()),
        Write(f"INSERT ... SELECT, {layout}", target, insert),
        Write(f"UPDATE ... FROM, {layout}", target, update),
    ]
