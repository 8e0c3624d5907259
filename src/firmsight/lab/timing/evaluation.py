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
from firmsight.firmware.instructions.instruction import Block
from firmsight.lab.timing.dataset import ProgramSamples, TimingDataset, load_dataset
from firmsight.lab.timing.executions import (
    Executions,
    block_keys,
    block_sequence_of,
    coverage,
    cycles_of,
    executions_of,
    outputs_in_run,
    outputs_without_run,
    relative_errors,
    sequences_in,
)
from firmsight.report.formatting import printable, table
from firmsight.run.execution import RunObserver
from firmsight.run.options import RunOptions, TargetOptions
from firmsight.run.target import load_target
from firmsight.timing.learned.network import MEDIAN
from firmsight.timing.learned.transformer import TransformerNetwork
from firmsight.timing.model import SequenceTimer
from firmsight.timing.selection import PIPELINE, sequence_timer


@dataclass(frozen=True)
class InRunErrors:
    """Against single executions, with all that the model can use of the run so far."""

    executions: int
    mape: float
    coverage: float | None  # of the interval


@dataclass(frozen=True)
class BlockErrors:
    programs: int
    pairs: int
    mape: float  # given 20 blocks, against the median of all their executions
    in_run: InRunErrors | None = None
    real: bool = False
    coverage: float | None = None  # of single executions, by the interval that 20 blocks give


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
    blocks: list[BlockErrors] = []
    for path in datasets:
        dataset = load_dataset(path)
        blocks += _errors_by_origin(dataset, load_board(dataset.recipe.board), model, "test")
    runs = [_run_error(path, model, board) for path in inputs if path not in datasets]
    mean_run_error = None
    if runs:
        mean_run_error = fmean(abs(run.error) for run in runs)
    return Evaluation(model, tuple(blocks), tuple(runs), mean_run_error)


def held_out_errors(dataset: TimingDataset, board: Board, model: str) -> dict[str, dict[str, Any]]:
    """For a model's card."""
    found = {}
    for split in ("validation", "test"):
        for errors in _errors_by_origin(dataset, board, model, split):
            name = f"real {split}" if errors.real else split
            found[name] = asdict(errors)
    return found


def _errors_by_origin(dataset: TimingDataset, board: Board, model: str, split: str) -> Iterator[BlockErrors]:
    """On generated programs, then on real ones."""
    timer = sequence_timer(model, board)
    training = dataset.split("train")
    seen = sequences_in(training)
    origins = sorted({program.is_real for program in dataset.split(split)})
    if not origins:
        raise _no_sequences(split)
    for is_real in origins:
        programs = [program for program in dataset.split(split) if program.is_real == is_real]
        part = replace(dataset, programs=training + programs)
        errors = replace(block_errors(part, board, model, split), real=is_real)
        executions = list(executions_of(programs, seen))
        if executions:
            errors = replace(errors, in_run=in_run_errors(timer, executions), coverage=coverage_of(timer, executions))
        yield errors


def in_run_errors(timer: SequenceTimer, executions: Sequence[Executions]) -> InRunErrors:
    cycles = cycles_of(executions)
    covered = None
    if isinstance(timer, TransformerNetwork):
        outputs = np.concatenate([outputs_in_run(timer, each) for each in executions])
        predicted = outputs[:, MEDIAN].round()
        covered = coverage(outputs, timer.card.interval_scale or 0, cycles)
    else:
        predicted = np.concatenate([timer.estimate(each.block_sequences()) for each in executions])
    mape = float(relative_errors(predicted, cycles).mean())
    return InRunErrors(len(cycles), mape, covered)


def coverage_of(timer: SequenceTimer, executions: Sequence[Executions]) -> float | None:
    """Without a run. None for a model that gives no interval."""
    if not isinstance(timer, TransformerNetwork):
        return None
    outputs = outputs_without_run(timer, executions)
    return coverage(outputs, timer.card.interval_scale or 0, cycles_of(executions))


def block_errors(dataset: TimingDataset, board: Board, model: str, split: str) -> BlockErrors:
    """MAPE over the distinct pairs of context and block that training never saw, dividing by at least one cycle.

    Pairs are told apart by their tokens, which is all that the model could have memorised.
    """
    timer = sequence_timer(model, board)
    seen = {key for program in dataset.split("train") for key in _pair_keys(program)}
    programs = dataset.split(split)
    errors = []
    for program in programs:
        blocks = _blocks_of(program)
        sequences = []
        labels = []
        for number, key in enumerate(_pair_keys(program)):
            if key not in seen:
                seen.add(key)
                sequences.append(block_sequence_of(program.sequences[number], blocks))
                labels.append(program.median_cycles[number])
        for cycles, label in zip(timer.estimate(sequences), labels, strict=True):
            errors.append(abs(cycles - label) / max(label, 1))
    if not errors:
        raise _no_sequences(split)
    return BlockErrors(programs=len(programs), pairs=len(errors), mape=fmean(errors))


def _blocks_of(program: ProgramSamples) -> list[Block]:
    """A row of the first format has no addresses, and neither has one from a trace."""
    if program.addresses:
        return program.placed_blocks()
    return lay_out(program.blocks)


def _pair_keys(program: ProgramSamples) -> list[int]:
    blocks = block_keys(program)
    return [hash(tuple(blocks[number] for number in sequence)) for sequence in program.sequences]


def _no_sequences(split: str) -> FirmsightError:
    return FirmsightError(f"the dataset has no {split} sequences. Make one of 13 programs or more.")


def _run_error(program: Path, model: str, board: str | None) -> RunError:
    reference = _profile(program, PIPELINE, board)
    predicted = _profile(program, model, board)
    if reference.error:
        raise FirmsightError(f"{program} did not finish: {reference.error}")
    error = predicted.cycles / reference.cycles - 1
    return RunError(str(program), reference.cycles, predicted.cycles, error)


def _profile(program: Path, model: str, board: str | None) -> Profile:
    run = RunOptions()
    target = load_target(program, run, TargetOptions(board=board), model)
    return time_run(target, run, RunObserver()).profile


def evaluation_text(evaluation: Evaluation) -> str:
    lines = [printable(f"{evaluation.model} against the pipeline model (a simulated reference)")]
    for errors in evaluation.datasets:
        lines += ["", *_block_lines(errors)]
    if evaluation.runs:
        lines += ["", *_run_table(evaluation.runs)]
        lines += ["", f"{evaluation.mean_run_error:.1%} mean absolute error over whole runs"]
    return "\n".join(lines) + "\n"


def _block_lines(errors: BlockErrors) -> list[str]:
    programs = f"{errors.programs:,} programs"
    if errors.real:
        programs += " of real code"
    lines = [f"{errors.mape:.1%} MAPE per block: {errors.pairs:,} unseen pairs from {programs}"]
    in_run = errors.in_run
    if in_run:
        lines.append(f"{in_run.mape:.1%} MAPE within their runs, on {in_run.executions:,} single executions")
    if errors.coverage is not None:
        lines.append(f"{errors.coverage:.1%} of those lie in the 90% interval, given 20 blocks and no run")
    return lines


def _run_table(runs: Sequence[RunError]) -> list[str]:
    rows = [(f"{run.pipeline:,}", f"{run.predicted:,}", f"{run.error:+.1%}", run.program) for run in runs]
    return table(("pipeline", "predicted", "error", "program"), rows)
