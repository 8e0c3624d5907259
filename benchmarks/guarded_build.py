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
from firmsight.stores.driver import drive
from firmsight.stores.verify.memories import write_cost_of
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.verifier import Verifier
from firmsight.toolchain.clang import target_of
from firmsight.toolchain.compilers import zig

OURS = [Path(sys.executable).with_name("firmsight"), "cc"]
CLANG = [zig(), "clang", f"--target={target_of('gcc', [])}", "-isystem", zig().parent / "lib" / "include"]


def build_seconds(compiler, flags, sources, output):
    return sum(measured([*compiler, "-O2", *flags, "-c", source, "-o", output])[0] for source in sources)


def compare(name, folder):
    (recipe,) = load_recipes([name])
    root = unpacked(recipe, archive_of(recipe, CORPUS / "archives"), folder / name)
    flags = [f"-I{root / flag[2:]}" if flag.startswith("-I") else flag for flag in recipe.flags]
    job = flags, [root / each for each in recipe.files(recipe.library, root)], folder / "out.o"
    plain = build_seconds(CLANG, *job)
    print(f"{name}: {len(job[1])} files, which clang -O2 builds in {plain:.1f} s")
    for policy in ("all", "predicted"):
        taken = build_seconds([*OURS, "--verify", policy, "gcc"], *job)
        print(f"  {policy}: {taken:.1f} s, {taken / plain:.1f}x that")
    verifier, start = Verifier(Policy.PREDICTED, write_cost_of(None, None)), time.perf_counter()
    with collection_paused():
        for source in job[1]:
            drive("gcc", ["-O2", *flags, "-c", str(source), f"-o{job[2]}"], verifier.rewrite, print)
    taken = time.perf_counter() - start
    print(f"  predicted, all in one process, with no start-up: {taken:.1f} s, {taken / plain:.1f}x that")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("libzstd", "lua5.4", "zlib"):
            compare(name, Path(scratch))
        (source := Path(scratch) / "tiny.c").write_text("void f(int *p) { *p = 0; }")
        tiny = ["-O2", "-c", source, "-o", source.with_suffix(".o")]
        print("a file of one line:")
        for label, command in {
            "clang": [*CLANG, *tiny],
            "Python, the command line and GCC (none)": [*OURS, "--verify", "none", "gcc", *tiny],
            "and the runs of clang (all)": [*OURS, "--verify", "all", "gcc", *tiny],
            "and the analyses and the model (predicted)": [*OURS, "gcc", *tiny],
        }.items():
            print(f"  {label}: {seconds(command):.2f} s")
