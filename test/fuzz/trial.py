"""Running one case with pxrescan and on its yardstick, and judging the answers."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from deployment import ADD_INDEXES, DROP_INDEXES
from session import Answer, ConnectionLost, Session
from settings import Settings, set_statements
from sqlstates import MORE_THAN_ONE_ROW, NOT_SUPPORTED
from steps import Case, Step, Yardstick, do

_COUNTER = "SELECT coalesce(sum({}), 0) FROM public.pxrescan_stats"
_TIMED_OUT = "57014"
# From version 17, postgres_fdw can write invalid SQL for a semi join that it sends.
_MISWRITTEN = re.compile(r"missing FROM-clause entry.*remote SQL command", re.DOTALL)
# An asynchronous Append can wait twice on the socket of a connection that is shared.
_WAITED_TWICE = "epoll_ctl() failed: File exists"
# With use_remote_estimate, a shard can reject a query that would never be run.
_ESTIMATING = "remote SQL command: EXPLAIN"
_CONVERTING = re.compile(r"^CONTEXT:  column .* of foreign table", re.MULTILINE)
_MARKER = re.compile(r"\b(px_batch_rescan|batch_join|bc2host|Pipelined)(?:=|: )true")
_WORK = re.compile(r"Relations: ([^']*)")
# postgres_fdw declares a remote cursor in whichever savepoint is open at the first
# fetch, and loses it if that is rolled back. When that shows depends on fetch_size.
_LOST_CURSOR = re.compile(r'cursor "c\d+" does not exist')
_RAISED_BY_SHARD = "remote SQL command"
# A shard is not held to the scans that a case allows the coordinator and the twin.
_SCANS = ("seqscan", "indexscan", "bitmapscan")
_FORBIDS_SCAN = re.compile(f"SET LOCAL enable_({'|'.join(_SCANS)}) = off")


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
    case: Case
    steps: list[Step]
    stock: Side
    twin: Side
    candidate: Side
    # The sides that have run it, in their order.
    sides: list[Side] = field(default_factory=list)
    failure: Failure | None = None
    batched: bool = False
    # Whether it had to wait for a rival.
    waited: bool = False
    # Why an answer that is not the twin's was accepted.
    only_as_stock: bool = False
    refused: bool = False
    # Whether an answer that is not stock's was accepted as the twin's.
    only_as_twin: bool = False
    # Whether a shard's error was accepted as the twin's under another plan.
    only_as_other_plan: bool = False
    # Whether pxrescan waited for a server while it was switched off.
    stock_was_ours: bool = False
    # Stock ran out of time or met a bug of its own: there is nothing to compare with.
    unanswered: bool = False
    # None unless the plan was sampled.
    modes: set[str] | None = None
    # For a report: do the shards join or group what stock does not have them?
    pushed_down: bool | None = None
    # Has the plan a Foreign Scan of no one table? None unless it was sampled.
    sent_whole: bool | None = None

    @property
    def reference(self) -> Side:
        return self.stock if self.case.yardstick.is_stock else self.twin


def _agree(step: Step, a: Answer, b: Answer) -> bool:
    if a.sqlstate != b.sqlstate:
        return {a.sqlstate, b.sqlstate} <= step.errors
    return a.rows == b.rows if step.ordered else Counter(a.rows) == Counter(b.rows)


def _gave_up(stock: Answer) -> bool:
    return (
        stock.sqlstate == _TIMED_OUT
        or bool(_MISWRITTEN.search(stock.message))
        or _WAITED_TWICE in stock.message
        or _ESTIMATING in stock.message
    )


def _excused(step: Step, stock: Answer) -> bool:
    """Whether stock failed to convert a row, which another plan might not fetch."""
    return stock.sqlstate in step.errors and bool(_CONVERTING.search(stock.message))


def _compare(steps: list[Step], reference: Side, other: Side) -> Failure | None:
    answers = zip(steps, reference.answers, other.answers)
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


def _count(side: Side, counter: str) -> int:
    if side.session.deployment.library is None:
        return 0
    return int(side.session.execute(_COUNTER.format(counter))[0][0] or 0)


def _work_batched(trial: Trial) -> int:
    counter = "write_batches" if trial.case.is_change else "keys_sent"
    return _count(trial.candidate, counter)


def _apply_settings(side: Side) -> None:
    side.session.execute("; ".join(set_statements(side.settings)))


def _play(trial: Trial, side: Side, steps: list[Step]) -> None:
    trial.sides.append(side)
    side.answers = []
    if trial.case.new_backend:
        side.session.close()
    _apply_settings(side)
    is_stock = side is trial.stock
    trips = _count(side, "round_trips") if is_stock else 0
    for step in steps:
        side.answers.append(side.session.answer(step))
    if is_stock and not _has_no_answer(side):
        trial.stock_was_ours |= _count(side, "round_trips") > trips


def _refusing(step: Step, answer: Answer) -> Step:
    refusals = step.refusals
    # An old shard may lack the user's zone, which an upsert cannot do without.
    if "does not know the time zone" in answer.message:
        refusals |= {NOT_SUPPORTED}
    if answer.sqlstate not in refusals:
        return step
    refuse = f"DO $$BEGIN RAISE SQLSTATE '{answer.sqlstate}'; END$$"
    return Step([refuse], errors=refusals)


def _is_rightly_refused(trial: Trial) -> bool:
    """All that follows must be as on a twin that has refused the same."""
    answers = trial.candidate.answers
    steps = list(map(_refusing, trial.steps, answers))
    if steps == trial.steps:
        return False
    # Whether two rows share a ctid changes from run to run, so stock is no witness.
    by_chance = any(answer.sqlstate == MORE_THAN_ONE_ROW for answer in answers)
    if not by_chance and not _compare(trial.steps, trial.twin, trial.stock):
        return False
    twin = replace(trial.twin, label="refusing twin")
    _play(trial, twin, steps)
    trial.sides.pop()
    return not _compare(steps, twin, trial.candidate)


def _has_no_answer(side: Side) -> bool:
    return any(_gave_up(answer) for answer in side.answers)


def _stock_explains(trial: Trial) -> bool:
    """Whether an answer that is not the twin's is right all the same."""
    _play(trial, trial.stock, trial.steps)
    stock_counts = trial.case.yardstick is Yardstick.EITHER
    if _has_no_answer(trial.stock):
        trial.unanswered = stock_counts or _has_no_answer(trial.candidate)
        return trial.unanswered
    if stock_counts and not _compare(trial.steps, trial.stock, trial.candidate):
        trial.only_as_stock = True
        return True
    trial.refused = _is_rightly_refused(trial)
    return trial.refused


