"""One query timed with pxrescan off, cold and warm."""

from dataclasses import dataclass, field

import psycopg2

from ..figure import Figure, largest, smallest
from ..lab import Lab, Session
from ..timing import CUT_OFF_MS, Result, WrongAnswer, answer, clock
from .stage import Question

STOCK_CUT_OFF_MS = 400
FORGET = "SELECT pxrescan_forget()"

# A loss gets a second round, and further ones while they are cheap.
MOST_ROUNDS = 15
ENOUGH_MS = 3000


class Skipped(Exception):
    """Its text is the reason, under which such queries are counted."""


@dataclass
class Times:
    """Noise only adds time, so the fastest run of each kind stands for it."""

    stock: list[Figure] = field(default_factory=list)
    cold: list[Figure] = field(default_factory=list)
    warm: list[Figure] = field(default_factory=list)

    def best(self) -> list[Figure]:
        return [smallest(runs) for runs in (self.stock, self.cold, self.warm)]

    def ratios(self) -> list[Figure]:
        stock, cold, warm = self.best()
        return [cold / stock, warm / stock]

    @property
    def worst_ratio(self) -> Figure:
        return largest(self.ratios())

    @property
    def is_loss(self) -> bool:
        return self.worst_ratio.low > 1

    def wants_more(self) -> bool:
        rounds = len(self.stock)
        spent = sum(run.low for run in self.stock + self.cold + self.warm)
        if not self.is_loss or rounds >= MOST_ROUNDS:
            return False
        return rounds == 1 or spent < ENOUGH_MS


class Duel:
    def __init__(self, lab: Lab, question: Question, off: Session, on: Session) -> None:
        self._lab = lab
        self._question = question
        self._off = off
        self._on = on

    def run(self) -> Times:
        for session in (self._off, self._on):
            for setting in self._question.settings:
                session.execute(setting)
        times = Times()
        self._first_round(times)
        while times.wants_more():
            times.stock.append(self._time(self._off, "stock", CUT_OFF_MS))
            self._on.execute(FORGET)
            for runs in (times.cold, times.warm):
                runs.append(self._time(self._on, "pxrescan", CUT_OFF_MS))
        return times

    def _first_round(self, times: Times) -> None:
        """This one also compares the answers."""
        times.stock.append(self._time(self._off, "stock", STOCK_CUT_OFF_MS))
        if not times.stock[0].is_exact:
            raise Skipped(f"stock took over {STOCK_CUT_OFF_MS} ms")
        expected = answer(self._off)
        self._on.execute(FORGET)
        for runs in (times.cold, times.warm):
            runs.append(self._time(self._on, "pxrescan", CUT_OFF_MS))
            if runs[0].is_exact and answer(self._on) != expected:
                number, sql = self._question.number, self._question.sql
                raise WrongAnswer(
                    f"pxrescan gives a wrong answer to query {number}:\n{sql}"
                )

    def _time(self, session: Session, name: str, cut_off_ms: int) -> Figure:
        result = Result()
        # Local to the statements sent with it, so that it cannot hit any others.
        sql = f"SET LOCAL statement_timeout = {cut_off_ms}; {self._question.sql}"
        try:
            clock(self._lab, lambda: session.execute(sql), result, cut_off_ms)
        except psycopg2.Error as error:
            if not error.pgcode:
                raise
            raise Skipped(f"{name} failed with SQLSTATE {error.pgcode}") from error
        return result.time
