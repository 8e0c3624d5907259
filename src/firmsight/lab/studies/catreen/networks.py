"""The work on the study's networks that runs in parallel: training them, and pricing whole runs with them.

Each result is saved when it is done, so a later start goes on from there. Workers may share no disk, so a network
travels as the contents of its files.
"""

import io
import json
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.files import write_file
from firmsight.lab.jobs import Report, fingerprint
from firmsight.lab.studies.catreen.plan import ABLATION, WITH_HAZARDS, Trial
from firmsight.lab.studies.catreen.sequences import DrawnSequences, Scores, as_dataset, score_timer
from firmsight.lab.timing import training
from firmsight.lab.timing.checkpoint import CHECKPOINT_FILE
from firmsight.lab.timing.dataset import ProgramSamples, TimingDataset, load_dataset, write_dataset
from firmsight.lab.timing.executions import block_sequence_of
from firmsight.lab.timing.real_programs import RealProgram
from firmsight.native import with_room
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions
from firmsight.run.start_up import execute
from firmsight.run.target import LoadedTarget
from firmsight.timing.learned.network import Network
from firmsight.timing.selection import load_network, sequence_timer
from firmsight.trace.basic_blocks import BasicBlocks
from firmsight.trace.chunk import Trace

_Files = dict[str, bytes]  # those of a network, by name

_SCORES_FILE = "scores.json"
_COMMAND = "firmsight lab reproduce catreen"


@dataclass(frozen=True)
class SavedNetworks:
    """A folder that has one of its own for each trial."""

    folder: Path
    datasets: dict[str, TimingDataset]
    drawn: DrawnSequences
    board: Board

    def train(self, trials: Iterable[Trial], pool: Executor, report: Report) -> None:
        """Those that are not there yet."""
        parquet_of = cache(self._parquet_of)
        trials_by_folder = {self.folder_of(trial): trial for trial in trials}
        folders_by_task = {}
        for folder, trial in trials_by_folder.items():
            if not (folder / _SCORES_FILE).exists():
                task = pool.submit(_train, trial, parquet_of(trial.data, trial.context), self.board)
                folders_by_task[task] = folder
        for count, task in enumerate(as_completed(folders_by_task), 1):
            _write_files(folders_by_task[task], task.result())
            report(f"Trained {count} of {len(folders_by_task)} networks")

    def folder_of(self, trial: Trial) -> Path:
        dataset = self.datasets[trial.data]
        program_names = [program.name for program in dataset.programs]
        return self.folder / fingerprint(trial, dataset.recipe, program_names)

    def scores(self, trial: Trial, split: str) -> Scores:
        """On the drawn sequences."""
        by_split = json.loads((self.folder_of(trial) / _SCORES_FILE).read_bytes())
        return Scores(**by_split[split])

    def _parquet_of(self, dataset_name: str, context: int | None) -> bytes:
        """It is many times smaller than a pickle to send."""
        dataset = self.datasets[dataset_name]
        if context is not None:
            dataset = as_dataset(self.drawn, dataset, context)
        buffer = io.BytesIO()
        write_dataset(dataset, buffer)
        return buffer.getvalue()


def _train(trial: Trial, parquet: bytes, board: Board) -> _Files:
    torch.set_num_threads(1)  # there is a worker on each core
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        dataset_file = Path(scratch) / "data.parquet"
        dataset_file.write_bytes(parquet)
        dataset = load_dataset(dataset_file)
        folder = Path(scratch) / "model"
        training.fit(dataset, folder, trial.settings, None, _COMMAND, lambda *_: None)
        scores = {}
        if trial.context is not None:
            for split in ("validation", "test"):
                scores[split] = asdict(_score(folder, dataset.split(split), board))
        files = _read_files(folder)
    files.pop(CHECKPOINT_FILE, None)
    files[_SCORES_FILE] = json.dumps(scores).encode()  # it is written last, and so marks the network as done
    return files


def _score(network: Path, programs: Sequence[ProgramSamples], board: Board) -> Scores:
    sequences = []
    for program in programs:
        blocks = program.placed_blocks()
        sequences += [block_sequence_of(numbers, blocks) for numbers in program.sequences]
    cycles = np.concatenate([program.median_cycles for program in programs])
    return score_timer(sequence_timer(network, board), sequences, cycles)


@dataclass(frozen=True)
class WholeRun:
    """Of a real program. It is saved as JSON, field by field."""

    cycles: float  # by the pipeline model
    predicted: dict[str, float]  # by network
    blocks: list[list[str]]  # these two are for models that need no context
    executions: list[int]


def whole_runs(
    programs: Sequence[RealProgram], networks: dict[str, Path], board: Board, saved_in: Path, pool: Executor
) -> list[WholeRun]:
    """Runs each program once, and prices that run with every network."""
    files = {name: _read_files(folder) for name, folder in networks.items()}
    versions = {name: folder.name for name, folder in networks.items()}
    paths = [saved_in / f"run-{fingerprint(program.image, versions, WITH_HAZARDS)}.json" for program in programs]
    paths_by_task = {}
    for program, path in zip(programs, paths, strict=True):
        if not path.exists():
            paths_by_task[pool.submit(_whole_run, files, board, program)] = path
    for task in as_completed(paths_by_task):
        write_file(paths_by_task[task], json.dumps(vars(task.result())))
    return [WholeRun(**json.loads(path.read_bytes())) for path in paths]


def _whole_run(files_by_network: dict[str, _Files], board: Board, program: RealProgram) -> WholeRun:
    firmware = program.firmware()
    networks = {name: _load_network(files, board) for name, files in files_by_network.items()}
    timers = {name: network.path_timer() for name, network in networks.items()}
    timer_with_hazards = networks[ABLATION[-1]].run_timer(firmware)
    basic_blocks = BasicBlocks(firmware)
    executions = np.zeros(0, np.int64)
    predicted = dict.fromkeys([*networks, WITH_HAZARDS], 0.0)

    def price(trace: Trace) -> None:
        nonlocal executions
        path, _ = basic_blocks.split(trace)
        executions = with_room(executions, len(basic_blocks.table))
        executions += np.bincount(path, minlength=len(executions))
        for name, timer in timers.items():
            predicted[name] += float(timer.price(basic_blocks.table, path).sum(dtype=np.float64))
        predicted[WITH_HAZARDS] += float(timer_with_hazards.price(trace).sum(dtype=np.float64))

    execution = execute(LoadedTarget(firmware, board), RunOptions(call=program.call), RunObserver(on_trace=price))
    if execution.error:
        raise FirmsightError(f"{program.title} did not finish: {execution.error}")
    blocks = [[instruction.text for instruction in block.instructions] for block in basic_blocks.table]
    return WholeRun(
        cycles=execution.profiler.calls.cycles,
        predicted=predicted,
        blocks=blocks,
        executions=executions[: len(blocks)].tolist(),
    )


def _load_network(files: _Files, board: Board) -> Network:
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        _write_files(Path(folder), files)
        network = load_network(folder, board)
    assert network
    return network


def _read_files(folder: Path) -> _Files:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def _write_files(folder: Path, files: _Files) -> None:
    for name, content in files.items():
        write_file(folder / name, content)
