"""Runs a real program once, and prices that run with several models."""

import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.studies.catreen.plan import ABLATION, WITH_HAZARDS
from firmsight.lab.studies.catreen.trials import Files
from firmsight.lab.timing.real_programs import RealProgram
from firmsight.native import with_room
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget
from firmsight.timing.learned.network import Network
from firmsight.timing.selection import load_network
from firmsight.trace.basic_blocks import BasicBlocks
from firmsight.trace.chunk import Trace


@dataclass(frozen=True)
class WholeRun:
    cycles: float  # by the pipeline model
    predicted: dict[str, float]  # by model
    blocks: list[list[str]]  # these two are for models that need no context
    executions: list[int]


def whole_runs(
    programs: Sequence[RealProgram], folders: dict[str, Path], board: Board, saved_in: Path, pool: Executor
) -> list[WholeRun]:
    models = {name: {each.name: each.read_bytes() for each in folder.iterdir()} for name, folder in folders.items()}
    versions = {name: folder.name for name, folder in folders.items()}
    paths = [saved_in / f"run-{fingerprint(each.image, versions, WITH_HAZARDS)}.json" for each in programs]
    started = {
        pool.submit(_whole_run, models, board, each): path
        for each, path in zip(programs, paths, strict=True)
        if not path.exists()
    }
    for done in as_completed(started):
        write_file(started[done], json.dumps(vars(done.result())))
    return [WholeRun(**json.loads(path.read_bytes())) for path in paths]


def _whole_run(models: dict[str, Files], board: Board, program: RealProgram) -> WholeRun:
    firmware, run = program.firmware(), RunOptions(call=program.call)
    networks = {name: _load(files, board) for name, files in models.items()}
    timers = {name: each.path_timer() for name, each in networks.items()}
    with_hazards = networks[ABLATION[-1]].run_timer(firmware)
    basic_blocks, counts = BasicBlocks(firmware), np.zeros(0, np.int64)
    totals = dict.fromkeys([*models, WITH_HAZARDS], 0.0)

    def price(trace: Trace) -> None:
        nonlocal counts
        path, _ = basic_blocks.split(trace)
        counts = with_room(counts, len(basic_blocks.table))
        counts += np.bincount(path, minlength=len(counts))
        for name, timer in timers.items():
            totals[name] += float(timer.price(basic_blocks.table, path).sum(dtype=np.float64))
        totals[WITH_HAZARDS] += float(with_hazards.price(trace).sum(dtype=np.float64))

    execution = execute(LoadedTarget(firmware, board), run, RunObserver(on_trace=price))
    if execution.error:
        raise FirmsightError(f"{program.title} did not finish: {execution.error}")
    blocks = [[each.text for each in block.instructions] for block in basic_blocks.table]
    return WholeRun(execution.profiler.calls.cycles, totals, blocks, counts[: len(blocks)].tolist())


def _load(files: Files, board: Board) -> Network:
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        for name, content in files.items():
            write_file(Path(folder) / name, content)
        network = load_network(folder, board)
    assert network
    return network
