"""firmsight cc --instrument as the compiler of an ordinary build."""

import json
import subprocess
import sys

import pytest
from conftest import DATA, cli, need, run_native

from firmsight import FirmsightError
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate
from firmsight.stores.counts import read_counts
from firmsight.stores.driver import drive
from firmsight.stores.instrument import instrument

need("gcc", "make")

MAKEFILE = """
CFLAGS = -O1 -Wall -MMD -MP -fPIC
program: main.o libcache.so
\t$(CC) -o $@ main.o -L. -lcache -Wl,-rpath,$(CURDIR)
libcache.so: cache.o
\t$(CC) -shared -o $@ $^
-include *.d
"""


def test_a_make_build_with_a_shared_library_counts_over_runs(tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE)
    (tmp_path / "cache.h").write_text("void put(int value);\n")
    (tmp_path / "cache.c").write_text('#include "cache.h"\nint slot;\nvoid put(int value) { slot = value; }\n')
    (tmp_path / "main.c").write_text('#include "cache.h"\nint main(void) { for (int i = 0; i < 9; i++) put(i / 3); }\n')
    make = ["make", "-j2", f"CC={sys.executable} -m firmsight cc --instrument clang"]
    assert subprocess.run(make, cwd=tmp_path, capture_output=True, check=True).stderr == b""
    assert (tmp_path / "main.d").read_text().split() == ["main.o:", "main.c", "cache.h", "cache.h:"]
    for _ in range(2):
        subprocess.run([tmp_path / "program"], cwd=tmp_path, check=True)
    (store,) = json.loads(cli("stores", tmp_path / "firmsight-counts.jsonl", "--format", "json").stdout)["stores"]
    assert (store["function"], store["line"], store["executions"], store["silent"]) == ("put", 3, 18, 14)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.seeds(2, 100)
def test_instrumenting_changes_no_result_with_or_without_junk(write, tmp_path, seed, level):
    source, program = write(generate(seed, DEFAULT_MIX)), tmp_path / "instrumented"
    assert drive("gcc", [level, "-ffp-contract=off", str(source), "-lm", f"-o{program}"], instrument, pytest.fail) == 0
    expected = run_native(source, "-ffp-contract=off").stdout
    for junk in "01":
        assert subprocess.check_output([program], cwd=tmp_path, env={"FIRMSIGHT_JUNK": junk}, text=True) == expected


def test_a_failed_compile_shows_every_error_and_keeps_the_old_object(write):
    source = write("void f(void) { one = 1; }\nvoid g(void) { two = 2; }")
    (old := source.with_suffix(".o")).write_text("old")
    result = cli("cc", "--instrument", "clang", "-c", source, "-o", old)
    assert (result.returncode, "'one'" in result.stderr, "'two'" in result.stderr) == (1, True, True)
    assert old.read_text() == "old"


def test_calls_that_compile_nothing_go_to_the_real_compiler(write):
    for arguments in (["--version"], ["-E", "-P", "-DX=7", write("X")], ["-c", "missing.o", "--nonsense"]):
        real, ours = (
            subprocess.run(["gcc", *arguments], capture_output=True, text=True),
            cli("cc", "--instrument", "gcc", *arguments),
        )
        assert (ours.returncode, ours.stdout, ours.stderr) == (real.returncode, real.stdout, real.stderr)


def test_a_flag_that_clang_lacks_is_named(write, tmp_path):
    warnings = []
    drive(
        "gcc", ["-fno-tree-sra", "-c", str(write("int x;")), "-o", str(tmp_path / "x.o")], instrument, warnings.append
    )
    assert warnings == ["left out, as clang does not know them: -fno-tree-sra"]


def test_counts_of_the_first_format_open_and_a_torn_line_is_named(write):
    counts = read_counts([DATA / "counts-v1.jsonl"]).values()
    assert [(each.executions, each.silent) for each in counts if each.location.line == 18] == [(20, 10)]
    with pytest.raises(FirmsightError, match=r"line 3 of .* is damaged"):
        read_counts([write((DATA / "counts-v1.jsonl").read_text() + '{"format":"firm', ".jsonl")])
