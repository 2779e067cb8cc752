"""The planner's judgement: pxrescan against stock under the same server options."""

from itertools import product

from ..chart import Chart
from ..figure import Figure, largest
from ..lab import PXRESCAN, STOCK, TUNED, TUNED_PXRESCAN, Lab
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target, keys_query
from ..timing import Race
from ..workload import lookup

SIZE = 10_000
DRIVING_ROWS = [1, 10, 100, 1000, SIZE]
LATENCIES_MS = [0.1, 1, 10]
TARGETS = {"index": Target(SIZE), "no index": Target(SIZE, indexed=False)}
PAIRS = {"default": (STOCK, PXRESCAN), "tuned": (TUNED, TUNED_PXRESCAN)}
STEADY_LIMIT = 1.25
SURPRISE_LIMIT = 3


def run(lab: Lab, report: Report) -> None:
    for target in TARGETS.values():
        create_target(lab, target)
    _sweep_driving_rows(lab, report)
    _surprise(lab, report)


def _sweep_driving_rows(lab: Lab, report: Report) -> None:
    ratios: dict[tuple[str, str], dict[str, list[Figure]]] = {}
    for options, index, latency in track(product(PAIRS, TARGETS, LATENCIES_MS)):
        stock, ours = PAIRS[options]
        target = TARGETS[index]
        line = ratios.setdefault((options, index), {}).setdefault(f"{latency} ms", [])
        lab.relay.set_latency(latency)
        # New connections, so that pxrescan does not remember another latency.
        with lab.sessions(stock, ours) as sessions:
            for count in DRIVING_ROWS:
                query = lookup(create_keys(lab, count, target), target.name)
                race = Race(lab, query).run(sessions)
                line.append(race[ours].time / race[stock].time)

    report.section(
        "Sweep",
        f"A join to a remote table of {SIZE:,} rows. Each cell is pxrescan's time"
        f" over stock's, at its worst among 1 to {SIZE:,} driving rows.",
    )
    report.table(
        ["options, index", *(f"{latency} ms" for latency in LATENCIES_MS)],
        [
            [", ".join(name), *map(largest, lines.values())]
            for name, lines in ratios.items()
        ],
    )
    charts = [
        Chart(
            f"{options.capitalize()} server options, {index}",
            "driving rows",
            "pxrescan's time / stock's",
            DRIVING_ROWS,
            lines,
            limit=STEADY_LIMIT,
        )
        for (options, index), lines in ratios.items()
    ]
    report.plot("sweep", *charts)
    worst = largest(largest(line) for each in charts for line in each.series.values())
    report.at_most("sweep: worst time / stock", worst, STEADY_LIMIT)


def _surprise(lab: Lab, report: Report) -> None:
    """Measures the two cases in which the planner cannot know better."""
    # PL/pgSQL, because the planner would look inside an SQL function.
    lab.local.execute(
        f"""CREATE OR REPLACE FUNCTION underestimated() RETURNS TABLE (id int)
            STABLE ROWS {SIZE // 1000} LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY {keys_query(SIZE, TARGETS["index"])}; END'"""
    )
    cases = ["estimate 1,000 times too low", "first query, 1 row"]
    rows = []
    ratios: dict[str, list[Figure]] = {case: [] for case in cases}
    for case, options, index in track(product(cases, PAIRS, TARGETS)):
        stock, ours = PAIRS[options]
        target = TARGETS[index]
        lab.relay.set_latency(1)
        if case == cases[0]:
            with lab.sessions(stock, ours) as sessions:
                race = Race(lab, lookup("underestimated()", target.name)).run(sessions)
        else:
            query = lookup(create_keys(lab, 1, target), target.name)
            race = Race(lab, query).run_cold(stock, ours)
        ratio = race[ours].time / race[stock].time
        ratios[case].append(ratio)
        name = f"{case}, {options}, {index}"
        rows.append([name, race[stock].time, race[ours].time, ratio])

    report.table(["at 1 ms", "stock, ms", "pxrescan, ms", "ratio"], rows)
    for case in cases:
        what = f"sweep: worst time / stock, {case}"
        report.at_most(what, largest(ratios[case]), SURPRISE_LIMIT)
