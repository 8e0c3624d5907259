"""Runs generated and real programs, and labels their basic blocks with the pipeline model."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware, load_elf
from firmsight.firmware.instruction import Block
from firmsight.lab.generator.assembly import generate_assembly
from firmsight.lab.generator.program import generate
from firmsight.lab.timing.dataset import ProgramSamples, Recipe
from firmsight.lab.timing.excerpts import LEAD_IN, choose_stretches
from firmsight.lab.timing.real_programs import RealProgram
from firmsight.machine.call import Call
from firmsight.machine.machine import Machine
from firmsight.machine.outcome import Limits, Stop
from firmsight.native import Records
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget
from firmsight.timing.learned.branch_history import BranchHistory
from firmsight.timing.learned.hazards import KINDS, Hazards
from firmsight.timing.learned.windows import NO_BLOCK, distinct_rows
from firmsight.timing.pipeline.choice import pipeline_for
from firmsight.toolchain.build import build
from firmsight.toolchain.compilers import find_compiler
from firmsight.trace.basic_blocks import BasicBlocks
from firmsight.trace.chunk import ExceptionTransition, Trace

SHORTEST_SEQUENCE = 5  # blocks, as in the paper
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-O2")

# The paper warms up 20 times and measures 1,000. The model settles sooner, and has no noise to average out.
_WARM_UP_RUNS = 2
_MOST_INSTRUCTIONS = 20_000_000
_STRETCHES_OF_GENERATED, _STRETCHES_OF_REAL = 6, 96


@dataclass(frozen=True)
class LabelledRun:
    table: list[Block]
    path: NDArray[np.int32]  # all that ran, with the warming up
    cycles: NDArray[np.float32]  # of each step of it
    first: int  # the first step that counts
    by_address: dict[int, float]  # the cycles of each instruction, from there on
    hazards: Records  # of type HAZARD, with steps of the path


class BlockLog:
    """A Clock that keeps the cycles of each true basic block."""

    def __init__(self, firmware: Firmware, board: Board) -> None:
        self.basic_blocks = BasicBlocks(firmware)
        self.pipeline = pipeline_for(board)
        self._hazards = Hazards()
        self._chunks: list[tuple[NDArray[np.int32], NDArray[np.float32], Records]] = []

    @property
    def cycles(self) -> int:
        return self.pipeline.cycles

    def advance(self, trace: Trace) -> None:
        recut = self.basic_blocks.recut(trace)
        hazards = self._hazards.find(recut).copy()  # to let go of the room that was not needed
        hazards["step"] += self.steps()
        self._chunks.append((recut.blocks, self.pipeline.price(recut), hazards))

    def switch(self, _switch: ExceptionTransition) -> None:
        self.pipeline.drain()

    def now(self, unfinished: Trace) -> int:
        return self.pipeline.cycles

    def take(self, first: int) -> LabelledRun:
        path, cycles, hazards = (np.concatenate(each) for each in zip(*self._chunks, strict=True))
        return LabelledRun(self.basic_blocks.table, path, cycles, first, self.pipeline.cycles_by_origin(), hazards)

    def steps(self) -> int:
        return sum(len(blocks) for blocks, *_ in self._chunks)


def label_programs(
    recipe: Recipe, board: Board, compilers: tuple[str, ...], real: Sequence[RealProgram], pool: Executor
) -> Iterator[ProgramSamples]:
    """Yield those of C in order, then of assembly, then the real ones. The result does not depend on the pool."""
    for name in compilers:
        find_compiler(name)  # so that a missing one is reported before any work
    yield from pool.map(partial(label_program, recipe, board, compilers), range(recipe.programs))
    yield from pool.map(partial(label_assembly, recipe, board, compilers[0]), range(recipe.assembly))
    yield from pool.map(partial(label_real_program, board, recipe.context), real)


def label_program(recipe: Recipe, board: Board, compilers: tuple[str, ...], number: int) -> ProgramSamples:
    builds = list(product(LEVELS, compilers))
    seed = recipe.seed + number
    level, cc = builds[number % len(builds)]
    samples = _label_source(f"seed-{seed}.c", generate(seed, recipe.mix), recipe, board, cc, [level])
    return replace(samples, optimisation=level, split=_split_of(number))


def label_assembly(recipe: Recipe, board: Board, cc: str, number: int) -> ProgramSamples:
    """It is only for training: errors on it would say little of any user's code."""
    seed = recipe.seed + number
    samples = _label_source(f"assembly-{seed}.s", generate_assembly(seed, board), recipe, board, cc)
    return replace(samples, split="train")


def _label_source(
    name: str, text: str, recipe: Recipe, board: Board, cc: str, flags: Sequence[str] = ()
) -> ProgramSamples:
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        source, image = Path(folder) / name, Path(folder) / "program.elf"
        source.write_text(text, encoding="utf-8")
        build([source], image, board, find_compiler(cc), [*flags, "-g0", "-w"])
        firmware = load_elf(image, name=f"the generated program {name}")
    run = steady_state(firmware, board)
    stretches = choose_stretches(run.path, run.first, _STRETCHES_OF_GENERATED)
    samples = _samples(run, np.arange(run.first + SHORTEST_SEQUENCE - 1, len(run.path)), stretches, recipe.context)
    return replace(samples, name=source.stem, compiler=cc)


