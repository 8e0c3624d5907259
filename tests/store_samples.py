"""Two tiny packages, and a table of stores with a rule planted in it."""

import hashlib
import tarfile

import numpy as np
import pandas as pd
import pytest

LIBRARY = "#include <stdlib.h>\nint *fresh(void) { int *p = malloc(400);\n p[50] = 0; return p; }\nint last;\n"
LIBRARY += "void keep(int x) {\n last = x; }\nvoid unused(void) { last = 9; }\n"
PROGRAMS = {
    "one.c": "int *fresh(void); void keep(int); int own;\nint main(void) { fresh(); keep(0); keep(0); own = 1; }",
    "two.c": "void keep(int);\nint main(int count, char **words) { keep(count); return count > 2; }",
}
RECIPE = """registry = "pypi"\nversion = "1"\nlicence = "MIT"\narchive = "{name}.tar"\nsha256 = "{digest}"
library = ["lib.c"]
[[program]]
sources = ["one.c"]
cortex_m = [""]
[[program]]
sources = ["two.c"]
runs = ["{{}} && echo ran >> ../../../log", "{{}} bad arguments"]
"""


@pytest.fixture
def corpus(tmp_path):
    """Two packages with the same library. Their archives are there already, so nothing is downloaded."""
    for folder in ("top", "work/archives", "recipes"):
        (tmp_path / folder).mkdir(parents=True)
    for name, text in (PROGRAMS | {"lib.c": LIBRARY}).items():
        (tmp_path / "top" / name).write_text(text)
    for name in ("first", "second"):
        with tarfile.open(archive := tmp_path / "work" / "archives" / f"{name}.tar", "w") as file:
            file.add(tmp_path / "top", "top")
        digest = hashlib.sha256(archive.read_bytes()).hexdigest()
        (tmp_path / "recipes" / f"{name}.toml").write_text(RECIPE.format(name=name, digest=digest))
    return tmp_path


def planted(rows=1500, seed=0):
    """Always silent when it stores zero to static memory. Otherwise, silent 3 times in 4 if it sets bits."""
    chance = np.random.default_rng(seed)
    frame = pd.DataFrame(chance.integers(2, size=(rows, 5)), columns=["Ozr", "Msc", "Uor", "Sl1", "ADD"])
    silent = np.where(frame.Ozr & frame.Msc, 8, 6 * frame.Uor)
    return frame.assign(package=[f"package{n % 40}" for n in range(rows)], executions=8, silent=silent)
