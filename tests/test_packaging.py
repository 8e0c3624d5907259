"""The wheel is whole, and the README shows what the commands really print."""

import os
import re
import shlex
import subprocess
import sys
import zipfile

from conftest import EXAMPLES, GCC, ROOT, cli, need

import firmsight


def test_the_wheel_works_outside_the_checkout_with_no_toolchain(tmp_path):
    need("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": str(tmp_path)}}
    imported = subprocess.check_output([sys.executable, "-c", "import firmsight; print(firmsight.__file__)"], **outside)
    assert imported.startswith(bytes(tmp_path))
    result = cli("time", EXAMPLES / "fir.c", "--model", "learned", **outside)
    assert (result.returncode, "fir_q15" in result.stdout) == (0, True)
    result = cli("stores", EXAMPLES / "thermostat.c", "--measure", **outside)
    assert (result.returncode, "take_sample" in result.stdout) == (0, True)


def test_the_readmes_output_is_real():
    need(GCC)
    ((command, shown),) = re.findall(r"^\$ firmsight (.*?)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    result = cli(*shlex.split(command), cwd=ROOT)
    version = subprocess.check_output([GCC, "-dumpversion"], text=True)
    is_same_compiler = version.startswith("12.2")  # another one gives other figures
    lines = slice(None) if is_same_compiler else slice(1)
    assert result.stdout.splitlines()[lines] == shown.splitlines()[lines]


def test_the_python_examples_in_the_docs_run(monkeypatch):
    monkeypatch.chdir(ROOT)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "reference.md").read_text(), re.M | re.S)
    names = {}
    for example in examples:
        exec(example, names)
    assert names["profile"].stop == "returned"
    assert all(f"firmsight.{name}" in "".join(examples) for name in firmsight.__all__ if name.islower())
