"""De Kruijf and others on idempotent regions: overhead, region length, recovery schemes and detection latency."""

from collections.abc import Callable
from statistics import geometric_mean

from .. import charts, regions
from ..corpus import PROGRAMS, Program
from ..regions import REEXECUTE
from ..tables import Cell, Ratio, Table, corpus_table
from . import Settings

PUBLISHED = "idem<model=reexecute;paper>"
SAMPLE = ["dxt", "xxhash", "sort", "dijkstra", "matrix", "wordcount"]
# As in the slides, two of the schemes detect faults by computing twice, and all are relative to that.
DETECTION = "function(sroa,early-cse<memssa>),dmr"
SCHEMES = {
    "idempotence": (f"{REEXECUTE},dmr", 1.082),
    "checkpoint and log": ("function(sroa,early-cse<memssa>),undo-log,dmr", 1.240),
    "instruction TMR": ("function(sroa,early-cse<memssa>),tmr", 1.305),
}
# A core that issues two instructions a cycle, and notes in a register where to start again.
RECOVERING = ("--set=issue_width=2", "--set=cut.boundary.instructions=1", "--set=cut.boundary.cycles=1")
# The copies find each fault, so no cut waits. A long region is struck once, or it might never end.
ROLLBACKS = ("--set=faults.detection_latency=0", "--set=faults.per_region=1")
FREQUENT_FAULTS = ("--set=faults.kind=transient", "--set=faults.interval=20000")
# From the shortest regions to the longest.
LENGTHS = [
    "idem<model=reexecute;paper;max-region=256>",
    *(f"idem<model=reexecute;max-region={cycles}>" for cycles in (256, 2048, 16384)),
]
LATENCIES = (0, 2, 8, 32)


def redraw(settings: Settings) -> None:
    programs = [PROGRAMS[name] for name in SAMPLE] if settings.small else list(PROGRAMS.values())
    small = settings.small

    def draw(
        name: str, labels: charts.Labels, headings: list[str], measure: Callable[[Program], list[Ratio]], base: float
    ) -> None:
        rows = {}

        def row(program: Program) -> list[Cell]:
            rows[program.name] = measure(program)
            return list(rows[program.name])

        corpus_table(labels.title, headings, programs, row)
        columns = [[ratio.value for ratio in column] for column in zip(*rows.values(), strict=True)]
        series = {
            heading: charts.Series([*values, geometric_mean(values)])
            for heading, values in zip(headings, columns, strict=True)
        }
        charts.bars(settings.folder / f"{name}.svg", labels, [*rows, "geomean"], series, base)

    def overheads(program: Program) -> list[Ratio]:
        pipelines, figures = (REEXECUTE, PUBLISHED), ("instructions", "cycles")
        return [regions.overhead(program, small, pipeline, figure) for pipeline in pipelines for figure in figures]

    def lengths(program: Program) -> list[Ratio]:
        counts = [regions.compared(program.name, small, pipeline)["run"]["cuts"] for pipeline in (REEXECUTE, PUBLISHED)]
        # A traced run is slow, so the ideal comes from the small input. It is for the code as idem reshapes it.
        traced = regions.simulated(program.name, True, REEXECUTE, "--ideal-regions", "--every-read")
        ideal = traced["trace"]["ideal"]["regions"]
        return [
            *(regions.region_length(program, small, count) for count in counts),
            regions.region_length(program, True, ideal),
        ]

    def schemes(program: Program) -> list[Ratio]:
        def cycles(pipeline: str, *faults: str) -> int:
            return int(regions.simulated(program.name, small, pipeline, *RECOVERING, *faults)["run"]["cycles"])

        def struck(pipeline: str) -> int:
            return cycles(pipeline, "--set=faults.kind=transient", *(() if pipeline.endswith("tmr") else ROLLBACKS))

        # Idempotence takes no credit for its unrolling.
        unrolled = regions.compared(program.name, small, REEXECUTE)["baseline"]["cycles"]
        gains = [max(1, regions.uncut(program, small)["cycles"] / unrolled), 1, 1]
        return [
            Ratio(gain * struck(pipeline) / cycles(DETECTION))
            for gain, (pipeline, _) in zip(gains, SCHEMES.values(), strict=True)
        ]

    title = "Overhead (the slides: 1.076 in instructions, 1.077 in time)"
    headings = ["instructions", "cycles", "paper, instructions", "paper, cycles"]
    draw("overhead", charts.Labels(title, "", "relative to the uncut program"), headings, overheads, 1)
    title = "Region length, up to 1,000 (the slides: 28, and ideally 116)"
    draw("length", charts.Labels(title, "", "instructions"), ["idem", "paper", "ideal"], lengths, 0)
    title = (
        f"Recovery schemes under faults (the slides: {', '.join(f'{theirs:.3f}' for _, theirs in SCHEMES.values())})"
    )
    draw("schemes", charts.Labels(title, "", "cycles, relative to detection alone"), list(SCHEMES), schemes, 1)
    latencies(settings, programs)


def struck(program: Program, small: bool, pipeline: str, latency: int) -> float:
    """The cycles under faults that take so long to detect, relative to the uncut program's without any."""
    flags = (*FREQUENT_FAULTS, f"--set=faults.detection_latency={latency}")
    cycles = regions.simulated(program.name, small, pipeline, *flags)["run"]["cycles"]
    plain = regions.compared(program.name, small, pipeline)["run"]["cycles"]
    return regions.overhead(program, small, pipeline, "cycles").value * float(cycles / plain)


def latencies(settings: Settings, programs: list[Program]) -> None:
    def mean_length(pipeline: str) -> float:
        counts = [regions.compared(program.name, settings.small, pipeline)["run"]["cuts"] for program in programs]
        return geometric_mean(
            float(regions.uncut(one, settings.small)["instructions"] / count)
            for one, count in zip(programs, counts, strict=True)
        )

    title = "Overhead against region length, by detection latency, with a fault in 20,000 cycles"
    names = [f"{latency} cycles" for latency in LATENCIES]
    table, pipelines = Table(title, ["region length", *names]), sorted(LENGTHS, key=mean_length)
    rows = []
    for pipeline in pipelines:
        rows.append(
            [
                geometric_mean(struck(one, settings.small, pipeline, latency) for one in programs)
                for latency in LATENCIES
            ]
        )
        table.add([f"{mean_length(pipeline):.0f}", *rows[-1]])
    series = {name: charts.Series(column) for name, column in zip(names, zip(*rows, strict=True), strict=True)}
    labels = charts.Labels(title, "instructions in a region", "cycles, relative to the uncut program")
    charts.lines(settings.folder / "latency.svg", labels, [mean_length(pipeline) for pipeline in pipelines], series)
