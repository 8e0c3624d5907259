"""Peak memory on a billion instructions, and how soon the command answers. Needs Linux."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from workloads import NAMES, best_seconds, build_workloads, rounds_for, time_command

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def measured(command):
    """Seconds, and the peak megabytes of it or of any program that it starts."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, **QUIET).pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def seconds(command):
    return best_seconds(partial(subprocess.run, command, check=True, **QUIET), tries=5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        image = build_workloads(folder)
        for name in NAMES:
            short, long = (measured(time_command(image, name, rounds_for(image, name, n)))[1] for n in (10**6, 10**9))
            print(f"{name}: {long:.0f} MB for a billion instructions, {long / short:.2f}x the peak for a million")
        peer = seconds([sys.executable, "-c", "import numba"])
        for label, command in (
            ("a small ELF", time_command(image, "loads", 1)),
            ("--help", [sys.executable, "-m", "firmsight", "--help"]),
        ):
            taken = seconds(command)
            print(f"{label}: {taken:.2f} s, {taken / peer:.2f}x the time that Python takes to import Numba")
