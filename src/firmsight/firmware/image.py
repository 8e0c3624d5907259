"""Reads a raw binary or an Intel HEX file: flash contents, with no symbols and no word of what they were built for."""

import struct
from dataclasses import replace
from pathlib import Path

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.elf import Firmware
from firmsight.firmware.sections import MAX_SECTIONS, Section
from firmsight.firmware.stripped import found_functions
from firmsight.firmware.symbols import Symbols
from firmsight.firmware.vectors import STACKS, find_vectors, table_at, table_that_starts
from firmsight.option_names import option

HEX_SUFFIXES = (".hex", ".ihex")
IMAGE_SUFFIXES = (".bin", *HEX_SUFFIXES)
MAX_FILE_BYTES = 32 << 20

_LEAST_ALIGNMENT_BITS = 7  # of a vector table


def load_image(path: Path, base: int | None, flash_start: int) -> Firmware:
    """A raw binary goes to `base`, or where its vector table fits, or else to `flash_start`."""
    content = read_file(path, MAX_FILE_BYTES)
    if path.suffix.lower() != ".bin":
        if base is not None:
            raise FirmsightError(f"{path} holds its own addresses, so it takes no {option('--base')}.")
        pieces = _hex_pieces(path, content)
    else:
        pieces = [(_likely_base(content, flash_start) if base is None else base, content)]
    sections = tuple(Section("its image", start, len(data), data, False, True) for start, data in pieces if data)
    if not sections:
        raise FirmsightError(f"{path} is empty. Build or copy it again.")
    if sections[-1].end > 1 << 32 or sections[0].address < 0 or sections[0].address % 2:
        raise FirmsightError(
            f"{path} cannot be placed at {sections[0].address:#x}. It must start at an even address and end by 4 GB."
        )
    if len(sections) > MAX_SECTIONS:
        raise FirmsightError(f"{path} comes in over {MAX_SECTIONS} pieces, which is the limit.")
    vectors = table_at(sections, sections[0].address) or find_vectors(sections, Symbols(str(path), ()), entry=0)
    return Firmware(str(path), None, sections, Symbols(str(path), found_functions(sections, vectors)), vectors=vectors)


def found_image(content: bytes, address: int, entry: int) -> Firmware:
    """Code with no symbols, which a run has entered at `entry`."""
    sections = (Section("its image", address, len(content), content, False, True),)
    functions = list(found_functions(sections, None, [entry]))
    if table_that_starts(content[: entry - address], address, entry) is not None:
        functions = [replace(each, starts_program=True) if each.address == entry else each for each in functions]
    name = f"the code at {address:#x}"
    return Firmware(name, None, sections, Symbols(name, functions), is_found=True)


def _hex_pieces(path: Path, content: bytes) -> list[tuple[int, bytes]]:
    import bincopy  # slow to import

    image = bincopy.BinFile()
    try:
        text = content.decode("utf-8-sig")
        image.add_ihex(text)
    except (bincopy.Error, ValueError) as error:
        raise FirmsightError(f"{path} is not valid Intel HEX: {str(error)[:100]}. Build or copy it again.") from error
    if ":00000001FF" not in text.upper():
        raise FirmsightError(f"{path} lacks the record that ends an Intel HEX file. Build or copy it again.")
    return [(each.minimum_address, bytes(each.data)) for each in image.segments]


def _likely_base(data: bytes, flash_start: int) -> int:
    """The roundest address that puts the reset handler inside the image."""
    stack, reset = struct.unpack("<II", data[:8].ljust(8, b"\0"))
    if stack not in STACKS or reset % 2 == 0:
        return flash_start
    bases = (reset >> bits << bits for bits in range(32, _LEAST_ALIGNMENT_BITS - 1, -1))
    return next((base for base in bases if 0 < reset - 1 - base < len(data)), flash_start)
