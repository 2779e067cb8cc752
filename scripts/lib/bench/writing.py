"""Times statements that write, and undoes each off the clock."""

from contextlib import contextmanager
from dataclasses import dataclass
from typing import Iterator, Optional

from .lab import Contender, Lab, Session
from .tables import Target
from .timing import Result, WrongAnswer, answer, clock, interleave

# Stock takes a round trip for each row.
CUT_OFF_MS = 10_000


@dataclass(frozen=True)
class Write:
    name: str
    target: Target
    sql: str
    # What a COPY reads.
    text: Optional[str] = None

    def send(self, session: Session) -> None:
        if self.text is None:
            session.execute(self.sql)
        else:
            session.copy(self.sql, self.text)


class WriteRace:
    """One write, which must leave the rows that it leaves in the local table."""

    def __init__(self, lab: Lab, write: Write) -> None:
        self._lab = lab
        self._write = write
        with self._undone(lab.local):
            write.send(lab.local)
            self._contents = self._read(lab.local)

    def run(self, sessions: list[Session]) -> dict[Contender, Result]:
        return interleave(sessions, self._check, self._time)

    def _check(self, session: Session, result: Result) -> None:
        session.execute(f"SET statement_timeout = {CUT_OFF_MS}")
        with self._undone(session):
            self._clock(session, result)
            if not result.cut_off_at and self._read(session) != self._contents:
                name = session.contender.name
                raise WrongAnswer(
                    f'{name} leaves wrong rows after "{self._write.name}"'
                )

    def _time(self, session: Session, result: Result) -> None:
        with self._undone(session):
            self._clock(session, result)

    def _clock(self, session: Session, result: Result) -> None:
        clock(self._lab, lambda: self._write.send(session), result, CUT_OFF_MS)

    def _read(self, session: Session) -> list[str]:
        session.execute(f"TABLE {self._write.target.name}")
        return answer(session)

    @contextmanager
    def _undone(self, session: Session) -> Iterator[None]:
        session.execute("BEGIN")
        yield
        session.execute("ROLLBACK")
        self._vacuum(session)

    def _vacuum(self, session: Session) -> None:
        """Or each run would step over the dead rows of those before it."""
        target = self._write.target
        if session.contender == self._lab.local.contender:
            session.execute(f"VACUUM {target.name}")
        else:
            for name, link, _, _ in target.parts():
                self._lab.execute_on_shard(link, f"VACUUM {name}")
