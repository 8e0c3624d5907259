"""Builds workloads.c, and sizes its runs."""

import sys
import time
from pathlib import Path

from firmsight import time_program
from firmsight.boards.catalogue import load_board
from firmsight.toolchain.build import build
from firmsight.toolchain.compilers import find_compiler

NAMES = ("stores", "loads", "arithmetic")


def build_workloads(folder, board="cortex-m7"):
    image = Path(folder) / f"{board}.elf"
    build([Path(__file__).with_suffix(".c")], image, load_board(board), find_compiler(None), ["-O2"])
    return image


def rounds_for(image, name, instructions):
    return -(-10 * instructions // time_program(image, call=name, args=[10]).instructions)


def time_command(image, name, rounds, board="cortex-m7"):
    options = ["--call", name, "--arg", str(rounds), "--board", board, "--max-instructions", str(10**10)]
    return [sys.executable, "-m", "firmsight", "time", image, *options]


def best_seconds(action, tries=3):
    seconds = []
    for _ in range(tries):
        start = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - start)
    return min(seconds)
