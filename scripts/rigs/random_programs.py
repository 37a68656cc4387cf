"""Programs from csmith, and modules from llvm-stress."""

from pathlib import Path

from .tools import CLANG, run

# A csmith program nearly always ends at once or never.
NATIVE_CPU_LIMIT = 1
SMALL = ("--max-funcs", "2", "--max-block-size", "3", "--max-block-depth", "4", "--max-expr-complexity", "4")


def csmith_flags(seed: int) -> list[str]:
    return [f"-O{seed % 4}", "-g" if seed // 4 % 2 else "-g0"]


def csmith(seed: int, small: bool, folder: Path) -> Path:
    source, bitcode = folder / "program.c", folder / "program.bc"
    # csmith leaves a file in its working directory.
    run("csmith", "--seed", str(seed), *(SMALL if small else ()), "--output", source.name, cwd=folder)
    run(CLANG, *csmith_flags(seed), "-w", "-I/usr/include/csmith", "-c", "-emit-llvm", source, "-o", bitcode)
    return bitcode


def stress(seed: int, folder: Path) -> Path:
    """Without a target, the passes that need the runtime would refuse the module."""
    module = folder / "module.ll"
    text = run("llvm-stress-22", f"-seed={seed}", f"-size={(20, 100, 300)[seed % 3]}").stdout
    module.write_bytes(b'target triple = "x86_64-pc-linux-gnu"\n' + text)
    return module
