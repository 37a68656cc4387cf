"""Markdown tables, so that results can be pasted into the docs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .corpus import Program


@dataclass(frozen=True)
class Ratio:
    """A figure that has a geometric mean over the corpus."""

    value: float


Cell = str | int | float | Ratio


def text(cell: Cell) -> str:
    match cell:
        case Ratio(value) | float(value):
            return f"{value:.3f}"
        case int():
            return f"{cell:,}"
        case _:
            return cell


class Table:
    """Prints each row as soon as it is known, since some take minutes."""

    def __init__(self, title: str, headings: Sequence[str]) -> None:
        self.widths = [22] + [max(len(heading), 11) for heading in headings[1:]]
        print(f"\n## {title}\n")
        self.add(headings)
        self.add(["-" * self.widths[0], *("-" * (width - 1) + ":" for width in self.widths[1:])])

    def add(self, cells: Sequence[Cell]) -> None:
        first, *rest = (text(cell).rjust(width) for cell, width in zip(cells, self.widths, strict=True))
        print(f"| {' | '.join([first.strip().ljust(self.widths[0]), *rest])} |", flush=True)


def corpus_table(
    title: str, headings: list[str], programs: list[Program], measure: Callable[[Program], list[Cell]]
) -> None:
    """One row a program, then the means of the ratios over all programs and over the outside ones."""
    table = Table(title, ["program", *headings])
    rows, outside_rows = [], []
    for program in programs:
        rows.append(measure(program))
        table.add([program.name, *rows[-1]])
        if program.outside:
            outside_rows.append(rows[-1])
    for label, group in ("geomean, all", rows), ("geomean, outside", outside_rows):
        if group:
            table.add([label, *map(mean_of_ratios, zip(*group, strict=True))])


def mean_of_ratios(column: Sequence[Cell]) -> Cell:
    ratios = [cell.value for cell in column if isinstance(cell, Ratio)]
    return Ratio(geometric_mean(ratios)) if ratios else ""
