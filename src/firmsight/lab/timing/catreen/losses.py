"""What CATREEN's training minimises."""

from itertools import accumulate

import torch
from torch import Tensor

from firmsight.lab.timing.catreen.samples import Labels
from firmsight.timing.learned.network import MEAN, MEDIAN

_MEAN_WEIGHT = 0.3


def sequence_loss(predicted: Tensor, labels: Labels, symmetric: bool) -> Tensor:
    """sMAPE or MAPE for the median. The mean gets a Poisson loss, which is least where sums come out right."""
    cycles = predicted[:, MEDIAN] * labels.instructions
    scale = (cycles + labels.median_cycles) / 2 if symmetric else labels.median_cycles
    # A block that pairs with the one before it takes no cycle, so the denominator needs a floor.
    error = (cycles - labels.median_cycles).abs() / scale.clamp(min=1)
    mean, actual = predicted[:, MEAN], labels.mean_cycles / labels.instructions
    poisson = labels.frequency * (mean - actual * (mean + 1e-6).log())
    return ((error + _MEAN_WEIGHT * poisson) * labels.context).sum() / labels.context.sum()


def instruction_loss(readings: Tensor, blocks: list[list[float]]) -> Tensor:
    """Asks the block's LSTM, after each instruction, for its cycles and for the mean so far.

    One label for a whole block teaches the pipeline's rules very slowly; a trace has one for each instruction.
    Which instructions pair depends on whether the first did, so the probe answers for both cases.
    """
    targets = []
    for first, *others in blocks:  # the first instruction's own cycles depend on the context
        targets.append((0.0, 0.0, 0.0, 0.0))
        totals = enumerate(zip(others, accumulate(others), strict=True), 1)
        targets += [(cycles, total / count, first < 0.5, 1.0) for count, (cycles, total) in totals]
    table = torch.tensor(targets, device=readings.device)
    wanted, first_paired, counts = table[:, :2].log1p(), table[:, 2:3].bool(), table[:, 3]
    errors = (torch.where(first_paired, readings[:, :2], readings[:, 2:]) - wanted).abs().sum(dim=1)
    return (errors * counts).sum() / counts.sum().clamp(min=1)
