"""Measures a model against the pipeline model's labels. Every figure from here has a simulated reference."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from firmsight.analysis.profile.result import Profile
from firmsight.analysis.profile.timing import time_run
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.lab.timing.dataset import ProgramSamples, TimingDataset, load_dataset
from firmsight.lab.timing.executions import (
    Executions,
    block_keys,
    coverage,
    executions_of,
    outputs_in_run,
    outputs_without_run,
    passage_of,
    relative_errors,
    sequences_in,
)
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.target import load_target
from firmsight.timing.learned.network import MEDIAN
from firmsight.timing.learned.transformer import TransformerNetwork
from firmsight.timing.model import SequenceTimer
from firmsight.timing.selection import PIPELINE, sequence_timer


@dataclass(frozen=True)
class BlockErrors:
    programs: int
    pairs: int
    mape: float  # given 20 blocks, against the median of all their executions
    in_run: "InRunErrors | None" = None
    real: bool = False
    coverage: float | None = None  # of single executions, by the interval that 20 blocks give


@dataclass(frozen=True)
class InRunErrors:
    """Against single executions, with all that the model can use of the run so far."""

    executions: int
    mape: float
    coverage: float | None  # of the interval


@dataclass(frozen=True)
class RunError:
    program: str
    pipeline: int
    predicted: int
    error: float


@dataclass(frozen=True)
class Evaluation:
    model: str
    datasets: tuple[BlockErrors, ...]
    runs: tuple[RunError, ...]
    mean_run_error: float | None
    reference: str = "simulated"


def evaluate_model(inputs: Sequence[Path], model: str, board: str | None) -> Evaluation:
    datasets = [path for path in inputs if path.suffix.lower() == ".parquet"]
    blocks = tuple(
        errors
        for dataset in map(load_dataset, datasets)
        for errors in errors_by_origin(dataset, load_board(dataset.recipe.board), model, "test")
    )
    runs = tuple(_run_error(path, model, board) for path in inputs if path not in datasets)
    return Evaluation(model, blocks, runs, fmean(abs(run.error) for run in runs) if runs else None)


def held_out_errors(dataset: TimingDataset, board: Board, model: str) -> dict[str, dict[str, Any]]:
    """For a model's card."""
    return {
        f"real {split}" if errors.real else split: asdict(errors)
        for split in ("validation", "test")
        for errors in errors_by_origin(dataset, board, model, split)
    }


def errors_by_origin(dataset: TimingDataset, board: Board, model: str, split: str) -> Iterator[BlockErrors]:
    """On generated programs, then on real ones."""
    timer = sequence_timer(model, board)
    seen = sequences_in(dataset.split("train"))
    for real in sorted({bool(each.package) for each in dataset.split(split)}) or [False]:
        programs = [each for each in dataset.programs if each.split != split or bool(each.package) == real]
        part = replace(dataset, programs=programs)
        executions = list(executions_of(part.split(split), seen))
        errors = replace(block_errors(part, board, model, split), real=real)
        if executions:
            errors = replace(errors, in_run=in_run_errors(timer, executions), coverage=coverage_of(timer, executions))
        yield errors


def in_run_errors(timer: SequenceTimer, executions: Sequence[Executions]) -> InRunErrors:
    cycles = np.concatenate([each.cycles for each in executions])
    covered = None
    if isinstance(timer, TransformerNetwork):
        outputs = np.concatenate([outputs_in_run(timer, each) for each in executions])
        predicted = outputs[:, MEDIAN].round()
        covered = coverage(outputs, timer.card.interval_scale or 0, cycles)
    else:
        predicted = np.concatenate([timer.estimate(each.passages()) for each in executions])
    return InRunErrors(len(cycles), float(relative_errors(predicted, cycles).mean()), covered)


def coverage_of(timer: SequenceTimer, executions: Sequence[Executions]) -> float | None:
    if not isinstance(timer, TransformerNetwork):
        return None
    cycles = np.concatenate([each.cycles for each in executions])
    return coverage(outputs_without_run(timer, executions), timer.card.interval_scale or 0, cycles)


def block_errors(dataset: TimingDataset, board: Board, model: str, split: str) -> BlockErrors:
    """MAPE over the distinct pairs of context and block that training never saw, dividing by at least one cycle.

    Pairs are told apart by their tokens, which is all that the model could have memorised.
    """
    timer = sequence_timer(model, board)
    seen = {key for program in dataset.split("train") for key in _keys(program)}
    errors = []
    for program in dataset.split(split):
        blocks = program.placed_blocks() if program.addresses else lay_out(program.blocks)
        passages = []
        labels = []
        for key, sequence, label in zip(_keys(program), program.sequences, program.median_cycles, strict=True):
            if key not in seen:
                seen.add(key)
                passages.append(passage_of(sequence, blocks))
                labels.append(label)
        errors += [
            abs(cycles - label) / max(label, 1) for cycles, label in zip(timer.estimate(passages), labels, strict=True)
        ]
    if not errors:
        raise FirmsightError(f"the dataset has no {split} sequences. Make one of 13 programs or more.")
    return BlockErrors(len(dataset.split(split)), len(errors), fmean(errors))


def _profile(program: Path, model: str, board: str | None) -> Profile:
    run = RunOptions()
    return time_run(load_target(program, run, TargetOptions(board=board), model), run, RunObserver()).profile


def _run_error(program: Path, model: str, board: str | None) -> RunError:
    reference = _profile(program, PIPELINE, board)
    predicted = _profile(program, model, board)
    if reference.error:
        raise FirmsightError(f"{program} did not finish: {reference.error}")
    return RunError(str(program), reference.cycles, predicted.cycles, predicted.cycles / reference.cycles - 1)


def _keys(program: ProgramSamples) -> list[int]:
    blocks = block_keys(program)
    return [hash(tuple(blocks[number] for number in sequence)) for sequence in program.sequences]
