"""Finds what each kind of hazard costs, from the cycles that a trained network leaves unexplained."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.timing.learned.hazards import KINDS
from firmsight.timing.learned.network import MEAN
from firmsight.timing.learned.transformer import Predictor, TransformerNetwork

_MOST_STEPS = 200  # of a program, so that one hot loop does not decide


def hazard_costs(network: TransformerNetwork, programs: Sequence[ProgramSamples]) -> dict[str, float]:
    """By least squares. A kind that these programs lack is left out."""
    parts = [_unexplained(network, program) for program in programs if program.has_hazards]
    if not parts:
        return {}
    counts = np.concatenate([counts for counts, _ in parts])
    cycles = np.concatenate([cycles for _, cycles in parts])
    fitted, _ = nnls(counts, cycles)
    costs = fitted.round(2).tolist()
    return {kind: costs[column] for column, kind in enumerate(KINDS) if counts[:, column].any()}


def _unexplained(network: TransformerNetwork, program: ProgramSamples) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """For some blocks that met a hazard: how many of each kind, and their cycles beyond the network's."""
    excerpts = program.excerpts()
    counts = program.hazard_counts()
    scored = excerpts.scored_steps()
    with_hazards = scored[counts[scored].any(axis=1)]
    chosen = np.random.default_rng(0).permutation(with_hazards)[:_MOST_STEPS]
    predicted = Predictor(network).predict(program.placed_blocks(), excerpts.path, excerpts.outcomes, chosen)
    return counts[chosen], excerpts.cycles[chosen] - predicted[:, MEAN]
