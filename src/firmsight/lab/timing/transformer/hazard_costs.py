"""Finds what each kind of hazard costs, from the cycles that a trained network leaves unexplained."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.lab.timing.excerpts import LEAD_IN
from firmsight.timing.learned.hazards import KINDS
from firmsight.timing.learned.network import MEAN
from firmsight.timing.learned.transformer import Predictor, TransformerNetwork

_MOST_STEPS = 200  # of a program, so that one hot loop does not decide


def hazard_costs(network: TransformerNetwork, programs: Sequence[ProgramSamples]) -> dict[str, float]:
    """By least squares. A kind that these programs lack is left out."""
    rows = [_unexplained(network, each) for each in programs if any(each.stretch_hazards)]
    if not rows:
        return {}
    counts, cycles = map(np.concatenate, zip(*rows, strict=True))
    costs = zip(KINDS, nnls(counts, cycles)[0].round(2).tolist(), counts.sum(axis=0).tolist(), strict=True)
    return {kind: cost for kind, cost, count in costs if count}


def _unexplained(network: TransformerNetwork, program: ProgramSamples) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For some blocks that met a hazard: how many of each kind, and their cycles beyond the network's."""
    stretches = zip(program.stretches, program.stretch_hazards, strict=True)
    counts = np.concatenate([_counts(len(steps), hazards) for steps, hazards in stretches])
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(counts.any(axis=1)))[:_MOST_STEPS]
    path, arrivals = np.concatenate(program.stretches, dtype=np.int32), np.concatenate(program.stretch_arrivals)
    predicted = Predictor(network).predict(program.placed_blocks(), path, arrivals.astype(np.int16), chosen)
    return counts[chosen], np.concatenate(program.stretch_cycles)[chosen] - predicted[:, MEAN]


def _counts(steps: int, hazards: list[int]) -> NDArray[np.int64]:
    counts = np.bincount(np.array(hazards, np.intp), minlength=steps * len(KINDS)).reshape(steps, -1)
    counts[:LEAD_IN] = 0
    return counts
