"""The list of boards."""

from collections.abc import Sequence

from firmsight.boards.board import Board
from firmsight.report.json_format import as_json
from firmsight.report.plain import page, table


def boards_text(boards: Sequence[Board]) -> str:
    rows = [(f"{each.clock_mhz:g}", each.name, each.core.name, each.checked_against or "nothing") for each in boards]
    advice = "To make your own: firmsight boards NAME -o my.toml, edit it, and pass --board my.toml."
    return page(table(("MHz", "board", "core", "checked on silicon against"), rows, names=3), [advice])


def boards_json(boards: Sequence[Board]) -> str:
    listed = [
        {
            "name": each.name,
            "core": each.core.name,
            "fpu": each.fpu,
            "clock_mhz": each.clock_mhz,
            "checked_against": each.checked_against or None,
        }
        for each in boards
    ]
    return as_json("firmsight.boards/1", {"boards": listed})
