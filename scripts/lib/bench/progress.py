"""The progress display, on standard error so that the report can be redirected."""

import sys
import time
from typing import Iterable, Iterator, TypeVar

Step = TypeVar("Step")

BAR_WIDTH = 20

_started = time.monotonic()
_section = ""


def begin(section: str) -> None:
    global _section
    _section = section
    _show("preparing")


def track(steps: Iterable[Step]) -> Iterator[Step]:
    """Yields the steps, showing how many are done."""
    todo = list(steps)
    for done, step in enumerate(todo):
        bar = ("#" * (BAR_WIDTH * done // len(todo))).ljust(BAR_WIDTH, ".")
        _show(f"{bar} {done + 1}/{len(todo)}")
        yield step


def clear() -> None:
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)


def _show(state: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    clear()
    print(
        f"{minutes}:{seconds:02} {_section} {state}",
        end="" if sys.stderr.isatty() else "\n",
        file=sys.stderr,
        flush=True,
    )
