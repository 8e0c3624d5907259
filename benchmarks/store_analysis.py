"""How long `firmsight stores` takes, against compiling the same file at -O2. Needs Linux, and downloads zstd once."""

import subprocess
import sys
import tempfile
from pathlib import Path

from footprint import QUIET, measured

from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.recipes import load_recipes
from firmsight.toolchain.clang import clang_for
from firmsight.toolchain.compilers import zig

CORPUS = Path("firmsight-corpus")
HEADER = "struct item { int count, flags, values[8]; struct item *next; }; void use(struct item *); int total;\n"
STATEMENTS = """
    item->count = 0; item->flags |= {0}; use(item);
    for (int i = 0; i < n; i++) {{ item->values[i & 7] = i * {0}; if (item->next) item->next->count += n; }}
    if (total > {0}) total = item->flags;
"""


def single_file_zstd(folder):
    (recipe,) = load_recipes(["libzstd"])
    root = unpacked(recipe, archive_of(recipe, CORPUS / "archives"), folder / "zstd")
    script = ["combine.py", "-r", "../../lib", "-x", "legacy/zstd_legacy.h", "-o", folder / "zstd.c", "zstd-in.c"]
    subprocess.run([sys.executable, *script], cwd=root / "build" / "single_file_libs", check=True, **QUIET)
    return folder / "zstd.c"


def repeated(path, functions, statements):
    bodies = ("".join(STATEMENTS.format(f * statements + s) for s in range(statements)) for f in range(functions))
    path.write_text(
        HEADER + "".join(f"void f{n}(struct item *item, int n) {{{body}}}\n" for n, body in enumerate(bodies))
    )
    return path


def analysed(source, *flags):
    return measured(
        [sys.executable, "-m", "firmsight", "stores", source, "--cc", "gcc", "--format", "json", "--", *flags]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        zstd, target = single_file_zstd(folder), clang_for("gcc", []).target
        clang = [zig(), "clang", f"--target={target}", "-isystem", zig().parent / "lib" / "include"]
        compiling, _ = measured([*clang, "-O2", "-c", zstd, "-o", folder / "zstd.o"])
        print(f"zstd.c has {len(zstd.read_bytes().splitlines()):,} lines, and clang -O2 takes {compiling:.1f} s")
        for level in ("-O0", "-Os", "-O2"):
            seconds, megabytes = analysed(zstd, level)
            print(f"  analysed at {level}: {seconds:.1f} s, {seconds / compiling:.2f}x that, in {megabytes:.0f} MB")
        start_up, _ = analysed(repeated(folder / "tiny.c", 1, 1))
        for shape, sizes in (
            ("functions", ((200, 5), (2000, 5))),
            ("statements in one function", ((1, 300), (1, 3000))),
        ):
            small, large = (analysed(repeated(folder / "repeated.c", *size))[0] - start_up for size in sizes)
            print(f"ten times the {shape}: {small:.1f} s, then {large:.1f} s, {large / small:.1f}x (less start-up)")
