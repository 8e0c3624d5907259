"""A model's folder: a card, and one ONNX file for each of its three stages."""

import json
from dataclasses import asdict, dataclass, field
from enum import Enum, auto
from os import PathLike
from pathlib import Path
from typing import Any

from firmsight.boards.cores import Core
from firmsight.errors import FirmsightError
from firmsight.files import read_file, write_file

CARD_FILE = "model.json"
STAGES = ("instruction", "block", "sequence")

# The names of the shipped models, and the cores that they were trained for.
CATREEN = "catreen"
LEARNED = "learned"
SHIPPED_CORES = ("cortex-m7", "cortex-m4")

_CATREEN_FORMAT = "firmsight.model/1"
_CORRECTION_FORMAT = "firmsight.correction/1"  # the same files, but what they give is added to the pipeline model
_FIRST_TRANSFORMER_FORMAT = "firmsight.model/2"  # it has no hazards, and its branch outcomes no counters
_TRANSFORMER_FORMAT = "firmsight.model/3"

_MOST_CARD_BYTES = 1 << 20


class NetworkKind(Enum):
    CATREEN = auto()
    TRANSFORMER = auto()  # it has tokens of its own, branch outcomes, hazards and an interval


_KIND_OF_FORMAT = {
    _CATREEN_FORMAT: NetworkKind.CATREEN,
    _CORRECTION_FORMAT: NetworkKind.CATREEN,
    _FIRST_TRANSFORMER_FORMAT: NetworkKind.TRANSFORMER,
    _TRANSFORMER_FORMAT: NetworkKind.TRANSFORMER,
}


@dataclass(frozen=True)
class Card:
    board: str
    context: int  # how many earlier blocks it looks at
    history: int  # how many numbers about earlier branches follow each block's vector
    command: str
    data: dict[str, Any]
    settings: dict[str, Any]
    errors: dict[str, Any]
    vocabulary: list[str]
    # These two are stored as the format.
    kind: NetworkKind = NetworkKind.CATREEN
    is_correction: bool = False
    # Only a transformer has these two.
    interval_scale: float | None = None  # which makes the interval cover 90%
    hazard_cycles: dict[str, float] = field(default_factory=dict)  # added in a run; see hazards.py


def shipped_folder(model: str, core: str) -> Path:
    return Path(__file__).parent / "models" / f"{model}-{core}"


def model_folder(model: str | PathLike[str], core: Core) -> Path:
    """A core with no shipped model gets that of the core most like it."""
    folder = Path(model)
    if model in (CATREEN, LEARNED):
        folder = shipped_folder(str(model), core.learned_from)
    if not (folder / CARD_FILE).is_file():
        raise FirmsightError(
            f"there is no model '{model}'. Give pipeline, learned, catreen or a folder made by lab train."
        )
    return folder


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        stored = json.loads(read_file(path, _MOST_CARD_BYTES))
        if str(stored["format"]) not in _KIND_OF_FORMAT:
            raise FirmsightError(
                f"{path} has the format {stored['format']}, and this release reads up to {_TRANSFORMER_FORMAT}."
            )
        return _card_from(stored)
    except (ValueError, LookupError, TypeError) as error:
        raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error


def _card_from(stored: dict[str, Any]) -> Card:
    kind = _KIND_OF_FORMAT[stored["format"]]
    interval_scale = None
    if kind is NetworkKind.TRANSFORMER:
        interval_scale = float(stored["interval_scale"])
    hazard_cycles = dict(stored.get("hazard_cycles", {}))
    return Card(
        board=stored["board"],
        context=int(stored["context"]),
        history=int(stored["history"]),
        command=stored["command"],
        data=stored["data"],
        settings=stored["settings"],
        errors=stored["errors"],
        vocabulary=stored["vocabulary"],
        kind=kind,
        is_correction=stored["format"] == _CORRECTION_FORMAT,
        interval_scale=interval_scale,
        hazard_cycles={hazard: float(cycles) for hazard, cycles in hazard_cycles.items()},
    )


def write_card(folder: Path, card: Card) -> None:
    card_format = _format_of(card)
    stored = {"format": card_format, **asdict(card)}
    del stored["kind"]
    del stored["is_correction"]
    if card_format != _TRANSFORMER_FORMAT:
        del stored["interval_scale"]
        del stored["hazard_cycles"]
    write_file(folder / CARD_FILE, json.dumps(stored, indent=1) + "\n")


def _format_of(card: Card) -> str:
    if card.kind is NetworkKind.TRANSFORMER:
        return _TRANSFORMER_FORMAT
    if card.is_correction:
        return _CORRECTION_FORMAT
    return _CATREEN_FORMAT
