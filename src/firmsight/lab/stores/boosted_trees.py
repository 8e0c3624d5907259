"""Our model: boosted trees for whether a store is always silent, and for how often the others are.

LightGBM grows the trees. They are kept, and run, as ONNX's TreeEnsemble.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from sklearn.linear_model import LogisticRegression

from firmsight.errors import FirmsightError
from firmsight.inference import open_session
from firmsight.lab.stores.scores import PROBABILITY, Labels, Matrix, Values
from firmsight.stores.prediction import INPUT, OUTPUTS

_COMMON = {"objective": "cross_entropy", "deterministic": True, "force_col_wise": True, "verbose": -1}
_DEEP = {"num_iterations": 270, "learning_rate": 0.07, "num_leaves": 200, "min_data_in_leaf": 2, "lambda_l2": 1}
_SHALLOW = {"num_iterations": 500, "learning_rate": 0.08, "num_leaves": 16, "min_data_in_leaf": 40, "lambda_l2": 10}

# For each of the model's two forests, the LightGBM models whose weighted sum it is.
# Chosen on the validation packages. Deep trees know code like that which they have seen; shallow ones carry further.
SETTINGS = {
    "always": [
        (0.75, _DEEP | {"feature_fraction_bynode": 0.25}),
        (0.25, _SHALLOW | {"feature_fraction": 0.2}),
    ],
    "otherwise": [
        (1.0, _SHALLOW | {"num_iterations": 300, "num_leaves": 32, "feature_fraction": 0.2}),
    ],
}
_FINE_TUNING = [(1.0, _SHALLOW | {"num_iterations": 100, "min_data_in_leaf": 10})]

_FOREST_NAMES = ("always", "otherwise")  # in the ONNX graph
_BRANCH_LEQ = 0  # a mode of TreeEnsemble's nodes
_THRESHOLD = 0.5  # every feature is 0 or 1
_NONE = -1  # to the shap library, the child and the feature of a leaf


class Node(NamedTuple):
    number: int  # among the forest's leaves, or among its splits
    is_leaf: bool


class Split(NamedTuple):
    feature: int
    if_absent: Node
    if_present: Node


@dataclass
class Forest:
    """Trees on true-or-false features, whose sum is a log of odds. It is laid out as TreeEnsemble has it."""

    roots: list[int] = field(default_factory=list)  # numbers of splits
    splits: list[Split] = field(default_factory=list)
    leaves: list[float] = field(default_factory=list)

    def copy(self) -> "Forest":
        return Forest(list(self.roots), list(self.splits), list(self.leaves))

    def add(self, booster: Any, weight: float = 1) -> None:
        """Take over a LightGBM model's trees."""
        for tree in booster.dump_model()["tree_info"]:
            root = tree["tree_structure"]
            if "split_feature" not in root:  # TreeEnsemble's roots are all splits
                root = {"split_feature": 0, "left_child": root, "right_child": root}
            self.roots.append(self._add_subtree(root, weight).number)

    def _add_subtree(self, dumped: dict[str, Any], weight: float) -> Node:
        if "split_feature" not in dumped:
            leaf = Node(len(self.leaves), is_leaf=True)
            self.leaves.append(dumped["leaf_value"] * weight)
            return leaf
        node = Node(len(self.splits), is_leaf=False)
        self.splits.append(Split(0, node, node))  # holds its place, which is before its children's
        if_absent = self._add_subtree(dumped["left_child"], weight)
        if_present = self._add_subtree(dumped["right_child"], weight)
        self.splits[node.number] = Split(dumped["split_feature"], if_absent, if_present)
        return node

    def as_onnx_node(self, source: str, result: str) -> onnx.NodeProto:
        return helper.make_node(
            "TreeEnsemble",
            [source],
            [result],
            domain="ai.onnx.ml",
            n_targets=1,
            tree_roots=self.roots,
            nodes_modes=numpy_helper.from_array(np.full(len(self.splits), _BRANCH_LEQ, np.uint8)),
            nodes_splits=numpy_helper.from_array(np.full(len(self.splits), _THRESHOLD, np.float32)),
            nodes_featureids=[split.feature for split in self.splits],
            nodes_truenodeids=[split.if_absent.number for split in self.splits],
            nodes_trueleafs=[int(split.if_absent.is_leaf) for split in self.splits],
            nodes_falsenodeids=[split.if_present.number for split in self.splits],
            nodes_falseleafs=[int(split.if_present.is_leaf) for split in self.splits],
            leaf_targetids=[0] * len(self.leaves),
            leaf_weights=numpy_helper.from_array(np.array(self.leaves, np.float32)),
        )

    @classmethod
    def from_onnx_node(cls, node: onnx.NodeProto) -> "Forest":
        stored = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if_absent = _nodes(stored["nodes_truenodeids"], stored["nodes_trueleafs"])
        if_present = _nodes(stored["nodes_falsenodeids"], stored["nodes_falseleafs"])
        splits = [Split(*fields) for fields in zip(stored["nodes_featureids"], if_absent, if_present, strict=True)]
        leaves = numpy_helper.to_array(stored["leaf_weights"]).tolist()
        return cls(list(stored["tree_roots"]), splits, leaves)

    def as_shap_trees(self, scale: float) -> list[dict[str, NDArray[Any]]]:
        """Each tree as the shap library takes it, with its values multiplied by `scale`."""
        return [self._as_shap_tree(root, scale) for root in self.roots]

    def _as_shap_tree(self, root: int, scale: float) -> dict[str, NDArray[Any]]:
        nodes = [Node(root, is_leaf=False)]
        rows: list[tuple[int, int, int, float]] = []
        for node in nodes:  # breadth first: it grows as it is walked
            if node.is_leaf:
                rows.append((_NONE, _NONE, _NONE, self.leaves[node.number] * scale))
            else:
                split = self.splits[node.number]
                rows.append((len(nodes), len(nodes) + 1, split.feature, 0))
                nodes += [split.if_absent, split.if_present]
        left_children, right_children, features, values = np.array(rows).T
        return {
            "children_left": left_children,
            "children_right": right_children,
            "children_default": left_children,
            "feature": features,
            "threshold": np.full(len(rows), _THRESHOLD),
            "value": values[:, None],
            "node_sample_weight": np.ones(len(rows)),
        }


