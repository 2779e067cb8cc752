"""Times contenders against each other, and checks their answers."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Callable, Optional

from psycopg2.extensions import QueryCanceledError

from .figure import Figure
from .lab import Contender, Lab, Session
from .workload import Query

CUT_OFF_MS = 2500

# So long that all that is sent side by side has left before the first reply.
COUNTING_LATENCY_MS = 100

# Quick runs vary most, so they get the most repeats.  Slow ones mostly wait for
# the relay, which hardly varies.
FEWEST_RUNS = 5
MOST_RUNS = 51
LEAST_TOTAL_MS = 300
MOST_TOTAL_MS = 1000


class WrongAnswer(Exception):
    pass


@dataclass
class Result:
    """One contender's runs of one query."""

    runs_ms: list[float] = field(default_factory=list)
    trips: list[int] = field(default_factory=list)
    cut_off_at: Optional[int] = None

    @property
    def time(self) -> Figure:
        if self.cut_off_at:
            return Figure.above(self.cut_off_at)
        return Figure.exactly(statistics.median(self.runs_ms))

    def format_trips(self, trips: int) -> str:
        return f"> {trips:,}" if self.cut_off_at else f"{trips:,}"

    def wants_more(self) -> bool:
        total, count = sum(self.runs_ms), len(self.runs_ms)
        if self.cut_off_at or total >= MOST_TOTAL_MS or count >= MOST_RUNS:
            return False
        return count < FEWEST_RUNS or total < LEAST_TOTAL_MS


Run = Callable[[Session, Result], None]


def interleave(
    sessions: list[Session], check: Run, run: Run
) -> dict[Contender, Result]:
    """Times the sessions in turn, after a run that checks and warms each."""
    results = {session.contender: Result() for session in sessions}
    for session in sessions:
        check(session, results[session.contender])
        results[session.contender].runs_ms.clear()
    while any(result.wants_more() for result in results.values()):
        for session in sessions:
            if results[session.contender].wants_more():
                run(session, results[session.contender])
    return results


def clock(
    lab: Lab, action: Callable[[], None], result: Result, cut_off_ms: int
) -> None:
    """Adds one run to the result.  The cut-off is the session's statement_timeout."""
    lab.relay.take_trips()
    started = time.perf_counter()
    try:
        action()
        result.runs_ms.append((time.perf_counter() - started) * 1000)
    except QueryCanceledError:
        result.cut_off_at = cut_off_ms
    result.trips = lab.relay.take_trips()


class Race:
    """One query, whose right answer is the one that the local tables give."""

    def __init__(self, lab: Lab, query: Query, cut_off_ms: int = CUT_OFF_MS) -> None:
        self._lab = lab
        self._query = query
        self._cut_off_ms = cut_off_ms
        lab.local.execute(query.sql)
        self._answer = answer(lab.local)

    def run(self, sessions: list[Session]) -> dict[Contender, Result]:
        return interleave(sessions, self.check, self._time)

    def run_cold(self, *contenders: Contender) -> dict[Contender, Result]:
        """Times the query as the first of a new connection."""
        results = {contender: Result() for contender in contenders}
        while waiting := [each for each in contenders if results[each].wants_more()]:
            with self._lab.sessions(*waiting) as sessions:
                for session in sessions:
                    self.check(session, results[session.contender])
        return results

    def count_waits(self, session: Session) -> int:
        """Runs the query in a warm session, and leaves the links slow."""
        self._lab.relay.set_latency(COUNTING_LATENCY_MS)
        session.execute(self._query.sql_for(session.contender))
        return self._lab.relay.take_waits()

    def check(self, session: Session, result: Result) -> None:
        """Adds one run to the result, and raises if its answer is wrong."""
        session.execute(f"SET statement_timeout = {self._cut_off_ms}")
        self._time(session, result)
        if not result.cut_off_at and answer(session) != self._answer:
            name = session.contender.name
            raise WrongAnswer(f'{name} gives a wrong answer to "{self._query.name}"')

    def _time(self, session: Session, result: Result) -> None:
        sql = self._query.sql_for(session.contender)
        clock(self._lab, lambda: session.execute(sql), result, self._cut_off_ms)


def answer(session: Session) -> list[str]:
    return sorted(map(repr, session.rows()))


def times(races: list[dict[Contender, Result]]) -> dict[str, list[Figure]]:
    """Returns each contender's times over the races, as a chart takes them."""
    return {each.name: [race[each].time for race in races] for each in races[0]}
