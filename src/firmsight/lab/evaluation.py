"""Measures a model against the pipeline model's labels. Every figure from here has a simulated reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from firmsight.analysis.models import passage_timer
from firmsight.analysis.profile import time_program
from firmsight.analysis.sequences import lay_out
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.firmware.assembly import parse
from firmsight.lab.timing_dataset import ProgramSamples, TimingDataset, load_dataset
from firmsight.timing.learned.tokens import tokens_of
from firmsight.timing.model import Passage


@dataclass(frozen=True)
class BlockErrors:
    programs: int
    pairs: int
    mape: float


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
    blocks = tuple(block_errors(load_dataset(path), model, "test") for path in datasets)
    runs = tuple(_run_error(path, model, board) for path in inputs if path not in datasets)
    return Evaluation(model, blocks, runs, fmean(abs(run.error) for run in runs) if runs else None)


def block_errors(dataset: TimingDataset, model: str, split: str) -> BlockErrors:
    """MAPE over the distinct pairs of context and block that training never saw, dividing by at least one cycle.

    Pairs are told apart by their tokens, which is all that the model could have memorised.
    """
    timer = passage_timer(model, load_board(dataset.recipe.board))
    seen = {key for program in dataset.split("train") for key in _keys(program)}
    errors = []
    for program in dataset.split(split):
        blocks, passages, labels = lay_out(program.blocks), [], []
        for key, sequence, label in zip(_keys(program), program.sequences, program.median_cycles, strict=True):
            if key not in seen:
                seen.add(key)
                passages.append(Passage(tuple(blocks[number] for number in sequence[:-1]), (blocks[sequence[-1]],)))
                labels.append(label)
        errors += [
            abs(cycles - label) / max(label, 1) for cycles, label in zip(timer.estimate(passages), labels, strict=True)
        ]
    if not errors:
        raise FirmsightError(f"the dataset has no {split} sequences. Make one of 13 programs or more.")
    return BlockErrors(len(dataset.split(split)), len(errors), fmean(errors))


def _run_error(program: Path, model: str, board: str | None) -> RunError:
    reference, predicted = (
        time_program(program, board=board, model=each, on_output=lambda _: None) for each in ("pipeline", model)
    )
    if reference.error:
        raise FirmsightError(f"{program} did not finish: {reference.error}")
    return RunError(str(program), reference.cycles, predicted.cycles, predicted.cycles / reference.cycles - 1)


def _keys(program: ProgramSamples) -> list[int]:
    blocks = [hash(tuple(tokens_of(parse(text)) for text in block)) for block in program.blocks]
    return [hash(tuple(blocks[number] for number in sequence)) for sequence in program.sequences]
