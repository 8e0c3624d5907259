"""Debug data and compilation databases that were made on Windows."""

import json
import subprocess

import pytest
from conftest import GCC, need

import firmsight
from firmsight.firmware.debug.lines import source_lines
from firmsight.firmware.elf import load_elf
from firmsight.firmware.recorded_paths import joined_path
from firmsight.report.html.sources import Sources
from firmsight.toolchain.compile_commands import read_database
from firmsight.toolchain.compilers import find_compiler

pytestmark = pytest.mark.quick

ROOTS = {
    "C:/proj": "C:/proj",
    "C:\\my proj": "C:/my proj",
    "\\\\server\\share\\proj": "//server/share/proj",
    "build": "build",
}


@pytest.mark.parametrize(("cc", "version"), [(GCC, 2), (GCC, 3), (GCC, 4), (GCC, 5), ("zig", 4), ("zig", 5)])
def test_paths_in_debug_data(cc, version, tmp_path):
    need(GCC)
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "f.h").write_text("int f(void) { return 1; }\n")
    (tmp_path / "main.c").write_text('#include "f.h"\nint main(void) { return f(); }\n')
    for recorded, root in ROOTS.items():
        inputs = [f"-I{tmp_path / 'inc'}", tmp_path / "main.c"]
        if root == "build":  # a relative prefix makes sense only of relative paths
            inputs = ["-Iinc", "main.c"]
        flags = ["-mcpu=cortex-m3", f"-gdwarf-{version}", f"-fdebug-prefix-map={tmp_path}={recorded}"]
        subprocess.run([*find_compiler(cc).command, *flags, "-c", *inputs], cwd=tmp_path, check=True)
        subprocess.run([GCC, "-nostdlib", "-Wl,-e0", "main.o", "-o", "app.elf"], cwd=tmp_path, check=True)
        firmware = load_elf(tmp_path / "app.elf")
        lines = source_lines(firmware, [each.address for each in firmware.symbols.functions])
        assert {line.file for line in lines.values()} == {f"{root}/main.c", f"{root}/inc/f.h"}


@pytest.mark.parametrize(
    ("parts", "path"),
    [
        (["C:\\proj\\Debug", "..\\Core\\Src", "main.c"], "C:/proj/Core/Src/main.c"),
        (["C:\\proj", "d:\\sdk", "hal.c"], "d:/sdk/hal.c"),
        (["C:\\proj", "\\sdk", "hal.c"], "C:/sdk/hal.c"),
        (["C:\\", "..\\main.c"], "C:/main.c"),
        (["/home/me", "C:/sdk/hal.c"], "C:/sdk/hal.c"),
        (["C:/proj", "/usr/include", "stdio.h"], "/usr/include/stdio.h"),
        (["\\\\?\\C:\\proj", "main.c"], "C:/proj/main.c"),
        (["\\\\?\\UNC\\server\\share", "main.c"], "//server/share/main.c"),
    ],
)
def test_paths_join_as_on_the_system_that_wrote_them(parts, path):
    assert joined_path(*parts) == path


@pytest.mark.parametrize("file", ["C:/proj/core/src/Main.C", "//server/share/proj/Core/Src/main.c"])
def test_the_page_finds_source_below_the_current_folder(file, tmp_path, monkeypatch):
    (tmp_path / "Core" / "Src").mkdir(parents=True)
    (tmp_path / "Core" / "Src" / "main.c").write_text("int right;\n")
    (tmp_path / "main.c").write_text("int wrong;\n")
    monkeypatch.chdir(tmp_path)
    assert Sources().read(file)[1] == ["int right;"]


@pytest.fixture
def project(tmp_path):
    for folder in ("build", "Src", "My Inc", "lib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "My Inc" / "a.h").write_text("extern char name[];\n")
    (tmp_path / "lib" / "b.h").write_text("#define INDEX 1\n")
    (tmp_path / "Src" / "main.c").write_text(
        '#include "a.h"\n#include "b.h"\nvoid f(void) { name[0] = NAME[INDEX]; }\n'
    )
    return tmp_path


@pytest.mark.parametrize("root", ["C:\\Users\\me\\proj", "c:/proj", "\\\\server\\share\\proj"])
@pytest.mark.parametrize("home", ["build", "."])
@pytest.mark.parametrize("form", ["command", "arguments"])
def test_a_database_from_windows(root, home, form, project):
    compiler = "C:\\Program Files (x86)\\Arm\\bin\\arm-none-eabi-gcc.exe"
    flags = ['-DNAME="a\\b c"', f"-I{root}\\my inc\\", "-isystem", "..\\lib", "-mcpu=cortex-m4"]
    words = [compiler, *flags, "-o", "obj\\main.o", "-c", f"{root}\\src\\main.c"]
    entry = {"directory": f"{root}\\build", "file": f"{root}\\src\\main.c"}
    if form == "arguments":
        entry["arguments"] = words
    else:
        entry["command"] = subprocess.list2cmdline(words)
    database = project / home / "compile_commands.json"
    database.write_text(json.dumps([entry]))
    (found,) = read_database(database).values()
    assert found.source == project / "Src" / "main.c"
    assert found.compiler == "arm-none-eabi-gcc"
    assert found.flags == (flags[0], f"-I{project / 'My Inc'}", "-isystem", str(project / "lib"), flags[-1])


def test_stores_takes_its_flags_from_a_database_from_windows(project):
    (project / "build" / "flags.rsp").write_text('-I"C:/proj/My Inc" -IC:/proj/lib')
    command = r"C:\arm\bin\arm-none-eabi-gcc.exe -DNAME=\"ab\" @..\build\flags.rsp -c ..\Src\main.c"
    entry = {"directory": "C:/proj/build", "file": "..\\Src\\main.c", "command": command}
    (project / "build" / "compile_commands.json").write_text(json.dumps([entry]))
    for program in (project / "Src" / "main.c", project):
        assert [store.line for store in firmsight.predict_stores(program).stores] == [3]
