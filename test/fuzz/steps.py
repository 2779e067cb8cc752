"""What a case is made of: statements, and what counts as the same answer."""

from dataclasses import dataclass


@dataclass
class Step:
    """Statements whose rows, taken together, are one answer."""

    statements: list[str]
    ordered: bool = False
    # The SQLSTATEs that are a right answer. Of several rows that would each raise
    # an error any may be the one reported, so these stand for each other.
    errors: frozenset[str] = frozenset()


@dataclass
class ScriptNeeds:
    # Statements that undo whatever it has committed, wherever it was cut short.
    cleanup: list[str]
    # Whether it starts in a backend that has never contacted a shard.
    new_backend: bool


@dataclass
class Case:
    steps: list[Step]
    # The statement whose plan stands for the case, if it can be explained alone.
    subject: str | None
    # The names of its hazards.
    hazards: tuple[str, ...] = ()
    script: ScriptNeeds | None = None
    # Whether it is about writes to foreign tables, which are then what is counted.
    is_change: bool = False
    # Its grouping or its joins could be done on the shards.
    is_report: bool = False


def do(*statements: str) -> Step:
    return Step(list(statements))
