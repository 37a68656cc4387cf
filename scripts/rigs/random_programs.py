"""Programs from csmith, and modules from llvm-stress."""

import re
import shlex
from pathlib import Path
from random import Random

from .tools import CLANG, kerf, run

# A csmith program nearly always ends at once or never.
NATIVE_CPU_LIMIT = 1
SMALL = ("--max-funcs", "2", "--max-block-size", "3", "--max-block-depth", "4", "--max-expr-complexity", "4")
# csmith indents by four, so these are a function's outermost loops, and the statements at the top of their bodies.
OUTER_LOOP = re.compile(r"^    for .*\n    \{ /\* block id.*\n(?:     .*\n)*", re.MULTILINE)
STATEMENT = re.compile(r"^        (?![ {}]|else)", re.MULTILINE)


def csmith_flags(seed: int) -> list[str]:
    return [f"-O{seed % 4}", "-g" if seed // 4 % 2 else "-g0"]


def generate(seed: int, options: list[str], folder: Path) -> str:
    # csmith leaves a file in its working directory.
    return run("csmith", "--seed", str(seed), *options, cwd=folder).stdout.decode()


def with_markers(seed: int, options: list[str], folder: Path) -> str:
    """Many programs have no loop to mark, so the seed draws others until one has."""
    random = Random(seed)

    def mark(statement: re.Match[str]) -> str:
        return statement[0] + random.choice(["", "KERF_STAGE(); ", "KERF_PARALLEL_STAGE(); "])

    while True:
        plain = generate(random.getrandbits(31), [*options, "--no-volatiles", "--no-jumps"], folder)
        marked = OUTER_LOOP.sub(lambda loop: STATEMENT.sub(mark, loop[0]), plain)
        if marked != plain:
            return "#include <kerf.h>\n" + marked


def csmith(seed: int, small: bool, folder: Path, marked: bool = False) -> Path:
    source, bitcode = folder / "program.c", folder / "program.bc"
    source.write_text((with_markers if marked else generate)(seed, list(SMALL if small else ()), folder))
    kerf_flags = shlex.split(run(kerf(), "runtime", "--cflags").stdout.decode()) if marked else []
    flags = [*csmith_flags(seed), "-w", "-I/usr/include/csmith", *kerf_flags]
    run(CLANG, *flags, "-c", "-emit-llvm", source, "-o", bitcode)
    return bitcode


def stress(seed: int, folder: Path) -> Path:
    """Without a target, the passes that need the runtime would refuse the module."""
    module = folder / "module.ll"
    text = run("llvm-stress-22", f"-seed={seed}", f"-size={(20, 100, 300)[seed % 3]}").stdout
    module.write_bytes(b'target triple = "x86_64-pc-linux-gnu"\n' + text)
    return module
