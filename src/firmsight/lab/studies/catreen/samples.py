"""Draws the paper's few thousand sequences from a dataset, and scores predictions for them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import pearsonr, spearmanr

from firmsight.lab.timing.dataset import SPLITS, ProgramSamples, TimingDataset
from firmsight.lab.timing.executions import Executions, executions_of, relative_errors, sequences_in
from firmsight.timing.model import SequenceTimer

Drawn = dict[str, list[Executions]]  # by split


@dataclass(frozen=True)
class Scores:
    mape: float
    spearman: float
    pearson: float


def draw(dataset: TimingDataset, counts: tuple[int, int, int]) -> Drawn:
    seen = sequences_in(dataset.split("train"))
    drawn = {}
    for split, count in zip(SPLITS, counts, strict=True):
        programs = list(executions_of(dataset.split(split), () if split == "train" else seen))
        sizes = [len(each.ends) for each in programs]
        is_drawn = np.split(np.random.default_rng(0).permutation(sum(sizes)) < count, np.cumsum(sizes)[:-1])
        drawn[split] = [_only(each, kept) for each, kept in zip(programs, is_drawn, strict=True) if kept.any()]
    return drawn


def as_dataset(drawn: Drawn, like: TimingDataset, context: int) -> TimingDataset:
    rows = [
        _row(f"{split} {number}", split, program, context)
        for split, programs in drawn.items()
        for number, program in enumerate(programs)
    ]
    return TimingDataset(replace(like.recipe, context=context), rows)


def scores_of(predicted: NDArray[np.float32], cycles: NDArray[np.float32]) -> Scores:
    predicted = np.nan_to_num(predicted)  # of a network whose training blew up
    ranks, values = (float(each(predicted, cycles)[0]) if np.ptp(predicted) else 0 for each in (spearmanr, pearsonr))
    return Scores(float(relative_errors(predicted, cycles).mean()), ranks, values)


def score_timer(timer: SequenceTimer, programs: list[Executions]) -> Scores:
    passages = [passage for each in programs for passage in each.passages()]
    return scores_of(
        np.array(timer.estimate(passages, rounded=False)), np.concatenate([each.cycles for each in programs])
    )


def _only(program: Executions, kept: NDArray[np.bool_]) -> Executions:
    return replace(program, ends=program.ends[kept], cycles=program.cycles[kept])


def _row(name: str, split: str, program: Executions, context: int) -> ProgramSamples:
    used, sequences = np.unique(program.windows(context), return_inverse=True)
    blocks = [program.table[number] for number in used]
    cycles = program.cycles.tolist()
    return ProgramSamples(
        name=name,
        compiler="",
        optimisation="",
        split=split,
        blocks=[[each.text for each in block.instructions] for block in blocks],
        instruction_cycles=[[] for _ in blocks],
        sequences=sequences.reshape(-1, context + 1).tolist(),
        median_cycles=cycles,
        mean_cycles=cycles,
        executions=[1] * len(cycles),
        addresses=[[*block.addresses, block.end] for block in blocks],
    )
