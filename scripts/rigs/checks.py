"""What must hold for any program, whether it comes from the corpus, from csmith or from a file."""

import argparse
import os
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from . import faults, pipelines, replay
from .tools import CLANG, ONE_CORE, OPT, Failure, Report, choices_from, expect_same, kerf, positive, run, run_kerf

Item = TypeVar("Item")

# A loop with no end may have become `unreachable`, which must fail natively too.
AS_IT_STANDS = ("-O0", "-mllvm", "-trap-unreachable")


@dataclass
class Subject:
    """A program and its native output. Checks write their files into `folder`."""

    bitcode: Path
    arguments: list[str]
    expected: bytes
    folder: Path
    idem_options: list[str]
    other_builds: Callable[[], list[Path]] = list
    counts: Counter[str] = field(default_factory=Counter)

    def idem(self, *more_options: str) -> str:
        options = ";".join([*self.idem_options, *more_options])
        return f"-passes=idem<{options}>" if options else "-passes=idem"

    def cut(self, name: str, *flags: str) -> tuple[Path, Report]:
        output = self.folder / name
        _, report = run_kerf("opt", *flags, self.idem(replay.IDEM_OPTIONS), self.bitcode, "-o", output)
        return output, report

    @cached_property
    def cut_as_open_module(self) -> tuple[Path, Report]:
        return self.cut("cut.bc")


def native_output(bitcode: Path, folder: Path, cpu_limit: int) -> bytes:
    run(CLANG, *AS_IT_STANDS, bitcode, "-lm", "-o", folder / "native")
    return run(folder / "native", cpu_limit=cpu_limit).stdout


def prints_like_opt(subject: Subject) -> None:
    for bitcode in [subject.bitcode, *subject.other_builds()]:
        expect_same(run(OPT, "-S", bitcode).stdout, run(kerf(), "opt", "-S", bitcode).stdout)


def simulates(subject: Subject, *flags: str) -> Report:
    outcome, report = run_kerf("sim", *ONE_CORE, *flags, subject.bitcode, "--", *subject.arguments)
    expect_same(subject.expected, outcome.stdout)
    return report


def simulates_with_cuts(subject: Subject, *flags: str) -> Report:
    report = simulates(subject, subject.idem(), *flags)
    # Every subject prints, and output is isolated between cuts.
    if report["run"]["cuts"] == 0:
        raise Failure("no cut was executed")
    return report


def has_safe_regions(subject: Subject) -> None:
    # kerf only warns of these, but idem must leave none.
    for clobber in simulates_with_cuts(subject, "--check-regions")["trace"]["regions"]["library_clobbers"]:
        read, write = clobber["read"]["description"], clobber["write"]["description"]
        raise Failure(f"one region holds the {read} and the {write}")


def verifies(subject: Subject) -> None:
    run(kerf(), "opt", "-passes=verify<idem>", "-disable-output", subject.cut_as_open_module[0])


def replays(subject: Subject, cut: tuple[Path, Report], level: str) -> None:
    result = replay.replay(*cut, level, subject.arguments)
    expect_same(subject.expected, result.stdout)
    if result.replayed == 0:
        raise Failure("no region was replayed")


def pipelines_conform(subject: Subject) -> None:
    subject.counts["programs checked with dswp"] = 1
    subject.counts += pipelines.conform(subject.bitcode, subject.arguments, subject.expected, subject.folder)


def survives_faults(subject: Subject) -> None:
    subject.counts += faults.conform(
        subject.bitcode, subject.arguments, subject.expected, subject.folder, subject.idem_options
    )


CHECKS: dict[str, Callable[[Subject], object]] = {
    "opt": prints_like_opt,
    "sim": simulates,
    "sim-idem": simulates_with_cuts,
    "deps": lambda subject: simulates(subject, "--check-deps"),
    "regions": has_safe_regions,
    "verify": verifies,
    "replay": lambda subject: replays(subject, subject.cut_as_open_module, "-O0"),
    "replay-O2": lambda subject: replays(subject, subject.cut_as_open_module, "-O2"),
    "replay-whole": lambda subject: replays(subject, subject.cut("cut-whole.bc", "--whole-program"), "-O2"),
    "dswp": pipelines_conform,
    "faults": survives_faults,
}


@dataclass(frozen=True)
class Verdict:
    name: str
    result: Literal["passed", "failed", "skipped"]
    details: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def judge(name: str, subject: Subject, checks: list[str]) -> Verdict:
    problems = []
    for check in checks:
        try:
            CHECKS[check](subject)
        except Failure as failure:
            problems.append(f"{check}: {failure}")
    return Verdict(name, "failed" if problems else "passed", problems, subject.counts)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options `checks`, `idem` and `jobs`."""
    parser.add_argument(
        "--checks",
        type=choices_from(CHECKS),
        default=[check for check in CHECKS if check not in ("dswp", "faults")],
        metavar="NAME,...",
        help=f"any of {', '.join(CHECKS)} (default: all but dswp and faults)",
    )
    parser.add_argument(
        "--idem", action="append", default=[], metavar="OPTION", help="an option for idem, such as paper"
    )
    add_jobs(parser)


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="programs checked at once")


def campaign(items: Iterable[Item], examine: Callable[[Item], Verdict], jobs: int) -> int:
    """Prints each item's verdict in order. The exit status is 0 when some passed and none failed."""
    kerf()
    totals, counts = Counter[str](), Counter[str]()
    pool = ThreadPoolExecutor(jobs)
    try:
        for verdict in pool.map(examine, items):
            totals[verdict.result] += 1
            counts += verdict.counts
            print(f"{verdict.result:8}{verdict.name}", flush=True)
            for detail in verdict.details:
                print(textwrap.indent(detail, " " * 8), flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    for what, count in sorted(counts.items()):
        print(f"{count:,} {what}")
    started = (counts[f"forced pipelines started {where}"] for where in ("natively", "in the simulator"))
    if counts["programs checked with dswp"] and not all(started):
        print("failed  no pipeline ran, so nothing was shown")
        totals["failed"] += 1
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 0 if totals["passed"] and not totals["failed"] else 1
