"""Finds the addresses that --nvm names."""

from collections.abc import Sequence

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.option_names import option
from firmsight.stores.verify.nvm import ALL_MEMORY, address_range


def nvm_spans(firmware: Firmware, board: Board, names: Sequence[str]) -> list[range]:
    """Each name is a section, a variable or a range. With none, all memory counts."""
    spans = [span for name in names for span in _spans(firmware, name.strip())]
    return with_originals(spans, board) or [ALL_MEMORY]


def with_originals(spans: Sequence[range], board: Board) -> list[range]:
    """A trace has each access at the memory's own address, even if it went through an alias."""
    found = list(spans)
    for alias in (each for each in board.memories if each.alias_of):
        for span in spans:
            if shared := range(max(span.start, alias.start), min(span.stop, alias.end)):
                start = board.unaliased(shared.start)
                found.append(range(start, start + len(shared)))
    return found


def _spans(firmware: Firmware, name: str) -> list[range]:
    if name[:1].isdigit():
        return [address_range(name)]
    sections = [each for each in firmware.sections if each.name == name]
    if not sections and not firmware.symbols.get(name):
        sections = [each for each in firmware.sections if each.name == f".{name}"]
    if sections:
        return [range(each.address, each.end) for each in sections]
    if name.startswith("."):
        known = ", ".join(each.name for each in firmware.sections if each.writable)
        raise FirmsightError(f"{firmware.name} has no section '{name}'. Its writable ones are: {known or 'none'}.")
    symbol = firmware.symbols.require(name)
    if symbol.is_code or not symbol.size:
        raise FirmsightError(
            f"'{name}' is not a variable of known size. Give {option('--nvm')} a section or START-END."
        )
    return [range(symbol.address, symbol.end)]
