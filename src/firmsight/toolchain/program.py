"""Loads the program that a user names: reads it if it is linked, and otherwise has it built."""

import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import load_elf
from firmsight.firmware.flash_image import IMAGE_SUFFIXES, load_image
from firmsight.firmware.program import Firmware
from firmsight.option_names import errors_name_flags, option
from firmsight.toolchain.build import NamedSymbols, build, is_source
from firmsight.toolchain.compilers import find_compiler
from firmsight.toolchain.object_files import is_archive, is_elf

Paths = str | PathLike[str] | Sequence[str | PathLike[str]]


@dataclass(frozen=True)
class Program:
    firmware: Firmware
    core: str | None  # that it was built for, if that is known
    assumptions: tuple[str, ...] = ()  # about how it was built
    compiler_note: str | None = None  # the one of them that names the compiler
    # From source, the compiler and then each flag. Of an ELF, each compiler with the flags that its debug data records.
    compiler_flags: tuple[str, ...] = ()


def load_program(
    program: Paths,
    board: Board,
    cc: str | None,
    flags: Sequence[str],
    runs: bool,
    base: int | None = None,
    named: NamedSymbols | None = None,
) -> Program:
    """Read an ELF or an image, or build an ELF. One that never `runs` gets no libraries, and may lack symbols."""
    paths = as_paths(program)
    flags = as_flags(flags)
    if runs and all(map(is_archive, paths)):
        raise FirmsightError(f"{paths[0]} gives only what other files use. Add a C or object file that calls it.")
    if base is not None and not _is_image(paths[0]):
        raise FirmsightError(f"{option('--base')} places a raw .bin image, and {paths[0]} is none.")
    for path in paths:
        firmware = _read_if_linked(path, board, base)
        if firmware is None:
            continue
        if len(paths) > 1 or cc or flags:
            raise _already_linked(path, paths)
        return Program(firmware, firmware.core, compiler_flags=firmware.producers)
    return _build_program(paths, board, cc, flags, runs, named)


def as_paths(program: Paths) -> list[Path]:
    if isinstance(program, str | PathLike):
        return [Path(program)]
    paths = [Path(each) for each in program]
    if not paths:
        raise FirmsightError("no program was given. Name an ELF file, or C and assembly files.")
    return paths


def as_flags(flags: Sequence[str]) -> Sequence[str]:
    if isinstance(flags, str):
        try:
            return shlex.split(flags)
        except ValueError as error:
            raise FirmsightError(f"cannot split the compiler flags {flags}: {str(error).lower()}.") from error
    return flags


def is_linked(path: Path) -> bool:
    """Whether it is an ELF file or an image."""
    return is_elf(path) or _is_image(path)


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_elf(path)


def _read_if_linked(path: Path, board: Board, base: int | None) -> Firmware | None:
    if is_source(path) or is_archive(path):
        return None
    if _is_image(path):
        return load_image(path, base, board.code_memory.start)
    firmware = load_elf(path)
    if firmware.is_object:
        return None
    return firmware


def _already_linked(path: Path, paths: Sequence[Path]) -> FirmsightError:
    problem = f"{path} is already linked, so it takes no other files, {option('--cc')} or compiler flags."
    may_be_trace = len(paths) == 2 and not any(map(is_source, paths))
    if may_be_trace and errors_name_flags():  # only the command reads traces
        problem += " A trace must end in .csv, .txt or .tarmac."
    return FirmsightError(problem)


def _build_program(
    paths: Sequence[Path], board: Board, cc: str | None, flags: Sequence[str], runs: bool, named: NamedSymbols | None
) -> Program:
    with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
        image = Path(folder) / "program.elf"
        record = build(paths, image, board, find_compiler(cc), flags, runs, named=named)
        firmware = load_elf(image, name=" ".join(map(str, paths)))
    if not any(map(is_source, paths)):
        return Program(firmware, firmware.core, record.assumptions, compiler_flags=(*firmware.producers, *flags))
    return Program(
        firmware=firmware,
        core=record.core or firmware.core,
        assumptions=record.assumptions,
        compiler_note=record.compiler_note,
        compiler_flags=record.compiler_flags,
    )
