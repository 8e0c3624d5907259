"""What --load puts into memory: a buffer's contents, a ROM that the file lacks, or a further program."""

import array
import io
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.firmware.debug_data import MissingDebugFileError
from firmsight.firmware.elf import ELF_MAGIC, MAX_IMAGE_BYTES, Firmware, load_elf
from firmsight.firmware.image import HEX_SUFFIXES, load_image
from firmsight.firmware.origins import NO_IMAGE
from firmsight.firmware.sections import Section
from firmsight.firmware.symbols import Symbol
from firmsight.firmware.variables import BIT_FIELD, ElementType, element_type
from firmsight.run.arrays import layout_difference, reaches_padding
from firmsight.run.options import Content

Load = Mapping[str, Content]

_BYTE_FORMATS = ("B", "b", "c")
_SRAM = range(0x2000_0000, 0x4000_0000)


def with_roms(firmware: Firmware, load: Load, board: Board) -> Firmware:
    """Whatever is loaded at an address is there from before the reset."""
    firmware = firmware.for_a_run()
    roms = []
    for name, source in load.items():
        if (address := _address(name)) is None:
            continue
        label, content = _content(source)
        data = content if isinstance(content, bytes) else content.tobytes()
        pieces = [(address, data)]
        program = _program_in(source, data)
        if program:
            pieces = _as_programmed(program, address, board)
        has_symbols = program is not None and program.elf is not None
        if program and has_symbols:
            firmware.add(program)
        for start, piece in pieces:
            if not piece or not 0 <= start <= (1 << 32) - len(piece):
                raise FirmsightError(f"{label} is empty, or does not fit at {name}.")
            rom = Section(label, start, len(piece), piece, writable=False, executable=True)
            roms.append(replace(rom, is_stored_copy=has_symbols, image=NO_IMAGE))
    return replace(firmware, roms=tuple(roms))


def _program_in(source: Content, data: bytes) -> Firmware | None:
    if not isinstance(source, str | PathLike):
        return None
    path = Path(source)
    if path.suffix.lower() in HEX_SUFFIXES:
        return load_image(path, base=None, flash_start=0)
    if not data.startswith(ELF_MAGIC):
        return None
    program = load_elf(path)
    if program.is_object:
        raise FirmsightError(f"{path} is an object file, which has no addresses. Link it, and load that.")
    return program


def _as_programmed(program: Firmware, address: int, board: Board) -> list[tuple[int, bytes]]:
    """The pieces of a program that is to start at `address`. One that is linked for RAM may be stored anywhere."""
    stored = [each for each in program.sections if each.data and not each.is_copied]
    if not stored:
        raise FirmsightError(f"{program.name} has no contents. Build or copy it again.")
    start = min(each.address for each in stored)
    if any(board.unaliased(each.address) == board.unaliased(address) for each in stored):
        return [(each.address, each.data) for each in stored]
    memory = None if board.any_address else board.memory_at(start)
    if not (memory.writable if memory else start in _SRAM):
        raise FirmsightError(
            f"{program.name} is linked for {start:#010x}, not {address:#010x}. Load it there; "
            "or to store it elsewhere, make it a raw image with objcopy -O binary."
        )
    return [(each.address - start + address, each.data) for each in stored]


def buffers(firmware: Firmware, load: Load) -> Iterator[tuple[int, bytes]]:
    for name, source in load.items():
        if _address(name) is not None:
            continue
        symbol = firmware.symbols.require(name)
        room = symbol.size or symbol.section_end - symbol.address  # assembly seldom gives a size
        if room <= 0 or symbol.is_function:
            raise FirmsightError(f"'{name}' is not a buffer, so nothing can be loaded into it.")
        label, content = _content(source)
        data = content if isinstance(content, bytes) else _as_declared(firmware, symbol, label, content).tobytes()
        if len(data) > room:
            raise FirmsightError(f"{label} has {len(data):,} bytes, and '{name}' holds only {room:,}.")
        yield symbol.address, data


def _address(name: str) -> int | None:
    try:
        return int(str(name), 0)
    except ValueError:
        return None


def _content(source: Content) -> tuple[str, bytes | NDArray[Any]]:
    """What to call it, and either plain bytes or a little-endian array."""
    if isinstance(source, str | PathLike):
        return str(source), _file_content(Path(source))
    if isinstance(source, np.ndarray | array.array):
        return "the array", _little_endian("the array", np.asarray(source))
    try:
        view = memoryview(source)
    except TypeError as error:
        raise FirmsightError(f"cannot load a {type(source).__name__}. Give a path, bytes or a NumPy array.") from error
    if view.format.lstrip("<@=") in _BYTE_FORMATS or view.ndim == 0:
        return "the data", bytes(view)
    return "the array", _little_endian("the array", np.asarray(view))


def _file_content(path: Path) -> bytes | NDArray[Any]:
    content = read_file(path, MAX_IMAGE_BYTES)
    if path.suffix.lower() == ".npz":
        raise FirmsightError(f"{path} is an archive of arrays. Save the one to load with numpy.save.")
    if path.suffix.lower() != ".npy":
        return content
    try:
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # a damaged header can raise whatever Python's own parser does
        raise FirmsightError(f"{path} is no whole array of numbers. Write it again with numpy.save.") from error
    return _little_endian(str(path), values)


