"""Reads a raw binary or an Intel HEX file: flash contents, with no symbols and no word of what they were built for."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.elf import Firmware, Section
from firmsight.firmware.symbols import Symbol, Symbols

IMAGE_SUFFIXES = (".bin", ".hex", ".ihex")
MAX_FILE_BYTES = 32 << 20

_CORE_VECTORS = 16
_STACKS = range(0x1000_0004, 0x4000_0000, 4)
_LEAST_ALIGNMENT_BITS = 7  # of a vector table


def load_image(path: Path, base: int | None, flash_start: int) -> Firmware:
    """A raw binary goes to `base`, or where its vector table fits, or else to `flash_start`."""
    content = read_file(path, MAX_FILE_BYTES)
    if path.suffix.lower() != ".bin":
        if base is not None:
            raise FirmsightError(f"{path} holds its own addresses, so it takes no --base.")
        pieces = _hex_pieces(path, content)
    else:
        pieces = [(_likely_base(content, flash_start) if base is None else base, content)]
    sections = tuple(Section("its image", start, len(data), data, False, True) for start, data in pieces if data)
    if not sections:
        raise FirmsightError(f"{path} is empty.")
    if sections[-1].end > 1 << 32 or sections[0].address < 0 or sections[0].address % 2:
        raise FirmsightError(f"{path} cannot be placed at {sections[0].address:#x}.")
    vectors = _vectors(sections[0].data)
    symbols = Symbols(str(path), _functions(sections, vectors))
    return Firmware(str(path), None, sections, symbols, initial_stack=vectors[0] if vectors else None)


def _hex_pieces(path: Path, content: bytes) -> list[tuple[int, bytes]]:
    import bincopy  # slow to import

    image = bincopy.BinFile()
    try:
        text = content.decode("utf-8-sig")
        image.add_ihex(text)
    except (bincopy.Error, ValueError) as error:
        raise FirmsightError(f"{path} is not valid Intel HEX: {str(error)[:100]}.") from error
    if ":00000001FF" not in text.upper():
        raise FirmsightError(f"{path} lacks the record that ends an Intel HEX file. Build or copy it again.")
    return [(each.minimum_address, bytes(each.data)) for each in image.segments]


def _vectors(data: bytes) -> tuple[int, ...]:
    """The first stack pointer and the core's handlers, if the data begin with them."""
    words = struct.unpack_from(f"<{min(len(data) // 4, _CORE_VECTORS)}I", data)
    return words if len(words) >= 2 and words[0] in _STACKS and words[1] & 1 else ()


def _likely_base(data: bytes, flash_start: int) -> int:
    """The roundest address that puts the reset handler inside the image."""
    if not (vectors := _vectors(data)):
        return flash_start
    reset = vectors[1] - 1
    bases = (reset >> bits << bits for bits in range(32, _LEAST_ALIGNMENT_BITS - 1, -1))
    return next((base for base in bases if 0 < reset - base < len(data)), flash_start)


def _functions(sections: tuple[Section, ...], vectors: tuple[int, ...]) -> Iterator[Symbol]:
    """Take whatever a vector or a BL points to for a function, and name it after its address."""
    starts = {each - 1 for each in vectors[1:] if each & 1}.union(*map(_call_targets, sections))
    for section in sections:
        for start in filter(range(section.address, section.end).__contains__, starts):
            name = "reset" if vectors and start == vectors[1] - 1 else f"sub_{start:x}"
            yield Symbol(name, start, 0, is_code=True, is_function=True, is_global=True, section_end=section.end)


def _call_targets(section: Section) -> list[int]:
    """Of each pair of halfwords that reads as a BL of at most 4 MB."""
    halfwords = np.frombuffer(section.data, "<u2", section.size // 2)
    places = np.flatnonzero((halfwords[:-1] >> 11 == 0b11110) & (halfwords[1:] >> 11 == 0b11111))
    high, low = (halfwords[places + at].astype(np.int64) & 0x7FF for at in (0, 1))
    offsets = ((high << 12 | low << 1) ^ 1 << 22) - (1 << 22)
    targets: list[int] = (section.address + 2 * places + 4 + offsets).tolist()
    return targets
