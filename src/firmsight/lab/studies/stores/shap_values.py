"""The SHAP values of each kind of model, in units of probability, from the shap library."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shap
import torch
from numpy.typing import NDArray

from firmsight.lab.stores.boosted_trees import BoostedTrees
from firmsight.lab.stores.paper_models import PaperModel
from firmsight.lab.stores.samples import Samples
from firmsight.lab.stores.scores import PROBABILITY, Mask, Matrix, Values, evenly_spread
from firmsight.stores.prediction import StoreModel

_BACKGROUND_STORES = 64
_COPIES_FOR_EACH_PART = 4
_TOLERANCE = 1e-3

# Into how many parts the background is split, for each kind of model.
_NETWORK_PARTS = 4
_FOREST_PARTS = 64
_BOOSTED_TREES_PARTS = 32


@dataclass(frozen=True)
class StudiedModel:
    """A model, with the stores that it is explained on."""

    name: str
    codes: list[str]
    features: Matrix
    probabilities: Values
    explainer: Callable[[Matrix, Matrix], Any]  # gives the SHAP values of rows, against a background
    background_parts: int  # see `all_shap_values`

    def shap_values(self, rows: NDArray[np.intp], background: NDArray[np.intp]) -> Matrix:
        """Both are places in the table. shap checks its sums only for raw outputs, so they are checked here."""
        values = np.asarray(self.explainer(self.features[rows], self.features[background]), np.float32)
        errors = values.sum(axis=1) - self.probabilities[rows] + self.probabilities[background].mean()
        worst = np.abs(errors).max(initial=0)
        if worst > _TOLERANCE:
            raise ArithmeticError(f"the SHAP values of the {self.name} miss its predictions by {worst}")
        return values

    def all_shap_values(self, seed: int) -> Matrix:
        """Each row of the background costs a pass, so each row here gets only a part of it, drawn at random.

        One row's values are then noisy, but a mean over many rows is not. Equal rows share their values, so the more
        there are of them, the more parts they get.
        """
        packed = np.packbits(self.features > 0, axis=1)
        _, distinct_rows, place_among_distinct, copies = np.unique(
            packed, return_index=True, return_inverse=True, return_counts=True, axis=0
        )
        parts = self.background_parts
        parts_wanted = np.ceil(copies / _COPIES_FOR_EACH_PART).astype(np.int64)
        parts_given = np.minimum(parts_wanted, parts)[:, None]
        in_order = np.tile(range(parts), (len(distinct_rows), 1))
        gets_part = np.random.default_rng(seed).permuted(in_order, axis=1) < parts_given

        background = evenly_spread(self.probabilities, _BACKGROUND_STORES)
        means = np.zeros((len(distinct_rows), len(self.codes)), np.float32)
        for part in range(parts):
            chosen = gets_part[:, part]
            if chosen.any():
                values = self.shap_values(distinct_rows[chosen], background[part::parts])
                means[chosen] += values / parts_given[chosen]
        return means[place_among_distinct]


def studied_paper_model(name: str, model: PaperModel, samples: Samples, rows: Mask) -> StudiedModel:
    codes = samples.paper_codes
    features = samples.columns(codes)[rows]
    if isinstance(model.fitted, torch.nn.Module):
        explainer = partial(_explain_network, model.fitted)
        background_parts = _NETWORK_PARTS
    else:
        explainer = partial(_explain_forest, model.fitted)
        background_parts = _FOREST_PARTS
    return StudiedModel(
        name=name,
        codes=[codes[column] for column in model.columns],
        features=np.ascontiguousarray(features[:, model.columns]),
        probabilities=model(features),
        explainer=explainer,
        background_parts=background_parts,
    )


def studied_boosted_trees(model: StoreModel, samples: Samples, rows: Mask) -> StudiedModel:
    codes = model.card.features
    features = samples.columns(codes)[rows]
    trees = BoostedTrees.from_onnx(model.network, len(codes))
    description = {
        "trees": trees.always.as_shap_trees(trees.slope),
        "base_offset": trees.intercept,
        "tree_output": "log_odds",
    }
    return StudiedModel(
        name="boosted trees",
        codes=codes,
        features=features,
        probabilities=model.predict(features)[:, PROBABILITY],
        explainer=partial(_explain_boosted_trees, description),
        background_parts=_BOOSTED_TREES_PARTS,
    )


def _explain_network(network: torch.nn.Module, rows: Matrix, background: Matrix) -> Any:
    """With the explainer that the paper used."""
    explainer = shap.DeepExplainer(network, torch.from_numpy(background))
    return explainer.shap_values(torch.from_numpy(rows))[..., 0]  # of its one output


def _explain_forest(forest: Any, rows: Matrix, background: Matrix) -> Any:
    explainer = shap.TreeExplainer(forest, background, model_output="raw", feature_perturbation="interventional")
    return explainer.shap_values(rows)[..., 1]  # of the silent class


def _explain_boosted_trees(description: dict[str, Any], rows: Matrix, background: Matrix) -> Any:
    explainer = shap.TreeExplainer(
        description, background, model_output="probability", feature_perturbation="interventional"
    )
    return explainer.shap_values(rows)
