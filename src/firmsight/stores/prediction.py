"""A model of stores: a folder with a card and an ONNX file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.files import read_file, write_file
from firmsight.stores.features.catalogue import NAMES
from firmsight.stores.rules import StoreRule, code_of

FORMAT = "firmsight.store-model/1"
CARD_FILE = "model.json"
NETWORK_FILE = "model.onnx"
INPUT = "features"
OUTPUTS = ("probability", "silent_share")
SHIPPED = Path(__file__).parent / "model"
EVEN_ODDS = 0.5

_MAX_FILE_BYTES = 64 << 20
_BATCH_ROWS = 4096


class OperatingPoint(NamedTuple):
    """What flagging each store from this probability up gave, on code that the model had not seen."""

    threshold: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Card:
    features: list[str]  # the codes of the input's columns
    label: str
    command: str
    data: dict[str, Any]
    settings: dict[str, Any]
    errors: dict[str, Any]
    curve: list[OperatingPoint]  # by rising threshold
    rules: Sequence[StoreRule] = ()  # the first that a store meets is its rule
    background: Sequence[str] = ()  # the codes of typical stores, against which others are explained


class StoreModel:
    def __init__(self, folder: str | PathLike[str] | None = None) -> None:
        from firmsight.inference import open_session  # slow to import

        if folder is None:
            self.name = "shipped"
            folder = SHIPPED
        else:
            self.name = str(folder)
            folder = Path(folder)
        self.card = _read_card(folder)
        self.network = read_file(folder / NETWORK_FILE, _MAX_FILE_BYTES)
        try:
            self._session = open_session(self.network)
            store_with_no_features = feature_matrix([()], self.card.features)
            self.predict(store_with_no_features)
        except Exception as error:  # ONNX Runtime's exceptions have no common root
            raise FirmsightError(f"{folder / NETWORK_FILE} is damaged. Train or copy the model again.") from error

    def predict(self, matrix: NDArray[Any]) -> NDArray[np.float64]:
        """For each row: the probability that it is always silent, and the share of its runs that are."""
        results = [np.zeros((0, len(OUTPUTS)))]  # which gives the shape and the type, even with no rows
        for start in range(0, len(matrix), _BATCH_ROWS):
            batch = matrix[start : start + _BATCH_ROWS].astype(np.float32)
            outputs = self._session.run(OUTPUTS, {INPUT: batch})
            results.append(np.column_stack(outputs))
        return np.concatenate(results)

    def operating_point(self, precision: float | None, recall: float | None) -> OperatingPoint:
        """The most recall at this precision, or the most precision at this recall, or else even odds."""
        if precision is not None and recall is not None:
            raise FirmsightError("precision and recall trade against each other, so ask for one of them.")
        if precision is not None:
            return self._point_at_precision(precision)
        if recall is not None:
            return self._point_at_recall(recall)
        return min(self.card.curve, key=lambda point: abs(point.threshold - EVEN_ODDS))

    def _point_at_precision(self, precision: float) -> OperatingPoint:
        best = max(point.precision for point in self.card.curve)
        if not 0 <= precision <= best:
            rounded_down = int(100 * best) / 100
            raise FirmsightError(f"the precision must be from 0 to {rounded_down}, this model's best.")
        return next(point for point in self.card.curve if point.precision >= precision)

    def _point_at_recall(self, recall: float) -> OperatingPoint:
        if not 0 <= recall <= 1:
            raise FirmsightError(f"the recall must be from 0 to 1, not {recall:g}.")
        for point in reversed(self.card.curve):
            if point.recall >= recall:
                return point
        return self.card.curve[0]


def feature_matrix(stores: Sequence[Iterable[str]], codes: Sequence[str]) -> NDArray[np.uint8]:
    """A row for each store's features, and a column for each of `codes`."""
    columns = {code: column for column, code in enumerate(codes)}
    matrix = np.zeros((len(stores), len(codes)), np.uint8)
    for row, features in zip(matrix, stores, strict=True):
        present = [columns[code] for code in features if code in columns]
        row[present] = 1
    return matrix


def write_model(folder: Path, card: Card, network: bytes) -> None:
    write_file(folder / NETWORK_FILE, network)
    contents = {"format": FORMAT} | asdict(card)
    lines = [f" {json.dumps(name)}: {json.dumps(value)}" for name, value in contents.items()]
    write_file(folder / CARD_FILE, "{\n" + ",\n".join(lines) + "\n}\n")


def _read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    if not path.is_file():
        raise FirmsightError(f"there is no model '{folder}'. Give a folder made by lab train stores.")
    try:
        return _card_of(json.loads(read_file(path, _MAX_FILE_BYTES)), path)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error


def _card_of(stored: dict[str, Any], path: Path) -> Card:
    if stored["format"] != FORMAT:
        raise FirmsightError(f"{path} has the format {stored['format']}, and a model of stores has {FORMAT}.")
    values = {field.name: stored[field.name] for field in fields(Card) if field.name in stored}
    values["curve"] = sorted(OperatingPoint(*map(float, point)) for point in stored["curve"])
    values["rules"] = [StoreRule(tuple(terms), *figures) for terms, *figures in stored.get("rules", ())]
    _require_known_features(values["features"], values["rules"], path)
    if not values["curve"]:
        raise ValueError("no curve")
    return Card(**values)


def _require_known_features(features: Iterable[str], rules: Iterable[StoreRule], path: Path) -> None:
    codes = list(features)
    for rule in rules:
        codes += map(code_of, rule.terms)
    for code in codes:
        if code not in NAMES:
            raise FirmsightError(
                f"{path} uses the feature '{code}', which this release does not have. Train the model again."
            )
