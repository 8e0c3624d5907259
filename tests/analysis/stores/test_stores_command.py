"""firmsight stores, on files and projects as users have them."""

import csv
import json
import re
import shutil
import subprocess

import llvmlite.binding as llvm
import pytest
from conftest import EXAMPLES, GCC, cli, need

from firmsight import FirmsightError, measure_stores, predict_stores
from firmsight.toolchain.compilers import zig

THERMOSTAT = EXAMPLES / "thermostat.c"
SIMPLE = "int ready, count;\nvoid step(int *p) {\n ready = 0;\n count++;\n *p = count; }\n"


def places(result):
    return [(each.line, each.function, each.kind) for each in result.stores]


def test_a_store_over_a_memset_is_flagged_and_a_counter_is_not():
    stores = {each.line: each for each in predict_stores(THERMOSTAT).stores}
    assert all(stores[line].likely_silent and stores[line].silent_share > 0.8 for line in (22, 23))
    assert stores[33].probability < 0.01 and stores[33].silent_share < 0.05
    assert stores[31].silent_share > 0.1  # an |= is mostly silent


def test_json_lists_every_store_with_its_place_features_and_prediction(write):
    source = write(SIMPLE)
    report = json.loads(cli("stores", source, "--format", "json").stdout)
    listed = [(each["file"], each["line"], each["function"]) for each in report["stores"]]
    assert listed == [(str(source), line, "step") for line in (3, 4, 5)]
    assert all(0 <= each["probability"] <= each["silent_share"] <= 1 for each in report["stores"])
    assert {"Ozr", "Msc"} <= set(report["stores"][0]["features"]) and "executions" not in report["stores"][0]


def test_a_stores_count_stands_beside_its_prediction_and_apart_from_spills():
    stores, others = cli("stores", THERMOSTAT, "--measure", "--top", 0).stdout.split("Other writes")
    # The lowest of 200 rising samples changes once.
    assert re.search(r"^ +200 +199 +99\.5% +400 +398 +\d+% +0\.\d\d +\S+thermostat\.c:28 ", stores, re.M)
    assert "thermostat.c:37 " in others and "thermostat.c:41 " not in others


def test_the_copies_of_an_unrolled_store_are_one_row(write):
    source = write("volatile int flag;\nint main(void) { for (int i = 0; i < 10; i++)\n flag = 1; }")
    (row,) = re.findall(r".*\.c:3 ", cli("stores", source, "--measure", "--", "-O2").stdout)
    assert row.split()[:3] == ["10", "9", "90.0%"]


def test_an_empty_result_and_a_misplaced_flag_say_why(write):
    assert "No store was found" in predict_stores(write("static inline void f(int *p) { *p = 0; }")).warnings[0]
    assert ".nvm (0x" in measure_stores(THERMOSTAT, nvm=["0x30000000+4K"]).warnings[0]
    result = cli("stores", THERMOSTAT, "-Os")
    assert result.returncode == 2
    assert "after --" in result.stderr


def test_asking_for_recall_flags_more_than_asking_for_precision():
    careful = predict_stores(THERMOSTAT, precision=0.8)
    eager = predict_stores(THERMOSTAT, recall=0.95)
    assert careful.expected_precision >= 0.8 and eager.expected_recall >= 0.95
    assert sum(each.likely_silent for each in careful.stores) < sum(each.likely_silent for each in eager.stores)
    with pytest.raises(FirmsightError, match="precision must be from 0 to"):
        predict_stores(THERMOSTAT, precision=80)


def test_stores_are_those_left_by_the_users_level(write):
    source = write(
        "int g;\nstatic void put(int x) {\n g = x; }\nvoid f(void) { int local = 1;\n g = local;\n put(2); }"
    )
    assert places(predict_stores(source)) == [(5, "f", "store"), (3, "put", "store")]
    assert places(predict_stores(source, cflags=["-O2"])) == [(3, "put", "store")]


@pytest.mark.parametrize(("stage", "suffix"), [("-S", ".ll"), ("-c", ".bc")])
def test_ir_gives_what_its_source_does(write, stage, suffix):
    source = write(SIMPLE)
    ir = source.with_suffix(suffix)
    flags = ["--target=arm-none-eabi", "-g", "-fno-discard-value-names", "-emit-llvm"]
    subprocess.run([zig(), "clang", *flags, stage, source, "-o", ir], check=True)
    assert predict_stores(ir).stores == predict_stores(source).stores


def test_ir_with_typed_pointers_odd_names_and_exceptions_is_read(write):
    text = """%"pair<a, b>" = type { i32, i32 }
        @"odd = name, (x)" = global %"pair<a, b>" zeroinitializer
        declare i32 @thrower()
        define void @"f [1]"(i32* %p) personality i32 ()* @thrower {
          %x = invoke i32 @thrower() to label %"good: one" unwind label %bad
        "good: one":
          store i32 %x, i32* getelementptr (%"pair<a, b>", %"pair<a, b>"* @"odd = name, (x)", i32 0, i32 1)
          ret void
        bad:
          %caught = landingpad { i8*, i32 } cleanup
          store atomic i32 0, i32* %p syncscope("singlethread") seq_cst, align 4
          resume { i8*, i32 } %caught
        }"""
    first, second = predict_stores(write(text.replace("\n", "\r\n"), ".ll")).stores
    assert (first.function, first.line) == ("f [1]", None)
    assert {"Oca", "Msc", "Pst", "Ecn"} <= set(first.features) and {"Ozr", "Mar", "Bvo"} <= set(second.features)


