"""The sections of scripts/bench that measure modsched."""

import json
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean, mean

from . import large_inputs, vliw
from .corpus import PROGRAMS, Program
from .tables import Cell, Ratio, Table, corpus_table
from .tools import CLANG, Report, Word, kerf, run, run_kerf, scratch
from .vliw import Figures

SHORT_RUN = 100
LARGE_PROGRAM = 10_000


@cache
def simulation(name: str, small: bool, preset: str, passes: str) -> Report:
    return PROGRAMS[name].simulate(small, "--machine", preset, passes, vliw.plain_bitcode(PROGRAMS[name]))


def verdicts(program: Program, small: bool, preset: str) -> list[tuple[Figures, Figures]]:
    """The remark and the baseline's figures for each innermost loop that ran and makes no call."""
    ran = simulation(program.name, small, "vliw4", vliw.BASELINE)["run"]["loops"]
    loops = {(loop["function"], loop["header"]): loop for loop in ran}
    if preset == "vliw4":
        report = simulation(program.name, small, preset, "-passes=modsched")
    else:
        arguments = ("--machine", preset, "--whole-program", "-passes=modsched", "-disable-output")
        report = run_kerf("opt", *arguments, vliw.plain_bitcode(program))[1]
    remarks = [remark for remark in report["remarks"] if remark["name"] not in ("Report", "Call")]
    keyed = [(remark, (remark["function"], remark["args"].get("header"))) for remark in remarks]
    return [(remark, loops[key]) for remark, key in keyed if key in loops]


def verdicts_with_profile(program: Program, small: bool) -> list[Figures]:
    """The remarks of those loops on vliw4, when the pass knows how often each path is taken."""
    with scratch() as folder:
        profiled, machine = folder / "profiled.bc", ("--machine", "vliw4")
        run(kerf(), "profile", *machine, vliw.plain_bitcode(program), "-o", profiled, "--", *program.arguments(small))
        report = run_kerf("opt", *machine, "--whole-program", "-passes=modsched", "-disable-output", profiled)[1]
    ran = {(loop["function"], loop["header"]) for _, loop in verdicts(program, small, "vliw4")}
    remarks = [remark for remark in report["remarks"] if remark["name"] != "Report"]
    return [remark for remark in remarks if (remark["function"], remark["args"].get("header")) in ran]


def counts_as_scheduled(remark: Figures) -> bool:
    figures = remark["args"]
    return bool(remark["name"] == "Scheduled" and (figures["stages"] > 1 or figures["proven_optimal"]))


def quality(title: str, groups: dict[str, list[Figures]]) -> None:
    table = Table(title, ["loops", "pipelined", "at the MII", "proved optimal", "mean II / bound"])
    for name, loops in groups.items():
        at_mii = mean(vliw.interval(loop) <= loop["mii"] for loop in loops)
        gap = mean(vliw.interval(loop) / loop["lower_bound"] for loop in loops)
        table.add([name, len(loops), f"{at_mii:.1%}", f"{mean(loop['proven_optimal'] for loop in loops):.1%}", gap])


def corpus_loops(programs: list[Program], small: bool) -> None:
    found = {preset: {one.name: verdicts(one, small, preset) for one in programs} for preset in ("vliw1", "vliw4")}

    def measure(program: Program) -> list[Cell]:
        loops = found["vliw4"][program.name]
        before, after = (
            simulation(program.name, small, "vliw4", one)["run"] for one in (vliw.BASELINE, "-passes=modsched")
        )
        cycles = [{function["name"]: function["cycles"] for function in each["functions"]} for each in (before, after)]
        long = [
            loop
            for remark, loop in loops
            if remark["name"] == "Scheduled" and loop["iterations"] >= SHORT_RUN * loop["entries"]
        ]
        slower = {loop["function"] for loop in long if cycles[1][loop["function"]] > cycles[0][loop["function"]]}
        scheduled = sum(counts_as_scheduled(remark) for remark, _ in loops)
        return [len(loops), scheduled, len(long), len(slower), Ratio(before["cycles"] / after["cycles"])]

    headings = ["loops", "pipelined", "of them long", "in a slower function", "speed-up"]
    corpus_table("Innermost loops that ran and make no call, on vliw4", headings, programs, measure)
    remarks = {preset: [remark for loops in each.values() for remark, _ in loops] for preset, each in found.items()}
    remarks["vliw4, profiled"] = [remark for one in programs for remark in verdicts_with_profile(one, small)]
    for preset, each in remarks.items():
        rest = Counter(remark["name"] for remark in each if not counts_as_scheduled(remark))
        reasons = ", ".join(
            f"{count} {name.replace('Scheduled', 'in one stage')}" for name, count in rest.most_common()
        )
        print(
            f"\n{preset}: {mean(map(counts_as_scheduled, each)):.1%} of {len(each)} are pipelined; the rest: {reasons}"
        )
    scheduled = {
        preset: [one["args"] for one in each if one["name"] == "Scheduled"] for preset, each in remarks.items()
    }
    quality("The corpus's schedules", scheduled)


