"""URACAM, GP, PSP and the default on clustered machines, against the same resources in one cluster."""

from functools import cache
from itertools import product
from statistics import geometric_mean

from .. import charts, vliw
from ..tables import Table
from ..tools import scratch
from . import Settings

ALGORITHMS = ("uracam", "gp", "psp", "default")
ITERATIONS = 1000
# Clusters, registers, buses and their latency. The slides' 38.5% is for this one.
STARVED = (4, 32, 1, 2)


@cache
def cycles(algorithm: str, *machine: str) -> dict[str, int]:
    """Of each benchmark loop. One that the scheduler cannot improve counts as list-scheduled."""
    found: dict[str, int] = {}
    with scratch() as folder:
        for suite in vliw.SUITES:
            suite.pipelined(list(machine), folder / "loops.bc", f"algo={algorithm}")
            found |= suite.cycles(list(machine), folder / "loops.bc", ITERATIONS)
    return found


def machine_of(clusters: int, registers: int, buses: int = 0, latency: int = 1) -> list[str]:
    keys = [f"registers={registers // clusters}", *([f"buses={buses}", f"bus_latency={latency}"] if buses else [])]
    return ["--machine", f"vliw{clusters}", *(f"--set=vliw.{key}" for key in keys)]


def speed(ours: dict[str, int], theirs: dict[str, int]) -> float:
    return geometric_mean(theirs[name] / ours[name] for name in ours)


def redraw(settings: Settings) -> None:
    configurations = [STARVED] if settings.small else list(product((2, 4), (32, 64), (1, 2), (1, 2)))
    headings = [
        "clusters, registers, buses, latency",
        *ALGORITHMS,
        "psp over gp",
        "default over psp",
        "slower than psp",
    ]
    table = Table(f"Speed relative to the default on vliw1 with as many registers, {ITERATIONS:,} iterations", headings)
    speeds: dict[str, list[float]] = {algorithm: [] for algorithm in ALGORITHMS}
    for configuration in configurations:
        unified = cycles("default", *machine_of(1, configuration[1]))
        _, gp, psp, default = results = [cycles(algorithm, *machine_of(*configuration)) for algorithm in ALGORITHMS]
        for algorithm, result in zip(ALGORITHMS, results, strict=True):
            speeds[algorithm].append(speed(result, unified))
        gains = [f"{speed(ours, theirs) - 1:+.1%}" for ours, theirs in ((psp, gp), (default, psp))]
        slower = sum(default[name] > psp[name] for name in psp)
        table.add([", ".join(map(str, configuration)), *(each[-1] for each in speeds.values()), *gains, slower])
    print("\nThe slides give +38.5% for PSP over GP at 4, 32, 1, 2, on SPECfp95.")
    groups = ["{}c {}r\n{}b {}l".format(*configuration) for configuration in configurations]
    labels = charts.Labels(
        "Clustered modulo scheduling", "clusters, registers, buses, latency", "speed relative to vliw1"
    )
    charts.bars(settings.folder / "schedulers.svg", labels, groups, {k: charts.Series(v) for k, v in speeds.items()})

    unified = cycles("default", *machine_of(1, STARVED[1]))
    table = Table("Cycles for each iteration at 4, 32, 1, 2", ["loop", "vliw1", *ALGORITHMS])
    for name in unified:
        each = [unified, *(cycles(algorithm, *machine_of(*STARVED)) for algorithm in ALGORITHMS)]
        table.add([name, *(result[name] / ITERATIONS for result in each)])
