"""The carried memory edges of kerf and of LLVM's dependence analysis, and those that a run really had.

Both get the same closed module, with rotated and simplified loops, and the same pairs: the loads and stores
that ran in a loop. An edge is an ordered pair with the loop that carries it. LLVM gets its default alias
analyses, that of globals included, and is granted any run-time assumption that it asks for.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .corpus import Program
from .tools import CACHE, HARNESS, ONE_CORE, OPT, Failure, compile_cached, kerf, run, run_kerf, scratch

PREPARATION = "function(loop-simplify,loop(loop-rotate),lcssa)"
PLAIN_ACCESS = re.compile(r"(?:volatile )?(load|store) at ")
# `print<da>` itself is run as a check on modules up to this size, beyond which it takes minutes.
MOST_BYTES_TO_PRINT = 16_000

Access = tuple[str, int]
"""A function and a position in it."""
Edge = tuple[str, int, int, int]
"""A function, the positions of source and destination, and the depth of the carrying loop."""
Record = dict[str, Any]


@dataclass(frozen=True)
class Edges:
    loops: int
    loops_left_out: int
    """Those in which too much ran for the tracer to list their edges."""
    occurred: set[Edge]
    kerf: set[Edge]
    llvm: set[Edge]


def accesses(loop: Record) -> dict[int, bool]:
    """For the position of each load and store that ran, whether it is a store."""
    matches = ((each["position"], PLAIN_ACCESS.match(each["description"])) for each in loop["executed"])
    return {position: match[1] == "store" for position, match in matches if match}


def listed_edges(loop: Record, key: str) -> set[Edge]:
    plain = accesses(loop)
    carried = (edge for edge in loop[key] if edge["carried"] and edge["from"] in plain and edge["to"] in plain)
    return {(loop["function"], edge["from"], edge["to"], loop["depth"]) for edge in carried}


def directions(answer: str, depth: int) -> list[str]:
    """For each loop around a pair, outermost first, those of `<`, `=` and `>` that LLVM's answer allows."""
    if answer.startswith("none!"):
        return []
    vector = re.search(r"\[([^]|]*)", answer)
    if not vector:
        return ["<=>"] * depth

    def allowed(entry: str) -> str:
        if re.fullmatch(r"-?\d+", entry):
            return "<" if int(entry) > 0 else ">" if int(entry) < 0 else "="
        # The others are `*`, `S` for a loop that no subscript depends on, and symbolic distances.
        return entry if re.fullmatch("[<=>]+", entry) else "<=>"

    # A symbolic distance is in brackets and may hold spaces. `p` suggests peeling.
    entries = vector[1]
    while "(" in entries:
        entries = re.sub(r"\([^()]*\)", "*", entries)
    return [allowed(entry.strip("p")) for entry in entries.split()]


def carried_edges(function: str, source: int, destination: int, levels: list[str]) -> Iterator[Edge]:
    """LLVM does not turn its vectors round, so `>` is an edge from the destination to the source."""
    for depth, allowed in enumerate(levels, start=1):
        if "<" in allowed:
            yield function, source, destination, depth
        if ">" in allowed:
            yield function, destination, source, depth
        if "=" not in allowed:
            return


def ask_llvm(module: Path, groups: list[tuple[str, list[int]]]) -> dict[tuple[str, int, int], str]:
    """LLVM's answer for each pair within each group of positions in a function."""
    flags = run("llvm-config-22", "--cxxflags").stdout.decode().split()
    plugin = compile_cached(CACHE / "dependences.so", *flags, "-fPIC", "-shared", HARNESS / "dependences.cpp")
    pairs = module.with_name("pairs")
    pairs.write_text("".join(f"{' '.join(map(str, group))}\t{function}\n" for function, group in groups))
    command = [f"-load-pass-plugin={plugin}", "-passes=require<globals-aa>,function(print-pairs)", "-disable-output"]
    printed = run(OPT, *command, module, env=os.environ | {"PAIRS": str(pairs)}).stdout.decode()
    rows = (line.split("\t") for line in printed.splitlines() if "\t" in line)
    return {(function, int(source), int(destination)): answer for function, source, destination, answer in rows}


def check_against_printer(module: Path, answers: dict[tuple[str, int, int], str]) -> None:
    """Fails unless `print<da>` gives the plug-in's answers, in the same order among its own."""
    printed = run(OPT, "-passes=require<globals-aa>,function(print<da>)", "-disable-output", module).stderr
    for function, text in re.findall(r"for function '(.*?)':\n(.*?)(?=Printing analysis|\Z)", printed, re.DOTALL):
        remaining = iter(re.findall(r"da analyze - (.*)", text))
        if not all(answers[pair] in remaining for pair in sorted(answers) if pair[0] == function):
            raise Failure(f"the plug-in and print<da> disagree on {function}")


def compare(program: Program, small: bool) -> Edges:
    with scratch() as folder:
        module = folder / "module.bc"
        run(kerf(), "opt", "--whole-program", f"-passes={PREPARATION}", program.bitcode(), "-o", module)
        _, report = run_kerf("sim", *ONE_CORE, "--check-deps", module, "--", *program.arguments(small))
        executed: list[Record] = report["trace"]["dependences"]["loops"]
        loops = [loop for loop in executed if loop["never_seen"] is not None]

        # The loops around each access, by depth.
        nests: dict[Access, dict[int, str]] = defaultdict(dict)
        stores: set[Access] = set()
        groups = []
        for loop in sorted(loops, key=lambda loop: loop["depth"]):
            function, plain = loop["function"], accesses(loop)
            if any((function, position) not in nests for position in plain):
                groups.append((function, sorted(plain)))
            for position in plain:
                nests[function, position][loop["depth"]] = loop["header"]
            stores.update((function, position) for position, is_store in plain.items() if is_store)
        answers = ask_llvm(module, groups)
        if module.stat().st_size <= MOST_BYTES_TO_PRINT:
            check_against_printer(module, answers)

    llvm: set[Edge] = set()
    for (function, source, destination), answer in answers.items():
        if (function, source) in stores or (function, destination) in stores:
            common = {depth for depth, _ in nests[function, source].items() & nests[function, destination].items()}
            edges = carried_edges(function, source, destination, directions(answer, max(common)))
            llvm.update(edge for edge in edges if edge[3] in common)
    occurred = {edge for loop in loops for edge in listed_edges(loop, "observed")}
    never_seen = {edge for loop in loops for edge in listed_edges(loop, "never_seen")}
    return Edges(len(loops), len(executed) - len(loops), occurred, occurred | never_seen, llvm)
