"""Finds files that depend on each other in a circle."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Iterator

# For each file, the others that it depends on, and a name that it takes from each.
Uses = dict[Path, dict[Path, str]]


def circles(uses: Uses) -> Iterator[str]:
    """Describes one circle after another, cutting each open to find the next."""
    remaining = {user: dict(used) for user, used in uses.items()}
    while circle := _find_circle(remaining):
        steps = list(zip(circle, circle[1:]))
        yield "a circle:" + "".join(
            f"\n  {user} uses {uses[user][used]} of {used}" for user, used in steps
        )
        del remaining[circle[0]][circle[1]]


def _find_circle(uses: Uses) -> list[Path]:
    """Each file uses the next, and the last is the first.  Empty if there is none."""
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
