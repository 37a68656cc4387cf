"""The sections of scripts/bench. Each measures kerf and its peer side by side, on the same input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import (
    builds,
    cluster,
    dependences,
    estimator,
    growth,
    large_inputs,
    pipeline_figures,
    qemu,
    regions,
    schedules,
    streams,
    sums,
)
from .corpus import PROGRAMS, Program
from .tables import Cell, Ratio, Table, corpus_table
from .tools import (
    CLANG,
    ONE_CORE,
    OPT,
    SCALAR,
    Outcome,
    Report,
    Word,
    expect_same,
    fastest_in_turns,
    kerf,
    remarks,
    run,
    run_kerf,
    scratch,
    setup,
)

MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Settings:
    programs: list[Program]
    small: bool
    repeats: int

    def best(self, measure: Callable[[], float]) -> float:
        return min(measure() for _ in range(self.repeats))


@cache
def simulation(name: str, small: bool, repeat: int) -> Report:
    """The report of a run that gave the native output. Sections share runs; `repeat` tells them apart."""
    return PROGRAMS[name].simulate(small, *ONE_CORE, PROGRAMS[name].bitcode())


def simulator_seconds(program: Program, settings: Settings, phase: str) -> float:
    reports = [simulation(program.name, settings.small, repeat) for repeat in range(settings.repeats)]
    return min(float(report["timing"][phase]) for report in reports)


def run_time(settings: Settings) -> None:
    def measure(program: Program) -> list[Cell]:
        binary, arguments = program.riscv(), program.arguments(settings.small)
        ours = simulator_seconds(program, settings, "run_seconds")
        theirs = settings.best(lambda: qemu.emulate(binary, *arguments).seconds)
        return [ours, theirs, Ratio(ours / theirs)]

    setup("riscv")
    corpus_table("Simulated run, seconds", ["kerf sim", "qemu-riscv64", "kerf / qemu"], settings.programs, measure)


def preparation_time(settings: Settings) -> None:
    def measure(program: Program) -> list[Cell]:
        bitcode = program.bitcode()
        ours = simulator_seconds(program, settings, "compile_seconds")
        theirs = settings.best(lambda: run(CLANG, "-O2", *SCALAR, "-c", bitcode, "-o", "/dev/null").seconds)
        return [ours, theirs, Ratio(ours / theirs)]

    headings = ["kerf sim", "clang -O2 -c", "kerf / clang"]
    corpus_table("Preparation from bitcode, seconds", headings, settings.programs, measure)


def instruction_counts(settings: Settings) -> None:
    def measure(program: Program) -> list[Cell]:
        ours = simulation(program.name, settings.small, 0)["run"]["instructions"]
        theirs = qemu.count_instructions(program.riscv(), program.arguments(settings.small))
        return [ours, theirs, Ratio(ours / theirs)]

    setup("riscv")
    corpus_table("Instructions executed", ["kerf sim", "RV64GC", "kerf / RV64GC"], settings.programs, measure)


def false_dependences(settings: Settings) -> None:
    def measure(program: Program) -> list[Cell]:
        edges = dependences.compare(program, settings.small)
        ours, theirs = len(edges.kerf - edges.occurred), len(edges.llvm - edges.occurred)
        counts = [edges.loops, edges.loops_left_out, len(edges.occurred), len(edges.occurred - edges.llvm)]
        return [*counts, ours, theirs, Ratio(max(ours, 1) / max(theirs, 1))]

    headings = ["loops", "left out", "occurred", "LLVM lacks", "kerf, never", "LLVM, never", "kerf / LLVM"]
    corpus_table("Carried memory edges between loads and stores that ran", headings, settings.programs, measure)


def scaling(settings: Settings) -> None:
    def measure(bitcode: Path) -> list[Cell]:
        ours, report = run_kerf("opt", "-passes=idem", bitcode, "-o", "/dev/null")
        theirs = run(OPT, "-O2", bitcode, "-o", "/dev/null")
        functions = remarks(report, "Cuts")
        optimal = sum(function["cost"] == function["lower_bound"] for function in functions)
        return [
            large_inputs.count_instructions(large_inputs.disassemble(bitcode)),
            ours.cpu_seconds,
            theirs.cpu_seconds,
            ours.cpu_seconds / theirs.cpu_seconds,
            ours.peak_bytes // MEGABYTE,
            theirs.peak_bytes // MEGABYTE,
            f"{optimal} of {len(functions)} ({optimal / len(functions):.1%})",
        ]

    module = PROGRAMS["dijkstra" if settings.small else "sqlite"]
    headings = ["input", "instructions", "idem, s", "opt -O2, s", "idem / opt", "idem, MB", "opt -O2, MB"]
    table = Table("Cutting large inputs, CPU time and peak memory", [*headings, "functions proved optimal"])
    table.add([module.name, *measure(module.bitcode())])
    for size in (100, 1_000) if settings.small else (10_000, 100_000):
        table.add(["one function", *measure(large_inputs.one_function(size))])
    # Last, because a child's peak memory counts its parent's, which this input raises.
    table.add([f"{module.name} x 10", *measure(large_inputs.renamed_copies(module.bitcode(), 10))])


def opt_time(settings: Settings) -> None:
    def compare(*arguments: Word, repeats: int = settings.repeats) -> list[Cell]:
        outcomes = fastest_in_turns([[kerf(), "opt", *arguments], [OPT, *arguments]], repeats)
        ours, theirs = (outcome.seconds for outcome in outcomes)
        return [ours, theirs, Ratio(ours / theirs)]

    def measure(program: Program) -> list[Cell]:
        with scratch() as folder:
            files: list[Word] = [program.bitcode(), "-o", folder / "output"]
            return [*compare("-S", *files), *compare("-O2", *files)]

    headings = ["kerf opt -S", "opt -S", "kerf / opt", "kerf opt -O2", "opt -O2", "kerf / opt"]
    corpus_table("kerf opt, seconds", headings, settings.programs, measure)
    with scratch() as folder:
        (folder / "tiny.ll").write_text("define i32 @f() { ret i32 0 }")
        files: list[Word] = [folder / "tiny.ll", "-o", folder / "output"]
        table = Table("kerf opt on one instruction, seconds", ["input", *headings])
        # The two differ by less than one run does from the next.
        repeats = 1 if settings.small else 100
        table.add(["tiny.ll", *compare("-S", *files, repeats=repeats), *compare("-O2", *files, repeats=repeats)])


def build_time(settings: Settings) -> None:
    def build(program: Program, tool: str, *passes: str) -> Outcome:
        with scratch() as folder:
            (folder / "kerf-cc").symlink_to(Path(kerf()).resolve())
            outcome = builds.TOOLS[tool](program, str(folder / "kerf-cc") if passes else CLANG, list(passes), folder)
            printed = run(folder / "program", *program.arguments(settings.small)).stdout
        expect_same(outputs.setdefault(program.name, printed), printed)
        return outcome

    setup("builds")
    # Only the first link ever makes the runtime's library.
    run(kerf(), "runtime", "--libs")
    outputs: dict[str, bytes] = {}
    headings = ["build", "kerf-cc", "clang", "kerf / clang", "in CPU time"]
    table = Table("A serial -O2 build with -passes=reduce, seconds", headings)
    for program in [program for program in settings.programs if program.name in ("zlib", "sqlite")]:
        for tool in builds.TOOLS:
            pairs = [(build(program, tool), build(program, tool, "-passes=reduce")) for _ in range(settings.repeats)]
            theirs, ours = (min(runs, key=lambda outcome: outcome.seconds) for runs in zip(*pairs, strict=True))
            ratios = ours.seconds / theirs.seconds, ours.cpu_seconds / theirs.cpu_seconds
            table.add([f"{program.name}, {tool}", ours.seconds, theirs.seconds, *ratios])


def estimator_time(settings: Settings) -> None:
    setup("builds")
    buses = str(estimator.buses(settings.small))
    headings = ["threads", "reduce", "clang", "kerf / clang", "steps, reduce", "steps, clang"]
    table = Table("The state estimator at -O2, seconds", headings)
    with scratch() as folder:
        programs = [estimator.build(folder / "exact", "reduce"), estimator.build(folder / "plain", "")]
        for threads in 1, 2:
            pairs = [
                [estimator.run_on(threads, one, buses, timed=True) for one in programs] for _ in range(settings.repeats)
            ]
            ours, theirs = (min(outcome.seconds for outcome in runs) for runs in zip(*pairs, strict=True))
            table.add([threads, ours, theirs, ours / theirs, *map(estimator.steps, pairs[0])])


SECTIONS: dict[str, Callable[[Settings], None]] = {
    "run": run_time,
    "prepare": preparation_time,
    "instructions": instruction_counts,
    "cuts": lambda settings: regions.cuts(settings.programs, settings.small),
    "techniques": lambda settings: regions.techniques(settings.programs, settings.small),
    "reexecute": lambda settings: regions.reexecution(settings.programs, settings.small),
    "inputs": lambda settings: regions.kept_inputs(settings.programs, settings.small),
    "cluster": lambda settings: cluster.speed(settings.small, settings.repeats),
    "lock-step": lambda settings: cluster.accuracy(settings.small),
    "dependences": false_dependences,
    "scale": scaling,
    "growth": lambda settings: growth.measure(settings.small),
    "opt": opt_time,
    "builds": build_time,
    "estimator": estimator_time,
    "modsched-loops": lambda _: schedules.benchmark_loops(),
    "modsched-corpus": lambda settings: schedules.corpus_loops(settings.programs, settings.small),
    "modsched-time": lambda settings: schedules.times(settings.programs, settings.best),
    "hot-loops": lambda settings: pipeline_figures.hot_loops(settings.repeats),
    "pipelined": lambda settings: pipeline_figures.whole_programs(settings.programs, settings.small, settings.repeats),
    "dswp-time": lambda settings: pipeline_figures.pass_time(settings.small),
    "stages": lambda settings: streams.measure(settings.repeats),
    "sums": lambda settings: sums.measure(settings.repeats),
}
