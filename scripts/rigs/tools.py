"""Running kerf and outside tools, and caching what they build."""

import argparse
import fcntl
import hashlib
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
HARNESS = ROOT / "testdata/harness"
CACHE = ROOT / "target/corpus"

CLANG = "clang-22"
OPT = "opt-22"
LLVM_LINK = "llvm-link-22"
LLVM_NM = "llvm-nm-22"

CPU_LIMIT = 1800
ONE_CORE = ("--machine", "mcu")
# What kerf passes to clang for a scalar machine.
SCALAR = (
    "-fno-vectorize",
    "-fno-slp-vectorize",
    "-mllvm",
    "-unroll-runtime=false",
    "-mllvm",
    "-unroll-allow-partial=false",
)
# Generates optimised machine code for IR exactly as it stands.
CODEGEN_ONLY = ("-O2", "-Xclang", "-disable-llvm-passes")

Word = str | Path
Report = dict[str, Any]


class Failure(Exception):
    """A tool failed, or a check found a difference."""


class Timeout(Failure):
    """A command used up its time."""


@dataclass(frozen=True)
class Outcome:
    """What a command printed and used."""

    stdout: bytes
    stderr: str
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def run(
    *command: Word,
    cpu_limit: int = CPU_LIMIT,
    env: dict[str, str] | None = None,
    cwd: Path | None = None,
    stdin: Path = Path(os.devnull),
) -> Outcome:
    """Runs a command that must succeed. The limit is on CPU seconds, so a busy machine does not trip it."""
    words = [str(word) for word in command]
    with stdin.open("rb") as source, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(words, stdin=source, stdout=stdout, stderr=stderr, env=env, cwd=cwd)
        except OSError as error:
            raise Failure(f"cannot run {words[0]}: {error.strerror}") from error
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (cpu_limit, cpu_limit + 1))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        output, messages = stdout.read(), stderr.read().decode(errors="replace")
    if process.returncode == -signal.SIGXCPU:
        raise Timeout(f"{shlex.join(words)}\ndid not end within {cpu_limit} s")
    if process.returncode != 0:
        last_lines = "\n".join(messages.splitlines()[-20:])
        raise Failure(f"{shlex.join(words)}\nended with status {process.returncode}\n{last_lines}")
    return Outcome(output, messages, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def run_visibly(*command: Word) -> None:
    """Runs a command that must succeed on the terminal, where it can show progress or ask for a password."""
    if status := subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
        raise Failure(f"{shlex.join(map(str, command))} ended with status {status}")


def setup(*groups: str) -> None:
    run_visibly(ROOT / "scripts/setup", *groups)


@cache
def kerf() -> Word:
    """The binary that $KERF names, or else a fresh release build."""
    if "KERF" in os.environ:
        return os.environ["KERF"]
    manifest = ("--manifest-path", ROOT / "Cargo.toml")
    run_visibly("cargo", "build", "--release", *manifest)
    metadata = json.loads(run("cargo", "metadata", "--format-version=1", "--no-deps", *manifest).stdout)
    return Path(metadata["target_directory"]) / "release/kerf"


def run_kerf(
    command: str, *arguments: Word, cpu_limit: int = CPU_LIMIT, stdin: Path = Path(os.devnull)
) -> tuple[Outcome, Report]:
    """Runs a kerf command and reads its report."""
    with scratch() as folder:
        report = folder / "report.json"
        outcome = run(kerf(), command, "--report", report, *arguments, cpu_limit=cpu_limit, stdin=stdin)
        return outcome, json.loads(report.read_bytes())


def fastest_in_turns(commands: Sequence[Sequence[Word]], repeats: int, **options: Any) -> list[Outcome]:
    """The order flips each round, since processes take the cores in turn, and one core may be slower for a while."""
    outcomes: list[list[Outcome]] = [[] for _ in commands]
    for turn in range(repeats):
        for command, own in list(zip(commands, outcomes, strict=True))[:: -1 if turn % 2 else 1]:
            own.append(run(*command, **options))
    return [min(own, key=lambda outcome: outcome.seconds) for own in outcomes]


def expect_same(expected: bytes, actual: bytes) -> None:
    """Fails with the first line that differs."""
    lines = zip_longest(expected.splitlines(keepends=True), actual.splitlines(keepends=True))
    for number, (wanted, found) in enumerate(lines, start=1):
        if wanted != found:
            raise Failure(f"the output differs at line {number}\nexpected {wanted!r}\nfound    {found!r}")


def remarks(report: Report, name: str) -> list[dict[str, Any]]:
    """The `args` of every remark with this name."""
    return [remark["args"] for remark in report["remarks"] if remark["name"] == name]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="kerf-") as folder:
        yield Path(folder)


def cached(output: Path, inputs: Iterable[Word], build: Callable[[], object]) -> Path:
    """Calls `build` unless `output` was made from the same inputs: strings, and the contents of paths."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else os.fsencode(item))
        digest.update(b"\0")
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.with_name(output.name + ".stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != digest.hexdigest() or not output.exists():
            stamp.truncate(0)
            build()
            stamp.write(digest.hexdigest())
    return output


def compile_cached(output: Path, *arguments: Word, headers: Iterable[Path] = ()) -> Path:
    """Runs clang unless `output` is up to date. Input files must be given as paths."""
    return cached(output, [*arguments, *headers], lambda: run(CLANG, *arguments, "-o", output))


def choices_from(known: Collection[str]) -> Callable[[str], list[str]]:
    """An argparse type for a comma-separated list of known names."""

    def parse(text: str) -> list[str]:
        names = text.split(",")
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return names

    return parse


def positive(text: str) -> int:
    """An argparse type."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run_script(main: Callable[[], int]) -> None:
    """Exits with the status of `main`, or with a message when a tool fails."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
