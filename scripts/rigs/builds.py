"""Outside code, built by Make and by CMake with clang and with kerf-cc."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path

from .corpus import Program
from .tools import ROOT, Outcome, run

PROJECT = ROOT / "testdata/builds"


def with_make(program: Program, compiler: str, flags: list[str], folder: Path) -> Outcome:
    main, *sources = program.sources
    variables = [f"MAIN={main}", f"SOURCES={' '.join(map(str, sources))}"]
    return run("make", "-f", PROJECT / "Makefile", *variables, env=environment(program, compiler, flags), cwd=folder)


def with_cmake(program: Program, compiler: str, flags: list[str], folder: Path) -> Outcome:
    """Returns what building took, without configuring."""
    main, *sources = program.sources
    variables = [f"-DMAIN={main}", f"-DSOURCES={';'.join(map(str, sources))}"]
    run("cmake", "-S", PROJECT, "-B", folder, *variables, env=environment(program, compiler, flags))
    return run("cmake", "--build", folder)


def environment(program: Program, compiler: str, flags: list[str]) -> dict[str, str]:
    return {**os.environ, "CC": compiler, "CFLAGS": shlex.join(["-O2", *program.flags, *flags])}


# Each leaves `program` in the folder.
TOOLS: dict[str, Callable[[Program, str, list[str], Path], Outcome]] = {"Make": with_make, "CMake": with_cmake}
