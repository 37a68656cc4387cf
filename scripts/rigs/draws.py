"""Random pipelines and machines, drawn among all that kerf allows."""

from dataclasses import dataclass
from random import Random

LLVM_PASSES = (
    "default<O1>",
    "default<O2>",
    "function(sroa,instcombine<no-verify-fixpoint>)",
    "function(sroa,loop-unroll)",
    "inline",
)
IDEM_FLAGS = "ids", "keep-order", "no-guards", "no-unroll", "no-promote", "no-version", "no-inline", "no-weigh"
VLIWS = "vliw1", "vliw2", "vliw4", "c6x"
SCALAR_MACHINES = "mcu", "native", "cluster16"
# Stands for the flows of a training run.
FLOWS = "FLOWS"


@dataclass
class Draw:
    passes: list[str]
    machine: list[str]
    whole_program: bool
    simulated: bool
    seed: int
    faults: list[str]

    def pipeline(self) -> str:
        return "-passes=" + ",".join(self.passes)

    def needs_markers(self) -> bool:
        return any(text.startswith("stages") for text in self.passes)


def some(random: Random, chance: float, *options: str) -> list[str]:
    return [option for option in options if random.random() < chance]


def spelt(name: str, options: list[str]) -> str:
    return f"{name}<{';'.join(options)}>" if options else name


def reduce(random: Random) -> str:
    tree = ["mode=tree", *some(random, 0.3, f"degree={random.randint(2, 9)}", "correction")]
    return spelt("reduce", random.choice([[], ["mode=quad"], tree]))


def threads(random: Random) -> str:
    dswp = spelt("dswp", random.choice([[], ["paper"], ["force"], *[[f"seed={random.randrange(1000)}"]] * 3]))
    return random.choice([dswp, dswp, "stages<force>"])


def modsched(random: Random) -> str:
    search = [f"budget={random.choice([0, 20, 100])}", f"unroll={random.choice([1, 2, 4])}"]
    published = [[f"algo={name}"] for name in ("uracam", "gp", "psp")]
    return spelt("modsched", [*random.choice([search, search, *published]), *some(random, 0.6, "force")])


def regions(random: Random) -> str:
    bound = f"max-region={random.choice([300, 1000, 20000])}"
    options = [*some(random, 0.2, *IDEM_FLAGS, "solver=greedy", bound), *some(random, 0.3, "model=reexecute")]
    return random.choice([*[spelt("idem", options)] * 6, "idem<paper>", "undo-log"])


def machine(random: Random, name: str, has_threads: bool) -> list[str]:
    keys = []
    if name in VLIWS:
        keys += some(random, 0.3, f"vliw.registers={random.choice([6, 8, 16])}")
    if name == "cluster16":
        keys += some(random, 0.3, "variation.enabled=true", "memory.placement=l1")
    if has_threads:
        keys += [f"cores={random.randint(2, 7)}", *some(random, 0.3, "queue.depth=1", "queue.kind=hardware")]
    return ["--machine", name, *(f"--set={key}" for key in keys)]


def faults(random: Random, passes: list[str]) -> list[str]:
    """For the simulator, if one of the passes can recover from them."""
    recovering = [text for text in passes if text.startswith(("idem", "undo-log"))]
    if not recovering or "tmr" in passes or random.random() < 0.5:
        return []
    kinds = ["transient", "exception", "mis-speculation", *([] if "reexecute" in recovering[0] else ["power"])]
    return [f"--set=faults.{key}" for key in (f"kind={random.choice(kinds)}", "interval=300", "per_region=2")]


def draw(seed: int, everything: bool = False) -> Draw:
    """With `everything`, the pipeline has a pass of each rank."""
    random = Random(seed)
    passes: list[str] = []
    while not passes:
        passes = [make(random) for make in (reduce, threads, modsched, regions) if everything or random.random() < 0.45]
    names = [text.split("<")[0] for text in passes]
    # LLVM's passes may stand anywhere before modsched and idem.
    early = sum(name in ("reduce", "dswp", "stages") for name in names)
    for text in some(random, 0.3, random.choice(LLVM_PASSES)):
        passes.insert(random.randint(0, early), text)
    passes[-1:] += some(random, 0.3 if everything else 0.1, random.choice(["dmr", "tmr"]))
    if passes[0].startswith("stages") and not everything and random.random() < 0.7:
        passes[0] = f"stages<force;flows={FLOWS}>"
    has_threads = "dswp" in names or "stages" in names
    flags = machine(random, random.choice(VLIWS if "modsched" in names else SCALAR_MACHINES), has_threads)
    simulated = "--set=queue.kind=hardware" in flags or random.random() < 0.5
    return Draw(passes, flags, random.random() < 0.6, simulated, seed, faults(random, passes))
