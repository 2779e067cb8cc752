"""Prints each fault in the structure of the source, and fails if there is any."""

import argparse
import sys
from pathlib import Path

from . import imports, symbols


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    language = parser.add_mutually_exclusive_group(required=True)
    language.add_argument("--c", type=Path, metavar="BUILD")
    language.add_argument("--python", type=Path, nargs="+", metavar="FILE")
    arguments = parser.parse_args()

    faults = list(
        symbols.faults(arguments.c) if arguments.c else imports.faults(arguments.python)
    )
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
