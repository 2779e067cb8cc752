"""The command line."""

import argparse
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cases import KINDS
from deployment import DEFAULT_LIBRARY


@dataclass(frozen=True)
class Options:
    port: int
    shard_ports: tuple[int, ...]
    seed: int
    queries: int
    start: int
    kinds: tuple[str, ...]
    library: str
    self_check: bool
    min_batched: float
    jobs: int
    keep_going: bool
    keep_databases: bool
    output: Path

    def rerun(self, number: int) -> str:
        mode = ["--self-check"] if self.self_check else ["--library", self.library]
        if self.kinds != tuple(KINDS):
            mode += ["--kinds", ",".join(self.kinds)]
        return (
            f"{shlex.quote(sys.argv[0])} --port {self.port}"
            f" --shard-ports {','.join(map(str, self.shard_ports))} {shlex.join(mode)}"
            f" --seed {self.seed} --start {number} --queries 1 --min-batched 0"
            " --keep-databases"
        )


def natural(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("must not be negative")
    return int(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def ports(text: str) -> tuple[int, ...]:
    if "," not in text:
        raise argparse.ArgumentTypeError(
            "must be two or more, though they may be equal"
        )
    return tuple(positive(port) for port in text.split(","))


def kinds(text: str) -> tuple[str, ...]:
    names = tuple(text.split(","))
    if not set(names) <= set(KINDS):
        raise argparse.ArgumentTypeError(f"must be some of {','.join(KINDS)}")
    return names


def parse_options(description: str) -> Options:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--port", type=positive, required=True, help="the coordinator's port")
    add("--shard-ports", type=ports, required=True, metavar="P1,P2")
    add("--seed", type=natural, default=1, help="default: %(default)s")
    add("--queries", type=positive, default=1000, help="default: %(default)s")
    add("--start", type=natural, default=0, help="number of the first case to run")
    add("--kinds", type=kinds, default=tuple(KINDS), help="run only these: K1,K2")
    add("--library", default=DEFAULT_LIBRARY, help="name or absolute path to LOAD")
    add(
        "--self-check",
        action="store_true",
        help="test the fuzzer: compare each yardstick with itself, planned differently",
    )
    add(
        "--min-batched",
        type=float,
        default=0.5,
        help="fail if a smaller share is batched, or of scripts pipelined;"
        " a third of it for reports pushed down (default: %(default)s)",
    )
    add("--jobs", type=positive, default=2, help="schemas at once (default: 2)")
    add("--keep-going", action="store_true", help="do not stop at the first failure")
    add("--keep-databases", action="store_true", help="leave them for inspection")
    add(
        "--output",
        type=Path,
        default=Path(tempfile.gettempdir()),
        help="directory for reproduction scripts (default: %(default)s)",
    )
    return Options(**vars(parser.parse_args()))
