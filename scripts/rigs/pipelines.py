"""Checks that pipelined programs behave like sequential ones, and counts the pipelines that really ran."""

import os
import shlex
import zlib
from collections import Counter
from functools import cache
from pathlib import Path

from .tools import CLANG, Word, expect_same, kerf, remarks, run, run_kerf

WORKERS = 1, 2, 5
# A deadlock uses no processor time.
PATIENCE = ("timeout", "600")
SHALLOW_QUEUES = ("--machine", "cluster16", "--set", "cores=5", "--set", "queue.depth=1")


@cache
def runtime_flags() -> list[str]:
    return shlex.split(run(kerf(), "runtime", "--libs").stdout.decode())


def with_workers(workers: int, **more: str) -> dict[str, str]:
    return {**os.environ, "KERF_THREADS": str(workers), **more}


def native_starts(bitcode: Path, arguments: list[str], expected: bytes) -> int:
    program, log = bitcode.with_suffix(""), bitcode.with_suffix(".log")
    run(CLANG, "-O0", "-fuse-ld=lld", bitcode, *runtime_flags(), "-lm", "-o", program)
    log.write_bytes(b"")
    for workers in WORKERS:
        environment = with_workers(workers, KERF_PIPELINE_LOG=str(log))
        expect_same(expected, run(*PATIENCE, program, *arguments, env=environment).stdout)
    return len(log.read_bytes().splitlines())


def simulated_starts(arguments: list[str], expected: bytes, *flags: Word) -> int:
    outcome, report = run_kerf("sim", *SHALLOW_QUEUES, *flags, "--", *arguments)
    expect_same(expected, outcome.stdout)
    return sum(pipeline["starts"] for pipeline in report["run"].get("pipelines", []))


def conform(bitcode: Path, arguments: list[str], expected: bytes, folder: Path) -> Counter[str]:
    """The program's output picks the random partitions, whether its module is closed, and the simulated queues."""
    seed, counts = zlib.crc32(expected), Counter[str]()
    closing = ["--whole-program"] if seed % 4 else []
    for variant, passes in ("default", "-passes=dswp"), ("forced", f"-passes=dswp<force;seed={seed}>"):
        output = folder / f"{variant}.bc"
        _, report = run_kerf("opt", *SHALLOW_QUEUES, *closing, passes, bitcode, "-o", output)
        if not remarks(report, "Pipelined"):
            continue
        native = native_starts(output, arguments, expected)
        if seed // 4 % 2:
            simulated = simulated_starts(arguments, expected, "--set", "queue.kind=hardware", passes, bitcode)
        else:
            simulated = simulated_starts(arguments, expected, output)
        counts[f"{variant} pipelines started natively"] = native
        counts[f"{variant} pipelines started in the simulator"] = simulated
        counts[f"programs that ran a {variant} pipeline"] = int(native + simulated > 0)
    return counts
