"""How time and memory grow with the driving rows."""

from ..chart import Chart
from ..figure import Figure, largest, smallest
from ..lab import BY_HAND, PXRESCAN, TUNED, Lab, Session
from ..progress import track
from ..report import Report
from ..tables import Target, create_keys, create_target
from ..timing import Race, times
from ..workload import lookup

DRIVING_ROWS = [1000, 10_000, 100_000, 1_000_000]
TARGET = Target(1_000_000)
CONTENDERS = [TUNED, BY_HAND, PXRESCAN]
CUT_OFF_MS = 10_000


def run(lab: Lab, report: Report) -> None:
    create_target(lab, TARGET)
    lab.relay.set_latency(1)
    races = []
    memory: dict[str, list[Figure]] = {each.name: [] for each in CONTENDERS}
    for count in track(DRIVING_ROWS):
        keys = create_keys(lab, count, TARGET)
        query = lookup(keys, TARGET.name, "count(*), sum(hashtext(k.id || t.label))")
        # New connections, because a process's peak never falls.
        with lab.sessions(*CONTENDERS) as sessions:
            for session in sessions:
                session.execute("SET jit = off")
            races.append(Race(lab, query, CUT_OFF_MS).run(sessions))
            for session in sessions:
                memory[session.contender.name].append(_peak_megabytes(session))

    time = Chart("Time", "driving rows", "ms", DRIVING_ROWS, times(races))
    space = Chart("Backend memory", "driving rows", "MB", DRIVING_ROWS, memory, False)
    report.section(
        "Driving rows",
        f"An aggregate over a join to {TARGET.size:,} remote rows, 1 ms away. Memory is"
        " the backend's peak resident size, less shared memory and mapped files."
        " JIT is off, because loading LLVM would count as growth.",
    )
    report.chart_table(time, space)
    report.plot("rows", time, space)

    ours, peaks = time.series[PXRESCAN.name], memory[PXRESCAN.name]
    growth = largest(more / fewer for fewer, more in zip(ours, ours[1:]))
    report.at_most("rows: worst growth of time at ten times the rows", growth, 12)
    for count, race in zip(DRIVING_ROWS[-2:], races[-2:]):
        rival = smallest([race[TUNED].time, race[BY_HAND].time])
        what = f"rows: time at {count:,} / the faster of tuned stock and by hand"
        report.at_most(what, race[PXRESCAN].time / rival, 1)
    report.at_most("rows: peak memory at the default work_mem, MB", largest(peaks), 64)
    report.at_most(
        "rows: growth of memory at ten times the rows, once the buffers are full",
        peaks[-1] / peaks[-2],
        1.25,
    )


def _peak_megabytes(session: Session) -> Figure:
    lines = session.value("SELECT pg_read_file('/proc/self/status')").splitlines()
    kb = {line.split()[0]: int(line.split()[1]) for line in lines if line[-3:] == " kB"}
    return Figure.exactly((kb["VmHWM:"] - kb["RssShmem:"] - kb["RssFile:"]) / 1024)
