"""The models under study, and their SHAP values in units of probability, from the shap library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shap
import torch
from numpy.typing import NDArray

from firmsight.lab.stores.boosted import Boosted
from firmsight.lab.stores.paper_models import PaperModel
from firmsight.lab.stores.samples import Samples
from firmsight.lab.stores.scores import Labels, Matrix, Values, evenly_spread
from firmsight.stores.prediction import StoreModel

_BACKGROUND = 64
_COPIES_A_PART = 4
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Subject:
    name: str
    codes: list[str]
    features: Matrix
    probabilities: Values
    explain: Callable[[Matrix, Matrix], Any]  # the values of rows, against a background
    turns: int  # see `every_attribution`

    def attributions(self, rows: NDArray[np.intp], background: NDArray[np.intp]) -> Matrix:
        """Both are places in the table. shap checks its sums only for raw outputs, so they are checked here."""
        values = np.asarray(self.explain(self.features[rows], self.features[background]), np.float32)
        error = values.sum(axis=1) - self.probabilities[rows] + self.probabilities[background].mean()
        if np.abs(error).max(initial=0) > _TOLERANCE:
            raise ArithmeticError(f"the SHAP values of the {self.name} miss its predictions by {np.abs(error).max()}")
        return values

    def every_attribution(self, seed: int) -> Matrix:
        """Each row of the background costs a pass, so each row here gets a part of it, and the parts take turns.

        One row's values are then noisy, but a mean over many rows is not. Equal rows share their values, so the more
        there are of them, the more parts they get.
        """
        packed = np.packbits(self.features > 0, axis=1)
        _, distinct, copies, counts = np.unique(
            packed, return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        background = evenly_spread(self.probabilities, _BACKGROUND)
        parts = np.minimum(-(-counts // _COPIES_A_PART), self.turns)[:, None]
        orders = np.random.default_rng(seed).permuted(np.tile(range(self.turns), (len(distinct), 1)), axis=1)
        values = np.zeros((len(distinct), len(self.codes)), np.float32)
        for turn, chosen in enumerate((orders < parts).T):
            if chosen.any():
                values[chosen] += self.attributions(distinct[chosen], background[turn :: self.turns]) / parts[chosen]
        return values[copies]


def paper_subject(name: str, model: PaperModel, samples: Samples, rows: Labels) -> Subject:
    features = samples.columns(samples.paper_codes)[rows]
    is_network = isinstance(model.fitted, torch.nn.Module)
    return Subject(
        name,
        [samples.paper_codes[column] for column in model.columns],
        np.ascontiguousarray(features[:, model.columns]),
        model(features),
        partial(_of_network if is_network else _of_forest, model.fitted),
        turns=4 if is_network else _BACKGROUND,
    )


def our_subject(model: StoreModel, samples: Samples, rows: Labels) -> Subject:
    codes = model.card.features
    features = samples.columns(codes)[rows]
    boosted = Boosted.of_onnx(model.network, len(codes))
    trees = boosted.forests[0].as_arrays(boosted.slope)
    described = {"trees": trees, "base_offset": boosted.intercept, "tree_output": "log_odds"}
    return Subject("boosted trees", codes, features, model.predict(features)[:, 0], partial(_of_trees, described), 32)


def _of_network(network: torch.nn.Module, rows: Matrix, background: Matrix) -> Any:
    """With the explainer that the paper used."""
    return shap.DeepExplainer(network, torch.from_numpy(background)).shap_values(torch.from_numpy(rows))[..., 0]


def _of_forest(forest: Any, rows: Matrix, background: Matrix) -> Any:
    return _of_trees(forest, rows, background, "raw")[..., 1]


def _of_trees(trees: Any, rows: Matrix, background: Matrix, output: str = "probability") -> Any:
    return shap.TreeExplainer(trees, background, output, "interventional").shap_values(rows)
