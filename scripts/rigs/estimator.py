"""The state estimator of testdata/estimator, built and run natively."""

import os
import re
from pathlib import Path

from .tools import ROOT, Outcome, Word, kerf, run

FOLDER = ROOT / "testdata/estimator"
SOURCES = [FOLDER / name for name in ("estimator.c", "grid.c", "solver.c")]


def buses(small: bool) -> int:
    return 400 if small else 14_000


def build(output: Path, pipeline: str, *sources: Path) -> Path:
    """With no pipeline, the code is clang's."""
    run(kerf(), "cc", f"-passes={pipeline}", "-O2", "-fopenmp", *(sources or SOURCES), "-lm", "-o", output)
    return output


def run_on(threads: int, program: Path, *arguments: Word, timed: bool = False) -> Outcome:
    # Threads that spin take the cores from those that work, unless each has its own.
    waiting = {} if timed else {"OMP_WAIT_POLICY": "passive"}
    return run(program, *arguments, env={**os.environ, **waiting, "OMP_NUM_THREADS": str(threads)})


def norms(outcome: Outcome) -> list[float]:
    return [float(norm) for norm in re.findall(rb"norm (\S+)", outcome.stdout)]


def steps(outcome: Outcome) -> int:
    """The iterations of conjugate gradients, whose number follows the rounding."""
    return sum(int(count) for count in re.findall(rb"steps (\d+)", outcome.stdout))
