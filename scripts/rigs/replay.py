"""Running cut IR natively under testdata/harness/replay.c, which executes each region twice."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .tools import CACHE, CLANG, HARNESS, Failure, Report, compile_cached, remarks, run, scratch

IDEM_OPTIONS = "hook=kerf_replay;ids"
# A region that is not idempotent can turn a loop into an endless one.
CPU_LIMIT = 120


@dataclass(frozen=True)
class Replay:
    stdout: bytes
    replayed: int
    isolated: int


def replay(cut_ir: Path, report: Report, level: str, arguments: list[str]) -> Replay:
    """Compiles `cut_ir` with the optimisation flag `level` and runs it. `report` is that of the cutting."""
    harness = compile_cached(CACHE / "replay.o", "-O2", "-c", HARNESS / "replay.c")
    isolates = {cut["id"]: cut["isolates"] for cut in remarks(report, "Cut")}
    with scratch() as folder:
        binary, table = folder / "program", folder / "isolating-cuts"
        table.write_bytes(bytes(isolates.get(cut, False) for cut in range(max(isolates, default=-1) + 1)))
        run(CLANG, level, cut_ir, harness, "-Wl,--wrap=main", "-lm", "-lstdc++", "-o", binary)
        environment = os.environ | {"KERF_ISOLATING_CUTS": str(table)}
        outcome = run(binary, *arguments, env=environment, cpu_limit=CPU_LIMIT)
    counts = re.search(r"replayed (\d+) regions, isolated (\d+)\n\Z", outcome.stderr)
    if not counts:
        raise Failure("the program ended without the harness's counts")
    return Replay(outcome.stdout, replayed=int(counts[1]), isolated=int(counts[2]))
