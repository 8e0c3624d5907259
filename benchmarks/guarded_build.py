"""How long a library takes to build under firmsight cc, against plain clang. Needs Linux, and downloads it once."""

import sys
import tempfile
import time
from pathlib import Path

from footprint import measured, seconds
from store_analysis import CORPUS

from firmsight.analysis.stores.predicted import collection_paused
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.recipes import load_recipes
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.verify.costs import write_cost_of
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.verifier import Verifier
from firmsight.toolchain.clang import target_of
from firmsight.toolchain.compilers import zig

OURS = [Path(sys.executable).with_name("firmsight"), "cc"]
CLANG = [zig(), "clang", f"--target={target_of('gcc', [])}", "-isystem", zig().parent / "lib" / "include"]


def build_seconds(compiler, flags, sources, output):
    total = 0
    for source in sources:
        taken, _ = measured([*compiler, "-O2", *flags, "-c", source, "-o", output])
        total += taken
    return total


def seconds_in_one_process(flags, sources, output):
    verifier = Verifier(Policy.PREDICTED, write_cost_of(None, None))
    start = time.perf_counter()
    with collection_paused():
        for source in sources:
            wrap_compiler("gcc", ["-O2", *flags, "-c", str(source), f"-o{output}"], verifier.rewrite, print)
    return time.perf_counter() - start


def rooted(flag, root):
    if flag.startswith("-I"):
        return f"-I{root / flag.removeprefix('-I')}"
    return flag


def compare_library(name, folder):
    (recipe,) = load_recipes([name])
    root = unpacked(recipe, archive_of(recipe, CORPUS / "archives"), folder / name)
    flags = [rooted(flag, root) for flag in recipe.flags]
    sources = [root / file for file in recipe.files(recipe.library, root)]
    output = folder / "out.o"
    plain = build_seconds(CLANG, flags, sources, output)
    print(f"{name}: {len(sources)} files, which clang -O2 builds in {plain:.1f} s")
    for policy in ("all", "predicted"):
        taken = build_seconds([*OURS, "--verify", policy, "gcc"], flags, sources, output)
        print(f"  {policy}: {taken:.1f} s, {taken / plain:.1f}x that")
    taken = seconds_in_one_process(flags, sources, output)
    print(f"  predicted, all in one process, with no start-up: {taken:.1f} s, {taken / plain:.1f}x that")


def show_start_up(folder):
    source = folder / "tiny.c"
    source.write_text("void f(int *p) { *p = 0; }")
    arguments = ["-O2", "-c", source, "-o", source.with_suffix(".o")]
    compilers = {
        "clang": CLANG,
        "Python, the command line and GCC (none)": [*OURS, "--verify", "none", "gcc"],
        "and the runs of clang (all)": [*OURS, "--verify", "all", "gcc"],
        "and the analyses and the model (predicted)": [*OURS, "gcc"],
    }
    print("a file of one line:")
    for label, compiler in compilers.items():
        print(f"  {label}: {seconds([*compiler, *arguments]):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("libzstd", "lua5.4", "zlib"):
            compare_library(name, Path(scratch))
        show_start_up(Path(scratch))
