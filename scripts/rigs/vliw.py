"""The loops that modsched is tested and measured on, and running them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .corpus import LINE_TABLES, Program
from .tools import (
    CACHE,
    CLANG,
    ROOT,
    Failure,
    Report,
    compile_cached,
    expect_same,
    kerf,
    remarks,
    run,
    run_kerf,
    scratch,
)

PRESETS = ("vliw1", "vliw2", "vliw4", "c6x")
PLAIN_LOOPS = ("-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize")
LOOPS = ROOT / "testdata/loops"
# No function has this name, so the pass does no more than prepare, as for a baseline.
BASELINE = "-passes=modsched<only=->"

Figures = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    """A file of testdata/loops, whose loops are each a function."""

    source: Path

    def names(self) -> list[str]:
        return re.findall(r"^LOOP \w+ (\w+)\(", self.source.read_text(encoding="utf-8-sig"), re.MULTILINE)

    def bitcode(self) -> Path:
        # The machines of the papers have no fused multiply-add.
        flags = ["-O2", *PLAIN_LOOPS, "-ffp-contract=off", LINE_TABLES, "-c", "-emit-llvm"]
        output = CACHE / f"loops-{self.source.stem}.bc"
        return compile_cached(output, *flags, self.source, headers=[LOOPS / "harness.h"])

    def expected(self, *arguments: str) -> bytes:
        return run(compile_cached(CACHE / f"loops-{self.source.stem}", "-O0", self.bitcode()), *arguments).stdout

    def pipelined(self, machine: list[str], output: Path, *options: str) -> dict[str, Figures]:
        """Schedules the file's loops, and gives the figures of each that was pipelined."""
        passes = f"-passes=modsched<{';'.join([*options, *(f'only={name}' for name in self.names())])}>"
        report = run_kerf("opt", *machine, passes, self.bitcode(), "-o", output)[1]
        return {remark["function"]: remark["args"] for remark in report["remarks"] if remark["name"] == "Scheduled"}

    def cycles(self, machine: list[str], bitcode: Path, iterations: int) -> dict[str, int]:
        """Of one call of each loop."""
        arguments = ["all", str(iterations)]
        outcome, report = run_kerf("sim", *machine, bitcode, "--", *arguments)
        expect_same(self.expected(*arguments), outcome.stdout)
        functions = {function["name"]: function for function in report["run"]["functions"]}
        return {name: functions[name]["cycles"] // functions[name]["calls"] for name in self.names()}

    def baseline(self, machine: list[str], output: Path) -> Path:
        run(kerf(), "opt", *machine, BASELINE, self.bitcode(), "-o", output)
        return output


SUITES = [Suite(source) for source in sorted(LOOPS.glob("*.c"))]


def plain_bitcode(program: Program) -> Path:
    """A corpus program as modsched sees it from source."""
    return program.linked(".plain", ["-O2", *PLAIN_LOOPS, *program.flags, LINE_TABLES])


def behaves(bitcode: Path, preset: str, passes: str, arguments: list[str], expected: bytes) -> tuple[Report, Report]:
    """Pipelines a whole program, and runs it natively and simulated. Gives the reports of the pass and of the run."""
    with scratch() as folder:
        pipelined, machine = folder / "pipelined.bc", ("--machine", preset)
        report = run_kerf("opt", *machine, passes, bitcode, "-o", pipelined)[1]
        try:
            # The selector for -O0 can move a kernel's load past a store.
            run(CLANG, "-O0", "-mllvm", "-fast-isel=false", "-fuse-ld=lld", pipelined, "-lm", "-o", folder / "native")
            expect_same(expected, run(folder / "native", *arguments, cpu_limit=120).stdout)
            outcome, simulated = run_kerf("sim", *machine, pipelined, "--", *arguments)
            expect_same(expected, outcome.stdout)
        except Failure as failure:
            raise Failure(f"{preset}, {passes}: {failure}") from failure
        return report, simulated


def kernels_run(simulated: Report) -> int:
    return sum(loop["header"].startswith("modsched.kernel") for loop in simulated["run"]["loops"])


def interval(figures: Figures) -> float:
    """For each source iteration."""
    return float(figures["ii"] / figures["unroll"])


def longest_fill(report: Report) -> int:
    """The largest product of stages and unroll factor."""
    return max((int(figures["stages"] * figures["unroll"]) for figures in remarks(report, "Scheduled")), default=0)
