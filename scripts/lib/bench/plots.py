"""Draws charts side by side.  A bound is an open triangle or a hatched bar."""

import math
from pathlib import Path
from typing import Any, Sequence

from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from .chart import Chart
from .figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]
CONTENDER_COLOURS = {
    "pxrescan": "#0072b2",
    "stock": "#d55e00",
    "tuned stock": "#e69f00",
    "by hand": "#009e73",
    "all local": "#999999",
}
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,.10g}")


def draw(path: Path, charts: Sequence[Chart]) -> None:
    columns = min(len(charts), 2)
    rows = math.ceil(len(charts) / columns)
    bars = isinstance(charts[0].xs[0], str)
    height = 1.6 + 0.5 * len(charts[0].xs) if bars else 3.8 * rows
    canvas = Canvas(figsize=(5 + 3 * columns, height), layout="constrained")
    for number, chart in enumerate(charts, 1):
        axes = canvas.add_subplot(rows, columns, number)
        axes.set_title(chart.title, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        (_draw_bars if bars else _draw_lines)(axes, chart)
    canvas.savefig(path, dpi=110)


def _colour(name: str, number: int) -> str:
    return CONTENDER_COLOURS.get(name, PALETTE[number % len(PALETTE)])


def _position(figure: Figure) -> float:
    known = figure.low if figure.high == math.inf else figure.high
    return known or math.nan


def _label_axis(axis: Any, label: str) -> None:
    axis.set_label_text(label)
    axis.set_major_formatter(PLAIN_NUMBERS)
    axis.set_minor_formatter(NullFormatter())
    axis.grid(color="#e5e5e5")


def _draw_lines(axes: Any, chart: Chart) -> None:
    for number, (name, figures) in enumerate(chart.series.items()):
        colour = _colour(name, number)
        axes.plot(chart.xs, list(map(_position, figures)), color=colour, label=name)
        for x, figure in zip(chart.xs, figures):
            marker = "o" if figure.is_exact else "^" if figure.high == math.inf else "v"
            face = colour if figure.is_exact else "white"
            axes.plot(x, _position(figure), marker, color=colour, markerfacecolor=face)
    if chart.limit:
        axes.axhline(chart.limit, color="#555555", linestyle="--", label="limit")

    axes.set_xscale("log")
    axes.set_xticks(chart.xs)
    axes.set_xticks([], minor=True)
    if chart.logarithmic:
        axes.set_yscale("log")
        # Whole decades, so that the axis has at least two labels.
        bottom, top = map(math.log10, axes.get_ylim())
        axes.set_ylim(10 ** math.floor(bottom), 10 ** math.ceil(top))
    else:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    _label_axis(axes.xaxis, chart.x_label)
    _label_axis(axes.yaxis, chart.y_label)
    axes.legend(frameon=False)


def _draw_bars(axes: Any, chart: Chart) -> None:
    thickness = 0.8 / len(chart.series)
    legend = []
    for number, (name, figures) in enumerate(chart.series.items()):
        colour = _colour(name, number)
        bars = axes.barh(
            [row - 0.4 + (number + 0.5) * thickness for row in range(len(figures))],
            list(map(_position, figures)),
            thickness,
            color=colour,
            edgecolor="white",
            linewidth=0,
            hatch=["" if figure.is_exact else "///" for figure in figures],
            log=chart.logarithmic,
        )
        axes.bar_label(bars, list(map(str, figures)), padding=2, fontsize=6)
        legend.append(Patch(color=colour, label=name))
    axes.set_yticks(range(len(chart.xs)), chart.xs)
    axes.set_ylim(len(chart.xs) - 0.5, -0.5)
    _label_axis(axes.xaxis, chart.y_label)
    axes.legend(handles=legend, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
