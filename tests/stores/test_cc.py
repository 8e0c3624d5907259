"""firmsight cc as the compiler of an ordinary build."""

import json
import re
import subprocess
import sys

import pytest
from conftest import DATA, EXAMPLES, GCC, cli, need, run_native

from firmsight import FirmsightError
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.generator.program import generate
from firmsight.stores.compiler_wrapper import wrap_compiler
from firmsight.stores.counts import read_counts
from firmsight.stores.instrument import instrument
from firmsight.stores.verify.policies import Policy
from firmsight.stores.verify.verifier import Verifier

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
    report = cli("stores", tmp_path / "firmsight-counts.jsonl", "--format", "json")
    (store,) = json.loads(report.stdout)["stores"]
    assert (store["function"], store["line"], store["executions"], store["silent"]) == ("put", 3, 18, 14)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.seeds(2, 100)
def test_instrumenting_changes_no_result_with_or_without_junk(write, tmp_path, seed, level):
    source = write(generate(seed, DEFAULT_MIX))
    program = tmp_path / "instrumented"
    assert (
        wrap_compiler("gcc", [level, "-ffp-contract=off", str(source), "-lm", f"-o{program}"], instrument, pytest.fail)
        == 0
    )
    expected = run_native(source, "-ffp-contract=off").stdout
    for junk in "01":
        assert subprocess.check_output([program], cwd=tmp_path, env={"FIRMSIGHT_JUNK": junk}, text=True) == expected


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("void f(void) { one = 1; }\nvoid g(void) { two = 2; }", []),
        ("void f(int *p) { int unused; *p = 0; }", ["-Wall", "-Werror"]),
        ("void f(int *p) { int unused; *p = 0; }", ["-Wall"]),
        ("void f(int *p) { *p = 0; }", ["-fnonsense"]),
    ],
)
def test_messages_exit_code_and_files_are_the_real_compilers(write, tmp_path, text, flags):
    def outcome(run):
        output = tmp_path / "old.o"
        output.write_text("old")
        result = run("gcc", *flags, "-MD", "-c", source, "-o", output)
        files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
        if output.name in files:
            files[output.name] = files[output.name][:4]  # enough to tell an object file from the old text
        (tmp_path / "old.d").unlink(missing_ok=True)
        return result.returncode, result.stderr, files

    source = write(f"#include <stddef.h>\n{text}")
    real = outcome(lambda *command: subprocess.run(command, capture_output=True, text=True))
    assert outcome(lambda *command: cli("cc", "--verify", "all", *command)) == real


def test_calls_that_compile_nothing_go_to_the_real_compiler(write):
    for arguments in (["--version"], ["-E", "-P", "-DX=7", write("X")], ["-c", "missing.o", "--nonsense"]):
        real = subprocess.run(["gcc", *arguments], capture_output=True, text=True)
        ours = cli("cc", "--instrument", "gcc", *arguments)
        assert (ours.returncode, ours.stdout, ours.stderr) == (real.returncode, real.stdout, real.stderr)


def compiled(source, *flags):
    """The warnings under `all`, and whether the object is the one that GCC makes alone."""
    warnings = []
    ours = source.with_suffix(".o")
    theirs = source.with_suffix(".gcc.o")
    assert (
        wrap_compiler("gcc", [*flags, "-c", str(source), f"-o{ours}"], Verifier(Policy.ALL, 9).rewrite, warnings.append)
        == 0
    )
    subprocess.run(["gcc", *flags, "-c", source, "-o", theirs], check=True)
    return " ".join(warnings), ours.read_bytes() == theirs.read_bytes()


def test_a_file_with_no_guard_goes_to_the_users_compiler_untouched(write):
    assert compiled(write("volatile int x; void f(void) { x = 1; }"), "-O2", "-fno-tree-sra") == ("", True)


@pytest.mark.parametrize("flag", ["-fno-tree-sra", "-finline-limit=9", "-flto", "-fstack-usage", "-Wa,-g"])
def test_a_flag_that_clang_cannot_honour_is_named(write, flag):
    warnings, is_untouched = compiled(write("int x; void f(void) { x = 1; }"), flag)
    assert warnings.endswith(f"cannot honour them: {flag}")
    assert not is_untouched


