"""No result is written over an input, into the middle of a log, or with wider permissions than its file had."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from conftest import EXAMPLES, FIRMWARE, GCC, cli, need

from firmsight.boards.catalogue import board_file
from firmsight.files import replacing, write_file
from firmsight.stores.prediction import SHIPPED

pytestmark = pytest.mark.quick

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")

BUDGETS = """
format = "firmsight.benchmarks/1"
[benchmarks.one]
program = "m*.c"
board = "board.toml"
cflags = ["-include", "forced.txt", "-Wl,--script=extra.ld"]
load = { table = "table.bin" }
svd = "chip.svd"
cc = "no-such-compiler"
budget = { cycles = 1000 }
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "main.c": 'int table[] = {\n#include "values.txt"\n};\nint main(void) { return table[0] = 0; }\n',
        "values.txt": "1, 2\n",
        "data.s": '.data\n.incbin "table.bin"\n',
        "forced.txt": "#define FORCED\n",
        "extra.ld": "/* nothing */\n",
        "table.bin": "1234",
        "firmsight.toml": BUDGETS,
        "runs.csv": "program,cycles\nmain.c,10\nmain.c,11\n",
        "compile_commands.json": '[{"directory": ".", "file": "main.c", "command": "arm-none-eabi-gcc -c main.c"}]',
        "with-svd.toml": 'svd = "chip.svd"\n' + board_file("cortex-m4").read_text(),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    shutil.copy(FIRMWARE / "chip.svd", tmp_path)
    shutil.copy(board_file("cortex-m4"), tmp_path / "board.toml")
    shutil.copytree(SHIPPED, tmp_path / "model")
    return tmp_path


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        *(
            ("budget -o {}", name)
            for name in ("firmsight.toml", "main.c", "board.toml", "forced.txt", "extra.ld", "table.bin", "chip.svd")
        ),
        ("budget --junit {}", "main.c"),
        ("time main.c -o {} -- -include forced.txt", "forced.txt"),
        ("time main.c --board with-svd.toml -o {}", "chip.svd"),
        ("blocks main.c --board board.toml -o {}", "board.toml"),
        ("stores main.c -o {}", "compile_commands.json"),
        ("stores main.c --model model -o {}", "model/model.onnx"),
        ("boards board.toml --format json -o {}", "board.toml"),
        ("check runs.csv --board cortex-m4 --jobs 1 -o {}", "main.c"),
        ("cc clang --target=arm-none-eabi -c main.c -o {}", "main.c"),
        ("time main.c -o {}", "values.txt"),
        ("time main.c --cc zig -o {}", "values.txt"),
        ("time main.c data.s -o {}", "table.bin"),
        ("stores main.c -o {}", "values.txt"),
        ("check runs.csv --board cortex-m4 --jobs 2 -o {}", "values.txt"),
    ],
)
def test_an_input_is_not_overwritten(command, project, line, victim):
    need(GCC)
    before = (project / victim).read_bytes()
    result = command(*line.format(victim).split())
    assert (project / victim).read_bytes() == before
    assert result.returncode == 1
    assert f"{victim} is an input" in result.stderr


@posix_only
@pytest.mark.parametrize("make_link", [os.symlink, os.link])
def test_an_input_is_known_by_any_name(command, project, make_link):
    make_link("main.c", "other")
    assert "is an input" in command("budget", "-o", "other").stderr


def test_a_model_is_not_overwritten_by_its_own_fine_tuning(command, project):
    need("torch")
    assert "would overwrite" in command("lab", "train", "stores", "--from", "model", "-o", "model").stderr


def test_two_results_do_not_share_a_file(command, project):
    assert command("budget", "-o", "same.xml", "--junit", "same.xml").returncode == 2


def test_an_earlier_result_is_replaced(command, project):
    (project / "report.txt").write_text("old")
    assert command("time", EXAMPLES / "crc32.c", "-o", "report.txt").returncode == 0
    assert "cycles" in (project / "report.txt").read_text()


@posix_only
@pytest.mark.parametrize(
    ("output", "redirection"),
    [
        ("/dev/stdout", ">> log"),
        ("/dev/stdout", "> log"),
        ("/dev/stderr", "2>> log"),
        ("/dev/fd/7", "7>> log"),
        ("link", ">> log"),
        ("/dev/stdout", "| cat >> log"),
    ],
)
def test_a_descriptor_is_added_to(command, tmp_path, output, redirection):
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    number = redirection[0] if redirection[0].isdigit() else 1
    script = f'{{ echo before >&{number}; "$0" -m firmsight boards -o {output}; echo after >&{number}; }} {redirection}'
    subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, check=True)
    earlier = "earlier\n" if ">>" in redirection else ""
    assert (tmp_path / "log").read_text() == f"{earlier}before\n{command('boards').stdout}after\n"


@posix_only
def test_a_closed_descriptor_is_an_error():
    result = cli("boards", "-o", "/dev/fd/99")
    assert result.returncode == 1
    assert result.stderr == "error: cannot write /dev/fd/99: Bad file descriptor.\n"


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "report"
    path.write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as draft:
        draft.write_text("new")
        assert not draft.stat().st_mode & 0o077
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0  # or make would build it again
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_a_replaced_file_keeps_its_owner(tmp_path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    path = tmp_path / "report"
    path.touch()
    os.chown(path, 1234, 5678)
    write_file(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_write_protected_file_is_refused(tmp_path, command):
    path = tmp_path / "report"
    path.write_text("old")
    path.chmod(0o444)
    for arguments in (["boards"], ["time", EXAMPLES / "fir.c"]):
        result = command(*arguments, "-o", path)
        assert result.returncode == 1
        assert result.stderr == f"error: {path} is write-protected. Make it writable, or name another file.\n"
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


WRITE_AS_A_USER = """
import os, pathlib, sys
from firmsight.files import write_file
if os.geteuid() == 0:
    os.setgroups([])
    os.setgid(65534)
    os.setuid(65534)
write_file(pathlib.Path(sys.argv[1]), "new")
"""


@posix_only
@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "cause"),
    [(0o555, 0o666, "must be writable, so that the file can be replaced whole"), (0o777, 0o464, "is write-protected")],
)
def test_what_a_user_may_not_replace(folder_mode, file_mode, cause):
    with tempfile.TemporaryDirectory() as folder:  # no other user can reach tmp_path
        path = Path(folder) / "report"
        path.write_text("old")
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        result = subprocess.run([sys.executable, "-c", WRITE_AS_A_USER, path], capture_output=True, text=True)
        assert cause in result.stderr
        assert path.read_text() == "old"


def test_a_kit_overwrites_nothing(tmp_path, command):
    arguments = ("kit", "-o", tmp_path, "--programs", 1, "--sweep-kb", 1)
    assert command(*arguments).returncode == 0
    assert command(*arguments).returncode == 0
    (tmp_path / "kit_program_0.c").write_text("my own work")
    (tmp_path / "kit.c").unlink()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = command(*arguments)
    assert result.returncode == 1
    assert "kit_program_0.c, which may have been edited" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "plain").write_text("text")
    write_file(tmp_path / "ours", "text")
    assert (tmp_path / "ours").stat().st_mode == (tmp_path / "plain").stat().st_mode
