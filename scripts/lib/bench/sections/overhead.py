"""What the library costs a query that reads no foreign table."""

import re
import time

from ..figure import Figure
from ..lab import PXRESCAN, STOCK, Contender, Counter, Lab, pgbench
from ..progress import track
from ..report import Report

FEW, MANY = 200, 1200
EXIT_WAIT_S = 60


def run(lab: Lab, report: Report) -> None:
    assert lab.counter
    costs = {}
    for contender in track([STOCK, PXRESCAN]):
        # A first connection also makes what the later ones share.
        _instructions(lab.counter, contender, FEW)
        # The difference leaves out the backend's start and exit.
        few, many = (_instructions(lab.counter, contender, n) for n in (FEW, MANY))
        costs[contender] = (many - few) // (MANY - FEW)

    report.section("Overhead", "The backend of `pgbench -S`, counted by callgrind.")
    report.table(
        ["contender", "instructions a transaction"],
        [[contender.name, cost] for contender, cost in costs.items()],
    )
    percent = 100 * (costs[PXRESCAN] / costs[STOCK] - 1)
    report.at_most("overhead: extra instructions, %", Figure.exactly(percent), 1)


def _instructions(counter: Counter, contender: Contender, transactions: int) -> int:
    """Returns the count of pgbench's two backends: one looks around, one works."""
    earlier = set(counter.directory.iterdir())
    pgbench(counter.port, contender, "--select-only", f"--transactions={transactions}")
    deadline = time.monotonic() + EXIT_WAIT_S
    while time.monotonic() < deadline:
        totals = [
            int(total)
            for path in set(counter.directory.iterdir()) - earlier
            for total in re.findall(rb"^totals: (\d+)\n", path.read_bytes(), re.M)
        ]
        if len(totals) == 2:
            return sum(totals)
        time.sleep(0.1)
    raise RuntimeError("callgrind wrote no counts for pgbench's backends")
