"""firmsight boards"""

from typing import Annotated

import typer

from firmsight.cli import options
from firmsight.cli.output import (
    deliver,
)
from firmsight.errors import FirmsightError


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME|FILE]", help="Print this board's file, to copy and edit.")
    ] = None,
    output_format: options.OutputFormat = "text",
    output: options.Output = None,
) -> None:
    """List the built-in boards, or print one."""
    from firmsight.boards.catalogue import board_file, board_names, load_board
    from firmsight.report.boards import boards_json, boards_text
    from firmsight.report.formatting import printable

    if name and output and output.is_file() and output_format == "text":
        raise FirmsightError(f"{output} exists, and may hold your edits. Delete it, or name another file.")
    names = [name] if name else board_names()
    boards = [load_board(each) for each in names]
    if output_format == "json":
        result = boards_json(boards)
    elif name:
        result = printable(board_file(name).read_text("utf-8-sig"), keep="\n\t")
    else:
        result = boards_text(boards)
    deliver(result, output)
