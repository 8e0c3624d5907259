"""Builds generated programs, runs them, and labels their basic blocks with the pipeline model."""

import multiprocessing
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware, load_elf
from firmsight.firmware.instruction import Block
from firmsight.lab.generator.program import generate
from firmsight.lab.timing_dataset import ProgramSamples, Recipe
from firmsight.machine.arguments import Call
from firmsight.machine.machine import Machine
from firmsight.timing.pipeline.choice import pipeline_for
from firmsight.toolchain.build import build
from firmsight.toolchain.compilers import find_compiler
from firmsight.trace.basic_blocks import BasicBlocks
from firmsight.trace.chunk import Trace

SHORTEST_SEQUENCE = 5  # blocks, as in the paper
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-O2")

# The paper warms up 20 times and measures 1,000. The model settles sooner, and has no noise to average out.
_WARM_UP_RUNS = 2
_MOST_INSTRUCTIONS = 20_000_000
_NO_BLOCK = -1


@dataclass(frozen=True)
class SteadyState:
    """One run of a generated program's `work`, after warming up."""

    table: list[Block]
    windows: NDArray[np.int32]  # a row for each execution of a block: its context, then itself
    cycles: NDArray[np.float32]  # of that execution
    by_address: dict[int, float]  # the mean cycles of each instruction


class BlockLog:
    """A Clock that keeps the cycles of each true basic block."""

    def __init__(self, firmware: Firmware, board: Board) -> None:
        self.basic_blocks = BasicBlocks(firmware)
        self.pipeline = pipeline_for(board)
        self._chunks: list[tuple[NDArray[np.int32], NDArray[np.float32]]] = []

    def advance(self, trace: Trace) -> None:
        recut = self.basic_blocks.recut(trace)
        self._chunks.append((recut.blocks, self.pipeline.price(recut)))

    def now(self, unfinished: Trace) -> int:
        return self.pipeline.cycles

    def take(self) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The blocks that ran since the last call of this, and their cycles."""
        chunks, self._chunks = self._chunks, []
        self.pipeline.drain()
        return np.concatenate([blocks for blocks, _ in chunks]), np.concatenate([cycles for _, cycles in chunks])


def label_programs(recipe: Recipe, compilers: tuple[str, ...], jobs: int | None) -> Iterator[ProgramSamples]:
    """Yield the programs in order. The result does not depend on `jobs`."""
    for name in compilers:
        find_compiler(name)  # so that a missing one is reported before any work
    with ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("spawn")) as pool:
        try:
            yield from pool.map(partial(label_program, recipe, compilers), range(recipe.programs), chunksize=4)
        finally:
            pool.shutdown(cancel_futures=True)


def label_program(recipe: Recipe, compilers: tuple[str, ...], number: int) -> ProgramSamples:
    builds = list(product(LEVELS, compilers))
    seed, (level, cc), board = recipe.seed + number, builds[number % len(builds)], load_board(recipe.board)
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        source, image = Path(folder) / "program.c", Path(folder) / "program.elf"
        source.write_text(generate(seed, recipe.mix))
        build([source], image, board, find_compiler(cc), [level, "-g0", "-w"])
        firmware = load_elf(image, name=f"the program of seed {seed}")
    state = steady_state(firmware, board, recipe.context)
    rows, medians, means, counts = distinct_sequences(state.windows, state.cycles)
    used = {block: place for place, block in enumerate(np.unique(rows[rows != _NO_BLOCK]).tolist())}
    return ProgramSamples(
        name=f"seed-{seed}",
        compiler=cc,
        optimisation=level,
        split=_split_of(number),
        blocks=[[instruction.text for instruction in state.table[block].instructions] for block in used],
        instruction_cycles=[[state.by_address[at] for at in state.table[block].addresses] for block in used],
        sequences=[[used[block] for block in row if block != _NO_BLOCK] for row in rows.tolist()],
        median_cycles=medians,
        mean_cycles=means,
        executions=counts,
    )


def _split_of(number: int) -> str:
    # Thirteen shares no factor with the cycle of compilers and levels, so each split has them all.
    return {5: "validation", 11: "test"}.get(number % 13, "train")


def steady_state(firmware: Firmware, board: Board, context: int) -> SteadyState:
    log = BlockLog(firmware, board)
    machine = Machine(firmware, board, log, output=lambda _: None)
    for name in ("reset", "work") * (_WARM_UP_RUNS + 1):
        log.pipeline.clear_tally()
        outcome = machine.call(Call(firmware.symbols.require_function(name)), _MOST_INSTRUCTIONS)
        if not outcome.finished:
            raise FirmsightError(f"{firmware.name} did not finish: {outcome.problem.format(name)}")
        blocks, cycles = log.take()
    table, totals = log.basic_blocks.table, log.pipeline.cycles_by_address()
    executions = Counter(blocks.tolist())
    padded = np.concatenate([np.full(context, _NO_BLOCK, np.int32), blocks])
    return SteadyState(
        table=table,
        windows=sliding_window_view(padded, context + 1)[SHORTEST_SEQUENCE - 1 :],
        cycles=cycles[SHORTEST_SEQUENCE - 1 :],
        by_address={at: totals[at] / count for block, count in executions.items() for at in table[block].addresses},
    )


def distinct_sequences(
    windows: NDArray[np.int32], cycles: NDArray[np.float32]
) -> tuple[NDArray[np.int32], list[float], list[float], list[int]]:
    """Each distinct row of `windows`, with the median and the mean of its cycles, and its count."""
    # Sorting rows as strings of bytes is many times quicker than column by column.
    as_bytes = np.ascontiguousarray(windows).view(f"S{windows.itemsize * windows.shape[1]}")[:, 0]
    _, firsts, groups, counts = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    ordered, starts = cycles[np.lexsort((cycles, groups))], np.cumsum(counts) - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return windows[firsts], medians.tolist(), (np.bincount(groups, cycles) / counts).tolist(), counts.tolist()
