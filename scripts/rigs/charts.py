"""Line and bar charts as SVG. They need `scripts/setup charts`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Series:
    values: Sequence[float]
    # Half the width of each value's confidence interval.
    errors: Sequence[float] | None = None


@dataclass(frozen=True)
class Labels:
    title: str
    x: str
    y: str


def lines(path: Path, labels: Labels, xs: Sequence[float], series: Mapping[str, Series], log: bool = False) -> None:
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, one in series.items():
        axes.errorbar(xs, one.values, one.errors, label=name, marker="o", markersize=4, capsize=3)
    if log:
        axes.set_yscale("log")
    save(figure, axes, path, labels, legend=len(series) > 1)


def bars(path: Path, labels: Labels, groups: Sequence[str], series: Mapping[str, Series], base: float = 0.0) -> None:
    """A bar for each series in each group. They rise or fall from `base`."""
    figure = Figure(figsize=(max(7.5, 2 + 0.9 * len(groups)), 4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(series)
    for index, (name, one) in enumerate(series.items()):
        places = [group - 0.4 + width * (index + 0.5) for group in range(len(groups))]
        heights = [value - base for value in one.values]
        axes.bar(places, heights, width, bottom=base, yerr=one.errors, label=name, capsize=2)
    axes.set_xticks(range(len(groups)), groups)
    axes.axhline(base, color="black", linewidth=0.8)
    axes.use_sticky_edges = base == 0
    save(figure, axes, path, labels, legend=len(series) > 1)


def save(figure: Figure, axes: Axes, path: Path, labels: Labels, legend: bool) -> None:
    axes.set(title=labels.title, xlabel=labels.x, ylabel=labels.y, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    if legend:
        figure.legend(loc="outside right center", frameon=False)
    # Without these, each file would get random names and the date.
    with matplotlib.rc_context({"svg.hashsalt": "kerf"}):
        figure.savefig(path, metadata={"Date": None})
