"""The counts behind the summary line."""

from collections import Counter
from dataclasses import dataclass, field

from trial import Trial

_MODES = ("batch_join", "px_batch_rescan", "bc2host", "Pipelined")


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "n/a"


@dataclass
class Tally:
    queries: int = 0
    batched: int = 0
    pinned: int = 0
    pinned_batched: int = 0
    scripts: int = 0
    pipelined: int = 0
    changes: int = 0
    changes_batched: int = 0
    reports: int = 0
    pushed_down: int = 0
    # The cases that are made to be sent whole, and their plans by kind.
    wholes: int = 0
    wholes_explained: Counter[str] = field(default_factory=Counter)
    wholes_sent: Counter[str] = field(default_factory=Counter)
    stars_broadcast: int = 0
    others_explained: int = 0
    others_sent: int = 0
    errors: int = 0
    unanswered: int = 0
    plans: int = 0
    modes: Counter[str] = field(default_factory=Counter)
    waited: int = 0
    only_as_stock: int = 0
    only_as_twin: int = 0
    only_as_other_plan: int = 0
    refused: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    yardsticks: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def batchable(self) -> int:
        """A statement that is sent whole has nothing to batch."""
        return self.queries - self.wholes

    def add(self, trial: Trial) -> None:
        self.queries += 1
        self.wholes += trial.case.is_whole
        self.batched += trial.batched and not trial.case.is_whole
        self.waited += trial.waited
        self.only_as_stock += trial.only_as_stock
        self.only_as_twin += trial.only_as_twin
        self.only_as_other_plan += trial.only_as_other_plan
        self.refused += trial.refused
        self.kinds[trial.case.kind] += 1
        self.yardsticks[trial.case.yardstick.value] += 1
        if trial.case.hazards:
            self.pinned += 1
            self.pinned_batched += trial.batched
        if trial.case.is_change:
            self.changes += 1
            self.changes_batched += trial.batched
        self.unanswered += trial.unanswered
        self.errors += any(answer.sqlstate for answer in trial.reference.answers)
        if trial.case.is_script:
            self.scripts += 1
            self.pipelined += "Pipelined" in (trial.modes or ())
        elif trial.pushed_down is not None:
            self.reports += 1
            self.pushed_down += trial.pushed_down
        elif trial.modes is not None and not trial.case.is_whole:
            self.plans += 1
            self.modes.update(trial.modes)
        if trial.sent_whole is not None and trial.case.is_whole:
            self.wholes_explained[trial.case.kind] += 1
            self.wholes_sent[trial.case.kind] += trial.sent_whole
            self.stars_broadcast += trial.case.kind == "star" and "bc2host" in (
                trial.modes or ()
            )
        elif trial.sent_whole is not None:
            self.others_explained += 1
            self.others_sent += trial.sent_whole
        if trial.failure:
            self.failures[trial.failure.kind] += 1

    def _shares(self, counts: Counter[str]) -> str:
        shares = (f"{k} {_share(n, self.queries)}" for k, n in counts.most_common())
        return ", ".join(shares)

    def _sent_whole(self) -> str:
        explained, sent = self.wholes_explained, self.wholes_sent
        kinds = (f"{k} {_share(sent[k], n)}" for k, n in sorted(explained.items()))
        return (
            f"{_share(sent.total(), explained.total())} of {explained.total()}"
            f" statements made for it ({', '.join(kinds) or 'none'}),"
            f" {_share(self.others_sent, self.others_explained)}"
            f" of {self.others_explained} other plans,"
            f" {_share(self.stars_broadcast, explained['star'])} of stars broadcast"
        )

    def summary(self, seconds: float) -> str:
        modes = ", ".join(f"{m} {_share(self.modes[m], self.plans)}" for m in _MODES)
        return (
            f"kinds: {self._shares(self.kinds)}\n"
            f"judged by: {self._shares(self.yardsticks)}\n"
            f"a part sent whole: {self._sent_whole()}\n"
            f"{self.queries} queries in {seconds:.0f} s:"
            f" {_share(self.batched, self.batchable)} batched"
            f" ({modes} of {self.plans} plans),"
            f" {self.pinned} with hazards"
            f" ({_share(self.pinned_batched, self.pinned)} batched),"
            f" {self.scripts} scripts"
            f" ({_share(self.pipelined, self.scripts)} pipelined),"
            f" {self.changes} of remote writes"
            f" ({_share(self.changes_batched, self.changes)} pipelined),"
            f" {self.reports} reports"
            f" ({_share(self.pushed_down, self.reports)} pushed down),"
            f" {_share(self.errors, self.queries)} raised errors,"
            f" {self.waited} waited for a rival,"
            f" {self.only_as_stock} like stock but not the twin,"
            f" {self.only_as_twin} like the twin but not stock,"
            f" {self.only_as_other_plan} failed as the twin does with other scans,"
            f" {self.refused} rightly refused,"
            f" {self.unanswered} unanswered by stock,"
            f" {self.failures['difference']} differences,"
            f" {self.failures['crash']} crashes,"
            f" {self.failures['wrong owner']} on the wrong connection,"
            f" {self.failures['unexpected error']} unexpected errors"
        )
