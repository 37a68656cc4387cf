"""Decoupled software pipelining: its tolerance of latency, and two narrow cores against one wide core."""

from statistics import geometric_mean

from .. import charts
from ..charts import Labels, Series
from ..pipeline_figures import HOT_LOOPS, KERNELS, simulate
from ..tables import Table
from ..tools import Report, expect_same
from . import Settings

HARDWARE = "queue.kind=hardware"
# The pass prices each load as one from L1, and would find this loop too light.
WALK = "dswp<paper;force;loop=short_walk.c:8>"


def cycles(report: Report) -> int:
    return int(report["run"]["region"]["cycles"])


def latency(settings: Settings) -> None:
    latencies = [1, 40] if settings.small else [1, 5, 10, 20, 40, 80, 160]
    walk, keys = KERNELS / "short_walk.c", ("cores=2", HARDWARE)
    expected, sequential = simulate(walk, "", [])
    speedups: dict[str, list[float]] = {"dswp<paper>": [], "DOACROSS": []}
    table = Table("The list walk on two cores: speed-up by the queues' latency", ["latency", *speedups])
    for delay in latencies:
        for name, passes, source in ("dswp<paper>", WALK, walk), ("DOACROSS", "", KERNELS / "doacross.c"):
            output, report = simulate(source, passes, [], *keys, f"queue.latency={delay}")
            expect_same(expected, output)
            speedups[name].append(cycles(sequential) / cycles(report))
        table.add([delay, *(values[-1] for values in speedups.values())])
    labels = Labels("A list walk on two cores", "latency of a queue, cycles", "speed-up")
    charts.lines(
        settings.folder / "latency.svg", labels, latencies, {name: Series(one) for name, one in speedups.items()}
    )


def width(settings: Settings) -> None:
    """The slides' core issues six instructions a cycle."""
    kernels = HOT_LOOPS[3:5] if settings.small else HOT_LOOPS
    variants = {
        "1 half": ("", "cores=1", "issue_width=3"),
        "2 half, paper": ("dswp<paper>", "cores=2", "issue_width=3", HARDWARE),
        "2 half": ("dswp", "cores=2", "issue_width=3", HARDWARE),
        "2 full": ("dswp", "cores=2", "issue_width=6", HARDWARE),
    }
    speedups: dict[str, list[float]] = {name: [] for name in variants}
    table = Table("Speed-up over one full-width core", ["loop", *variants])
    for kernel in kernels:
        expected, full = simulate(kernel.source, "", kernel.args, "cores=1", "issue_width=6")
        for name, (passes, *keys) in variants.items():
            output, report = simulate(kernel.source, passes, kernel.args, *keys)
            expect_same(expected, output)
            speedups[name].append(cycles(full) / cycles(report))
        table.add([kernel.name, *(values[-1] for values in speedups.values())])
    table.add(["geomean", *map(geometric_mean, speedups.values())])
    labels = Labels("Half-width cores against one full-width core", "", "speed-up")
    series = {name: Series(one) for name, one in speedups.items()}
    charts.bars(settings.folder / "width.svg", labels, [kernel.name for kernel in kernels], series, base=1.0)


def redraw(settings: Settings) -> None:
    latency(settings)
    width(settings)
