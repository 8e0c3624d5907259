"""A model's folder: a card, and one ONNX file for each of its three stages."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from firmsight.boards.cores import Core
from firmsight.errors import FirmsightError
from firmsight.files import read_file, write_file

FORMAT = "firmsight.model/1"
CORRECTION_FORMAT = "firmsight.correction/1"  # the same files, but what they give is added to the pipeline model
RICH_FORMAT = "firmsight.model/3"  # with rich tokens, arrivals, hazards and an interval
_RICH_FORMATS = ("firmsight.model/2", RICH_FORMAT)  # the first has no hazards, and its arrivals no counters
CARD_FILE = "model.json"
STAGES = ("instruction", "block", "sequence")
CATREEN, LEARNED = "catreen", "learned"
SHIPPED_CORES = ("cortex-m7", "cortex-m4")

_MOST_CARD_BYTES = 1 << 20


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
    is_correction: bool = False  # stored as the format
    interval_scale: float | None = None  # which makes the interval cover 90%; only the rich format has one
    hazard_cycles: dict[str, float] = field(default_factory=dict)  # added in a run; see hazards.py


def shipped_folder(model: str, core: str) -> Path:
    return Path(__file__).parent / "models" / f"{model}-{core}"


def model_folder(model: str | PathLike[str], core: Core) -> Path:
    """A core with no shipped model gets that of the core most like it."""
    folder = shipped_folder(str(model), core.learned_from) if model in (CATREEN, LEARNED) else Path(model)
    if not (folder / CARD_FILE).is_file():
        raise FirmsightError(
            f"there is no model '{model}'. Give pipeline, learned, catreen or a folder made by lab train."
        )
    return folder


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        stored = json.loads(read_file(path, _MOST_CARD_BYTES))
        if stored["format"] not in (FORMAT, *_RICH_FORMATS, CORRECTION_FORMAT):
            raise FirmsightError(
                f"{path} has the format {stored['format']}, and this release reads up to {RICH_FORMAT}."
            )
        stored["is_correction"] = stored["format"] == CORRECTION_FORMAT
        stored["interval_scale"] = float(stored["interval_scale"]) if stored["format"] in _RICH_FORMATS else None
        stored["hazard_cycles"] = {kind: float(cost) for kind, cost in dict(stored.get("hazard_cycles", {})).items()}
        card = Card(*(stored[each.name] for each in fields(Card)))
        return replace(card, context=int(card.context), history=int(card.history))
    except (ValueError, LookupError, TypeError) as error:
        raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error


def write_card(folder: Path, card: Card) -> None:
    stored = {"format": RICH_FORMAT, **asdict(card)}
    del stored["is_correction"]
    if card.interval_scale is None:
        stored["format"] = CORRECTION_FORMAT if card.is_correction else FORMAT
        del stored["interval_scale"], stored["hazard_cycles"]
    write_file(folder / CARD_FILE, json.dumps(stored, indent=1) + "\n")
