"""Running kerf and outside tools, and caching what they build."""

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
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
HARNESS = ROOT / "testdata/harness"
CACHE = ROOT / "target/corpus"

CLANG = "clang-22"
OPT = "opt-22"
LLVM_LINK = "llvm-link-22"

SCALAR = ("-fno-vectorize", "-fno-slp-vectorize")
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
    """What a command printed and used. `seconds` is CPU time, which other load disturbs least."""

    stdout: bytes
    stderr: str
    seconds: float
    peak_bytes: int


def run(*command: Word, timeout: float = 1800, env: dict[str, str] | None = None) -> Outcome:
    """Runs a command that must succeed."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=env)
        except OSError as error:
            raise Failure(f"cannot run {words[0]}: {error.strerror} (see scripts/setup)") from error
        timer = threading.Timer(timeout, process.terminate)
        timer.daemon = True
        timer.start()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        timer.cancel()
        stdout.seek(0)
        stderr.seek(0)
        outcome = Outcome(
            stdout.read(),
            stderr.read().decode(errors="replace"),
            usage.ru_utime + usage.ru_stime,
            usage.ru_maxrss * 1024,
        )
    if process.returncode == -signal.SIGTERM:
        raise Timeout(f"{shlex.join(words)}\ndid not end within {timeout:g} s")
    if process.returncode != 0:
        last_lines = "\n".join(outcome.stderr.splitlines()[-20:])
        raise Failure(f"{shlex.join(words)}\nended with status {process.returncode}\n{last_lines}")
    return outcome


def setup(*group: str) -> None:
    """Runs scripts/setup on the terminal, where sudo may ask for a password."""
    if subprocess.run([ROOT / "scripts/setup", *group], check=False).returncode != 0:
        raise Failure("scripts/setup failed")


@cache
def kerf() -> Path:
    """The binary that $KERF names, or else a fresh release build."""
    if "KERF" in os.environ:
        return Path(os.environ["KERF"])
    manifest = ("--manifest-path", ROOT / "Cargo.toml")
    run("cargo", "build", "--release", *manifest)
    metadata = json.loads(run("cargo", "metadata", "--format-version=1", "--no-deps", *manifest).stdout)
    return Path(metadata["target_directory"]) / "release/kerf"


def run_kerf(command: str, *arguments: Word) -> tuple[Outcome, Report]:
    """Runs a kerf command and reads its report."""
    with scratch() as folder:
        report = folder / "report.json"
        outcome = run(kerf(), command, "--report", report, *arguments)
        return outcome, json.loads(report.read_bytes())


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


def run_script(main: Callable[[], int]) -> None:
    """Exits with the status of `main`, or with a message when a tool fails."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
