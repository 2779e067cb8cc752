"""The benchmark's output: Markdown, plots, and at the end a table of the limits."""

from pathlib import Path
from typing import Iterable, Optional, Sequence

from . import progress
from .chart import Chart
from .figure import Figure


class Report:
    def __init__(self, plots: Optional[Path]) -> None:
        self._plots = plots
        self._limits: list[list[object]] = []

    def paragraph(self, text: str) -> None:
        progress.clear()
        print(text, end="\n\n", flush=True)

    def section(self, title: str, text: str) -> None:
        self.paragraph(f"## {title}")
        self.paragraph(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Prints a table whose first column names the rows."""
        cells = [[_format(cell) for cell in row] for row in [header, *rows]]
        widths = [max(3, *map(len, column)) for column in zip(*cells)]
        rule = ["-" * widths[0]] + [":".rjust(width, "-") for width in widths[1:]]
        lines = []
        for name, *rest in [cells[0], rule, *cells[1:]]:
            padded = [name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
            lines.append(f"| {' | '.join(padded)} |")
        self.paragraph("\n".join(lines))

    def chart_table(self, *charts: Chart) -> None:
        """Prints charts that share their x as one table."""
        header = [charts[0].x_label]
        columns: list[Sequence[object]] = [charts[0].xs]
        for chart in charts:
            header += [f"{name}, {chart.y_label}" for name in chart.series]
            columns += chart.series.values()
        self.table(header, zip(*columns))

    def plot(self, name: str, *charts: Chart) -> None:
        if self._plots:
            # Imported here because only plots need matplotlib.
            from .plots import draw

            self._plots.mkdir(parents=True, exist_ok=True)
            draw(self._plots / f"{name}.png", charts)

    def at_most(self, what: str, figure: Figure, limit: float) -> None:
        verdict = _verdict(met=figure.high <= limit, missed=figure.low > limit)
        self._limits.append([what, figure, f"at most {limit}", verdict])

    def at_least(self, what: str, figure: Figure, limit: float) -> None:
        verdict = _verdict(met=figure.low >= limit, missed=figure.high < limit)
        self._limits.append([what, figure, f"at least {limit}", verdict])

    def print_limits(self) -> None:
        if self._limits:
            self.paragraph("## Limits")
            self.table(["figure", "measured", "limit", "verdict"], self._limits)


def _format(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def _verdict(met: bool, missed: bool) -> str:
    return "met" if met else "MISSED" if missed else "unknown"
