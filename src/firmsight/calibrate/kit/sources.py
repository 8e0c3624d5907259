"""The files of a kit."""

import os
import random
import re
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate

_SMALLEST_SWEEP = 128  # bytes
_BYTES_OF_A_STATEMENT = 8
_STATEMENTS_OF_A_RUN = 8192
_FEWEST_TRIPS = 8
_FEWEST_READS = 1024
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
    """By file name."""
    rng = random.Random(seed)
    sweeps = _sweeps(largest_sweep, rng)
    table = [rng.randrange(256) for _ in range(largest_sweep)]
    tests = [f"TEST(kit{number}_work, kit{number}_reset)" for number in range(programs)]
    tests += [f"TEST({name}, kit_nothing)" for name in sweeps]
    sources = {
        "kit.c": Path(__file__).with_name("kit.c").read_text(encoding="utf-8"),
        "kit_tests.h": "\n".join(tests) + "\n",
        "kit_sweeps.c": _sweeps_source(sweeps, table),
    }
    for number in range(programs):
        sources[f"kit_program_{number}.c"] = _program(number, seed + number)
    return sources


def write_kit(folder: Path, sources: dict[str, str]) -> None:
    """It overwrites nothing, and writes nothing if a file that is there differs."""
    present = [name for name in sources if os.path.lexists(folder / name)]
    differing = [name for name in present if not _holds(folder / name, sources[name])]
    if differing:
        files = str(folder / differing[0])
        if len(differing) > 1:
            files += f" and {len(differing) - 1} more"
        raise FirmsightError(
            f"the kit would overwrite {files}, which may have been edited. "
            "Name another folder, or move the earlier kit away."
        )
    for name, source in sources.items():
        if name not in present:
            write_file(folder / name, source)


def _holds(path: Path, source: str) -> bool:
    try:
        return path.is_file() and path.read_text(encoding="utf-8") == source
    except (OSError, UnicodeDecodeError):
        return False


def _program(number: int, seed: int) -> str:
    """A generated program without its main, and with names of its own."""
    source, _, _ = generate(seed, DEFAULT_MIX | _NO_FLOATS).partition("int main(void)")
    pragmas = "".join(f'#pragma GCC diagnostic ignored "-W{name}"\n' for name in _HARMLESS_WARNINGS)
    return pragmas + _GLOBAL.sub(rf"kit{number}_\1", source)


def _sweeps(largest: int, rng: random.Random) -> dict[str, list[str]]:
    """The body of each function. Each is a loop, or reads a table, twice the size of the last: that shows a cache."""
    count = (largest // _SMALLEST_SWEEP).bit_length()
    sizes = [_SMALLEST_SWEEP << step for step in range(count)]
    sweeps = {}
    for size in sizes:
        sweeps[f"kit_code_{size}"] = _loop_over(_statements(size, rng))
    for size in sizes[:-1:2]:
        statements = _statements(size // 2, rng)  # their tests take the other half
        sweeps[f"kit_branches_{size}"] = _loop_over(_behind_branches(statements))
    for size in sizes:
        sweeps[f"kit_table_{size}"] = _table_sweep(size, largest)
    return sweeps


def _statements(size: int, rng: random.Random) -> list[str]:
    """About `size` bytes of arithmetic."""
    statements = []
    for _ in range(size // _BYTES_OF_A_STATEMENT):
        operation = rng.choice(_OPERATIONS)
        statements.append(operation.format(n=rng.randrange(1, 16)))
    return statements


def _behind_branches(statements: list[str]) -> list[str]:
    """The empty `asm` keeps the compiler from making conditional instructions of them."""
    guarded = []
    for number, statement in enumerate(statements):
        bit = 1 << (number % 3)
        guarded.append(f'if (trip & {bit}) {{ {statement} __asm__ volatile(""); }}')
    return guarded


def _loop_over(statements: list[str]) -> list[str]:
    trips = max(_STATEMENTS_OF_A_RUN // len(statements), _FEWEST_TRIPS)
    return [
        "uint32_t a = kit_value, b = a + 1, c = a + 2;",
        f"for (uint32_t trip = {trips} * a; trip; trip--) {{",
        *_indented(statements),
        "}",
        '__asm__ volatile("" : : "r"(a + b + c));',
    ]


def _table_sweep(size: int, largest: int) -> list[str]:
    """Reads all over the first `size` bytes, each several times."""
    reads = max(largest // 2, _FEWEST_READS)
    index_bits = size.bit_length() - 1
    return [
        "uint32_t noise = kit_value, sum = 0;",
        f"for (uint32_t trip = 0; trip < {reads}; trip++) {{",
        "    noise = noise * 1664525u + 1013904223u;",
        f"    sum += kit_table[noise >> {32 - index_bits}];",
        "}",
        '__asm__ volatile("" : : "r"(sum));',
    ]


def _sweeps_source(sweeps: dict[str, list[str]], table: list[int]) -> str:
    values = ",".join(map(str, table))
    lines = [
        "#include <stdint.h>",
        "",
        "volatile uint32_t kit_value = 1;",
        f"const uint8_t kit_table[] = {{{values}}};",
    ]
    for name, body in sweeps.items():
        lines += ["", f"void {name}(void)", "{", *_indented(body), "}"]
    return "\n".join(lines) + "\n"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
