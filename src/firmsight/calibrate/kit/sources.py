"""The files of a kit."""

import random
import re
from pathlib import Path

from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate

_SMALLEST_SWEEP = 128  # bytes
_BYTES_OF_A_STATEMENT = 8
_STATEMENTS_OF_A_RUN = 8192
_OPERATIONS = ("a += b ^ c >> {n};", "b ^= c + (a << {n});", "c -= a | b >> {n};", "a = a * c + {n}; b += a;")
_NO_FLOATS = {"float": 0.0, "double": 0.0}  # without an FPU, their library would fill a small flash
_HARMLESS_WARNINGS = (
    "unused-function",
    "unused-parameter",
    "unused-but-set-parameter",
    "type-limits",
    "tautological-compare",
    "bool-operation",
)
_GLOBAL = re.compile(r"\b(work|reset|trips|the_state|(?:function|table|global)\d+)\b")


def kit_sources(programs: int, largest_sweep: int, seed: int) -> dict[str, str]:
    """By file name. Each sweep is a loop, or reads a table, twice the size of the last: that shows a cache's size."""
    sizes = [_SMALLEST_SWEEP << step for step in range((largest_sweep // _SMALLEST_SWEEP).bit_length())]
    chance = random.Random(seed)
    sweeps = {f"kit_code_{size}": _code_sweep(size, chance, branches=False) for size in sizes}
    sweeps |= {f"kit_branches_{size}": _code_sweep(size, chance, branches=True) for size in sizes[:-1:2]}
    sweeps |= {f"kit_table_{size}": _table_sweep(size, largest_sweep) for size in sizes}
    table = ",".join(str(chance.randrange(256)) for _ in range(largest_sweep))
    tests = [f"TEST(kit{n}_work, kit{n}_reset)" for n in range(programs)]
    tests += [f"TEST({name}, kit_nothing)" for name in sweeps]
    return {
        "kit.c": Path(__file__).with_name("kit.c").read_text(encoding="utf-8"),
        "kit_tests.h": "\n".join(tests) + "\n",
        "kit_sweeps.c": "\n".join(
            [
                "#include <stdint.h>\n\nvolatile uint32_t kit_value = 1;",
                f"const uint8_t kit_table[] = {{{table}}};",
                *(f"\nvoid {name}(void)\n{{\n{body}\n}}" for name, body in sweeps.items()),
                "",
            ]
        ),
        **{f"kit_program_{n}.c": _program(n, seed + n) for n in range(programs)},
    }


def _program(number: int, seed: int) -> str:
    """A generated program without its main, and with names of its own."""
    source = generate(seed, {**DEFAULT_MIX, **_NO_FLOATS}).partition("int main(void)")[0]
    quiet = "".join(f'#pragma GCC diagnostic ignored "-W{name}"\n' for name in _HARMLESS_WARNINGS)
    return quiet + _GLOBAL.sub(rf"kit{number}_\1", source)


def _code_sweep(size: int, chance: random.Random, branches: bool) -> str:
    count = size // _BYTES_OF_A_STATEMENT // (1 + branches)
    statements = [chance.choice(_OPERATIONS).format(n=chance.randrange(1, 16)) for _ in range(count)]
    if branches:  # the compiler cannot make these conditional instructions
        statements = [
            f'if (trip & {1 << n % 3}) {{ {each} __asm__ volatile(""); }}' for n, each in enumerate(statements)
        ]
    lines = [
        "uint32_t a = kit_value, b = a + 1, c = a + 2;",
        f"for (uint32_t trip = {max(_STATEMENTS_OF_A_RUN // count, 8)} * a; trip; trip--) {{",
        *(f"    {each}" for each in statements),
        "}",
        '__asm__ volatile("" : : "r"(a + b + c));',
    ]
    return "\n".join(f"    {line}" for line in lines)


def _table_sweep(size: int, largest: int) -> str:
    """Reads all over the first `size` bytes, each several times."""
    lines = [
        "uint32_t noise = kit_value, sum = 0;",
        f"for (uint32_t trip = 0; trip < {max(largest // 2, 1024)}; trip++) {{",
        "    noise = noise * 1664525u + 1013904223u;",
        f"    sum += kit_table[noise >> {33 - size.bit_length()}];",
        "}",
        '__asm__ volatile("" : : "r"(sum));',
    ]
    return "\n".join(f"    {line}" for line in lines)