def benchmark_loops() -> None:
    scheduled: dict[str, list[Figures]] = {}
    table = Table(
        f"The benchmark loops at {SHORT_RUN} iterations", ["machine", "loops", "slower", "least speed-up", "mean"]
    )
    for preset in vliw.PRESETS:
        machine, gains = ["--machine", preset], []
        with scratch() as folder:
            for suite in vliw.SUITES:
                scheduled.setdefault(preset, []).extend(suite.pipelined(machine, folder / "after.bc").values())
                files = suite.baseline(machine, folder / "before.bc"), folder / "after.bc"
                before, after = (suite.cycles(machine, file, SHORT_RUN) for file in files)
                gains += [before[name] / after[name] for name in before]
        table.add([preset, len(gains), sum(gain < 1 for gain in gains), min(gains), geometric_mean(gains)])
    quality("The benchmark loops' schedules", scheduled)


def times(programs: list[Program], best: Callable[[Callable[[], float]], float]) -> None:
    def measure(program: Program) -> list[Cell]:
        bitcode = vliw.plain_bitcode(program)
        ours = best(
            lambda: run(kerf(), "opt", "--machine", "vliw4", "-passes=modsched", bitcode, "-o", "/dev/null").cpu_seconds
        )
        flags = ["-O2", *program.flags, "-c", "-o", "/dev/null"]
        theirs = best(lambda: sum(run(CLANG, *flags, source).cpu_seconds for source in program.sources))
        return [sizes[program.name], ours, theirs, Ratio(ours / theirs)]

    sizes = {one.name: large_inputs.count_instructions(large_inputs.disassemble(one.bitcode())) for one in programs}
    large = [program for program in programs if sizes[program.name] > LARGE_PROGRAM]
    corpus_table(
        "modsched for vliw4, CPU seconds", ["instructions", "kerf opt", "clang -O2", "kerf / clang"], large, measure
    )

    with scratch() as folder:
        graph, suite = folder / "graph.json", next(one for one in vliw.SUITES if "block_product" in one.names())
        options = "--function", "block_product", "-passes=modsched<budget=0>"
        run(kerf(), "analyze", "graph", suite.bitcode(), *options, "-o", graph)
        size = len(json.loads(graph.read_bytes())["loops"][0]["operations"])

        least = folder / "least.json"
        least.write_text('{"operations": [{"class": "alu"}]}')

        def milliseconds(*arguments: str) -> float:
            """Beyond what kerf takes to start."""
            full, empty = (best(partial(seconds, file, *arguments)) for file in (graph, least))
            return 1000 * (full - empty)

        def seconds(*arguments: Word) -> float:
            return run(kerf(), "analyze", "schedule", *arguments).cpu_seconds

        table = Table(f"A loop of {size} operations, CPU milliseconds", ["machine", "uracam", "gp", "psp"])
        for preset in vliw.PRESETS:
            lines = [("--machine", preset, f"-passes=modsched<algo={name}>") for name in ("uracam", "gp", "psp")]
            table.add([preset, *(milliseconds(*line) for line in lines)])