@pytest.mark.parametrize(
    ("text", "flag", "cause"),
    [
        ("float x; void f(void) { x *= 0.1; }", "-fsingle-precision-constant", "-fsingle-precision-constant"),
        ("int x; void f(void) { void nested(void) { x = 1; } nested(); }", "-O1", "function definition is not allowed"),
    ],
)
def test_a_file_that_only_gcc_can_compile_is_left_to_it_with_a_warning(write, text, flag, cause):
    warnings, is_untouched = compiled(write(text), flag)
    assert "compiled unchanged" in warnings
    assert cause in warnings
    assert is_untouched


def test_one_call_may_have_files_with_and_without_guards(tmp_path):
    (tmp_path / "a.c").write_text("int x; void set(void) { x = 7; }")
    (tmp_path / "b.c").write_text("extern int x; void set(void); int main(void) { set(); return x; }")
    for arguments in (["a.c", "b.c", "-o", "direct"], ["-c", "a.c", "b.c"], ["a.o", "b.o", "-o", "linked"]):
        assert cli("cc", "--verify", "all", "gcc", *arguments, cwd=tmp_path).returncode == 0
    assert [subprocess.call(tmp_path / name) for name in ("direct", "linked")] == [7, 7]


def test_guarded_firmware_links_with_no_warning_but_for_memory_that_is_not_guarded(write, tmp_path):
    need(GCC)
    source = write("int saved; volatile int boots; void _start(void) { saved = boots++; }")
    assembly = tmp_path / "other.s"
    assembly.write_text("nop\n")
    command = [GCC, "-mcpu=cortex-m4", "-nostdlib", source, assembly, "-o", tmp_path / "elf", "-Wl,--fatal-warnings"]

    def guarding(nvm):
        return cli("cc", "--verify", "all", "--nvm", nvm, *command)

    right = guarding("saved")
    assert right.returncode == 0
    assert right.stderr == ""
    assert "no section or variable '.nvmm'" in guarding(".nvmm").stderr
    assert "only as volatile" in guarding("boots").stderr


def test_as_a_cmake_launcher_it_guards_firmware_and_remarks_on_it(tmp_path):
    need("cmake", GCC)
    launcher = f"{sys.executable};-m;firmsight;cc;--remarks;--nvm;.nvm"
    (tmp_path / "CMakeLists.txt").write_text(
        f'cmake_minimum_required(VERSION 3.13)\nproject(logger C)\nadd_library(logger "{EXAMPLES}/logger.c")'
    )
    settings = [
        "-DCMAKE_SYSTEM_NAME=Generic",
        "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
        f"-DCMAKE_C_COMPILER={GCC}",
        "-DCMAKE_C_FLAGS=-mcpu=cortex-m4 -mthumb -Os",
        f"-DCMAKE_C_COMPILER_LAUNCHER={launcher}",
    ]
    subprocess.run(["cmake", ".", *settings], cwd=tmp_path, check=True)
    first = subprocess.run(["make"], cwd=tmp_path, capture_output=True, text=True)
    again = subprocess.run(["make"], cwd=tmp_path, capture_output=True, text=True)
    assert re.fullmatch(r".*logger.c:\d+:\d+: remark: guarded a store in save, predicted \d+% silent\n", first.stderr)
    assert first.returncode == 0
    assert "Building" not in again.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--memory", "core"], "there is no memory 'core'"),
        (["--memory", "PCM", "--write-cost", "3"], "Give one of them"),
        (["--write-cost", "nan"], "above 0"),
        (["--nvm", "0x20-0x10"], "no range of addresses"),
        (["--nvm", 'a" b'], "no section, variable or range"),
        (["ccache"], "ccache stands between"),
        (["--verify", "profile"], "--profile FILE"),
        (["--instrument", "--verify", "all"], "give it alone"),
    ],
)
def test_a_bad_option_is_named(options, message):
    result = cli("cc", *options, "gcc", "--version")
    assert result.returncode
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_counts_of_the_first_format_open_and_a_torn_line_is_named(write):
    counts = read_counts([DATA / "counts-v1.jsonl"]).values()
    at_line_18 = [(count.executions, count.silent) for count in counts if count.location.line == 18]
    assert at_line_18 == [(20, 10)]
    torn = write((DATA / "counts-v1.jsonl").read_text() + '{"format":"firm', ".jsonl")
    with pytest.raises(FirmsightError, match=r"line 3 of .* is damaged"):
        read_counts([torn])
