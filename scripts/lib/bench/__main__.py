"""Runs the chosen sections on the servers that scripts/bench has started."""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

from . import progress
from .lab import Counter, Lab, Sample
from .relay import Relay
from .report import Report
from .timing import WrongAnswer

LINKS = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+")
    parser.add_argument("--plots", type=Path)
    parser.add_argument("--relay", required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--shard-ports", type=int, nargs="+", required=True)
    parser.add_argument("--counted-port", type=int)
    parser.add_argument("--counts", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=120)
    parser.add_argument("--start", type=int, default=0)
    parser.add_argument("--losses", type=Path)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    shards = arguments.shard_ports
    relay = Relay(arguments.relay, [shards[n % len(shards)] for n in range(LINKS)])
    counter = None
    if arguments.counts:
        counter = Counter(arguments.counted_port, arguments.counts)
    numbers = range(arguments.start, arguments.start + arguments.queries)
    sample = Sample(arguments.seed, numbers, arguments.losses)
    lab = Lab(arguments.port, shards, relay, counter, sample)

    report = Report(arguments.plots)
    report.paragraph(
        f"PostgreSQL {lab.version()} on {os.cpu_count()} {platform.machine()} cores,"
        f" which the coordinator, {len(shards)} shards and the relay share."
        " Times are medians of interleaved runs; > marks a run that was cut off."
    )
    for number, name in enumerate(arguments.sections, 1):
        progress.begin(f"[{number}/{len(arguments.sections)}] {name}")
        module = f".sections.{name.replace('-', '_')}"
        importlib.import_module(module, __package__).run(lab, report)
    report.print_limits()


if __name__ == "__main__":
    try:
        main()
    except WrongAnswer as error:
        progress.clear()
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
