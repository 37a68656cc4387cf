"""What idem's cuts cost, what each of its techniques saves, and the model that saves nothing."""

import math
import re
from functools import cache
from pathlib import Path
from statistics import geometric_mean

from . import large_inputs, qemu
from .corpus import PROGRAMS, RISCV, Program
from .tables import Cell, Ratio, Table, corpus_table
from .tools import (
    CLANG,
    CODEGEN_ONLY,
    ONE_CORE,
    Report,
    kerf,
    remarks,
    run,
    run_kerf,
    scratch,
    setup,
)

PAPER = "idem<paper>"
REEXECUTE = "idem<model=reexecute>"
# Each turns off one more technique than those before it.
SWITCHES = ["no-weigh", "no-inline", "no-guards", "no-promote", "no-unroll", "no-version", "keep-order"]
CUT = re.compile(r"call void @kerf_checkpoint\(\)")


@cache
def compared(name: str, small: bool, pipeline: str) -> Report:
    """A variant that behaved like its baseline: `run`, `baseline` and `remarks`."""
    program = PROGRAMS[name]
    _, report = run_kerf(
        "compare", *ONE_CORE, f"-passes={pipeline}", program.bitcode(), "--", *program.arguments(small)
    )
    return dict(report["variants"][0])


@cache
def simulated(name: str, small: bool, pipeline: str, *flags: str) -> Report:
    return PROGRAMS[name].simulate(small, *ONE_CORE, f"-passes={pipeline}", *flags, PROGRAMS[name].bitcode())


def without_cuts(ir: str) -> str:
    return "\n".join(line for line in ir.splitlines() if not CUT.search(line))


def uncut(program: Program, small: bool) -> Report:
    """The run of the program after the preparation that every variant of idem begins with."""
    return dict(simulated(program.name, small, "function(sroa,early-cse<memssa>)")["run"])


def counted_cuts(program: Program, small: bool, cuts: int) -> float:
    """At least one per 1,000 instructions, so that a cut-free program cannot carry a mean."""
    return max(cuts, float(uncut(program, small)["instructions"]) / 1000)


def overhead(program: Program, small: bool, pipeline: str, figure: str) -> Ratio:
    """Relative to the uncut program with the variant's own unrolling and inlining, or without if that is better."""
    variant = compared(program.name, small, pipeline)
    return Ratio(variant["run"][figure] / min(variant["baseline"][figure], uncut(program, small)[figure]))


def region_length(program: Program, small: bool, cuts: int) -> Ratio:
    """In instructions of the uncut program, so that overhead does not count as length."""
    return Ratio(uncut(program, small)["instructions"] / counted_cuts(program, small, cuts))


def cuts(programs: list[Program], small: bool) -> None:
    def measure(program: Program) -> list[Cell]:
        ours, theirs = compared(program.name, small, "idem")["run"], simulated(program.name, small, PAPER)["run"]
        share = counted_cuts(program, small, ours["cuts"]) / counted_cuts(program, small, theirs["cuts"])
        cycles = [overhead(program, small, "idem", "cycles"), Ratio(theirs["cycles"] / uncut(program, small)["cycles"])]
        fewer = Ratio(ours["cycles"] / theirs["cycles"])
        return [ours["cuts"], theirs["cuts"], Ratio(share), *cycles, fewer, Ratio(code_size(program, "idem"))]

    headings = ["cuts, idem", "cuts, paper", "idem / paper", "cycles, idem", "cycles, paper", "idem / paper", "code"]
    corpus_table("Cuts executed, and cycles and IR relative to the uncut program", headings, programs, measure)


def code_size(program: Program, pipeline: str) -> float:
    """The IR instructions that reshaping leaves, relative to the input's."""
    _, report = run_kerf(
        "opt", *ONE_CORE, "--whole-program", f"-passes={pipeline}", program.bitcode(), "-disable-output"
    )
    size = large_inputs.count_instructions(large_inputs.disassemble(program.bitcode()))
    return 1 + sum(int(growth["after"] - growth["before"]) for growth in remarks(report, "Growth")) / size


def techniques(programs: list[Program], small: bool) -> None:
    """Turns the techniques off one after another. Each one's share is of the logarithm of the whole gain."""

    def mean(pipeline: str) -> tuple[float, float]:
        runs = [(program, simulated(program.name, small, pipeline)["run"]) for program in programs]
        counts = geometric_mean(counted_cuts(program, small, figures["cuts"]) for program, figures in runs)
        return counts, geometric_mean(figures["cycles"] for _, figures in runs)

    steps = {"the default": "idem"} | {
        last: f"idem<{';'.join(SWITCHES[: at + 1])}>" for at, last in enumerate(SWITCHES)
    }
    steps |= {"solver=greedy": f"idem<{';'.join(SWITCHES)};solver=greedy>", "paper": PAPER}
    table = Table("Each row also turns off those above it", ["option", "cuts / paper", "cycles / paper", "share"])
    (best, _), paper = mean("idem"), mean(PAPER)
    before = best
    for name, pipeline in steps.items():
        counts, cycles = mean(pipeline)
        share = math.log(counts / before) / math.log(paper[0] / best) if paper[0] != best else 0
        table.add([name, counts / paper[0], cycles / paper[1], f"{share:.0%}"])
        before = counts


def reexecution(programs: list[Program], small: bool) -> None:
    def measure(program: Program) -> list[Cell]:
        length = region_length(program, small, compared(program.name, small, REEXECUTE)["run"]["cuts"])
        return [length, *(overhead(program, small, REEXECUTE, figure) for figure in ("instructions", "cycles"))]

    corpus_table("model=reexecute", ["region length", "instructions", "cycles"], programs, measure)


def kept_inputs(programs: list[Program], small: bool) -> None:
    """The instructions that keeping the inputs adds to the same reshaped IR, in kerf's model and on RV64GC."""

    def cut(bitcode: Path, pipeline: str) -> str:
        return run(kerf(), "opt", *ONE_CORE, "--whole-program", f"-passes={pipeline}", "-S", bitcode).stdout.decode()

    def measure(program: Program) -> list[Cell]:
        arguments = program.arguments(small)
        with scratch() as folder:
            ir, binary = folder / "program.ll", folder / "program"

            def modelled(text: str) -> int:
                ir.write_text(text)
                return int(run_kerf("sim", *ONE_CORE, ir, "--", *arguments)[1]["run"]["instructions"])

            def emulated(text: str) -> int:
                # A cut is no instruction, but no access may cross it.
                ir.write_text(CUT.sub('call void asm sideeffect "", "~{memory}"()', text))
                run(CLANG, *RISCV, *CODEGEN_ONLY, ir, "-lm", "-o", binary)
                return qemu.count_instructions(binary, arguments)

            linked = program.linked(".rv64", [*RISCV[:2], *program.compiler_flags()])
            own, plain = cut(program.bitcode(), REEXECUTE), cut(linked, REEXECUTE)
            real = emulated(cut(linked, "idem<model=reexecute;fake-uses>")) / emulated(without_cuts(plain))
            return [Ratio(modelled(own) / modelled(without_cuts(own))), Ratio(real)]

    setup("riscv")
    corpus_table("Instructions with the inputs of regions kept alive", ["kerf sim", "RV64GC"], programs, measure)
