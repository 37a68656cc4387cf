"""Running RISC-V builds under qemu-user."""

from pathlib import Path

from .tools import CACHE, HARNESS, Outcome, Word, compile_cached, run


def emulate(*arguments: Word) -> Outcome:
    # The guest's start-up walks its environment, so an empty one makes counts repeat.
    return run("qemu-riscv64", *arguments, env={})


def count_instructions(binary: Path, arguments: list[str]) -> int:
    plugin = compile_cached(
        CACHE / "count_instructions.so", "-O2", "-shared", "-fPIC", HARNESS / "count_instructions.c"
    )
    return int(emulate("-plugin", plugin, binary, *arguments).stderr.rpartition("instructions: ")[2])
