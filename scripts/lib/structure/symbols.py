"""Checks the C files by their objects' symbols, which leave out types and macros."""

import subprocess
from pathlib import Path
from typing import Iterator

from . import layers
from .circles import Uses, circles


def faults(build: Path) -> Iterator[str]:
    """The build is a copy of the checkout in which make has run."""
    sources = []
    for path in sorted(build.glob("src/**/*.c")):
        source = path.relative_to(build)
        if layers.layer_of(source) is None:
            yield f"{source} belongs to no layer of scripts/lib/structure/layers.py"
        if path.with_suffix(".o").exists():
            sources.append(source)
        else:
            yield f"{source} was not compiled"

    uses = _uses(build, sources)
    yield from _breaches(uses)
    yield from circles(uses)


def _uses(build: Path, sources: list[Path]) -> Uses:
    owners = {
        symbol: source
        for source in sources
        for symbol in _symbols(build / source, "--defined-only")
    }
    return {
        source: {
            owners[symbol]: symbol
            for symbol in _symbols(build / source, "--undefined-only")
            if symbol in owners
        }
        for source in sources
    }


def _symbols(source: Path, kind: str) -> list[str]:
    command = ["nm", "-P", "--extern-only", kind, str(source.with_suffix(".o"))]
    listing = subprocess.check_output(command, text=True)
    return [line.split()[0] for line in listing.splitlines()]


def _breaches(uses: Uses) -> Iterator[str]:
    for user, used_files in uses.items():
        for used, symbol in used_files.items():
            layer, other = layers.layer_of(user), layers.layer_of(used)
            if layer and other and not layers.may_use(layer, other):
                yield f"{user} uses {symbol} of {used}, but {layer} may not use {other}"
