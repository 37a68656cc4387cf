"""Random loops that sum, for the reduce pass.

With no argument a program's terms are small whole numbers, so any order gives the same output. With one they are
fractions, and the output must then be the same at every level of optimisation.
"""

import random

SUMS = ["s", "s", "t", "f", "*p", "p[1]", "*q", "g", "a[k & 3]"]
FUNCTIONS = 25


class Writer:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = 0

    def term(self, i: str) -> str:
        x, y = f"x[{i} & 1023]", f"y[({i} * 7 + k) & 1023]"
        return self.random.choice([x, x, y, f"x[{i}]", f"x[{i}] * y[{i}]", f"{x} * {y}", "1", f"half({x})"])

    def test(self, i: str) -> str:
        return self.random.choice([f"x[{i} & 1023] > 0", f"{i} % 3 == 1", "k++ % 5 == 0", f"{i} == n - 2"])

    def statement(self, i: str, depth: int, sums: list[str]) -> str:
        total, term, roll = self.random.choice(sums), self.term(i), self.random.random()
        if roll < 0.45:
            forms = ["{0} += {1};", "{0} -= {1};", "{0} = {1} + {0};", "{0} = {0} + {1} - 1;"]
            return self.random.choice(forms).format(total, term)
        if roll < 0.6:
            return f"if ({self.test(i)}) {self.block(i, depth, sums)} else {self.block(i, depth, sums, 0)}"
        if roll < 0.75 and depth < 3:
            return self.loop(depth + 1, sums)
        if roll < 0.85 and depth > 0:
            return f"if ({self.test(i)}) {self.random.choice(['break', 'continue', 'continue', 'goto done'])};"
        rare = [
            f"{total} = {self.test(i)} ? {total} + {term} : {total};",
            f"{{ double u = {term}; if (u > 1) {total} += u; }}",
            f"seen += {total} > 10;",
            f"if ({self.test(i)}) {total} = 0;",
            f"z[{i} & 7] = {term};",
            "k += 3;",
        ]
        return self.random.choice(rare)

    def block(self, i: str, depth: int, sums: list[str], least: int = 1) -> str:
        return f"{{ {' '.join(self.statement(i, depth, sums) for _ in range(self.random.randint(least, 2)))} }}"

    def loop(self, depth: int, sums: list[str]) -> str:
        self.names += 1
        i, count = f"i{self.names}", "n" if depth == 1 else self.random.choice(["3", "m"])
        body = self.block(i, depth, sums)
        forms = [
            f"for (int {i} = 0; {i} < {count}; {i}++) {body}",
            f"for (long {i} = 0; {i} < {count}; {i}++) {body}",
            f"{{ int {i} = -1; while (++{i} < {count}) {body} }}",
            f"{{ int {i} = 0; do {body} while (++{i} < {count}); }}",
        ]
        return self.random.choice(forms) + "\n"

    def function(self, number: int) -> str:
        sums = self.random.sample(SUMS, self.random.randint(1, 3))
        loops = "".join(self.loop(1, sums) for _ in range(self.random.randint(1, 2)))
        return f"""void f{number}(int n, int m, double *p, double *q, double *z) {{
double s = 1, t = 0, a[4] = {{0}}; float f = 2; unsigned k = 0, seen = 0;
{loops}
done: printf("f{number} %a %a %a %a %a %a %a %u\\n", s, t, f, *p, p[1], *q, g + a[0] + a[3] + z[1], seen);
}}
"""


def program(seed: int) -> str:
    writer = Writer(seed)
    functions = "".join(writer.function(number) for number in range(FUNCTIONS))
    return f"""#include <stdio.h>
double x[2048], y[2048], g;
static double half(double value) {{ return value / 2; }}
{functions}
int main(int argc, char **argv) {{
  void (*volatile functions[])(int, int, double *, double *, double *) = {{
    {", ".join(f"f{number}" for number in range(FUNCTIONS))}}};
  for (int at = 0; at < {FUNCTIONS} * 12; at++) {{
    static const int lengths[] = {{0, 1, 20, 1700}};
    double z[16] = {{0}};
    for (int i = 0; i < 2048; i++) x[i] = (i * 37 % 7 - 3) / (argc > 1 ? 1.0 + i % 11 : 1), y[i] = i % 5 - 2;
    g = 0;
    /* The pointers are apart, equal, or into what the loops write. */
    functions[at / 12](lengths[at % 4], at % 5, at % 3 == 2 ? z : z + 8, at % 3 == 1 ? z + 8 : z + 12, z);
  }}
}}
"""
