"""Under many faults of each kind a cut program gives its fault-free output, and without its cuts it does not."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from .regions import without_cuts
from .tools import ONE_CORE, Failure, Report, expect_same, kerf, run, run_kerf

WANTED = 10_000
KINDS = {"checkpoint": ["power"], "reexecute": ["transient", "exception", "mis-speculation", "timing"]}
# With fewer cuts, most faults fall near the starts of a few long regions. So bounded regions are tried too.
FEW_CUTS = 1_000
BOUND = "max-region=256"
# A program that has gone wrong may loop for ever. It gets this many times the cycles that it took with cuts and faults.
MOST_SLOWDOWN = 5


@dataclass(frozen=True)
class Storm:
    """Faults that come once in `interval` cycles, and at most `per_region` times in one region."""

    kind: str
    interval: int
    per_region: int

    def flags(self) -> list[str]:
        keys = [f"faults.kind={self.kind}", f"faults.per_region={self.per_region}"]
        keys += [f"faults.retries={self.per_region}"] if self.per_region else []
        if self.kind == "timing":
            chance = 1 / self.interval
            keys += ["variation.enabled=true", f"variation.table=[[1,0,1,{chance},{chance},{chance}]]"]
        else:
            keys += [f"faults.interval={self.interval}"]
        return [f"--set={key}" for key in keys]


@dataclass(frozen=True)
class Trial:
    ir: Path
    arguments: list[str]
    expected: bytes

    def passes(self, *flags: str) -> Report:
        outcome, report = run_kerf("sim", *ONE_CORE, *flags, self.ir, "--", *self.arguments)
        expect_same(self.expected, outcome.stdout)
        return dict(report["run"])

    def survives(self, kind: str, plain: Report) -> tuple[Storm, Report]:
        """Makes the faults denser until there are enough rollbacks."""
        storm = Storm(kind, max(plain["cycles"] // (3 * WANTED), 10), 8)
        for _ in range(4):
            struck = self.passes(*storm.flags())
            if (rollbacks := struck["faults"]["rollbacks"]) >= WANTED:
                return storm, struck
            per_region = storm.per_region * (2 * WANTED // max(rollbacks, 1))
            storm = Storm(kind, max(storm.interval // 2, 2), min(per_region, 2 * WANTED))
        raise Failure(f"only {rollbacks} faults of the kind {kind} struck")

    def fails(self, storm: Storm, cycles: int) -> str:
        """How it fails. A program that overwrites next to nothing needs its cuts only to get on."""
        for each in storm, replace(storm, per_region=0):
            try:
                self.passes(*each.flags(), f"--max-cycles={MOST_SLOWDOWN * cycles}")
            except Failure as failure:
                if "cannot " in str(failure).splitlines()[-1]:
                    raise
                is_stuck = any(words in str(failure) for words in ("no progress", "passed its limit"))
                return "did not end" if is_stuck else "crashed or gave other output"
        raise Failure(f"with its cuts removed, it still survives faults of the kind {storm.kind}")


def conform(bitcode: Path, arguments: list[str], expected: bytes, folder: Path, options: list[str]) -> Counter[str]:
    def trial(name: str, ir: str) -> Trial:
        (folder / name).write_text(ir)
        return Trial(folder / name, arguments, expected)

    def cut(*more_options: str) -> str:
        passes = f"-passes=idem<{';'.join([*options, *more_options])}>"
        return run(kerf(), "opt", *ONE_CORE, "--whole-program", passes, "-S", bitcode).stdout.decode()

    counts = Counter[str]()
    for model, kinds in KINDS.items():
        ir = cut(f"model={model}")
        whole, bare = trial("cut.ll", ir), trial("bare.ll", without_cuts(ir))
        plain = whole.passes()
        bounded = [trial("bounded.ll", cut(f"model={model}", BOUND))] if plain["cuts"] < FEW_CUTS else []
        figures = [(each, each.passes()) for each in bounded]
        for kind in kinds:
            storm, struck = whole.survives(kind, plain)
            runs = [struck, *(each.survives(kind, its)[1] for each, its in figures)]
            counts[f"rollbacks after faults of the kind {kind}"] += sum(one["faults"]["rollbacks"] for one in runs)
            counts[f"runs without cuts {bare.fails(storm, struck['cycles'])}"] += 1
    return counts
