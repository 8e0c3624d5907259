"""Two tiny packages, and a table of stores with a rule planted in it."""

import hashlib
import tarfile

import numpy as np
import pandas as pd
import pytest

LIBRARY = """\
#include <stdlib.h>
int *fresh(void) { int *p = malloc(400);
 p[50] = 0; return p; }
int last;
void keep(int x) {
 last = x; }
void unused(void) { last = 9; }
"""
SOURCES = {
    "one.c": "int *fresh(void); void keep(int); int own;\nint main(void) { fresh(); keep(0); keep(0); own = 1; }",
    "two.c": "void keep(int);\nint main(int count, char **words) { keep(count); return count > 2; }",
    "lib.c": LIBRARY,
}
RECIPE = """\
registry = "pypi"
version = "1"
licence = "MIT"
archive = "{name}.tar"
sha256 = "{digest}"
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
    for name, text in SOURCES.items():
        (tmp_path / "top" / name).write_text(text)
    for name in ("first", "second"):
        archive = tmp_path / "work" / "archives" / f"{name}.tar"
        with tarfile.open(archive, "w") as file:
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
