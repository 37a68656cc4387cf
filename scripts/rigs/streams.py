"""The section of scripts/bench for stages: each program is trained on a small input and run on large ones."""

import random
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import geometric_mean

from .corpus import PROGRAMS
from .pipeline_figures import FONT
from .pipelines import WORKERS, with_workers
from .tables import Table
from .tools import (
    CACHE,
    CLANG,
    ROOT,
    Failure,
    Outcome,
    Report,
    Word,
    cached,
    compile_cached,
    expect_same,
    fastest_in_turns,
    kerf,
    run,
    run_kerf,
)

SOURCES = ROOT / "testdata/streams"
FOLDER = CACHE / "streams"
PROSE = CACHE / "crates/libsqlite3-sys/sqlite3/sqlite3.c"
# The cluster's L1 holds the working memory of only so many replicas, so it is also measured with no such limit.
MACHINES = {"4 cores": (4, "auto"), "16 cores": (16, "auto"), "4, all in L1": (4, "l1"), "16, all in L1": (16, "l1")}
# A pipeline may take this many times the memory on a stream that is four times as long.
MOST_GROWTH = 1.5


def prose(units: int, seed: int) -> bytes:
    return PROSE.read_bytes()[seed << 18 :][: units * 16384]


def lines(units: int, seed: int) -> bytes:
    words = prose(units // 8 + 1, seed).split()
    return b"".join(b" ".join(words[at * 8 :][:24])[:72] + b"\n" for at in range(units))


def frames(units: int, seed: int) -> bytes:
    maker = compile_cached(FOLDER / "make_frames", "-O2", SOURCES / "make_frames.c")
    return run(maker, str(units), str(28 + 4 * seed), str(seed)).stdout


def samples(units: int, seed: int) -> bytes:
    return random.Random(seed).randbytes(units * 1024 + 100 * seed)


@dataclass(frozen=True)
class Stream:
    """A program, and how to make so many iterations of its input."""

    name: str
    make: Callable[[int, int], bytes]
    trained: int
    simulated: int
    native: int
    more: list[Word] = field(default_factory=list)
    args: tuple[str, ...] = ()

    @property
    def words(self) -> list[Word]:
        return [SOURCES / f"{self.name}.c", *self.more]

    def input(self, units: int, seed: int) -> Path:
        path = FOLDER / f"{self.name}.{units}.{seed}"
        return cached(path, [Path(__file__)], lambda: path.write_bytes(self.make(units, seed)))


ZLIB = PROGRAMS["zlib"]
STREAMS = {
    stream.name: stream
    for stream in [
        Stream("compress", prose, 6, 160, 480, [*ZLIB.flags, *ZLIB.sources[1:]]),
        Stream("transcode", frames, 6, 160, 1500),
        Stream("typeset", lines, 8, 240, 3000, args=(FONT,)),
        Stream("radio", samples, 8, 400, 8000),
        Stream("align", lines, 8, 320, 4000),
    ]
}


def train(stream: Stream) -> str:
    """Returns the pipeline that trusts the training."""
    flows = FOLDER / f"{stream.name}.flows"
    flows.unlink(missing_ok=True)
    run(kerf(), "profile", *stream.words, "--flows", flows, "--", *stream.args, stdin=stream.input(stream.trained, 0))
    return f"-passes=stages:flows={flows}"


def build(stream: Stream, passes: str) -> tuple[Path, Path]:
    """The sequential program is clang's. The other is compiled file by file, as a build would."""
    sequential, pipelined = (FOLDER / f"{stream.name}.{kind}" for kind in ("sequential", "pipelined"))
    run(
        CLANG,
        "-O2",
        *shlex.split(run(kerf(), "runtime", "--cflags").stdout.decode()),
        *stream.words,
        "-lm",
        "-o",
        sequential,
    )
    run(kerf(), "cc", "-O2", passes, *stream.words, "-lm", "-o", pipelined)
    return sequential, pipelined


def natively(stream: Stream, passes: str, repeats: int) -> list[float]:
    """The speed-up on two workers, the seconds of the sequential run, and the growth of memory."""
    sequential, pipelined = build(stream, passes)
    for units, seed in (0, 1), (1, 1), (stream.simulated, 2), (stream.native, 1):
        expected = run(sequential, *stream.args, stdin=stream.input(units, seed)).stdout
        for workers in WORKERS:
            found = run(pipelined, *stream.args, stdin=stream.input(units, seed), env=with_workers(workers))
            expect_same(expected, found.stdout)
    large, quarter = stream.input(stream.native, 1), stream.input(stream.native // 4, 1)
    commands: list[list[Word]] = [[program, *stream.args] for program in (sequential, pipelined)]
    alone, together = (each.seconds for each in fastest_in_turns(commands, repeats, stdin=large, env=with_workers(2)))
    # The peak of a child that Python starts is at least Python's own.
    peaks = [
        int(run("/usr/bin/time", "-f", "%M", pipelined, *stream.args, stdin=each, env=with_workers(5)).stderr)
        for each in (quarter, large)
    ]
    if peaks[1] > MOST_GROWTH * peaks[0]:
        raise Failure(f"{stream.name} takes {peaks[1]} KiB on its large input, and {peaks[0]} on a quarter of it")
    return [alone / together, alone, peaks[1] / peaks[0]]


def simulated(stream: Stream, passes: str) -> list[float]:
    """For each machine, the speed-up and its share of the bound."""

    @cache
    def simulate(placement: str, *more: str) -> tuple[Outcome, Report]:
        words = [*stream.words, "-q", f"--set=memory.placement={placement}", *more, "--", *stream.args]
        return run_kerf("sim", *words, stdin=stream.input(stream.simulated, 1))

    figures = []
    for cores, placement in MACHINES.values():
        (expected, baseline), (found, report) = simulate(placement), simulate(placement, passes, f"--set=cores={cores}")
        expect_same(expected.stdout, found.stdout)
        bound = next(each["args"]["speedup"] for each in report["remarks"] if each["name"] == "Pipelined")
        speedup = baseline["run"]["cycles"] / report["run"]["cycles"]
        figures += [speedup, speedup / bound]
    return figures


def checked(stream: Stream) -> tuple[float, float]:
    """The seconds to compile and to run a training on the large input, which must add nothing that matters."""
    large, flows = stream.input(stream.native, 1), FOLDER / f"{stream.name}.flows"
    run(
        kerf(),
        "sim",
        "-q",
        *stream.words,
        "--machine=mcu",
        "--check-flows",
        flows,
        "--",
        *stream.args,
        stdin=stream.input(stream.simulated, 2),
    )
    (again := flows.with_suffix(".large")).unlink(missing_ok=True)
    timing = run_kerf("profile", *stream.words, "--flows", again, "--", *stream.args, stdin=large)[1]["timing"]
    return timing["compile_seconds"], timing["run_seconds"]


def measure(repeats: int) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    headings = [heading for machine in MACHINES for heading in (machine, "of the bound")]
    table = Table(
        "Marked stages", ["program", *headings, "2 real cores", "training / native", "with compiling", "memory"]
    )
    rows = []
    for stream in STREAMS.values():
        passes = train(stream)
        speedup, seconds, growth = natively(stream, passes, repeats)
        compiling, running = checked(stream)
        rows.append([*simulated(stream, passes), speedup, running / seconds, (compiling + running) / seconds, growth])
        table.add([stream.name, *rows[-1]])
    table.add(["geomean", *map(geometric_mean, zip(*rows, strict=True))])