def _twin_explains(trial: Trial) -> bool:
    """Whether an answer that is not stock's is, from first to last, one machine's."""
    if trial.case.yardstick is Yardstick.STOCK:
        _play(trial, trial.twin, trial.steps)
        trial.only_as_twin = not _compare(trial.steps, trial.twin, trial.candidate)
    return trial.only_as_twin


def _with_any_scan(step: Step) -> Step:
    statements = [s for s in step.statements if not _FORBIDS_SCAN.fullmatch(s)]
    return replace(step, statements=statements)


def _twin_fails_alike(trial: Trial, failure: Failure, scans: tuple[str, ...]) -> bool:
    steps = list(map(_with_any_scan, trial.steps))
    allowed = {f"enable_{scan}": "on" if scan in scans else "off" for scan in _SCANS}
    twin = replace(trial.twin, settings=trial.twin.settings | allowed)
    _play(trial, twin, steps)
    trial.sides.pop()
    twin.session.execute("; ".join(f"RESET {name}" for name in allowed))
    own, other = twin.answers[failure.step], trial.candidate.answers[failure.step]
    return own.sqlstate == other.sqlstate and not _compare(steps, twin, trial.candidate)


def _other_plan_explains(trial: Trial, failure: Failure) -> bool:
    """Whether a shard raised an error that one machine raises with other scans.

    An index scan computes its key before any filter has rejected a row. The twin must
    raise the very same error, and agree in every other step too.
    """
    error = trial.candidate.answers[failure.step]
    if (
        trial.case.yardstick is Yardstick.ONLY_STOCK
        or error.sqlstate not in trial.steps[failure.step].errors
        or _RAISED_BY_SHARD not in error.message
    ):
        return False
    trial.twin.session.answer(do(f"CALL {ADD_INDEXES}"))
    trial.only_as_other_plan = any(
        _twin_fails_alike(trial, failure, allowed)
        for allowed in (_SCANS, *((scan,) for scan in _SCANS))
    )
    trial.twin.session.execute(f"CALL {DROP_INDEXES}")
    return trial.only_as_other_plan


