"""The advice for a run that never ends names options as its caller would give them."""

import pytest
from conftest import function

from firmsight import time_program

pytestmark = pytest.mark.quick

SPINNING = function("main", "1: b 1b")


def test_the_advice_for_an_endless_loop_names_flags_in_a_result(write):
    profile = time_program(write(SPINNING, ".s"))
    assert profile.error.endswith("is an endless loop. To time a part, --call it or stop at --until.")


def test_the_advice_for_an_endless_loop_names_columns_for_a_measurement(write, command):
    table = write(f"program,cycles\n{write(SPINNING, '.s')},100\n", ".csv")
    done = command("check", table, "--board", "cortex-m4")
    assert "To time a part, 'call' it or stop at 'until'." in done.stdout + done.stderr
