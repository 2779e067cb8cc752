"""What a case is made of: statements, and what counts as the same answer."""

from dataclasses import dataclass, field
from enum import Enum


class Yardstick(Enum):
    """Whose answer is right. It has to be the same one's throughout a case."""

    # The twin lacks the tables, or the manual promises that it is as on stock.
    ONLY_STOCK = "stock alone"
    # Stock is asked first, and the twin if the answers differ.
    STOCK = "stock"
    # Stock may give another answer than one machine, but does no harm.
    EITHER = "either"
    TWIN = "the twin"

    @property
    def is_stock(self) -> bool:
        return self in (Yardstick.ONLY_STOCK, Yardstick.STOCK)


@dataclass
class Step:
    """Statements whose rows, taken together, are one answer."""

    statements: list[str]
    ordered: bool = False
    # The SQLSTATEs that are a right answer. Of several rows that would each raise
    # an error any may be the one reported, so these stand for each other.
    errors: frozenset[str] = frozenset()
    # The SQLSTATEs with which it may be refused, where stock refuses or does harm.
    refusals: frozenset[str] = frozenset()
    # The shard on which a second client runs it, if it is not for the coordinator.
    shard: int | None = None
    # A write that a second client has made before, and commits once this waits for it.
    rival: str | None = None


@dataclass
class Case:
    steps: list[Step]
    # The statement whose plan stands for the case, if it can be explained alone.
    subject: str | None
    # The names of its hazards.
    hazards: tuple[str, ...] = ()
    yardstick: Yardstick = Yardstick.STOCK
    # Steps that undo whatever it has committed, wherever it was cut short.
    cleanup: list[Step] = field(default_factory=list)
    # Whether it starts in a backend that has never contacted a shard.
    new_backend: bool = False
    # Stock's answer may be the right one, and is another at READ COMMITTED.
    shows_isolation: bool = False
    is_script: bool = False
    # Whether it is about writes to foreign tables, which are then what is counted.
    is_change: bool = False
    # Its grouping or its joins could be done on the shards.
    is_report: bool = False
    # The shards could run it, or a large part of it, whole.
    is_whole: bool = False
    # What opens the transaction in which the subject can be explained, if it needs one.
    subject_setup: list[str] = field(default_factory=list)
    # The name of its generator.
    kind: str = ""


def do(*statements: str) -> Step:
    return Step(list(statements))
