"""The sections of scripts/bench for dswp. Every ratio is the sequential build's time over the pipelined one's."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from .corpus import HEADERS, PROGRAMS, Program
from .pipelines import with_workers
from .tables import Cell, Ratio, Table, corpus_table
from .tools import CACHE, OPT, ROOT, Report, Word, cached, expect_same, fastest_in_turns, kerf, remarks, run, run_kerf

KERNELS = ROOT / "testdata/pipelines"
FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf"
# A loop is hot if it has this share of its program's cycles, with what it calls left out.
HOT = 0.1


@dataclass(frozen=True)
class Kernel:
    """A program whose region of interest is one loop that is not DOALL as written."""

    name: str
    outside: bool
    native_args: list[str]
    args: tuple[str, ...] = ()

    @property
    def source(self) -> Path:
        return KERNELS / f"{self.name}.c"


HOT_LOOPS = [
    Kernel("list_walk", False, ["200000"]),
    Kernel("options", False, ["150000"]),
    Kernel("spelling", False, ["1024"]),
    Kernel("primes", False, ["500000"]),
    Kernel("filters", False, ["3000000"]),
    Kernel("glyphs", True, [FONT, "500"], (FONT,)),
    Kernel("texture", True, ["2048"]),
    Kernel("terrain", True, ["400000"]),
]


def simulate(source: Word, passes: str, arguments: Sequence[str], *keys: str) -> tuple[bytes, Report]:
    settings = [f"--set={key}" for key in keys]
    outcome, report = run_kerf("sim", source, f"-passes={passes}", *settings, "--", *arguments)
    return outcome.stdout, report


def build(name: str, passes: str, sources: list[Path], flags: Sequence[str] = ()) -> Path:
    """A whole program if it is one file. Without passes, this is clang's build."""
    output = CACHE / f"{name}.{passes or 'sequential'}"
    options = [f"-passes={passes}", *(["--whole-program"] if len(sources) == 1 else [])] if passes else []
    command: list[Word] = ["cc", "-O2", *options, *flags, *sources, "-lm"]
    return cached(output, [Path(kerf()), *command, *HEADERS], lambda: run(kerf(), *command, "-o", output))


def native_ratio(programs: list[Path], arguments: list[str], repeats: int, *prefix: str) -> Ratio:
    commands: list[list[Word]] = [[*prefix, one, *arguments] for one in programs]
    sequential, pipelined = fastest_in_turns(commands, repeats, env=None if prefix else with_workers(2))
    expect_same(sequential.stdout, pipelined.stdout)
    return Ratio(sequential.seconds / pipelined.seconds)


def hot_loops(repeats: int) -> None:
    machines = {
        "2, paper": ("dswp<paper>", "cores=2", "queue.kind=hardware"),
        "2, hardware": ("dswp", "cores=2", "queue.kind=hardware"),
        "6, hardware": ("dswp", "cores=6", "queue.kind=hardware"),
        "2, software": ("dswp", "cores=2"),
        "6, software": ("dswp", "cores=6"),
        "16, software": ("dswp", "cores=16"),
    }
    table = Table("Hot loops: speed-up by simulated cores and queues", ["loop", *machines, "2 real cores"])
    rows: list[list[float]] = []
    for kernel in HOT_LOOPS:
        expected, baseline = simulate(kernel.source, "", kernel.args)
        rows.append([])
        for passes, *keys in machines.values():
            output, report = simulate(kernel.source, passes, kernel.args, *keys)
            expect_same(expected, output)
            rows[-1].append(baseline["run"]["region"]["cycles"] / report["run"]["region"]["cycles"])
        programs = [build(kernel.name, passes, [kernel.source]) for passes in ("", "dswp")]
        rows[-1].append(native_ratio(programs, kernel.native_args, repeats).value)
        table.add([kernel.name, *rows[-1]])
    outside = [row for row, kernel in zip(rows, HOT_LOOPS, strict=True) if kernel.outside]
    for label, group in ("geomean, all", rows), ("geomean, outside", outside):
        table.add([label, *map(geometric_mean, zip(*group, strict=True))])


def refusals(baseline: Report, report: Report) -> list[str]:
    """For each hot outermost loop in which nothing was pipelined, what the pass said."""
    said = {remark["location"]: remark for remark in reversed(report["remarks"]) if "header" in remark["args"]}
    hot = [
        loop
        for loop in baseline["run"]["loops"]
        if loop["depth"] == 1 and loop["cycles"] >= HOT * baseline["run"]["cycles"]
    ]
    verdicts = [said[place] for place in dict.fromkeys(loop["location"] for loop in hot) if place in said]
    lines = [f"{one['location']} {one['name']}: {one['message']}" for one in verdicts if one["kind"] == "missed"]
    return [re.sub(r"[^ ]*/", "", line) for line in lines]


def whole_programs(programs: list[Program], small: bool, repeats: int) -> None:
    causes: list[str] = []

    def measure(program: Program) -> list[Cell]:
        # The simulator's ratios hardly depend on the size, which would only make it slow.
        arguments = program.arguments(small=True)
        expected, baseline = simulate(program.bitcode(), "", arguments)
        output, report = simulate(program.bitcode(), "dswp", arguments)
        expect_same(expected, output)
        alone = run_kerf("sim", transformed(program), "--set=cores=1", "--", *arguments)[1]
        causes.extend(f"- {program.name}: {line}" for line in refusals(baseline, report))
        builds = [build(program.name, passes, program.sources, program.flags) for passes in ("", "dswp")]
        return [
            len(report["run"].get("pipelines", [])),
            *(Ratio(baseline["run"]["cycles"] / one["run"]["cycles"]) for one in (report, alone)),
            native_ratio(builds, program.arguments(small), repeats),
            native_ratio(builds, program.arguments(small), repeats, "taskset", "--cpu-list", "0"),
        ]

    headings = ["pipelines run", "16 simulated", "1 simulated", "2 real cores", "pinned to 1"]
    corpus_table("Whole programs: speed-up with dswp", headings, programs, measure)
    print("\nHot loops that were refused:\n", *causes, sep="\n")


def transformed(program: Program) -> Path:
    output = CACHE / f"{program.name}.dswp.bc"
    command: list[Word] = ["opt", "--machine=cluster16", "--whole-program", "-passes=dswp", program.bitcode()]
    return cached(output, [Path(kerf()), *command], lambda: run(kerf(), *command, "-o", output))


def pass_time(small: bool) -> None:
    program = PROGRAMS["dijkstra" if small else "sqlite"]
    table = Table("The time of dswp, CPU seconds", ["input", "pipelines", "dswp", "opt -O2", "dswp / opt"])
    theirs = run(OPT, "-O2", program.bitcode(), "-o", "/dev/null").cpu_seconds
    for label, flags in ("open", []), ("closed", ["--whole-program"]):
        ours, report = run_kerf("opt", *flags, "-passes=dswp", program.bitcode(), "-o", "/dev/null")
        count = len(remarks(report, "Pipelined"))
        table.add([f"{program.name}, {label}", count, ours.cpu_seconds, theirs, ours.cpu_seconds / theirs])