def _little_endian(label: str, values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "biufcSV" or values.dtype.hasobject:
        raise FirmsightError(f"{label} holds {values.dtype.name}, not numbers. Give an array of numbers, or bytes.")
    return np.ascontiguousarray(values, values.dtype.newbyteorder("<"))


def _as_declared(firmware: Firmware, symbol: Symbol, label: str, values: NDArray[Any]) -> NDArray[Any]:
    """The same values in the variable's own type."""
    try:
        element = element_type(firmware, symbol)
    except MissingDebugFileError as error:
        raise FirmsightError(
            f"the type of '{symbol.label}' may be in {error}, which is missing or from another build. "
            f"Put it beside {firmware.name}, or give raw bytes."
        ) from error
    if element is None or values.dtype.kind == "S":
        return values
    if values.dtype.names is not None:
        if 0 < symbol.size < values.dtype.itemsize:  # it is refused for its size, which takes no comparing
            return values
        if difference := layout_difference(values, element):
            raise FirmsightError(
                f"{label} is not laid out as '{symbol.label}' is: {difference}. "
                f"Give records of {element.size} bytes with the same members in the same order, or raw bytes."
            )
        return values
    given = values.dtype.name
    conversion = ""
    if values.dtype.kind == "c":  # C keeps a complex number as two floats
        values = values.view(values.real.dtype)
        conversion = f".view('{values.dtype.name}')"  # .astype alone would drop the imaginary parts
    if values.dtype.kind == "V" or not _is_run_of_numbers(element, values.size):
        if _fits_struct(values.dtype, element):
            return values
        raise FirmsightError(
            f"{label} holds {given}, which is not how '{symbol.label}' is laid out. "
            f"Give records of {element.size} bytes with the same members in the same order, or raw bytes."
        )
    (scalar,) = element.scalars
    wanted = np.dtype(f"<{scalar}")
    if values.dtype == wanted:
        return values
    converted, is_changed = _convert(values, wanted)
    if _is_plainly_meant(values.dtype, wanted) and not is_changed.any():
        return converted
    conversion += f".astype('{wanted.name}')"
    advice = _advice(values, converted, is_changed, conversion)
    raise FirmsightError(f"{label} holds {given}, and '{symbol.label}' holds {wanted.name}. {advice}")


def _is_run_of_numbers(element: ElementType, count: int) -> bool:
    """Whether the variable starts with so many numbers of one type, with no padding between them."""
    if len(element.scalars) != 1 or BIT_FIELD in element.scalars:
        return False
    (scalar,) = element.scalars
    return not reaches_padding(count * np.dtype(scalar).itemsize, element)


def _fits_struct(given: np.dtype[Any], element: ElementType) -> bool:
    if given.kind == "V" or given == np.uint8:
        return True
    return element.is_union and any(member.element.scalars == {given.str[1:]} for member in element.members)


def _is_plainly_meant(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    if given.kind == "f" and wanted.kind != "f":  # 1.0 may stand for the full scale of a fixed-point number
        return False
    if given.kind == "b" or wanted.kind == "b" or (given.itemsize == 1) == (wanted.itemsize == 1):
        return True
    # Bytes may be the image of wider numbers. But nobody chose int64: it is what NumPy makes of a list.
    return given == np.int64


def _convert(values: NDArray[Any], wanted: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The values as that type, and which of them that changes."""
    with np.errstate(all="ignore"):
        converted = values.astype(wanted)
        # To compare them may round both alike, and to convert back may undo a wrap-round. So do both.
        is_changed = (values != converted) | (values != converted.astype(values.dtype))
    return converted, is_changed & ~(np.isnan(values) & np.isnan(converted))


def _advice(values: NDArray[Any], converted: NDArray[Any], is_changed: NDArray[np.bool_], conversion: str) -> str:
    """NumPy's conversion wraps and truncates without a word, so it is advised only where it at most rounds a float."""
    wanted = converted.dtype
    if not is_changed.any():
        return f"Give {wanted.name}, as by {conversion}, or raw bytes, as by .tobytes()."
    if wanted.kind == "f":
        overflows = is_changed & np.isinf(converted)
        if not overflows.any():
            return f"{_first(values, is_changed)} would be rounded. If that will do, convert with {conversion}."
        return f"{_first(values, overflows)} is too large for that. Scale or clip the values."
    limits = "0 to 1" if wanted.kind == "b" else f"{np.iinfo(wanted).min} to {np.iinfo(wanted).max}"
    remedy = "Scale and round" if values.dtype.kind == "f" else "Scale or clip"
    return f"{_first(values, is_changed)} does not fit. {remedy} the values to whole numbers from {limits}."


def _first(values: NDArray[Any], is_chosen: NDArray[np.bool_]) -> str:
    index = np.unravel_index(is_chosen.argmax(), values.shape)
    return f"The value {values[index]!s} at [{', '.join(map(str, index))}]"
