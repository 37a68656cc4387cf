"""Puts one module through one random draw, and shrinks it if that fails."""

import json
import re
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from . import checks, pipelines
from .draws import FLOWS, Draw
from .random_programs import NATIVE_CPU_LIMIT
from .tools import (
    CACHE,
    CLANG,
    HARNESS,
    ROOT,
    Failure,
    Report,
    Timeout,
    compile_cached,
    expect_same,
    kerf,
    run,
    run_kerf,
    scratch,
)

# A pass or a run that takes longer than this counts as hanging.
CPU_LIMIT = 300


class Unfit(Exception):
    """The module cannot show a fault of kerf's."""


def transform(module: Path, draw: Draw, output: Path) -> Report:
    flags = [*draw.machine, *(["--whole-program"] if draw.whole_program else [])]
    flows = output.with_suffix(".flows")
    passes = [text.replace(FLOWS, str(flows)) for text in draw.passes]
    if passes != draw.passes:
        run(kerf(), "profile", module, "--flows", flows, cpu_limit=CPU_LIMIT)
    report = run_kerf("opt", *flags, "-passes=" + ",".join(passes), module, "-o", output, cpu_limit=CPU_LIMIT)[1]
    if draw.seed % 4 == 0 and not draw.passes[-1].startswith(("default", "function", "inline")):
        again = run(kerf(), "opt", *flags, f"-passes={passes[-1]}", "-S", output).stdout
        if again != run(kerf(), "opt", "-S", output).stdout:
            raise Failure("a second run of the last pass changes the module")
    return report


def output_of(bitcode: Path, draw: Draw) -> bytes:
    if draw.simulated:
        command = (kerf(), "sim", "-q", *draw.machine, *draw.faults, f"--seed={draw.seed}", bitcode)
        return run(*pipelines.PATIENCE, *command, cpu_limit=CPU_LIMIT).stdout
    program = bitcode.with_suffix("")
    hook = compile_cached(CACHE / "idle_hook.o", "-c", HARNESS / "idle_hook.c")
    flags = ["-mllvm", "-fast-isel=false", "-fuse-ld=lld", *pipelines.runtime_flags()]
    run(CLANG, bitcode, hook, *flags, "-o", program)
    workers = pipelines.with_workers(pipelines.WORKERS[draw.seed % len(pipelines.WORKERS)])
    return run(*pipelines.PATIENCE, program, env=workers, cpu_limit=CPU_LIMIT).stdout


def examine(module: Path, draw: Draw, runs: bool, folder: Path) -> Counter[str]:
    """Gives the passes that changed something. Only a whole program `runs`."""
    try:
        expected = checks.native_output(module, folder, NATIVE_CPU_LIMIT) if runs else None
    except Failure as failure:
        raise Unfit("does not end natively" if isinstance(failure, Timeout) else "fails natively") from failure
    try:
        report = transform(module, draw, folder / "transformed.bc")
    except Failure as failure:
        if re.search(r"kerf: error: .*KERF_\w*STAGE\(\)", str(failure)):
            raise Unfit("has no marker left, or one that cannot work") from failure
        raise
    if expected is not None:
        expect_same(expected, output_of(folder / "transformed.bc", draw))
    passed = {remark["pass"] for remark in report["remarks"] if remark["kind"] == "passed"}
    return Counter(f"changed by {name}" for name in passed)


def symptom(failure: Failure) -> str:
    """What must stay the same while a module shrinks."""
    kinds = r"ended with status \S+|did not end|output differs|second run|panicked at \S+|kerf: error: [^\d%@\n]*"
    return "; ".join(re.findall(kinds, str(failure)))


def still_fails(case: Path, module: Path) -> bool:
    known = json.loads(case.read_bytes())
    with scratch() as folder:
        try:
            # Shrinking makes undefined programs, whose output often changes with the optimiser.
            if known["runs"]:
                run(CLANG, "-O2", module, "-lm", "-o", folder / "optimised")
                optimised = run(folder / "optimised", cpu_limit=NATIVE_CPU_LIMIT).stdout
                expect_same(checks.native_output(module, folder, NATIVE_CPU_LIMIT), optimised)
        except Failure:
            return False
        try:
            examine(module, Draw(**known["draw"]), known["runs"], folder)
        except Failure as failure:
            return bool(symptom(failure) == known["symptom"])
        except Unfit:
            pass
        return False


def keep(module: Path, draw: Draw, runs: bool, failure: Failure, kept: Path) -> None:
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copy(module, kept)
    case = {"module": module.name, "draw": asdict(draw), "runs": runs, "symptom": symptom(failure)}
    (kept / "case.json").write_text(json.dumps(case, indent=2) + "\n")
    (kept / "failure.txt").write_text(f"{failure}\n")


def shrink(kept: Path) -> Path:
    case, test, reduced = kept / "case.json", kept / "still-fails", kept / "reduced.ll"
    command = [sys.executable, str(ROOT / "scripts/hunt"), "test", str(case.resolve())]
    test.write_text(f'#!/bin/sh\nKERF={shlex.quote(str(kerf()))} exec {shlex.join(command)} "$1"\n')
    test.chmod(0o755)
    module = kept / json.loads(case.read_bytes())["module"]
    run("llvm-reduce-22", f"--test={test.resolve()}", "--max-pass-iterations=1", module, "-o", reduced)
    if reduced.read_bytes().startswith(b"BC"):
        reduced.write_bytes(run("llvm-dis-22", reduced, "-o", "-").stdout)
    return reduced
