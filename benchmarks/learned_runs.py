"""`firmsight time` with each learned model against the pipeline model, over the real test programs.

Needs the [lab] extra and arm-none-eabi-gcc. The argument is the folder for the packages, which it downloads.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from firmsight.boards.catalogue import load_board
from firmsight.lab.jobs import Workers
from firmsight.lab.timing.real_programs import OUR_PACKAGES, real_programs

MODELS = ("pipeline", "learned", "catreen")


class Timing(NamedTuple):
    seconds: float
    cycles: float


def timed(program, model):
    with tempfile.NamedTemporaryFile(suffix=".elf") as image:
        Path(image.name).write_bytes(program.image)
        options = ["--call", program.call, "--model", model, "--format", "json"]
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "firmsight", "time", image.name, *options], capture_output=True)
        return Timing(time.perf_counter() - start, json.loads(done.stdout)["cycles"])


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "firmsight-corpus")
    with Workers().pool() as pool:
        built = real_programs(OUR_PACKAGES, load_board(None), folder, pool)
    programs = [each for each in built if each.split == "test" and each.level == "-O2"]
    for model in MODELS:
        timed(programs[-1], model)  # fills Numba's cache
    runs = [{model: timed(program, model) for model in MODELS} for program in programs]
    for model in MODELS[1:]:
        total = sum(each[model].seconds for each in runs) / sum(each["pipeline"].seconds for each in runs)
        worst = max(each[model].seconds / each["pipeline"].seconds for each in runs)
        error = fmean(abs(each[model].cycles / each["pipeline"].cycles - 1) for each in runs)
        print(f"{model}: {total:.2f}x the pipeline model's time, at worst {worst:.1f}x, and {error:.1%} off its cycles")
