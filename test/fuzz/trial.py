"""Running one case on two sides, and judging the answers."""

import re
from collections import Counter
from dataclasses import dataclass, field

from session import Answer, ConnectionLost, Session
from settings import Settings, set_statements
from steps import Case, ScriptNeeds, Step, do

_COUNTER = "SELECT coalesce(sum({}), 0) FROM public.pxrescan_stats"
_TIMED_OUT = "57014"
# From version 17, postgres_fdw can write invalid SQL for a semi join that it sends.
_MISWRITTEN = re.compile(r"missing FROM-clause entry.*remote SQL command", re.DOTALL)
# An asynchronous Append can wait twice on the socket of a connection that is shared.
_WAITED_TWICE = "epoll_ctl() failed: File exists"
_CONVERTING = re.compile(r"^CONTEXT:  column .* of foreign table", re.MULTILINE)
_MARKER = re.compile(r"\b(px_batch_rescan|batch_join|bc2host|Pipelined)(?:=|: )true")
_WORK = re.compile(r"Relations: ([^']*)")
# postgres_fdw declares a remote cursor in whichever savepoint is open at the first
# fetch, and loses it if that is rolled back. When that shows depends on fetch_size.
_LOST_CURSOR = re.compile(r'cursor "c\d+" does not exist')


@dataclass
class Side:
    label: str
    session: Session
    settings: Settings
    server_options: list[Settings]
    answers: list[Answer] = field(default_factory=list)


@dataclass
class Failure:
    kind: str
    step: int
    side: Side | None = None


@dataclass
class Trial:
    number: int
    hazards: tuple[str, ...]
    steps: list[Step]
    reference: Side
    candidate: Side
    script: ScriptNeeds | None
    is_change: bool
    failure: Failure | None = None
    batched: bool = False
    # Stock ran out of time or met a bug of its own: there is nothing to compare with.
    unanswered: bool = False
    # None unless the plan was sampled.
    modes: set[str] | None = None
    # For a report: do the shards join or group what stock does not have them?
    pushed_down: bool | None = None

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.reference, self.candidate


def _agree(step: Step, a: Answer, b: Answer) -> bool:
    if a.sqlstate != b.sqlstate:
        return {a.sqlstate, b.sqlstate} <= step.errors
    return a.rows == b.rows if step.ordered else Counter(a.rows) == Counter(b.rows)


def _gave_up(stock: Answer) -> bool:
    return (
        stock.sqlstate == _TIMED_OUT
        or bool(_MISWRITTEN.search(stock.message))
        or _WAITED_TWICE in stock.message
    )


def _excused(step: Step, stock: Answer) -> bool:
    """Whether stock failed to convert a row, which another plan might not fetch."""
    return stock.sqlstate in step.errors and bool(_CONVERTING.search(stock.message))


def _judge(trial: Trial) -> Failure | None:
    answers = zip(trial.steps, trial.reference.answers, trial.candidate.answers)
    for i, (step, a, b) in enumerate(answers):
        if _LOST_CURSOR.search(a.message):
            return None
        if _excused(step, a) and b.sqlstate in (None, *step.errors):
            return None
        if not _agree(step, a, b):
            return Failure("difference", i)
        # Sides that agree on a syntax error or a dead shard have tested nothing.
        if a.sqlstate not in (None, *step.errors):
            return Failure("unexpected error", i)
    return None


def _work_batched(trial: Trial, side: Side) -> int:
    counter = "write_batches" if trial.is_change else "keys_sent"
    return int(side.session.execute(_COUNTER.format(counter))[0][0] or 0)


def _apply_settings(side: Side) -> None:
    side.session.execute("; ".join(set_statements(side.settings)))


def _play(trial: Trial, side: Side, measure: bool) -> None:
    if trial.script and trial.script.new_backend:
        side.session.close()
    _apply_settings(side)
    before = _work_batched(trial, side) if measure else 0
    for step in trial.steps:
        side.answers.append(side.session.answer(step))
    if measure and _judge(trial) is None:
        trial.batched = _work_batched(trial, side) > before


def _remote_work(plan: Answer) -> set[str]:
    """The joins and aggregates that the shards run, without their tables' numbering."""
    return {re.sub(r"_\d+\b", "", work) for work in _WORK.findall(str(plan.rows))}


def _sample_plan(trial: Trial, subject: str, is_report: bool) -> None:
    # With use_remote_estimate, a shard can reject a query while it is planned.
    errors = frozenset(error for step in trial.steps for error in step.errors)
    step = Step([f"EXPLAIN {subject}"], errors=errors)
    trial.steps.append(step)
    plan = trial.candidate.session.answer(step)
    trial.candidate.answers.append(plan)
    if plan.sqlstate not in (None, *errors):
        trial.failure = Failure("unexpected error", len(trial.steps) - 1)
    trial.modes = set(_MARKER.findall(str(plan.rows)))
    if is_report:
        _apply_settings(trial.reference)
        stock = trial.reference.session.answer(step)
        trial.pushed_down = bool(_remote_work(plan) - _remote_work(stock))


def _start_afresh(trial: Trial) -> None:
    """A case that went wrong may have left a transaction open, or a table changed."""
    for side in trial.sides:
        side.session.close()
        if trial.script:
            side.session.answer(do(*trial.script.cleanup))


def run_trial(
    number: int, case: Case, reference: Side, candidate: Side, explain: bool
) -> Trial:
    trial = Trial(
        number,
        case.hazards,
        list(case.steps),
        reference,
        candidate,
        case.script,
        case.is_change,
    )
    side = reference
    try:
        for side in trial.sides:
            side.answers.clear()
            loaded = side.session.deployment.library is not None
            _play(trial, side, measure=loaded and side is candidate)
            if any(_gave_up(answer) for answer in reference.answers):
                trial.unanswered = True
                _start_afresh(trial)
                return trial
        trial.failure = _judge(trial)
        if explain and case.subject and not trial.failure:
            _sample_plan(trial, case.subject, case.is_report)
    except ConnectionLost as lost:
        if lost.bystander:
            _start_afresh(trial)
            return run_trial(number, case, reference, candidate, explain)
        step = min(len(side.answers), len(trial.steps) - 1)
        side.answers[step:] = [Answer([], "connection lost", str(lost))]
        trial.failure = Failure("crash", step, side)
    if trial.failure:
        _start_afresh(trial)
    return trial
