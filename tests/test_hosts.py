"""Other people's computers: nothing is reported to anyone, and little is asked of them."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import EXAMPLES, cli

import firmsight

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
SOURCES = sorted(Path(firmsight.__file__).parent.rglob("*.py"))

USES_THE_CACHES = """
from firmsight.native import compiled

@compiled
def double(number):
    return 2 * number

print(double(21), len(double.stats.cache_hits))
"""

# The collector is off, since when it runs is chance.
CHECKS_IN_8_GB = """
import gc, pathlib, re, resource, firmsight
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
gc.disable()
firmsight.check_measurements("runs.csv", board="cortex-m4")
print(re.search(r"VmPeak:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text("ascii"))[1])
"""


def environment(**settings):
    """Without what this process's own import of firmsight has set, or the user has."""
    prefixes = ("ORT_", "XDG_", "NUMBA_", "ZIG_", "MPL")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    kept.pop("CI", None)
    return kept | {name: str(value) for name, value in settings.items()}


def nodes():
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path, node


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "firmsight", "stores", EXAMPLES / "thermostat.c"],
        ["-c", f"import firmsight; firmsight.estimate_blocks({str(EXAMPLES / 'countdown.s')!r}, model='catreen')"],
    ],
    ids=["command", "library"],
)
def test_running_a_model_leaves_no_device_id_or_events(tmp_path, arguments):
    subprocess.run([sys.executable, *arguments], env=environment(HOME=tmp_path), check=True, capture_output=True)
    assert [each for each in tmp_path.rglob("*") if each.is_file() and "numba" not in each.parts] == []


def test_one_module_opens_onnx_runtime():
    importers = {path.name for path, node in nodes() if isinstance(node, ast.alias) and node.name == "onnxruntime"}
    assert importers == {"inference.py"}


@pytest.fixture
def read_only(tmp_path):
    """Run Python where no cache folder can be made. A file in a folder's place stops root too."""
    for name in ("home", "__pycache__"):
        (tmp_path / name).touch()
    (tmp_path / "tmp").mkdir()
    (tmp_path / "script.py").write_text(USES_THE_CACHES)

    def run(*arguments):
        settings = environment(HOME=tmp_path / "home", TMPDIR=tmp_path / "tmp")
        result = subprocess.run(
            [sys.executable, *arguments], env=settings, cwd=tmp_path, capture_output=True, text=True
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run


@linux_only
def test_compiled_code_is_kept_though_the_install_and_the_home_are_read_only(read_only):
    assert read_only("script.py") == "42 0\n"
    assert read_only("script.py") == "42 1\n"


@linux_only
def test_zig_is_given_a_cache_when_the_home_is_read_only(read_only, tmp_path):
    (tmp_path / "empty.c").write_text("int variable;")
    command = "[zig(), 'cc', '-target', 'thumb-freestanding-eabi', '-c', 'empty.c', '-o', 'empty.o']"
    read_only("-c", f"from firmsight.toolchain.compilers import run, zig; run({command}, 'compiling')")
    assert (tmp_path / "empty.o").exists()


@linux_only
@pytest.mark.parametrize("flaw", ["open to all", "a link", "another's"])
def test_a_cache_folder_that_others_could_fill_is_not_used(read_only, tmp_path, flaw):
    folder = tmp_path / "tmp" / f"firmsight-cache-{os.geteuid()}"
    if flaw == "a link":
        (tmp_path / "elsewhere").mkdir(0o700)
        folder.symlink_to(tmp_path / "elsewhere")
    elif flaw == "open to all":
        folder.mkdir()
        folder.chmod(0o777)
    elif os.geteuid() == 0:
        folder.mkdir(0o700)
        os.chown(folder, 1234, 1234)
    else:
        pytest.skip("only root can give a folder away")
    used = read_only("-c", "from firmsight.caches import spare_folder; print(spare_folder())")
    assert Path(used.strip()) != folder
    assert list((tmp_path / "tmp").iterdir()) == [folder]  # the one in its place is gone


@pytest.mark.parametrize("code_page", ["cp1252", "ascii"])
def test_redirected_output_is_utf_8(tmp_path, code_page):
    source = tmp_path / "größe-温度.c"
    source.write_text('#include <stdio.h>\nint main(void) { puts("25 °C 温度"); return 0; }', encoding="utf-8")
    settings = environment(PYTHONIOENCODING=code_page, PYTHONWARNDEFAULTENCODING=1)
    result = cli("time", source, env=settings, encoding="utf-8")
    assert result.returncode == 0
    assert source.name in result.stdout
    assert "25 °C 温度" in result.stderr
    assert not re.search(r"firmsight[/\\][\w/\\]+\.py:\d+: EncodingWarning", result.stderr)


@linux_only
def test_check_runs_many_rows_in_flat_memory(tmp_path):
    def peak_kilobytes(count):
        rows = [f"{EXAMPLES / 'countdown.s'},countdown,10,31"] * count
        (tmp_path / "runs.csv").write_text("\n".join(["program,call,args,cycles", *rows]))
        result = subprocess.run([sys.executable, "-c", CHECKS_IN_8_GB], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return int(result.stdout)

    few = peak_kilobytes(12)  # old emulators are collected eight at a time
    assert peak_kilobytes(40) < few + 100_000  # an emulator that is kept takes 300 MB of addresses


def test_no_module_that_windows_lacks_is_imported():
    lacking = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
    imported = {node.name for _, node in nodes() if isinstance(node, ast.alias)}
    imported |= {node.module for _, node in nodes() if isinstance(node, ast.ImportFrom)}
    assert imported & lacking == set()
