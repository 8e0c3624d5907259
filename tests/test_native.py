"""Compiled code is kept on disk, and must never outlive its source."""

import subprocess
import sys

import pytest

LOOP = """
from firmsight.native import compiled
from toy.rules import scale

@compiled
def scaled(value):
    return scale(value)
"""
RULES = """
from firmsight.native import helper
{statement}

@helper
def scale(value):
    return value * {factor}
"""
SHOW = "from toy.loop import scaled; print(scaled(7), len(scaled.stats.cache_hits))"


@pytest.mark.parametrize(
    ("statement", "factor"),
    [("from toy.table import FACTOR", "FACTOR"), ("from toy import (\n    table,\n)", "table.FACTOR")],
)
def test_an_edit_to_a_table_two_imports_away_is_compiled_and_another_edit_is_not(tmp_path, statement, factor):
    def result_and_cache_hits():
        return subprocess.check_output([sys.executable, "-B", "-c", SHOW], cwd=tmp_path, text=True).split()

    package = tmp_path / "toy"
    package.mkdir()
    (package / "__init__.py").write_text("")
    (package / "loop.py").write_text(LOOP)
    (package / "rules.py").write_text(RULES.format(statement=statement, factor=factor))
    (package / "table.py").write_text("FACTOR = 2")
    assert result_and_cache_hits() == ["14", "0"]
    (package / "unrelated.py").write_text("FACTOR = 5")
    assert result_and_cache_hits() == ["14", "1"]
    (package / "table.py").write_text("FACTOR = 3")
    assert result_and_cache_hits() == ["21", "0"]
