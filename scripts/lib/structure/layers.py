"""The layers of src/, and which may use which.

A layer is one file, or the files that lie directly in one folder.
"""

from pathlib import Path
from typing import Optional

# From the top down.  A layer may use itself and all below it, but the stacks in the
# middle may not use each other.
TOP = ["src/pxrescan.c"]
STACKS = [
    ["src/planner", "src/pushdown", "src/deparse"],
    ["src/admin", "src/executor"],
]
BOTTOM = ["src/remote", "src"]

_ORDERS = [TOP + stack + BOTTOM for stack in STACKS]


def layer_of(source: Path) -> Optional[str]:
    for name in source.as_posix(), source.parent.as_posix():
        if any(name in order for order in _ORDERS):
            return name
    return None


def may_use(user: str, used: str) -> bool:
    return any(used in order[order.index(user) :] for order in _ORDERS if user in order)
