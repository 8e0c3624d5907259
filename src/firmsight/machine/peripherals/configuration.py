"""What a programmer would leave in the chip's option bytes, OTP, UICR or CCFG.

These share their pages with factory data and registers, so the fallback peripheral answers for them.
"""

from collections.abc import Iterator

from firmsight.boards.board import Board, ConfigurationArea
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import Section
from firmsight.machine.architecture import byte_lanes

_ERASED_WORD = 0xFFFF_FFFF


def configuration_words(firmware: Firmware, board: Board) -> dict[int, int]:
    """By address. A word is left out if the file lacks it and the factory does not leave it erased."""
    words: dict[int, int] = {}
    for area in board.configuration:
        if area.erased:
            words |= dict.fromkeys(range(area.start, area.end, 4), _ERASED_WORD)
        for section in (*firmware.sections, *firmware.roms):
            for address, byte in _bytes_in(area, section):
                word, shift, mask = byte_lanes(address, 1)
                others = words.get(word, _ERASED_WORD) & ~mask
                words[word] = others | (byte << shift)
    return words


def _bytes_in(area: ConfigurationArea, section: Section) -> Iterator[tuple[int, int]]:
    """Each byte that the section gives the area, with the address at which firmware reads it."""
    for stored_at in (area.stored_at, area.start):
        if stored_at is None:
            continue
        low = max(stored_at, section.address)
        high = min(stored_at + area.size, section.address + len(section.data))
        for address in range(low, high):
            yield address - stored_at + area.start, section.data[address - section.address]
