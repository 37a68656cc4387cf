"""Villa and others on floating-point reductions: the estimator's norms, error by degree, and each mode's cost."""

import math
import random
from array import array
from fractions import Fraction
from pathlib import Path
from statistics import fmean

from .. import charts, estimator
from ..tables import Cell, Table
from ..tools import Failure, run_kerf, scratch, setup
from . import Settings

SUM = estimator.FOLDER / "sum.c"
# The slides' degree gives their 28,000 terms two levels.
MODES = {"plain": "", "tree": "reduce:mode=tree:degree=460", "quad": "reduce:mode=quad", "exact": "reduce"}
REPRODUCIBLE = ("tree", "exact")
SLIDES_COST = {"plain": 1.0, "tree": 1.22, "quad": 2.29}
THREADS = (1, 2, 5, 16)
CORES = 16


def redraw(settings: Settings) -> None:
    setup("builds")
    with scratch() as folder:
        terms = folder / "terms"
        norms(settings, folder, terms)
        errors(settings, folder)
        costs(settings, folder, terms)


def norms(settings: Settings, folder: Path, terms: Path) -> None:
    """Also leaves the terms of the first norm in `terms`."""
    buses = estimator.buses(settings.small)
    results = {}
    for mode, pipeline in MODES.items():
        program = estimator.build(folder / mode, pipeline)
        results[mode] = [estimator.norms(estimator.run_on(count, program, str(buses), terms)) for count in THREADS]
    title = f"The estimator's norm on {buses:,} buses, and its spread over {', '.join(map(str, THREADS))} threads"
    table = Table(title, ["iteration", "norm, exact", *MODES])
    for iteration, norm in enumerate(results["exact"][0]):
        table.add(
            [iteration + 1, f"{norm:.3g}", *(spread([run[iteration] for run in runs]) for runs in results.values())]
        )
    for mode in REPRODUCIBLE:
        if any(run != results[mode][0] for run in results[mode]):
            raise Failure(f"the norms of mode {mode} vary with the number of threads")


def spread(values: list[float]) -> str:
    return "same bits" if len(set(values)) == 1 else f"{(max(values) - min(values)) / min(values):.1e}"


def errors(settings: Settings, folder: Path) -> None:
    count, vectors = 2 * estimator.buses(settings.small), 100
    generator = random.Random(1)
    data = [array("d", (generator.random() for _ in range(count))) for _ in range(vectors)]
    file = folder / "uniform"
    file.write_bytes(b"".join(vector.tobytes() for vector in data))
    # Each term is a multiple of 2^-53.
    truths = [Fraction(sum(int(math.ldexp(term, 53)) for term in vector), 1 << 53) for vector in data]

    def mean_error(pipeline: str, threads: int = 2) -> float:
        sums = estimator.run_on(threads, estimator.build(folder / "sum", pipeline, SUM), file, str(count)).stdout
        pairs = zip(sums.decode().split(), truths, strict=True)
        return fmean(float(abs(Fraction(float.fromhex(found)) - truth)) / math.ulp(truth) for found, truth in pairs)

    title = f"Mean error of {vectors} sums of {count:,} uniform terms, in units in the last place"
    table = Table(title, ["sum", "error", "with correction"])
    degrees = (2, 16, count) if settings.small else (2, 4, 16, 64, 168, 460, 2048, 8192, count)
    series: dict[str, list[float]] = {"tree": [], "with correction": []}
    for degree in degrees:
        for values, option in zip(series.values(), ("", ":correction"), strict=True):
            values.append(mean_error(f"reduce:mode=tree:degree={degree}{option}"))
        table.add([f"tree, degree {degree:,}", *(values[-1] for values in series.values())])
    table.add(["tree, kerf's degree", mean_error("reduce:mode=tree"), mean_error("reduce:mode=tree:correction")])
    table.add(["plain, 1 thread", mean_error("", 1), ""])
    table.add(["plain, 4 threads", mean_error("", 4), ""])
    for mode in "quad", "exact":
        table.add([mode, mean_error(MODES[mode]), ""])
    labels = charts.Labels(f"Error of the tree on {count:,} terms", "log2 of the degree", "units in the last place")
    lines = {name: charts.Series(values) for name, values in series.items()}
    charts.lines(settings.folder / "error.svg", labels, [math.log2(degree) for degree in degrees], lines, log=True)


def costs(settings: Settings, folder: Path, terms: Path) -> None:
    values = array("d", terms.read_bytes())
    truth = sum(map(Fraction, values))
    twice = folder / "twice"
    twice.write_bytes(2 * values.tobytes())
    modes = {**MODES, "tree, default": "reduce:mode=tree"}
    placements = {"as placed": "auto", "all in L1": "l1"}

    def simulate(pipeline: str, placement: str) -> tuple[int, float]:
        machine = ("--machine", "cluster16", "--set", f"cores={CORES}", "--set", f"memory.placement={placement}")
        outcome, report = run_kerf(
            "sim", *machine, f"-passes={pipeline}", "-fopenmp", SUM, "--", twice, str(len(values))
        )
        error = abs(Fraction(float.fromhex(outcome.stdout.split()[-1].decode())) - truth)
        return report["run"]["region"]["cycles"], float(error) / math.ulp(truth)

    title = f"One sum of the estimator's {len(values):,} squares on {CORES} simulated cores"
    headings = [heading for name in placements for heading in (f"cycles, {name}", "ratio")]
    table = Table(title, ["mode", *headings, "slides", "error, ulps"])
    runs = {mode: [simulate(pipeline, key) for key in placements.values()] for mode, pipeline in modes.items()}
    ratios = {
        mode: [ours[0] / plain[0] for ours, plain in zip(runs[mode], runs["plain"], strict=True)] for mode in modes
    }
    for mode in modes:
        cells: list[Cell] = [
            cell for run, ratio in zip(runs[mode], ratios[mode], strict=True) for cell in (run[0], ratio)
        ]
        table.add([mode, *cells, SLIDES_COST.get(mode, ""), runs[mode][0][1]])
    bars = {name: charts.Series([row[index] for row in ratios.values()]) for index, name in enumerate(placements)}
    charts.bars(
        settings.folder / "cost.svg", charts.Labels(title, "mode", "cycles over the plain sum's"), list(modes), bars
    )
