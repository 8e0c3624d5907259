"""Picks a core for a file that names none, by the instructions that it holds."""

from collections.abc import Iterator
from itertools import islice

from firmsight.boards.catalogue import load_board
from firmsight.boards.cores import CORES
from firmsight.firmware.flow import flow_graph
from firmsight.firmware.instruction import Block
from firmsight.firmware.program import Firmware
from firmsight.firmware.support import first_unsupported

_MOST_BYTES = 128 << 10  # of code that is read to pick a core: a second's work
_MOST_BLOCKS = 1 << 15


def likely_core(firmware: Firmware) -> str | None:
    """For a file that names no core: the smallest that can run all of its code, if that is little enough to read."""
    code_bytes = sum(function.size for function in firmware.symbols.functions)
    if not 0 < code_bytes <= _MOST_BYTES:
        return None
    blocks = list(islice(_all_blocks(firmware), _MOST_BLOCKS))
    for core in sorted(CORES.values(), key=lambda each: each.architecture):
        board = load_board(core.name)
        if not any(first_unsupported(block, board) for block in blocks):
            return board.name
    return None


def _all_blocks(firmware: Firmware) -> Iterator[Block]:
    for function in firmware.symbols.functions:
        yield from flow_graph(firmware, function).blocks.values()
