"""Inputs that show how time and memory grow: many functions, and one huge function."""

import random
import re
from pathlib import Path

from .tools import CACHE, LLVM_LINK, LLVM_NM, OPT, cached, run, scratch

ARRAYS = 64

# The pieces of a generated function. Each starts at block s{n} and ends by entering s{next}.
UPDATE = """s{n}:
  %p{n} = getelementptr inbounds i32, ptr {a}, i64 {offset}
  %q{n} = getelementptr inbounds i32, ptr {b}, i64 %index
  %x{n} = load i32, ptr %p{n}
  %y{n} = load i32, ptr %q{n}
  %sum{n} = add i32 %x{n}, %y{n}
  store i32 %sum{n}, ptr %p{n}
  br label %s{next}
"""
BRANCH = """s{n}:
  %p{n} = getelementptr inbounds i32, ptr {a}, i64 %index
  %x{n} = load i32, ptr %p{n}
  %test{n} = icmp sgt i32 %x{n}, {offset}
  br i1 %test{n}, label %then{n}, label %s{next}
then{n}:
  %q{n} = getelementptr inbounds i32, ptr {b}, i64 {offset}
  %y{n} = mul i32 %x{n}, 3
  store i32 %y{n}, ptr %q{n}
  br label %s{next}
"""
LOOP = """s{n}:
  br label %loop{n}
loop{n}:
  %i{n} = phi i64 [ 0, %s{n} ], [ %j{n}, %loop{n} ]
  %j{n} = add nuw nsw i64 %i{n}, 1
  %p{n} = getelementptr inbounds i32, ptr {a}, i64 %j{n}
  %q{n} = getelementptr inbounds i32, ptr {b}, i64 %i{n}
  %x{n} = load i32, ptr %p{n}
  %y{n} = xor i32 %x{n}, {offset}
  store i32 %y{n}, ptr %q{n}
  %more{n} = icmp ult i64 %j{n}, %count
  br i1 %more{n}, label %loop{n}, label %s{next}
"""


def count_instructions(ir: str) -> int:
    return len(re.findall(r"^  [%a-z]", ir, flags=re.MULTILINE))


def disassemble(bitcode: Path) -> str:
    return run(OPT, "-S", bitcode).stdout.decode()


def one_function(instructions: int) -> Path:
    """A function of updates, branches and loops over global arrays and two pointers that may alias them."""
    chance = random.Random(1)
    arrays = [f"@array{i}" for i in range(ARRAYS)]
    pointers = [*arrays, "%first", "%second"]
    pieces: list[str] = []
    size = 0
    while size < instructions:
        n = len(pieces)
        a, b = chance.choices(pointers, k=2)
        template = chance.choices([UPDATE, BRANCH, LOOP], weights=[5, 4, 1])[0]
        pieces.append(template.format(n=n, next=n + 1, a=a, b=b, offset=chance.randrange(256)))
        size += count_instructions(pieces[-1])
    ir = "".join(
        [
            *(f"{array} = global [256 x i32] zeroinitializer\n" for array in arrays),
            "define void @huge(ptr %first, ptr %second, i64 %index, i64 %count) {\n",
            *pieces,
            f"s{len(pieces)}:\n  ret void\n}}\n",
        ]
    )
    output = CACHE / f"function-{instructions}.bc"

    def build() -> None:
        with scratch() as folder:
            (folder / "function.ll").write_text(ir)
            run(OPT, folder / "function.ll", "-o", output)

    return cached(output, [ir], build)


def renamed_copies(bitcode: Path, copies: int) -> Path:
    """Copies of a module, linked together. The linker renames internal symbols; this renames the others."""
    output = CACHE / f"{bitcode.stem}-x{copies}.bc"

    def build() -> None:
        exported = set(run(LLVM_NM, "--defined-only", "--extern-only", "-j", bitcode).stdout.decode().split())
        pieces = re.split(r"(?<=@)([\w.]+)", disassemble(bitcode))
        with scratch() as folder:
            parts = [folder / f"copy{copy}.ll" for copy in range(copies)]
            for part in parts:
                part.write_text("".join(f"{piece}.{part.stem}" if piece in exported else piece for piece in pieces))
            run(LLVM_LINK, *parts, "-o", output)

    return cached(output, [bitcode], build)
