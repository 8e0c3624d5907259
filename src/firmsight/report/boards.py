"""The list of boards."""

from collections.abc import Sequence

from firmsight.boards.board import Board
from firmsight.report.formatting import as_json, join_paragraphs, table

_HEADINGS = ("MHz", "board", "core", "checked on silicon against")
_ADVICE = "To make your own: firmsight boards NAME -o my.toml, edit it, and pass --board my.toml."


def boards_text(boards: Sequence[Board]) -> str:
    rows = []
    for board in boards:
        rows.append((f"{board.clock_mhz:g}", board.name, board.core.name, board.checked_against or "nothing"))
    return join_paragraphs(table(_HEADINGS, rows, names=3), [_ADVICE])


def boards_json(boards: Sequence[Board]) -> str:
    return as_json("firmsight.boards/1", {"boards": [_fields(board) for board in boards]})


def _fields(board: Board) -> dict[str, object]:
    return {
        "name": board.name,
        "core": board.core.name,
        "fpu": board.fpu,
        "clock_mhz": board.clock_mhz,
        "checked_against": board.checked_against or None,
    }
