"""The speed of the reduce pass's sums, beside the plain loop, -ffast-math and xsum."""

from pathlib import Path

from . import tools
from .pipelines import runtime_flags
from .tables import Table

XSUM = tools.ROOT / "target/xsum/xsum"
MODES = "exact", "tree", "quad"
# A loop, its terms, the binades that they span, and how often it is timed.
CASES = (
    ("sum", 28_000, 1, 100),
    ("dot", 28_000, 1, 100),
    ("norm", 28_000, 1, 100),
    ("fused", 28_000, 1, 100),
    ("sum", 10, 1, 30),
    ("dot", 10, 1, 30),
    ("sum", 100, 1, 30),
    ("sum", 32_000_000, 1, 2),
    ("sum", 28_000, 600, 100),
)


def build_timer(folder: Path, flags: list[str]) -> Path:
    """Every build gets the same flags. xsum's products are rounded, as kerf's are."""
    builds: dict[str, list[tools.Word]] = {
        "plain": [tools.CLANG, "-ffp-contract=off"],
        "fast": [tools.CLANG, "-ffast-math"],
        **{mode: [tools.kerf(), "cc", f"-passes=reduce:mode={mode}"] for mode in MODES},
    }
    for name, compiler in builds.items():
        tools.run(*compiler, *flags, f"-DBUILD={name}", "-c", tools.HARNESS / "sum_loops.c", "-o", folder / f"{name}.o")
    xsum = tools.compile_cached(
        tools.CACHE / f"xsum{''.join(flags)}.o",
        *flags,
        "-ffp-contract=off",
        f"-I{XSUM}",
        "-c",
        tools.HARNESS / "sum_xsum.cpp",
        headers=[XSUM / "xsum.hpp"],
    )
    objects = [folder / f"{name}.o" for name in builds]
    timer, libraries = folder / "timer", [*runtime_flags(), "-lstdc++", "-lm"]
    tools.run(tools.CLANG, "-O2", tools.HARNESS / "sum_timer.c", *objects, xsum, *libraries, "-o", timer)
    return timer


def measure(repeats: int) -> None:
    tools.setup("xsum")
    for flags in ["-O2"], ["-O3", "-march=native"]:
        headings = ["plain", "fast-math", "xsum", *MODES, "plain/exact", "xsum/exact", "tree/fast", "plain/quad"]
        table = Table(f"Nanoseconds a term, at {' '.join(flags)}", ["loop, terms", *headings])
        with tools.scratch() as folder:
            timer = build_timer(folder, flags)
            for loop, terms, binades, rounds in CASES:
                lines = (
                    tools.run(timer, loop, str(terms), str(binades), str(rounds * repeats)).stdout.decode().splitlines()
                )
                times = {name: float(time) for name, time in map(str.split, lines)}
                plain, fast, xsum = times["plain"], times["fast"], min(times["small"], times["large"])
                exact, tree, quad = (times[mode] for mode in MODES)
                label = f"{loop}, {terms:,}" + (f" over {binades} binades" if binades > 1 else "")
                ratios = plain / exact, xsum / exact, tree / fast, plain / quad
                table.add([label, plain, fast, xsum, exact, tree, quad, *ratios])
