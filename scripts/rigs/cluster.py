"""The cluster's sections of scripts/bench: its speed beside native code, and its fast mode beside lock step."""

import os
from pathlib import Path
from statistics import geometric_mean, mean

from .tables import Table
from .tools import CACHE, ROOT, SCALAR, Report, compile_cached, expect_same, run, run_kerf

FOLDER = ROOT / "testdata/kernels"
KERNELS = [FOLDER / f"{name}.c" for name in ("camera", "corners", "edges", "features", "jpeg", "motion", "warp")]
INCLUDE = ROOT / "runtime-sim/runtime/include"
VARIATION = "variation.enabled=true"
LOCK_STEP = "simulation.mode=lock-step"


def simulate(kernel: Path, frames: int, *settings: str, seed: int = 0) -> Report:
    options = [word for setting in settings for word in ("--set", setting)]
    outcome, report = run_kerf("sim", "--quiet", kernel, *options, "--seed", str(seed), "--", str(frames))
    expect_same(kernel.with_suffix(".expected").read_bytes(), outcome.stdout)
    return report


def speed(small: bool, repeats: int) -> None:
    frames = 2 if small else 200
    headings = ["kernel", "kerf sim", "million a second", "native", "kerf / native", "scalar", "kerf / scalar"]
    table = Table(f"{frames} frames on 16 cores with variation, and on one native thread, seconds", headings)
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}
    ratios = []
    for kernel in KERNELS:
        reports = [simulate(kernel, frames, VARIATION) for _ in range(repeats)]
        ours = min(report["timing"]["run_seconds"] for report in reports)
        times = []
        for suffix, flags in ("", ()), (".scalar", SCALAR):
            headers = [*sorted(FOLDER.glob("*.h")), INCLUDE / "kerf.h"]
            arguments = ["-O2", "-fopenmp", *flags, f"-I{INCLUDE}"]
            binary = compile_cached(CACHE / (kernel.stem + suffix), *arguments, kernel, "-lm", headers=headers)
            times.append(min(run(binary, str(frames), env=one_thread).seconds for _ in range(repeats)))
        native, scalar = times
        ratios.append((ours / native, ours / scalar))
        rate = round(reports[0]["run"]["instructions"] / ours / 1e6)
        table.add([kernel.stem, ours, rate, native, ours / native, scalar, ours / scalar])
    to_native, to_scalar = map(geometric_mean, zip(*ratios, strict=True))
    table.add(["geomean", "", "", "", to_native, "", to_scalar])


def accuracy(small: bool) -> None:
    seeds, frames = range(1 if small else 30), 2 if small else 10

    def error(kernel: Path, frames: int, seeds: range, *settings: str) -> str:
        fast, exact = (
            mean(simulate(kernel, frames, *settings, *mode, seed=seed)["run"]["region"]["cycles"] for seed in seeds)
            for mode in ((), (LOCK_STEP,))
        )
        return f"{fast / exact - 1:+.2%}"

    headings = ["kernel", "one frame", f"{frames} frames", f"variation, {len(seeds)} seeds"]
    table = Table("Cycles of the region in the fast mode, relative to lock step", headings)
    for kernel in KERNELS:
        immune = [error(kernel, count, range(1)) for count in (1, frames)]
        table.add([kernel.stem, *immune, error(kernel, 1, seeds, VARIATION)])