def test_unreadable_ir_names_both_versions(write):
    path = write('define void @f() { newop }\n!llvm.ident = !{!0}\n!0 = !{!"clang version 99.1.0"}', ".ll")
    ours = ".".join(map(str, llvm.llvm_version_info))
    with pytest.raises(FirmsightError, match=rf"line 1: .*LLVM 99\.1\.0.*LLVM {ours}"):
        predict_stores(path)


def test_one_bad_file_shows_the_compilers_message_and_loses_nothing_else(write, tmp_path):
    files = write("void f(void) { missing = 1; }"), write(SIMPLE), tmp_path / "gone.c", write("nop", ".s")
    result = cli("stores", *files, "--format", "json")
    assert (result.returncode, len(json.loads(result.stdout)["stores"])) == (1, 3)
    assert re.search(r"program0\.c:1:16: use of undeclared identifier 'missing'", result.stderr)
    assert "gone.c does not exist" in result.stderr and "Traceback" not in result.stderr


def test_an_elf_needs_measure_and_so_does_nvm(link):
    with pytest.raises(FirmsightError, match="call measure_stores"):
        predict_stores(link(THERMOSTAT))
    result = cli("stores", THERMOSTAT, "--nvm", ".nvm")
    assert result.returncode == 2
    assert "add --measure" in result.stderr


def test_posix_code_is_read_with_no_toolchain(write, no_toolchain):
    assert len(predict_stores(write("#include <pthread.h>\n#include <sys/mman.h>\n" + SIMPLE)).stores) == 3


@pytest.fixture
def project(tmp_path):
    """As STM32CubeMX and CMake would leave it, built on a computer with its compiler elsewhere."""
    for folder in ("src", "my include", "build"):
        (tmp_path / folder).mkdir()
    (tmp_path / "my include" / "config.h").write_text("#include <stdint.h>\nextern uint32_t ticks;")
    (tmp_path / "src" / "main.c").write_text("""#include "config.h"
        unsigned long ticks; enum mode { OFF, ON } mode;
        _Static_assert(sizeof NAME == 4 && __ARM_ARCH == 7, "flags");
        int main(void) { mode = OFF;
            ticks++; return 0; }""")
    command = (
        'ccache /opt/gone/bin/arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mthumb-interwork -mfpu=fpv4-sp-d16 -Os '
        '-mfloat-abi=hard -DNAME=\\"a\\ b\\" -I "../my include" --specs=nano.specs -Wall -Werror -Wlogical-op -g3 '
        '-fno-tree-loop-distribute-patterns -fstack-usage -flto -MMD -MP -MF main.d -Wa,-a,-ad,-alms=main.lst '
        '-o main.o -c ../src/main.c'
    )  # fmt: skip
    entry = {"directory": str(tmp_path / "build"), "file": "../src/main.c", "command": command}
    (tmp_path / "build" / "compile_commands.json").write_text("\ufeff" + json.dumps([entry], indent=1), newline="\r\n")
    return tmp_path


@pytest.mark.parametrize("given", ["src/main.c", "build/compile_commands.json", "."])
def test_flags_written_for_gcc_come_from_compile_commands(project, given):
    need(GCC)
    result = predict_stores(project / given)
    assert [each.line for each in result.stores] == [4, 5]
    mode, ticks = result.stores
    assert {"sz8", "Fop"} <= set(mode.features)
    assert "sz8" not in ticks.features
    assert "Fop" in ticks.features
    assert result.warnings == (
        "Left out, as clang does not know them: -mthumb-interwork -fno-tree-loop-distribute-patterns",
    )
    assert [each.name for each in (project / "build").iterdir()] == ["compile_commands.json"]


def test_a_project_for_gcc_is_read_without_gcc(project, no_toolchain):
    assert [each.line for each in predict_stores(project).stores] == [4, 5]


def test_a_project_is_measured_with_its_own_flags(project):
    need(GCC)
    report = json.loads(cli("stores", project, "--measure", "--format", "json").stdout)
    assert [(each["executions"], each["silent"]) for each in report["stores"]] == [(1, 1), (1, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "not valid JSON"),
        ("{}", "no compilation database"),
        ('[{"file": "a.c"}]', "entry 1"),
        ("[]", "no C file"),
    ],
)
def test_a_damaged_database_is_named(write, text, message):
    with pytest.raises(FirmsightError, match=message):
        predict_stores(write(text, ".json"))


def test_a_files_name_stays_text_in_a_spreadsheet(write):
    source = write(
        'int g;\n#line 7 "x"\nvoid f(void) __asm__("=cmd"); __attribute__((nodebug)) void f(void) { g = 0; }'
    )
    (row,) = csv.DictReader(cli("stores", source, "--format", "csv").stdout.splitlines())
    assert row["function"].lstrip("'").endswith("=cmd") and not row["function"].startswith("=")
    assert (row["Ozr"], row["Oic"]) == ("1", "0")


def test_a_damaged_model_is_refused(tmp_path):
    from firmsight.stores.prediction import SHIPPED

    shutil.copytree(SHIPPED, tmp_path / "model")
    (tmp_path / "model" / "model.onnx").write_bytes(b"junk")
    with pytest.raises(FirmsightError, match=r"model\.onnx is damaged"):
        predict_stores(THERMOSTAT, model=tmp_path / "model")
