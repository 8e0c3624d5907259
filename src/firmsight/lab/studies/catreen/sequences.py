"""Draws the paper's few thousand sequences of blocks from a dataset, and scores predictions for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import pearsonr, spearmanr

from firmsight.lab.timing.dataset import SPLITS, ProgramSamples, TimingDataset
from firmsight.lab.timing.executions import Executions, executions_of, relative_errors, sequences_in
from firmsight.timing.model import BlockSequence, SequenceTimer

DrawnSequences = dict[str, list[Executions]]  # by split, those of each program


@dataclass(frozen=True)
class Scores:
    mape: float
    spearman: float
    pearson: float


def draw_sequences(dataset: TimingDataset, counts: tuple[int, int, int]) -> DrawnSequences:
    """So many for each split. None that is in a training program is drawn for another split."""
    in_training = sequences_in(dataset.split("train"))
    drawn = {}
    for split, count in zip(SPLITS, counts, strict=True):
        left_out = () if split == "train" else in_training
        programs = list(executions_of(dataset.split(split), left_out))
        drawn[split] = _draw(programs, count)
    return drawn


def _draw(programs: list[Executions], count: int) -> list[Executions]:
    total = sum(len(program.ends) for program in programs)
    is_drawn = np.random.default_rng(0).permutation(total) < count
    drawn = []
    start = 0
    for program in programs:
        end = start + len(program.ends)
        kept = is_drawn[start:end]
        if kept.any():
            drawn.append(replace(program, ends=program.ends[kept], cycles=program.cycles[kept]))
        start = end
    return drawn


def as_dataset(drawn: DrawnSequences, source: TimingDataset, context: int) -> TimingDataset:
    """To train on, with so many blocks of context."""
    rows = []
    for split, programs in drawn.items():
        for number, program in enumerate(programs):
            rows.append(_as_samples(f"{split} {number}", split, program, context))
    return TimingDataset(replace(source.recipe, context=context), rows)


def _as_samples(name: str, split: str, program: Executions, context: int) -> ProgramSamples:
    used, renumbered = np.unique(program.windows(context), return_inverse=True)
    blocks = [program.table[number] for number in used]
    cycles = program.cycles.tolist()
    return ProgramSamples(
        name=name,
        compiler="",
        optimisation="",
        split=split,
        blocks=[[instruction.text for instruction in block.instructions] for block in blocks],
        instruction_cycles=[[] for _ in blocks],
        sequences=renumbered.reshape(-1, context + 1).tolist(),
        median_cycles=cycles,
        mean_cycles=cycles,
        executions=[1] * len(cycles),
        addresses=[[*block.addresses, block.end] for block in blocks],
    )


def block_sequences(programs: Sequence[Executions]) -> list[BlockSequence]:
    return [sequence for program in programs for sequence in program.block_sequences()]


def score_timer(timer: SequenceTimer, sequences: Sequence[BlockSequence], cycles: NDArray[np.float32]) -> Scores:
    estimates = np.array(timer.estimate(sequences, rounded=False))
    estimates = np.nan_to_num(estimates)  # of a network whose training blew up
    mape = float(relative_errors(estimates, cycles).mean())
    if np.ptp(estimates) == 0:  # a constant has no correlation
        return Scores(mape, spearman=0, pearson=0)
    return Scores(
        mape,
        spearman=float(spearmanr(estimates, cycles).statistic),
        pearson=float(pearsonr(estimates, cycles).statistic),
    )
