"""Pages a second, from several clients at once."""

import re
import statistics
from itertools import product

from ..chart import Chart
from ..figure import Figure
from ..lab import BY_HAND, PXRESCAN, STOCK, TUNED, Contender, Lab, pgbench
from ..progress import track
from ..report import Report
from ..timing import Race, Result
from ..workload import page

CONTENDERS = [STOCK, TUNED, BY_HAND, PXRESCAN]
CLIENTS = 8
ROUNDS = 3
SECONDS = 3


def run(lab: Lab, report: Report) -> None:
    lab.relay.set_latency(1)
    with lab.sessions(*CONTENDERS) as sessions:
        for session in sessions:
            Race(lab, page("1")).check(session, Result())

    rates: dict[str, list[float]] = {each.name: [] for each in CONTENDERS}
    for _, contender in track(product(range(ROUNDS), CONTENDERS)):
        rates[contender.name].append(_pages_a_second(lab, contender))

    title = f"A page of 20 rows for {CLIENTS} clients, 1 ms away"
    medians = {
        name: [Figure.exactly(statistics.median(each))] for name, each in rates.items()
    }
    report.section("Throughput", f"{title}, under pgbench.")
    report.table(
        ["contender", "pages a second"],
        [[name, rate] for name, (rate,) in medians.items()],
    )
    report.plot("throughput", Chart(title, "", "pages a second", [""], medians, False))


def _pages_a_second(lab: Lab, contender: Contender) -> float:
    script = f"\\set first random(1, 980)\n{page(':first').sql_for(contender)};"
    options = [f"--client={CLIENTS}", f"--time={SECONDS}", "--file=-"]
    output = pgbench(lab.port, contender, *options, script=script)
    return float(re.findall(r"^tps = ([\d.]+)", output, re.M)[0])
