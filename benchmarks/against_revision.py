"""How much slower `firmsight time` is than at another git revision, which is the first argument.

Further arguments name the boards. It needs arm-none-eabi-gcc. Both sides run whole commands on the same ELF, in turns.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from whole_firmware import link
from workloads import NAMES, best_seconds, rounds_for, time_command

from firmsight.report.formatting import table

HERE = Path(__file__).parent
BOARDS = ("cortex-m0plus", "stm32f407", "cortex-m7")
CORES = {"stm32f407": "cortex-m4", "stm32h743": "cortex-m7"}
INSTRUCTIONS = 100_000_000
TURNS = 7


def export(revision, folder):
    archive = subprocess.run(["git", "archive", revision, "src"], cwd=HERE.parent, check=True, capture_output=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Path(folder, "src")


def cycles(command, sources):
    environment = os.environ | {"PYTHONPATH": str(sources), "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run([*command, "--format", "json"], env=environment, check=True, capture_output=True)
    return json.loads(done.stdout)["cycles"]


def compare(command, old_sources):
    new = partial(cycles, command, HERE.parent / "src")
    old = partial(cycles, command, old_sources)
    change_of_cycles = new() / old() - 1  # this also fills Numba's caches
    times = [(best_seconds(new, 1), best_seconds(old, 1)) for _ in range(TURNS)]
    new_seconds, old_seconds = map(min, zip(*times, strict=True))
    return (
        f"{old_seconds:.2f} s",
        f"{new_seconds:.2f} s",
        f"{new_seconds / old_seconds - 1:+.1%}",
        f"{change_of_cycles:+.1%}",
    )


def rows_of(board, folder, old_sources):
    image = link(CORES.get(board, board), Path(folder, "ticking.elf"), HERE / "ticking.c", HERE / "workloads.c")
    yield *compare(time_command(image, "loads", 1, board), old_sources), "a short call", board
    for name in NAMES:
        command = time_command(image, name, rounds_for(image, name, INSTRUCTIONS), board)
        yield *compare(command, old_sources), name, board
    sleeping = [sys.executable, "-m", "firmsight", "time", image, "--board", board, "--for", "640000000"]
    yield *compare(sleeping, old_sources), "10,000 interrupts", board


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        old_sources = export(sys.argv[1], folder)
        rows = [row for board in sys.argv[2:] or BOARDS for row in rows_of(board, folder, old_sources)]
    print("\n".join(table(("then", "now", "slower by", "cycles", "code", "board"), rows, names=2)))
