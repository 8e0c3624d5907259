"""Explains a timing model over many blocks, and sets the pipeline model's true causes beside that."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import shap
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from firmsight.analysis.static.attributions import share_out
from firmsight.analysis.static.estimates import CONTEXT_BLOCKS
from firmsight.analysis.static.sequences import lay_out
from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.lab.generator.mix import DEFAULT_MIX
from firmsight.lab.progress import Report
from firmsight.lab.studies.timing.planted import planted_blocks
from firmsight.lab.studies.timing.traits import Trait, traits_of
from firmsight.lab.timing.dataset import ProgramSamples, Recipe, TimingDataset, load_dataset
from firmsight.lab.timing.executions import passage_of
from firmsight.lab.timing.labelling import label_programs
from firmsight.lab.workers import Workers
from firmsight.timing.model import BlockSequence, SequenceTimer
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.sequences import PipelineSequenceTimer
from firmsight.timing.selection import PIPELINE, sequence_timer
from firmsight.toolchain.compilers import BUNDLED

LONGEST_BLOCK = 64  # instructions; the few longer ones would outweigh all the rest

_PROGRAMS, _BLOCKS_EACH, _PLANTED_EACH = 120, 150, 50
_FIRST_SEED = 1_000_000  # beyond those of any training set
_SURROGATE = {"objective": "l2", "num_leaves": 16, "min_data_in_leaf": 5, "deterministic": True, "verbose": -1}


@dataclass(frozen=True)
class Explained:
    cycles: NDArray[np.float64]  # as the model predicts them
    fidelity: float  # R squared of the surrogate, on programs that it has not seen
    attributions: NDArray[np.float64]  # a column for each Trait
    planted: pd.DataFrame  # for each: its kind, the odds of a guess, and whether it was predicted, and found


@dataclass(frozen=True)
class Study:
    programs: int
    traits: NDArray[np.int64]
    stalls: NDArray[np.int64]  # the true ones: a column for each Cause
    explained: dict[str, Explained]  # the model under study first, and the pipeline model last

    @property
    def model(self) -> Explained:
        return next(iter(self.explained.values()))

    @property
    def truth(self) -> Explained:
        return self.explained[PIPELINE]


def study_timing(data: Path | None, model: str, quick: bool, seed: int, report: Report) -> Study:
    scale = 10 if quick else 1
    sequence_timer(model, load_board(None))  # so that a wrong name is refused before any work
    report("Blocks")
    dataset = load_dataset(data) if data else _generated(_PROGRAMS // scale, seed)
    programs = (dataset.split("test") if data else dataset.programs)[: _PROGRAMS // scale]
    board = load_board(dataset.recipe.board)
    chance = random.Random(seed)
    passages = [found for program in programs if (found := list(_passages(program, chance)))]
    if len(passages) < 2:
        raise FirmsightError(f"{data} has too few test programs. Make a dataset of 30 programs or more.")
    traits = np.array([traits_of(passage) for each in passages for passage in each])
    is_test = np.repeat(np.arange(len(passages)) % 4 == 0, list(map(len, passages)))
    explained = {}
    for name in dict.fromkeys([model, PIPELINE]):
        report(f"The model {name}")
        cycles = np.concatenate([sequence_timer(name, board).estimate(each, rounded=False) for each in passages])
        planted = _planted(sequence_timer(name, board), board, _PLANTED_EACH // scale, seed)
        explained[name] = Explained(cycles, *_by_surrogate(traits, cycles, is_test), planted)
    return Study(len(passages), traits, np.concatenate([_stalls(each, board) for each in passages]), explained)


def _generated(programs: int, seed: int) -> TimingDataset:
    recipe = Recipe(load_board(None).name, programs, _FIRST_SEED + seed * programs, CONTEXT_BLOCKS, dict(DEFAULT_MIX))
    with Workers().pool() as pool:
        return TimingDataset(recipe, list(label_programs(recipe, load_board(None), (BUNDLED,), (), pool)))


def _passages(program: ProgramSamples, chance: random.Random) -> Iterator[BlockSequence]:
    blocks = lay_out(program.blocks)
    sequences = [each for each in program.sequences if len(program.blocks[each[-1]]) <= LONGEST_BLOCK]
    for sequence in chance.sample(sequences, min(_BLOCKS_EACH, len(sequences))):
        yield passage_of(sequence, blocks)


def _stalls(passages: Sequence[BlockSequence], board: Board) -> NDArray[np.int64]:
    found = map(PipelineSequenceTimer(board).stalls, passages)
    return np.array([[each.get(cause, 0) for cause in Cause] for each in found])


def _by_surrogate(
    traits: NDArray[np.int64], cycles: NDArray[np.float64], is_test: NDArray[np.bool_]
) -> tuple[float, NDArray[np.float64]]:
    """The model does not take traits, so trees learn to copy it from them, and SHAP explains those.

    They copy the cycles beyond two instructions in each, and the background is a block with no trait at all.
    """
    lost = cycles - traits[:, 0] / 2
    trees = lightgbm.train(_SURROGATE, lightgbm.Dataset(traits[~is_test], lost[~is_test]), 300)
    explainer = shap.TreeExplainer(trees, np.zeros((1, len(Trait))), feature_perturbation="interventional")
    return float(r2_score(lost[is_test], trees.predict(traits[is_test]))), explainer.shap_values(traits.astype(float))


def _planted(timer: SequenceTimer, board: Board, each_kind: int, seed: int) -> pd.DataFrame:
    rows = []
    for each in planted_blocks(board, each_kind, seed):
        shares = share_out(each.passage.body[0], [each.passage.context], timer)
        guess = len(each.culprits) / (len(shares) - 1)
        is_predicted = shares.sum() > each.cycles - each.lost / 2
        rows.append((each.kind, guess, is_predicted, shares.argmax() in each.culprits))
    return pd.DataFrame(rows, columns=["planted stall", "a guess", "predicted", "found"])