def label_real_program(board: Board, context: int, program: RealProgram) -> ProgramSamples:
    """It runs once, and a long one is cut short. Its sequences are those of its stretches."""
    firmware = program.firmware()
    settings = RunOptions(call=program.call, max_instructions=_MOST_INSTRUCTIONS)
    log = BlockLog(firmware, board)
    execution = execute(LoadedTarget(firmware, board), settings, RunObserver(on_trace=log.advance))
    if execution.error and execution.outcome.stop is not Stop.LIMIT:
        raise FirmsightError(f"{program.title} did not finish: {execution.error}")
    run = log.take(first=0)
    stretches = choose_stretches(run.path, 0, _STRETCHES_OF_REAL)
    steps = np.arange(len(run.path))
    scored = np.concatenate([steps[:0], *(steps[each][LEAD_IN:] for each in stretches)])
    samples = _samples(run, scored, stretches, context)
    return replace(
        samples, name=program.title, optimisation=program.level, split=program.split, package=program.package
    )


def _samples(run: LabelledRun, steps: NDArray[np.intp], stretches: list[slice], context: int) -> ProgramSamples:
    """With the sequences that end at `steps`. It has yet to be named."""
    padded = np.concatenate([np.full(context, NO_BLOCK, np.int32), run.path[run.first :]])
    windows = sliding_window_view(padded, context + 1)[steps - run.first]
    rows, medians, means, counts = distinct_sequences(windows, run.cycles[steps])
    used = np.unique(np.concatenate([rows[rows != NO_BLOCK], *(run.path[each] for each in stretches)]))
    blocks = [run.table[number] for number in used]
    places = {number: at for at, number in enumerate(used.tolist())}
    executions: Counter[int] = Counter()  # by address, since a block that is entered in its middle overlaps another
    for block, count in zip(run.table, np.bincount(run.path[run.first :]).tolist(), strict=False):
        executions.update(dict.fromkeys(block.addresses, count))
    arrivals = BranchHistory().along(run.table, run.path)
    return ProgramSamples(
        name="",
        compiler="",
        optimisation="",
        split="",
        blocks=[[instruction.text for instruction in block.instructions] for block in blocks],
        instruction_cycles=[
            [run.by_address[at] / max(executions[at], 1) for at in block.addresses] for block in blocks
        ],
        sequences=[[places[block] for block in row if block != NO_BLOCK] for row in rows.tolist()],
        median_cycles=medians,
        mean_cycles=means,
        executions=counts,
        addresses=[[*block.addresses, block.end] for block in blocks],
        stretches=[np.searchsorted(used, run.path[each]).tolist() for each in stretches],
        stretch_cycles=[run.cycles[each].astype(int).tolist() for each in stretches],
        stretch_arrivals=[arrivals[each].tolist() for each in stretches],
        stretch_hazards=[_hazards_in(run, each) for each in stretches],
    )


def _hazards_in(run: LabelledRun, stretch: slice) -> list[int]:
    first, end = np.searchsorted(run.hazards["step"], [stretch.start, stretch.stop])
    hazards = run.hazards[first:end]
    return list(map(int, (hazards["step"] - stretch.start) * len(KINDS) + hazards["kind"]))


def _split_of(number: int) -> str:
    # Thirteen shares no factor with the cycle of compilers and levels, so each split has them all.
    return {5: "validation", 11: "test"}.get(number % 13, "train")


def steady_state(firmware: Firmware, board: Board) -> LabelledRun:
    """What counts is the last run of a generated program's `work`."""
    log = BlockLog(firmware, board)
    machine = Machine(firmware, board, log, output=lambda _: None)
    for name in ("reset", "work") * (_WARM_UP_RUNS + 1):
        first = log.steps()
        log.pipeline.drain()
        log.pipeline.clear_tally()
        outcome = machine.call(Call(firmware.symbols.require_function(name)), Limits(_MOST_INSTRUCTIONS))
        if not outcome.finished:
            raise FirmsightError(f"{firmware.name} did not finish: {outcome.problem.format(name)}")
    return log.take(first)


def distinct_sequences(
    windows: NDArray[np.int32], cycles: NDArray[np.float32]
) -> tuple[NDArray[np.int32], list[float], list[float], list[int]]:
    """Each distinct row of `windows`, with the median and the mean of its cycles, and its count."""
    firsts, groups = distinct_rows(windows)
    counts = np.bincount(groups)
    ordered = cycles[np.lexsort((cycles, groups))]
    starts = np.cumsum(counts) - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return windows[firsts], medians.tolist(), (np.bincount(groups, cycles) / counts).tolist(), counts.tolist()