def _judge(trial: Trial) -> Failure | None:
    steps, reference, candidate = trial.steps, trial.reference, trial.candidate
    _play(trial, reference, steps)
    if _has_no_answer(reference):
        trial.unanswered = True
        return None
    work, waits = _work_batched(trial), candidate.session.waits
    _play(trial, candidate, steps)
    trial.waited = candidate.session.waits > waits
    failure = _compare(steps, reference, candidate)
    explains = _stock_explains if reference is trial.twin else _twin_explains
    if failure and not explains(trial) and not _other_plan_explains(trial, failure):
        return failure
    trial.batched = _work_batched(trial) > work
    return None


def _check_owners(trial: Trial) -> Failure | None:
    if trial.stock_was_ours:
        return Failure("wrong owner", len(trial.case.steps) - 1, trial.stock)
    if trial.candidate.session.deployment.library is not None:
        for i, answer in enumerate(trial.candidate.answers):
            if answer.by_stock:
                return Failure("wrong owner", i, trial.candidate)
    return None


def _remote_work(plan: Answer) -> set[str]:
    """The joins and aggregates that the shards run, without their tables' numbering."""
    return {re.sub(r"_\d+\b", "", work) for work in _WORK.findall(str(plan.rows))}


def _sample_plan(trial: Trial, subject: str, is_report: bool) -> None:
    # With use_remote_estimate, a shard can reject a query while it is planned.
    errors = frozenset(error for step in trial.steps for error in step.errors)
    setup = trial.case.subject_setup
    step = Step([*setup, f"EXPLAIN {subject}"], errors=errors)
    trial.steps.append(step)
    # Stock may have had the same session since.
    _apply_settings(trial.candidate)
    plan = trial.candidate.session.answer(step)
    trial.candidate.answers.append(plan)
    if plan.sqlstate not in (None, *errors):
        trial.failure = Failure("unexpected error", len(trial.steps) - 1)
    trial.modes = set(_MARKER.findall(str(plan.rows)))
    trial.sent_whole = bool(_remote_work(plan))
    if setup:
        trial.candidate.session.answer(do("ROLLBACK", "DEALLOCATE ALL"))
    if is_report:
        _apply_settings(trial.stock)
        stock = trial.stock.session.answer(step)
        trial.pushed_down = bool(_remote_work(plan) - _remote_work(stock))


def _start_afresh(trial: Trial) -> None:
    """A case that went wrong may have left a transaction open, or a table changed."""
    for side in trial.sides:
        side.session.close()
        for step in trial.case.cleanup:
            side.session.answer(step)


def run_trial(
    number: int, case: Case, stock: Side, twin: Side, candidate: Side, explain: bool
) -> Trial:
    trial = Trial(number, case, list(case.steps), stock, twin, candidate)
    try:
        trial.failure = _judge(trial)
        if explain and case.subject and not trial.failure and not trial.unanswered:
            _sample_plan(trial, case.subject, case.is_report)
        trial.failure = trial.failure or _check_owners(trial)
    except ConnectionLost as lost:
        if lost.bystander:
            _start_afresh(trial)
            return run_trial(number, case, stock, twin, candidate, explain)
        side = trial.sides[-1]
        step = min(len(side.answers), len(trial.steps) - 1)
        side.answers[step:] = [Answer([], "connection lost", str(lost))]
        trial.failure = Failure("crash", step, side)
    if trial.failure or trial.unanswered:
        _start_afresh(trial)
    return trial
