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


def repeated(path, function_count, statement_count):
    """Write a file whose functions each repeat the statements, with other constants."""
    text = HEADER
    for function in range(function_count):
        first_constant = function * statement_count
        body = "".join(STATEMENTS.format(first_constant + number) for number in range(statement_count))
        text += f"void f{function}(struct item *item, int n) {{{body}}}\n"
    path.write_text(text)
    return path


def analysed(source, *flags):
    """The seconds and the megabytes that it takes."""
    command = [sys.executable, "-m", "firmsight", "stores", source, "--cc", "gcc", "--format", "json"]
    return measured([*command, "--", *flags])


def compare_with_clang(folder):
    zstd = single_file_zstd(folder)
    target = clang_for("gcc", []).target
    clang = [zig(), "clang", f"--target={target}", "-isystem", zig().parent / "lib" / "include"]
    compiling, _ = measured([*clang, "-O2", "-c", zstd, "-o", folder / "zstd.o"])
    print(f"zstd.c has {len(zstd.read_bytes().splitlines()):,} lines, and clang -O2 takes {compiling:.1f} s")
    for level in ("-O0", "-Os", "-O2"):
        seconds, megabytes = analysed(zstd, level)
        print(f"  analysed at {level}: {seconds:.1f} s, {seconds / compiling:.2f}x that, in {megabytes:.0f} MB")


def show_scaling(folder):
    start_up, _ = analysed(repeated(folder / "tiny.c", function_count=1, statement_count=1))

    def seconds_for(function_count, statement_count):
        seconds, _ = analysed(repeated(folder / "repeated.c", function_count, statement_count))
        return seconds - start_up

    def show(what, small, large):
        print(f"ten times the {what}: {small:.1f} s, then {large:.1f} s, {large / small:.1f}x (less start-up)")

    show("functions", seconds_for(200, 5), seconds_for(2000, 5))
    show("statements in one function", seconds_for(1, 300), seconds_for(1, 3000))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare_with_clang(Path(scratch))
        show_scaling(Path(scratch))