def _nodes(numbers: list[int], leaf_flags: list[int]) -> list[Node]:
    return [Node(number, bool(flag)) for number, flag in zip(numbers, leaf_flags, strict=True)]


@dataclass(frozen=True)
class BoostedTrees:
    feature_count: int
    always: Forest  # whether a store is always silent
    otherwise: Forest  # the silent share of one that is not
    slope: float = 1.0  # these two map the first forest's sum to the true log of odds
    intercept: float = 0.0

    def sums(self, features: Matrix) -> Values:
        """A column for each forest."""
        session = open_session(self.as_onnx(with_sums=True))
        columns = session.run(_FOREST_NAMES, {INPUT: features})
        return np.column_stack(columns).astype(np.float64)

    def predict(self, sums: Values) -> Values:
        """As the ONNX file does: the probability of being always silent, and the silent share."""
        always_sums, otherwise_sums = sums.T
        probability = _sigmoid(always_sums * self.slope + self.intercept)
        share = probability + (1 - probability) * _sigmoid(otherwise_sums)
        return np.column_stack([probability, share])

    def probabilities(self, features: Matrix) -> Values:
        return self.predict(self.sums(features))[:, PROBABILITY]

    def calibrated(self, sums: Values, labels: Labels) -> "BoostedTrees":
        """Platt's scaling. The sums must be for code that their forest has not seen."""
        if labels.all() or not labels.any():
            return self
        always_sums = sums[:, :1]
        line = LogisticRegression().fit(always_sums, labels)
        return replace(self, slope=line.coef_.item(), intercept=line.intercept_.item())

    def as_onnx(self, with_sums: bool = False) -> bytes:
        probability, share = OUTPUTS
        nodes = [
            self.always.as_onnx_node(INPUT, "always"),
            self.otherwise.as_onnx_node(INPUT, "otherwise"),
            helper.make_node("Mul", ["always", "slope"], ["scaled"]),
            helper.make_node("Add", ["scaled", "intercept"], ["odds"]),
            helper.make_node("Sigmoid", ["odds"], [probability]),
            helper.make_node("Sigmoid", ["otherwise"], ["share_otherwise"]),
            helper.make_node("Sub", ["one", probability], ["complement"]),
            helper.make_node("Mul", ["complement", "share_otherwise"], ["rest"]),
            helper.make_node("Add", [probability, "rest"], [share]),
        ]
        constants = {"one": 1, "slope": self.slope, "intercept": self.intercept}
        output_names = list(OUTPUTS)
        if with_sums:
            output_names += _FOREST_NAMES
        graph = helper.make_graph(
            nodes,
            name="stores",
            inputs=[_float_matrix(INPUT, self.feature_count)],
            outputs=[_float_matrix(name, 1) for name in output_names],
            initializer=[
                numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()
            ],
        )
        versions = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=10)
        return bytes(model.SerializeToString())

    @classmethod
    def from_onnx(cls, content: bytes, feature_count: int) -> "BoostedTrees":
        graph = onnx.load_from_string(content).graph
        nodes = {node.output[0]: node for node in graph.node}
        constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        names = nodes.keys() | constants.keys()
        if not names.issuperset([*_FOREST_NAMES, "slope", "intercept"]):
            raise FirmsightError(
                "that model was not made by lab train stores, so its trees cannot be read. Name one that was."
            )
        return cls(
            feature_count=feature_count,
            always=Forest.from_onnx_node(nodes["always"]),
            otherwise=Forest.from_onnx_node(nodes["otherwise"]),
            slope=float(constants["slope"]),
            intercept=float(constants["intercept"]),
        )


