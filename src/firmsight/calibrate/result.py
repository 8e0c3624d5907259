"""What a calibration found, and the board file that it leaves."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.boards.catalogue import BOARD_FILE, board_file
from firmsight.boards.file import board_toml
from firmsight.errors import FirmsightError
from firmsight.files import refuse_protected, write_file
from firmsight.report.json_format import as_json
from firmsight.report.plain import page, printable, table

_MODELS = {
    "start": "the board as it was",
    "parameters": "fitted parameters alone",
    "catreen": "CATREEN alone",
    "both": "fitted parameters, and CATREEN on what they leave",
}


@dataclass(frozen=True)
class ModelError:
    model: str  # a key of _MODELS
    mean_error: float
    worst_error: float | None = None


@dataclass(frozen=True)
class Calibration:
    start: str
    data: str
    unit: str  # that the errors are for: "run" or "block"
    errors: tuple[ModelError, ...]
    kept: str
    board: Board
    warnings: tuple[str, ...] = ()


@contextmanager
def staging(folder: Path, start: str) -> Iterator[Path]:
    """A scratch folder, whose files go to `folder` only once all are made."""
    if folder.exists() and not folder.is_dir():
        raise FirmsightError(f"{folder} is a file, and -o takes a folder.")
    if (folder / BOARD_FILE).exists() and (folder / BOARD_FILE).samefile(board_file(start)):
        raise FirmsightError(f"{folder} holds the board to start from, and -o would overwrite it. Name another folder.")
    refuse_protected(folder / BOARD_FILE)
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        yield Path(scratch)
        for path in Path(scratch).iterdir():
            refuse_protected(folder / path.name)
        for path in sorted(Path(scratch).iterdir(), key=lambda each: each.name == BOARD_FILE):
            write_file(folder / path.name, path.read_bytes())


def save_board(board: Board, folder: Path, claim: str, has_model: bool) -> Board:
    board = replace(board, checked_against=claim, learned_model=folder if has_model else None)
    write_file(folder / BOARD_FILE, f"# Written by firmsight calibrate.\n{board_toml(board)}")
    return board


def calibration_text(result: Calibration, folder: Path) -> str:
    rows = []
    for each in result.errors:
        worst = "" if each.worst_error is None else f"{each.worst_error:.2%}"
        rows.append((f"{each.mean_error:.2%}", worst, _MODELS[each.model] + " (kept)" * (each.model == result.kept)))
    title = f"{result.start}, calibrated on {result.data}. The error of a {result.unit} that the fit never saw:"
    written = board_toml(result.board)
    return page(
        [printable(title)],
        table(("mean", "worst", "model"), rows),
        [printable(line) for line in written[written.index("[memory") :].splitlines()] if result.unit == "run" else [],
        [printable(f"Use it with --board {folder}")],
    )


def calibration_json(result: Calibration, folder: Path) -> str:
    fields = {"board": result.start, "output": str(folder), "data": result.data, "unit": result.unit}
    errors = [vars(each) for each in result.errors]
    kept_error = next(each.mean_error for each in result.errors if each.model == result.kept)
    return as_json(
        "firmsight.calibration/1", {**fields, "kept": result.kept, "mean_error": kept_error, "models": errors}
    )
