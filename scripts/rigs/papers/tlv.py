"""Variation-Tolerant OpenMP Tasking on Tightly-Coupled Processor Clusters, and the gains of each policy."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from statistics import fmean

from scipy.optimize import linprog  # type: ignore[import-untyped]

from .. import charts, tools
from ..charts import Labels, Series
from ..sweeps import Sweep, half_width, mean_by_seed, series, sweep
from ..tables import Table
from ..tools import Report, Word
from . import Settings

FOLDER = tools.ROOT / "testdata/kernels"
KERNELS = ["camera", "corners", "edges", "features", "jpeg", "motion", "warp"]
# In the order of their directives in mixes.c.
MIXES = ["logical", "add, subtract", "arithmetic shift", "logical shift", "multiply", "mixed"]
# The arguments of shapes.c.
SHAPES = [
    "rounds 400 1 1000",
    "rounds 4 40 1000",
    "rounds 16 20 1000",
    "rounds 1000 2 20",
    "uneven 100 4 200",
    "chains 8 40 1000",
    "chains 24 20 1000",
    "stencil 32 15 1000",
    "wavefront 24 24 1000",
    "tree 2 9 1000",
    "tree 6 4 100",
]

POLICY, TEMPERATURE = "scheduler.policy", "variation.temperature"
THRESHOLD, ESCAPES = "scheduler.tlv.threshold", "scheduler.tlv.escapes"
VARIATION = "--set=variation.enabled=true"
RIVALS = ["steal", "tlv", "earliest-finish"]
TEMPERATURES = [10, 40, 70, 100]
MAKESPAN = "region.cycles"
ENTRY_BYTES = 4
FINALISTS = 6

# A sample, with a value for each seed, by program.
Samples = dict[str, list[float]]


class Lab:
    def __init__(self, settings: Settings) -> None:
        self.folder, self.small = settings.folder, settings.small
        self.seeds, self.few_seeds = (2, 2) if self.small else (10, 3)
        self.kernels = ["--each", *(str(FOLDER / f"{name}.c") for name in KERNELS[: 2 if self.small else None])]

    def sweep(self, vary: Mapping[str, Sequence[object]], *arguments: Word, seeds: int | None = None) -> Sweep:
        return sweep(self.folder / "runs", vary, "--machine=cluster16", f"--seeds={seeds or self.seeds}", *arguments)

    def immune(self, vary: Mapping[str, Sequence[object]], *arguments: Word) -> Sweep:
        """Nothing is random without variation, so one seed is enough."""
        return self.sweep(vary, *arguments, seeds=1)


def redraw(settings: Settings) -> None:
    lab = Lab(settings)
    by_task_type(lab)
    by_corner(lab)
    best = best_thresholds(lab)
    overhead(lab, best)
    gains(lab, "gains", "the kernels", [*lab.kernels, *best])
    by_temperature(lab, best)
    shapes = [f"--program=-- {shape}" for shape in SHAPES[: 2 if lab.small else None]]
    gains(lab, "gains-on-other-graphs", "other task graphs", [str(FOLDER / "shapes.c"), *shapes, *best])


def one_nominal_core(*iterations: int) -> list[Word]:
    keys = ["cores=1", "variation.frequency_limit_mhz=850"]
    programs = [f"--program=-- 1 {count}" for count in iterations]
    return [FOLDER / "mixes.c", VARIATION, *(f"--set={key}" for key in keys), *programs]


def type_vulnerabilities(runs: Iterable[Report]) -> list[list[float]]:
    """A sample for each task type."""
    by_seed = [[kind["tlv"] for kind in run["tasks"]["types"]] for run in runs]
    return [list(sample) for sample in zip(*by_seed, strict=True)]


def by_task_type(lab: Lab) -> None:
    found = lab.sweep({}, *one_nominal_core(10, 100), "--set=variation.voltage=1.1")
    columns = {
        f"{program.split()[-1]} iterations": series(type_vulnerabilities(found.runs(program)))
        for program in found.programs()
    }
    table = Table("TLV by task type, at 25 °C and 1.1 V", ["type", *columns])
    for index, name in enumerate(MIXES):
        table.add([name, *(f"{column.values[index]:.4f}" for column in columns.values())])
    table.add(["highest over lowest", *(f"{max(it.values) / min(it.values):.1f}" for it in columns.values())])
    groups = [name.replace(" ", "\n") for name in MIXES]
    charts.bars(lab.folder / "task-types.svg", Labels("TLV at 25 °C and 1.1 V", "task type", "TLV"), groups, columns)


def by_corner(lab: Lab) -> None:
    voltages = [round(0.88 + 0.02 * step, 2) for step in range(12)]
    for name, unit, values, fixed in [
        ("temperature", "°C", [*range(0, 141, 20)], "voltage=1.1"),
        ("voltage", "V", voltages, "temperature=25"),
    ]:
        found = lab.sweep({f"variation.{name}": values}, *one_nominal_core(100), f"--set=variation.{fixed}")
        [program] = found.programs()
        means = series([mean_by_seed(type_vulnerabilities(found.runs(program, value))) for value in values])
        title = f"Mean TLV of the six types by {name}"
        table = Table(title, [unit, "TLV"])
        for value, mean in zip(values, means.values, strict=True):
            table.add([str(value), f"{mean:.4f}"])
        charts.lines(lab.folder / f"{name}.svg", Labels(title, f"{name} ({unit})", "TLV"), values, {"TLV": means})


def ratios(name: str, found: Sweep, above: Sequence[object], below: Sequence[object]) -> Samples:
    """One cell's figure over another's, with the same program and seed."""
    return {
        program: [
            first / second
            for first, second in zip(
                found.figures(name, program, *above), found.figures(name, program, *below), strict=True
            )
        ]
        for program in found.programs()
    }


def net_gains(varying: Samples, immune: Samples) -> Samples:
    """From speed-ups over fifo to gains: what a policy also wins with no variation does not count."""
    return {program: [speedup - immune[program][0] for speedup in sample] for program, sample in varying.items()}


def overall(samples: Samples) -> list[float]:
    return mean_by_seed(list(samples.values()))


def percent(sample: Sequence[float]) -> str:
    return f"{fmean(sample):+.1%}" + (f" ±{half_width(sample):.1%}" if len(sample) > 1 else "")


def best_thresholds(lab: Lab) -> list[str]:
    """The options that give tlv its highest gain on the kernels: a grid with few seeds, then its best with all."""
    thresholds = [0.1, 0.2] if lab.small else [0.02, 0.05, 0.1, 0.125, 0.15, 0.175, 0.2, 0.25, 0.3]
    limits = [5, 1000] if lab.small else [5, 100, 1000, 10000]
    # With no errors, no threshold is ever passed.
    immune = ratios(MAKESPAN, lab.immune({POLICY: ["fifo", "tlv"]}, *lab.kernels), ["fifo"], ["tlv"])

    def measure(thresholds: list[float], limits: list[int], seeds: int) -> dict[tuple[float, int], list[float]]:
        grid: dict[str, Sequence[object]] = {POLICY: ["fifo", "tlv"], THRESHOLD: thresholds, ESCAPES: limits}
        varying = lab.sweep(grid, *lab.kernels, VARIATION, seeds=seeds)
        return {
            pair: overall(net_gains(ratios(MAKESPAN, varying, ["fifo", *pair], ["tlv", *pair]), immune))
            for pair in product(thresholds, limits)
        }

    found = measure(thresholds, limits, lab.few_seeds)
    table = Table("Gain of tlv by its thresholds", ["TLV threshold", *(f"{limit} escapes" for limit in limits)])
    for threshold in thresholds:
        table.add([str(threshold), *(f"{fmean(found[threshold, limit]):+.1%}" for limit in limits)])
    lines = {f"{limit} escapes": series([found[threshold, limit] for threshold in thresholds]) for limit in limits}
    charts.lines(lab.folder / "thresholds.svg", Labels("Gain of tlv", "TLV threshold", "gain"), thresholds, lines)

    finalists = sorted(found, key=lambda pair: -fmean(found[pair]))[:FINALISTS]
    final = {pair: measure([pair[0]], [pair[1]], lab.seeds)[pair] for pair in finalists}
    table = Table("The best of them, with every seed", ["threshold, escapes", "gain"])
    for (threshold, limit), sample in final.items():
        table.add([f"{threshold}, {limit}", percent(sample)])
    threshold, limit = max(final, key=lambda pair: fmean(final[pair]))
    print(f"\nWhat follows has {THRESHOLD}={threshold} and {ESCAPES}={limit}.")
    return [f"--set={THRESHOLD}={threshold}", f"--set={ESCAPES}={limit}"]


def overhead(lab: Lab, best: list[str]) -> None:
    found = lab.immune({POLICY: ["fifo", *RIVALS]}, *lab.kernels, *best)
    speeds = {policy: ratios(MAKESPAN, found, ["fifo"], [policy]) for policy in RIVALS}
    table = Table("Speed over fifo's on an immune cluster", ["kernel", "tasks", "table bytes", *RIVALS])
    for kernel in found.programs():
        [run] = found.runs(kernel, "tlv")
        size = len(run["tasks"]["types"]) * len(run["cores"]) * ENTRY_BYTES
        table.add([kernel, run["tasks"]["count"], size, *(f"{speeds[policy][kernel][0]:.4f}" for policy in RIVALS)])
    table.add(["mean", "", "", *(f"{overall(speeds[policy])[0]:.4f}" for policy in RIVALS)])
    bars = {policy: Series([sample[0] for sample in speeds[policy].values()]) for policy in RIVALS[1:]}
    labels = Labels("On an immune cluster", "kernel", "IPC over fifo's")
    charts.bars(lab.folder / "overhead.svg", labels, found.programs(), bars, base=1)


def by_temperature(lab: Lab, best: list[str]) -> None:
    policies = RIVALS[1:]
    grid: dict[str, Sequence[object]] = {POLICY: ["fifo", *policies], TEMPERATURE: TEMPERATURES}
    found = lab.sweep(grid, *lab.kernels, *best, VARIATION, seeds=lab.few_seeds)
    kernels, names = found.programs(), [f"{degrees} °C" for degrees in TEMPERATURES]
    for policy in policies:
        # The program's instructions are the same under each policy, so IPC goes with speed.
        speeds = [ratios(MAKESPAN, found, ["fifo", degrees], [policy, degrees]) for degrees in TEMPERATURES]
        escapes = [
            {kernel: found.figures("tasks.escapes_per_task", kernel, policy, degrees) for kernel in kernels}
            for degrees in TEMPERATURES
        ]
        for file, what, base, columns in (
            ("ipc", "IPC over fifo's", 1, speeds),
            ("escapes", "Escapes a task", 0, escapes),
        ):
            rows = [{**column, "mean": overall(column)} for column in columns]
            table = Table(f"{what}, with {policy}", ["kernel", *names])
            for kernel in rows[0]:
                table.add([kernel, *(fmean(row[kernel]) for row in rows)])
            bars = {name: series(list(row.values())) for name, row in zip(names, rows, strict=True)}
            charts.bars(lab.folder / f"{file}-{policy}.svg", Labels(policy, "kernel", what), list(rows[0]), bars, base)


def lower_bound(runs: Sequence[Report]) -> float:
    """The makespan of the best fractional assignment of the tasks, at the mean costs that the runs measured."""
    cycles: Counter[tuple[int, int]] = Counter()
    instructions: Counter[tuple[int, int]] = Counter()
    work: defaultdict[int, float] = defaultdict(float)
    for run in runs:
        for kind, figures in enumerate(run["tasks"]["types"]):
            for on_core in figures["cores"]:
                cycles[kind, on_core["core"]] += on_core["cycles"]
                instructions[kind, on_core["core"]] += on_core["instructions"]
                work[kind] += on_core["instructions"] / len(runs)
    cores = range(len(runs[0]["cores"]))
    measured = {pair: work[pair[0]] * cycles[pair] / count for pair, count in instructions.items() if count}
    # A pair that never ran is given the type's lowest cost, which keeps the result a bound.
    lowest = {kind: min(cost for pair, cost in measured.items() if pair[0] == kind) for kind in work}
    costs = {pair: measured.get(pair, lowest[pair[0]]) for pair in product(work, cores)}
    # The variables are each core's share of each type, and last the makespan.
    solution = linprog(
        [*(0 for _ in costs), 1],
        A_ub=[[*(cost * (pair[1] == core) for pair, cost in costs.items()), -1] for core in cores],
        b_ub=[0 for _ in cores],
        A_eq=[[*(pair[0] == kind for pair in costs), 0] for kind in work],
        b_eq=[1 for _ in work],
    )
    if not solution.success:
        raise tools.Failure(f"no lower bound: {solution.message}")
    return float(solution.fun)


def gains(lab: Lab, file: str, subject: str, programs: Sequence[str]) -> None:
    grid = {POLICY: ["fifo", *RIVALS]}
    varying, immune = lab.sweep(grid, *programs, VARIATION), lab.immune(grid, *programs)
    columns = {
        policy: net_gains(*(ratios(MAKESPAN, found, ["fifo"], [policy]) for found in (varying, immune)))
        for policy in RIVALS
    }
    ours, names = RIVALS[-1], varying.programs()
    bounds = {
        name: lower_bound([run for policy in grid[POLICY] for run in varying.runs(name, policy)]) for name in names
    }
    beside = {
        "speed over steal": ratios(MAKESPAN, varying, ["steal"], [ours]),
        "over the bound": {name: [it / bounds[name] for it in varying.figures(MAKESPAN, name, ours)] for name in names},
    }
    for samples in *columns.values(), *beside.values():
        samples["mean"] = overall(samples)
    table = Table(f"Gain over fifo on {subject}", ["program", *(f"{policy:>13}" for policy in RIVALS), *beside])
    for name in *names, "mean":
        cells = [percent(samples[name]) for samples in columns.values()]
        table.add([name.removeprefix("shapes "), *cells, *(fmean(samples[name]) for samples in beside.values())])
    groups = [name.removeprefix("shapes ").replace(" ", "\n", 1) for name in [*names, "mean"]]
    bars = {policy: series(list(samples.values())) for policy, samples in columns.items()}
    charts.bars(lab.folder / f"{file}.svg", Labels(f"Gain over fifo on {subject}", "program", "gain"), groups, bars)
