"""The wheel is whole."""

import os
import subprocess
import sys
import zipfile

from conftest import EXAMPLES, ROOT, cli, need


def test_the_wheel_works_outside_the_checkout_with_no_toolchain(tmp_path):
    need("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": str(tmp_path)}}
    imported = subprocess.check_output([sys.executable, "-c", "import firmsight; print(firmsight.__file__)"], **outside)
    assert imported.startswith(bytes(tmp_path))
    result = cli("time", EXAMPLES / "fir.c", "--model", "learned", **outside)
    assert result.returncode == 0
    assert "fir_q15" in result.stdout
    result = cli("stores", EXAMPLES / "thermostat.c", "--measure", "--format", "html", **outside)
    assert result.returncode == 0
    assert "take_sample" in result.stdout
