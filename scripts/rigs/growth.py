"""The section of scripts/bench that shows how each command's time and memory grow with its input."""

import shlex
from pathlib import Path

from . import large_inputs
from .corpus import PROGRAMS
from .tables import Cell, Table
from .tools import Outcome, kerf, run, scratch

PASSES = "reduce", "dswp", "stages", "modsched", "idem", "idem:model=reexecute", "undo-log", "dmr", "tmr"
VIEWS = "cfg", "loops", "alias", "deps", "sccs", "regions", "pipeline", "schedule"
TRANSFORMS = {
    "opt": "opt -o /dev/null",
    **{f"opt {name}": f"opt -passes={name} -o /dev/null" for name in PASSES},
    "opt modsched": "opt --machine vliw4 -passes=modsched -o /dev/null",
    **{f"analyze {view}": f"analyze {view} -o /dev/null" for view in VIEWS},
    "cc": "cc -passes=idem -O2 -c -o out.o",
    "opt --html": "opt -passes=idem -o /dev/null --html out.html",
}
RUNS = {
    "sim": "sim",
    "sim --check-deps": "sim --check-deps",
    "profile": "profile -o /dev/null",
    "compare": "compare -passes=idem",
    "sweep": "sweep --vary cores=1,2 -o sweep",
}


def outcome(line: str, *more: str | Path) -> Outcome:
    with scratch() as folder:
        return run(Path(kerf()).resolve(), *shlex.split(line), *more, cwd=folder)


def row(name: str, outcomes: list[Outcome]) -> list[Cell]:
    usual, large = outcomes[1:]
    ratios = large.cpu_seconds / usual.cpu_seconds, large.peak_bytes / usual.peak_bytes
    return [name, *(each.cpu_seconds for each in outcomes), *ratios]


def measure(small: bool) -> None:
    least, usual = PROGRAMS["sha256"], PROGRAMS["dijkstra" if small else "zlib"]
    copies = large_inputs.renamed_copies(usual.bitcode(), 10)
    growth = ["time, x 10", "memory, x 10"]
    table = Table("CPU seconds as a program grows", ["command", least.name, usual.name, f"{usual.name} x 10", *growth])
    for name, line in TRANSFORMS.items():
        table.add(row(name, [outcome(line, module) for module in (least.bitcode(), usual.bitcode(), copies)]))
    runs = [(least.bitcode(), "main", least), (usual.bitcode(), "main", usual), (copies, "main.copy0", usual)]
    for name, line in RUNS.items():
        each = [outcome(line, module, "--entry", entry, "--", *one.arguments(True)) for module, entry, one in runs]
        table.add(row(name, each))

    sizes = (30, 100, 1_000) if small else (100, 2_000, 20_000)
    table = Table("CPU seconds as one function grows", ["command", *(f"{size:,}" for size in sizes), *growth])
    for name, line in TRANSFORMS.items():
        table.add(row(name, [outcome(line, large_inputs.one_function(size)) for size in sizes]))
