"""The fuzzer's queries over large tables: where pxrescan loses most to stock."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Iterable

from ..figure import largest
from ..fuzzed.dossier import describe_loss, describe_schema
from ..fuzzed.duel import Duel, Skipped, Times
from ..fuzzed.growth import DRIVING_ROWS, REMOTE_ROWS
from ..fuzzed.stage import QUERIES_PER_SCHEMA, Stage
from ..lab import Lab, Sample
from ..progress import track
from ..report import Report

LATENCY_MS = 1
LISTED = 10
LIMIT = 2


@dataclass
class Findings:
    """The dictionaries are by the number of the query."""

    times: dict[int, Times] = field(default_factory=dict)
    dossiers: dict[int, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def losses(self) -> list[int]:
        """Returns their numbers, the worst first."""
        lost = [number for number, times in self.times.items() if times.is_loss]
        return sorted(lost, key=lambda number: -self.times[number].worst_ratio.low)


def run(lab: Lab, report: Report) -> None:
    stage, findings, sample = Stage(lab), Findings(), lab.sample
    for schema, numbers in groupby(track(sample.numbers), _schema_of):
        _try_schema(lab, stage, schema, numbers, findings)

    report.section("Worst cases", _method(sample))
    _report_counts(report, findings)
    _report_losses(report, findings, sample)
    if sample.losses:
        dossiers = [findings.dossiers[number] for number in findings.losses()]
        sample.losses.write_text("".join(dossiers), "utf-8")


def _schema_of(number: int) -> int:
    return number // QUERIES_PER_SCHEMA


def _try_schema(
    lab: Lab,
    stage: Stage,
    schema_number: int,
    numbers: Iterable[int],
    findings: Findings,
) -> None:
    schema, servers = stage.load(schema_number)
    lab.relay.set_latency(LATENCY_MS)
    with stage.sessions() as (off, on):
        tables = describe_schema(schema, servers, off) if lab.sample.losses else ""
        for number in numbers:
            question = stage.question(schema, number)
            try:
                times = findings.times[number] = Duel(lab, question, off, on).run()
            except Skipped as reason:
                findings.skipped[str(reason)] += 1
                continue
            if times.is_loss and lab.sample.losses:
                findings.dossiers[number] = describe_loss(
                    question, times, tables, off, on
                )


def _method(sample: Sample) -> str:
    return (
        f"The fuzzer's queries with seed {sample.seed}, {LATENCY_MS} ms away, against"
        " `pxrescan.enabled = off` with the same options. Driving tables have"
        f" {DRIVING_ROWS[0][0]} to {DRIVING_ROWS[-1][-1]:,} rows. Remote tables have"
        f" {REMOTE_ROWS[0]:,} to {REMOTE_ROWS[-1]:,} and a few very hot keys, and one"
        " in three has no index. Cold is the first run after `pxrescan_forget()` on"
        " open connections, and warm is the next. A query that seems to lose is timed"
        " again, and its times are the fastest of its runs."
    )


def _report_counts(report: Report, findings: Findings) -> None:
    ratios = [times.worst_ratio for times in findings.times.values()]
    rows = [
        ("compared", len(ratios)),
        ("slower than stock, cold or warm", len(findings.losses())),
        (f"over {LIMIT} times as slow", sum(ratio.low > LIMIT for ratio in ratios)),
        *(
            (f"skipped: {why}", count)
            for why, count in sorted(findings.skipped.items())
        ),
    ]
    report.table(["queries", "count"], rows)
    by_state = zip(*(times.ratios() for times in findings.times.values()))
    for state, each in zip(("cold", "warm"), by_state):
        report.at_most(f"worst: time / stock, {state}", largest(each), LIMIT)


def _report_losses(report: Report, findings: Findings, sample: Sample) -> None:
    listed = {number: findings.times[number] for number in findings.losses()[:LISTED]}
    if not listed:
        return
    report.table(
        ["query", "stock, ms", "cold, ms", "warm, ms", "cold ratio", "warm ratio"],
        (
            [str(number), *each.best(), *each.ratios()]
            for number, each in listed.items()
        ),
    )
    if sample.losses:
        report.paragraph(f"The SQL and plans of each loss are in `{sample.losses}`.")
    else:
        report.paragraph(
            "For a query's SQL and plans, run `scripts/bench worst"
            f" --seed {sample.seed} --start QUERY --queries 1 --losses FILE`."
        )
