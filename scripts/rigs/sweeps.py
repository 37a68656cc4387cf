"""Running `kerf sweep`, and statistics over its seeds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev

from scipy.stats import t  # type: ignore[import-untyped]

from . import tools
from .charts import Series
from .tools import Report, Word


@dataclass(frozen=True)
class Sweep:
    folder: Path
    rows: list[Report]

    def select(self, program: str, *values: object) -> list[Report]:
        """A row for each seed, of the cell with these values of the varied keys."""
        wanted = (program, [str(value) for value in values])
        rows = [row for row in self.rows if (row["program"], list(row["settings"].values())) == wanted]
        if not rows:
            raise tools.Failure(f"the sweep has no cell {wanted}")
        return rows

    def figures(self, name: str, program: str, *values: object) -> list[float]:
        return [row["figures"][name] for row in self.select(program, *values)]

    def runs(self, program: str, *values: object) -> list[Report]:
        return [json.loads((self.folder / row["record"]).read_bytes())["run"] for row in self.select(program, *values)]

    def programs(self) -> list[str]:
        return list(dict.fromkeys(row["program"] for row in self.rows))


def sweep(folder: Path, vary: Mapping[str, Sequence[object]], *arguments: Word) -> Sweep:
    """Runs that `folder` holds already, from this or another grid, are not done again."""
    axes = [f"--vary={key}={','.join(map(str, values))}" for key, values in vary.items()]
    tools.run_visibly(tools.kerf(), "sweep", "--quiet", "-o", folder, *axes, *arguments)
    return Sweep(folder, json.loads((folder / "sweep.json").read_bytes())["rows"])


def half_width(sample: Sequence[float]) -> float:
    """Of the mean's 95% confidence interval."""
    count = len(sample)
    return float(t.ppf(0.975, count - 1)) * stdev(sample) / sqrt(count) if count > 1 else 0.0


def series(samples: Sequence[Sequence[float]]) -> Series:
    return Series([fmean(sample) for sample in samples], [half_width(sample) for sample in samples])


def mean_by_seed(samples: Sequence[Sequence[float]]) -> list[float]:
    """From a sample for each program to one of their means."""
    return [fmean(values) for values in zip(*samples, strict=True)]
