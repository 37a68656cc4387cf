"""The programs of testdata/corpus/corpus.toml, and their cached builds under target/corpus/."""

import argparse
import tomllib
from dataclasses import dataclass
from pathlib import Path

from .tools import (
    CACHE,
    CLANG,
    CODEGEN_ONLY,
    LLVM_LINK,
    ROOT,
    SCALAR,
    Report,
    Word,
    cached,
    choices_from,
    compile_cached,
    expect_same,
    run,
    run_kerf,
    scratch,
)

SOURCES = ROOT / "testdata/corpus"
HEADERS = sorted(SOURCES.glob("*.h"))
MANIFEST = tomllib.loads((SOURCES / "corpus.toml").read_text(encoding="utf-8-sig"))
IMAGES = CACHE / "images"

LINE_TABLES = "-gline-tables-only"
RISCV = ("--target=riscv64-linux-gnu", "-march=rv64gc", "-static", "-fuse-ld=lld")


@dataclass(frozen=True)
class Program:
    name: str
    outside: bool
    sources: list[Path]
    flags: list[str]
    args: list[str]
    small_args: list[str]

    def arguments(self, small: bool = False) -> list[str]:
        """The program's arguments, after generating the images that they name."""
        words = self.small_args if small else self.args
        for path in map(Path, words):
            if path.parent == IMAGES:
                make_image(path)
        return words

    def compiler_flags(self) -> list[str]:
        return ["-O2", *SCALAR, *self.flags]

    def bitcode(self, debug: str = LINE_TABLES) -> Path:
        """The linked -O2 scalar bitcode, with the debug information that the flag `debug` asks for."""
        return self.linked("" if debug == LINE_TABLES else debug, [*self.compiler_flags(), debug])

    def linked(self, suffix: str, flags: list[str]) -> Path:
        """The bitcode of the sources with these flags. `suffix` tells its file from those of other builds."""
        output, flags = CACHE / f"{self.name}{suffix}.bc", [*flags, "-c", "-emit-llvm"]

        def build() -> None:
            with scratch() as folder:
                parts = [folder / f"{source.stem}.bc" for source in self.sources]
                for source, part in zip(self.sources, parts, strict=True):
                    run(CLANG, *flags, source, "-o", part)
                run(LLVM_LINK, *parts, "-o", output)

        return cached(output, [*flags, *self.sources, *HEADERS], build)

    def native(self) -> Path:
        return compile_cached(CACHE / self.name, *CODEGEN_ONLY, self.bitcode(), "-lm")

    def expected(self, small: bool) -> bytes:
        return run(self.native(), *self.arguments(small)).stdout

    def simulate(self, small: bool, *options: Word) -> Report:
        """The report of a run that gave the native output. `options` include the bitcode."""
        outcome, report = run_kerf("sim", *options, "--", *self.arguments(small))
        expect_same(self.expected(small), outcome.stdout)
        return report

    def riscv(self) -> Path:
        """A static RV64GC build from the sources."""
        arguments: list[Word] = [*RISCV, *self.compiler_flags(), *self.sources, "-lm"]
        return compile_cached(CACHE / f"{self.name}.rv64", *arguments, headers=HEADERS)


def make_image(path: Path) -> None:
    maker = compile_cached(CACHE / "make_image", "-O1", SOURCES / "make_image.c", headers=HEADERS)
    side = str(MANIFEST["images"][path.name])
    cached(path, [maker, side], lambda: run(maker, side, path))


def expand(words: list[str]) -> list[str]:
    return [word.format(crates=CACHE / "crates", images=IMAGES) for word in words]


PROGRAMS = {
    entry["name"]: Program(
        name=entry["name"],
        outside=entry["outside"],
        sources=[SOURCES / source for source in expand(entry["sources"])],
        flags=expand(entry.get("flags", [])),
        args=expand(entry.get("args", [])),
        small_args=expand(entry["small_args"]),
    )
    for entry in MANIFEST["program"]
}


def add_selection(parser: argparse.ArgumentParser) -> None:
    """Adds the options `programs` and `small`."""
    parser.add_argument(
        "--programs",
        type=lambda names: [PROGRAMS[name] for name in choices_from(PROGRAMS)(names)],
        default=list(PROGRAMS.values()),
        metavar="NAME,...",
        help="corpus programs (default: all)",
    )
    parser.add_argument("--small", action="store_true", help="use the small inputs")