def _sigmoid(log_odds: Values) -> Values:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def _float_matrix(name: str, columns: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["stores", columns])


def fit_boosted_trees(features: Matrix, shares: Values, seed: int, start: BoostedTrees | None = None) -> BoostedTrees:
    """`shares` are each store's silent share of its executions. With a `start`, add a few trees to that model."""
    is_always_silent = shares == 1
    labels = is_always_silent.astype(float)
    other_rows = ~is_always_silent
    if not other_rows.any():
        other_rows = is_always_silent  # LightGBM needs some

    if start is None:
        always = Forest()
        otherwise = Forest()
        _grow(always, SETTINGS["always"], features, labels, seed)
        _grow(otherwise, SETTINGS["otherwise"], features[other_rows], shares[other_rows], seed)
    else:
        always = start.always.copy()
        otherwise = start.otherwise.copy()
        always_sums, otherwise_sums = np.ascontiguousarray(start.sums(features).T)  # or LightGBM warns
        _grow(always, _FINE_TUNING, features, labels, seed, always_sums)
        _grow(otherwise, _FINE_TUNING, features[other_rows], shares[other_rows], seed, otherwise_sums[other_rows])
    return BoostedTrees(features.shape[1], always, otherwise)


def _grow(
    forest: Forest,
    weighted_settings: list[tuple[float, dict[str, float]]],
    features: Matrix,
    targets: Values,
    seed: int,
    sums_so_far: Values | None = None,
) -> None:
    for weight, settings in weighted_settings:
        data = lightgbm.Dataset(features, targets, init_score=sums_so_far)
        booster = lightgbm.train(_COMMON | settings | {"seed": seed}, data)
        forest.add(booster, weight)
