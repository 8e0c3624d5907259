"""However debug data is stored, the result is that of the plain file. Arguments go in as the function takes them."""

import shutil
import subprocess

import numpy as np
import pytest
from conftest import GCC, HARD_FLOAT, need

import firmsight
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import load_elf
from firmsight.toolchain.compilers import find_compiler

pytestmark = pytest.mark.quick

need(GCC)

OBJCOPY = "arm-none-eabi-objcopy"
SHARED = "typedef float real; struct pair { real a, b; long long c; }; typedef struct pair pairs[3];\n"
SOURCES = {
    "first.c": SHARED + "pairs others; int first(int x) {\n return x + others[0].a; }\n",
    "main.c": SHARED + "pairs mine; short table[2];\nreal scale(real x, int n) {\n return x * n + table[1];\n}\n",
}
TABLE = {"table": np.array([0, 100])}


def shell(*command, folder):
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def build(folder, *flags, cc=GCC, target=("-mcpu=cortex-m4", *HARD_FLOAT)):
    folder.mkdir(exist_ok=True)
    for name, text in SOURCES.items():
        (folder / name).write_text(text)
    shell(*find_compiler(cc).command, *target, "-O1", "-g", *flags, "-c", *SOURCES, folder=folder)
    layout = ["-nostdlib", "-Wl,-e0,-Ttext=0x8000000,-Tbss=0x20000000,-u,scale,-u,table"]
    shell(GCC, *target, *layout, "first.o", "main.o", "-lgcc", "-o", "app.elf", folder=folder)
    return folder / "app.elf"


def assert_reads_as_plain(image):
    profile = firmsight.time_program(image, call="scale", args=[2, 3], load=TABLE)
    assert profile.float_result == 106
    assert ("main.c", 4) in {(line.file.rpartition("/")[2], line.line) for line in profile.lines}


def assert_types_are_missed(image, file):
    with pytest.raises(FirmsightError, match=f"the types of scale are in .*{file}, which is missing or from another"):
        firmsight.time_program(image, call="scale", args=[2, 3])
    with pytest.raises(FirmsightError, match="the type of 'table' may be in"):
        firmsight.time_program(image, call="scale", args=["2f", "3l"], load=TABLE)
    assert firmsight.time_program(image, call="scale", args=["2f", "3l"]).stop == "returned"


def split_off(folder):
    shell(OBJCOPY, "--only-keep-debug", "--compress-debug-sections=zstd", "app.elf", "app.debug", folder=folder)
    shell(OBJCOPY, "--strip-debug", "--add-gnu-debuglink=app.debug", "app.elf", folder=folder)


@pytest.mark.parametrize("method", ["none", "zlib", "zlib-gnu", "zstd"])
def test_compressed_debug_data(method, tmp_path):
    image = build(tmp_path)
    shell(OBJCOPY, f"--compress-debug-sections={method}", image, folder=tmp_path)
    assert_reads_as_plain(image)


@pytest.mark.parametrize("cc", [GCC, "zig"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_debug_data_in_place_and_moved_and_packed(cc, version, tmp_path):
    assert_reads_as_plain(build(tmp_path / "old", version, "-gsplit-dwarf", cc=cc))
    folder = (tmp_path / "old").rename(tmp_path / "new")
    assert_reads_as_plain(folder / "app.elf")
    need("llvm-dwp")
    shell("llvm-dwp", "first.dwo", "main.dwo", "-o", "app.elf.dwp", folder=folder)
    (folder / "main.dwo").unlink()
    assert_reads_as_plain(folder / "app.elf")


def test_a_split_file_that_is_stale_or_missing_is_named(tmp_path):
    image = build(tmp_path, "-gsplit-dwarf")
    shutil.copy(tmp_path / "first.dwo", tmp_path / "main.dwo")
    assert_types_are_missed(image, "main.dwo")
    (tmp_path / "main.dwo").unlink()
    assert_types_are_missed(image, "main.dwo")
    assert firmsight.time_program(image, call="first", args=[2]).result == 2


def test_a_debug_link_is_followed_and_checked(tmp_path):
    image = build(tmp_path)
    split_off(tmp_path)
    assert_reads_as_plain(image)
    (tmp_path / ".debug").mkdir()
    moved = (tmp_path / "app.debug").rename(tmp_path / ".debug" / "app.debug")
    assert_reads_as_plain(image)
    moved.write_bytes(moved.read_bytes() + b"\0")
    assert_types_are_missed(image, "app.debug")


@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]])
def test_debug_data_that_dwz_has_shared(flags, tmp_path):
    need("dwz")
    image = build(tmp_path)
    shutil.copy(image, tmp_path / "twin.elf")
    shell("dwz", *flags, "-m", "shared.debug", "app.elf", "twin.elf", folder=tmp_path)
    assert_reads_as_plain(image)
    (tmp_path / "shared.debug").unlink()
    assert_types_are_missed(image, "shared.debug")


@pytest.mark.parametrize(("cc", "flag"), [(GCC, "-flto"), (GCC, "-gdwarf-2"), ("zig", "-gdwarf-5")])
def test_other_forms_of_debug_data(cc, flag, tmp_path):
    assert_reads_as_plain(build(tmp_path, flag, cc=cc))


def test_the_core_is_known_from_debug_data_in_any_form(tmp_path):
    """Only the recorded flags tell an M0+ from an M0."""
    assert load_elf(build(tmp_path, "-gsplit-dwarf", target=["-mcpu=cortex-m0plus"])).core == "cortex-m0plus"
    image = build(tmp_path, target=["-mcpu=cortex-m0plus"])
    split_off(tmp_path)
    assert load_elf(image).core == "cortex-m0plus"


def test_source_built_with_split_debug_data(time_c):
    assert time_c(SOURCES["main.c"], call="scale", args=[2, 3], cflags=["-gsplit-dwarf"]).float_result == 6


def test_a_variadic_function_gets_doubles_in_core_registers(time_c):
    source = """#include <stdarg.h>
        int f(float x, ...) { va_list v; va_start(v, x);
            double y = va_arg(v, double); return x * y + va_arg(v, int); }"""
    assert time_c(source, call="f", args=[4, 1.5, 10]).result == 16
    with pytest.raises(FirmsightError, match="takes at least 1 argument, not 0"):
        time_c(source, call="f")


def test_a_definition_in_the_old_style_takes_a_float_as_a_double(time_c):
    assert time_c("int f(x, n) float x; int n; { return x * n; }", call="f", args=[2, 3]).result == 6
