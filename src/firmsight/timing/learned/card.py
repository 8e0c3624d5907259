"""A model's folder: a card, and one ONNX file for each of the three LSTMs."""

import json
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from firmsight.boards.cores import Core
from firmsight.errors import FirmsightError
from firmsight.files import read_file, write_file

FORMAT = "firmsight.model/1"
CORRECTION_FORMAT = "firmsight.correction/1"  # the same files, but what they give is added to the pipeline model
CARD_FILE = "model.json"
STAGES = ("instruction", "block", "sequence")
CATREEN = "catreen"
SHIPPED = {core: Path(__file__).parent / "models" / f"{CATREEN}-{core}" for core in ("cortex-m7", "cortex-m4")}

_MOST_CARD_BYTES = 1 << 20


@dataclass(frozen=True)
class Card:
    board: str
    context: int  # how many earlier blocks it looks at
    history: int  # the depth of history.py's answers, which follow each block's vector
    command: str
    data: dict[str, Any]
    settings: dict[str, Any]
    errors: dict[str, Any]
    vocabulary: list[str]
    is_correction: bool = False  # stored as the format


def model_folder(model: str | PathLike[str], core: Core) -> Path:
    """A core with no shipped model gets that of the core most like it."""
    folder = SHIPPED["cortex-m7" if core.is_dual_issue else "cortex-m4"] if model == CATREEN else Path(model)
    if not (folder / CARD_FILE).is_file():
        raise FirmsightError(f"there is no model '{model}'. Give pipeline, catreen or a folder made by lab train.")
    return folder


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    try:
        stored = json.loads(read_file(path, _MOST_CARD_BYTES))
        if stored["format"] not in (FORMAT, CORRECTION_FORMAT):
            raise FirmsightError(f"{path} has the format {stored['format']}, and this release reads {FORMAT}.")
        stored["is_correction"] = stored["format"] == CORRECTION_FORMAT
        card = Card(*(stored[field.name] for field in fields(Card)))
        return replace(card, context=int(card.context), history=int(card.history))
    except (ValueError, LookupError, TypeError) as error:
        raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error


def write_card(folder: Path, card: Card) -> None:
    stored = {"format": CORRECTION_FORMAT if card.is_correction else FORMAT, **asdict(card)}
    del stored["is_correction"]
    write_file(folder / CARD_FILE, json.dumps(stored, indent=1) + "\n")
